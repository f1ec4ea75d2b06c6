//! The settings of a request that change its answer or its cache.

use std::collections::BTreeMap;

use spanledger_model::Value;

use super::{Counts, Json, json_text, snake_case};

const KEPT: &[&str] = &[
    "context_management",
    "frequency_penalty",
    "output_config",
    "parallel_tool_calls",
    "presence_penalty",
    "prompt_cache_key",
    "prompt_cache_retention",
    "reasoning",
    "reasoning_effort",
    "reasoning_level",
    "response_format",
    "seed",
    "speed",
    "stop",
    "stop_sequences",
    "temperature",
    "text",
    "thinking",
    "thinking_config",
    "tool_choice",
    "top_k",
    "top_p",
    "verbosity",
];
/// A longer value, such as a large output schema, is left to the span's attributes.
const MAX_VALUE_BYTES: usize = 8192;

#[derive(Default)]
pub(crate) struct Settings {
    kept: BTreeMap<&'static str, serde_json::Value>,
    pub max_output_tokens: Option<u64>,
    pub streamed: Option<bool>,
    pub previous_response_id: Option<String>,
    pub base_url: Option<String>,
    /// The request's `cache_control`, with which the provider places the breakpoint itself.
    pub automatic_cache: Option<String>,
}

impl Settings {
    pub fn note_attributes<'a>(&mut self, attributes: impl Iterator<Item = (&'a str, &'a Value)>) {
        for (name, value) in attributes {
            if let Some(text) = json_text(value) {
                self.note(name, &text);
            }
        }
    }

    pub fn note_members<'a>(&mut self, members: impl IntoIterator<Item = (impl AsRef<str>, Json<'a>)>) {
        for (name, value) in members.into_iter().filter(|(_, value)| value.raw().len() <= MAX_VALUE_BYTES) {
            self.note(name.as_ref(), &value.string().unwrap_or(value.raw().into()));
        }
    }

    pub fn note(&mut self, name: &str, text: &str) {
        if text.is_empty() || text == "()" || text.len() > MAX_VALUE_BYTES {
            return;
        }
        match snake_case(name).as_str() {
            "max_tokens" | "max_completion_tokens" | "max_output_tokens" => {
                let limit = text.parse().ok().and_then(Counts::valid);
                self.max_output_tokens = self.max_output_tokens.or(limit.filter(|limit| *limit > 0));
            }
            "stream" | "is_streaming" => self.streamed = self.streamed.or(text.to_lowercase().parse().ok()),
            "previous_response_id" => self.previous_response_id = super::label(text),
            "api_base" | "base_url" | "openai_api_base" | "azure_endpoint" => {
                self.base_url = Some(text.to_owned())
            }
            "cache_control" => self.automatic_cache = Some(text.to_owned()),
            name => {
                if let Some(name) = KEPT.iter().find(|kept| **kept == name) {
                    let value = || serde_json::from_str(text).unwrap_or_else(|_| text.into());
                    self.kept.entry(name).or_insert_with(value);
                }
            }
        }
    }

    /// A JSON object with sorted keys.
    pub fn to_json(&self) -> Option<String> {
        serde_json::to_string(&self.kept).ok().filter(|_| !self.kept.is_empty())
    }
}
