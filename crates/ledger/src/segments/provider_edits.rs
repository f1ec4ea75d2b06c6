//! Takes out of a prompt what the provider cleared or compacted before the model saw it.

use spanledger_model::{Block, BlockKind, Call, Role};

/// A prompt that is this much longer than the bill was sent whole and compacted by the provider.
const SURELY_COMPACTED: f64 = 1.3;

pub(crate) fn is_instruction(block: &Block) -> bool {
    block.kind == BlockKind::ToolDefinition || block.role == Role::System
}

pub(super) fn was_changed_by_provider(call: &Call) -> bool {
    let is_edited = call.facts.context_edit.as_ref().is_some_and(|edit| {
        edit.previous_response_id.is_some()
            || edit.compacted
            || edit.cleared_tokens > Some(0)
            || edit.cleared_tool_uses > Some(0)
    });
    is_edited || call.facts.billing.compaction.is_some() || call.prompt.iter().any(is_summary)
}

fn is_summary(block: &Block) -> bool {
    block.kind == BlockKind::Compaction
}

/// Whether the model saw each block. `sizes` are the blocks' likely token counts.
pub(super) fn seen_blocks(call: &Call, sizes: &[f64], billed: u64) -> Vec<bool> {
    let prompt = &call.prompt;
    let has_just_compacted = call.facts.billing.compaction.is_some() || call.reply.iter().any(is_summary);
    let first_message =
        if has_just_compacted { prompt.len() } else { prompt.iter().rposition(is_summary).unwrap_or(0) };
    let mut seen: Vec<bool> = prompt
        .iter()
        .enumerate()
        .map(|(index, block)| index >= first_message || is_instruction(block))
        .collect();
    let Some(edit) = &call.facts.context_edit else {
        return seen;
    };
    let of_kind = |kind| (first_message..prompt.len()).filter(move |index| prompt[*index].kind == kind);
    let cleared_uses = edit.cleared_tool_uses.unwrap_or(0) as usize;
    for index in of_kind(BlockKind::ToolResult).take(cleared_uses) {
        seen[index] = false;
    }
    if cleared_uses == 0 {
        let clearable = of_kind(BlockKind::Reasoning).chain(of_kind(BlockKind::ToolResult));
        clear_oldest(clearable, edit.cleared_tokens.unwrap_or(0) as f64, sizes, &mut seen);
    }
    let remaining: f64 = sizes.iter().zip(&seen).filter(|(_, seen)| **seen).map(|(size, _)| size).sum();
    if edit.compacted && remaining > billed as f64 * SURELY_COMPACTED {
        let messages = (0..prompt.len()).filter(|index| !is_instruction(&prompt[*index]));
        clear_oldest(messages, remaining - billed as f64, sizes, &mut seen);
    }
    seen
}

/// Stops at the block that brings the sum closest to `tokens`.
fn clear_oldest(blocks: impl Iterator<Item = usize>, mut tokens: f64, sizes: &[f64], seen: &mut [bool]) {
    for index in blocks {
        if tokens <= sizes[index] / 2.0 {
            return;
        }
        if seen[index] {
            seen[index] = false;
            tokens -= sizes[index];
        }
    }
}
