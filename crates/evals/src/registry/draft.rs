//! A version as a request to a model.

use serde_json::Value;
use spanledger_model::{Block, BlockKind, Role, Template, TemplateMessage};
use spanledger_query::replay::Draft;

use super::RegisteredVersion;

/// A config may also hold the app's own keys, which a provider would refuse.
const SETTINGS: [&str; 14] = [
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "stop_sequences",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "response_format",
    "tool_choice",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "verbosity",
];
const TOKEN_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// A placeholder is edited as the text of a block with this name.
const PLACEHOLDER_PREFIX: &str = "placeholder ";

impl RegisteredVersion {
    /// With its variables and placeholders still open.
    pub fn draft(&self) -> Draft {
        let config = &self.config;
        let tool = |tool: &Value| {
            let block = Block { role: Role::System, kind: BlockKind::ToolDefinition, ..Block::default() };
            (block, tool.get("function").unwrap_or(tool).to_string())
        };
        let message = |message: &TemplateMessage| match message {
            TemplateMessage::Message { role, content } => {
                (Block { role: Template::role_named(role), ..Block::default() }, content.clone())
            }
            TemplateMessage::Placeholder { placeholder } => (
                Block { name: Some(format!("{PLACEHOLDER_PREFIX}{placeholder}")), ..Block::default() },
                "[]".to_owned(),
            ),
        };
        let tools = config["tools"].as_array().into_iter().flatten().map(tool);
        Draft {
            model: self.model().map(str::to_owned),
            max_output_tokens: TOKEN_LIMITS.iter().find_map(|key| config[key].as_u64()),
            settings: SETTINGS
                .iter()
                .filter_map(|key| Some(((*key).to_owned(), config.get(key)?.clone())))
                .collect(),
            parts: tools.chain(self.prompt.messages(Role::User).iter().map(message)).collect(),
            is_embedding: false,
        }
    }
}

/// `None` unless this part of a draft stands for a placeholder.
pub fn placeholder_name(block: &Block) -> Option<&str> {
    block.name.as_deref()?.strip_prefix(PLACEHOLDER_PREFIX)
}
