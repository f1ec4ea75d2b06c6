//! The messages of a trace, each with the first call that held it. Whole prompts would grow with the square of its length.

use foldhash::HashMap;
use serde::Serialize;
use spanledger_model::{Block, BlockKind, Call, ContentHash, Role};

#[derive(Serialize)]
pub(super) struct Message {
    pub hash: ContentHash,
    /// See `message_labels` in the table `calls`.
    pub label: String,
}

/// How often each message has stood in one prompt. A user may well say the same thing twice.
#[derive(Default)]
pub(super) struct SeenMessages(HashMap<(ContentHash, Role), u32>);

impl SeenMessages {
    /// The new part of the prompt, and the whole reply.
    pub fn take_new(&mut self, call: &Call) -> Vec<Message> {
        let mut in_call: HashMap<(ContentHash, Role), u32> = HashMap::default();
        let mut messages = Vec::new();
        for (direction, blocks) in [("input", &call.prompt), ("output", &call.reply)] {
            for block in
                blocks.iter().filter(|block| block.kind != BlockKind::ToolDefinition && block.text.bytes > 0)
            {
                let key = (block.text.hash, block.role);
                let (count, seen) = (in_call.entry(key).or_default(), self.0.entry(key).or_default());
                *count += 1;
                if *count > *seen || direction == "output" {
                    messages.push(Message { hash: block.text.hash, label: label(direction, block, call) });
                }
                *seen = (*seen).max(*count);
            }
        }
        messages
    }
}

fn label(direction: &str, block: &Block, call: &Call) -> String {
    let is_its_call = |other: &&Block| other.kind == BlockKind::ToolCall && other.call_id == block.call_id;
    let tool = match block.kind {
        BlockKind::ToolCall => block.name.as_ref(),
        BlockKind::ToolResult => {
            block.name.as_ref().or_else(|| call.prompt.iter().rfind(is_its_call)?.name.as_ref())
        }
        _ => None,
    };
    format!("{direction} {} {} {}", block.role, block.kind, tool.map_or("", String::as_str))
}
