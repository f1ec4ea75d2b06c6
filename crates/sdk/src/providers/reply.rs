//! Gathers a response from one body or from many events. Its size is bounded, however long a stream runs.

use std::collections::BTreeMap;

use opentelemetry::KeyValue;
use serde_json::Value;

use super::prompt::{Message, string_list};
use crate::Content;

const MAX_OUTPUT_BYTES: usize = 16 << 20;
const MAX_CHOICES: u64 = 128;

/// Where a part stands in its message: the provider's index for it, then its place within that.
pub(super) type Position = (u64, u64);

#[derive(Debug, Default)]
pub(crate) struct Reply {
    keeps_content: bool,
    has_output: bool,
    output_bytes: usize,
    id: Option<String>,
    model: Option<String>,
    service_tier: Option<String>,
    context_edits: Option<String>,
    usage: Value,
    choices: BTreeMap<u64, Choice>,
}

#[derive(Debug, Default)]
struct Choice {
    parts: BTreeMap<Position, Value>,
    finish_reason: Option<String>,
}

impl Reply {
    pub fn new(keeps_content: bool) -> Self {
        Self { keeps_content, ..Self::default() }
    }

    pub fn has_output(&self) -> bool {
        self.has_output
    }

    pub fn raw_usage(&self) -> Option<&Value> {
        self.usage.is_object().then_some(&self.usage)
    }

    pub(super) fn identify(&mut self, id: &Value, model: &Value) {
        keep_latest(&mut self.id, id);
        keep_latest(&mut self.model, model);
    }

    pub(super) fn set_service_tier(&mut self, tier: &Value) {
        keep_latest(&mut self.service_tier, tier);
    }

    /// What the provider cleared from the prompt, without which the content would overstate what the model saw.
    pub(super) fn note_context_edits(&mut self, body: &Value) {
        if self.keeps_content && !super::items(&body["context_management"]["applied_edits"]).is_empty() {
            self.context_edits = Some(body["context_management"]["applied_edits"].to_string());
        }
    }

    /// Streamed counts are running totals, and an event may leave out those that have not changed.
    pub(super) fn update_usage(&mut self, usage: &Value) {
        for (key, count) in usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null()) {
            self.usage[key] = count.clone();
        }
    }

    pub(super) fn finish(&mut self, choice: u64, reason: &str) {
        let reason = match reason {
            "" => return,
            "end_turn" | "stop_sequence" | "STOP" => "stop",
            "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" | "MAX_TOKENS" => "length",
            "tool_calls" | "tool_use" | "function_call" => "tool_call",
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => "content_filter",
            other => other,
        };
        let Some(choice) = self.choice(choice) else { return };
        // Some providers say `stop` after a refusal or a tool call, which says less.
        if reason != "stop" || choice.finish_reason.is_none() {
            choice.finish_reason = Some(reason.to_owned());
        }
    }

    /// Puts a whole part in place, or the start of one that `append` goes on with.
    pub(super) fn put(&mut self, choice: u64, position: Position, part: impl FnOnce() -> Value) {
        self.has_output = true;
        if !self.has_room() {
            return;
        }
        let part = part();
        self.output_bytes += part.to_string().len();
        if let Some(choice) = self.choice(choice) {
            choice.parts.insert(position, part);
        }
    }

    /// Adds to the text or the arguments of a part, and starts one of type `kind` if there is none.
    pub(super) fn append(&mut self, choice: u64, position: Position, kind: &str, delta: &Value) {
        let Some(delta) = delta.as_str().filter(|delta| !delta.is_empty()) else { return };
        if self.part(choice, position).is_none() {
            self.put(choice, position, || super::parts::typed(kind, &[]));
        }
        if !self.has_room() {
            return;
        }
        self.output_bytes += delta.len();
        match self.part(choice, position).map(streamed_field) {
            Some(Value::String(text)) => text.push_str(delta),
            Some(placeholder) => *placeholder = delta.into(),
            None => {}
        }
    }

    /// The position after the last part, or the last part's own if it is of type `continued`.
    pub(super) fn next_position(&self, choice: u64, continued: Option<&str>) -> Position {
        match self.choices.get(&choice).and_then(|choice| choice.parts.last_key_value()) {
            Some((position, part)) if continued.is_some_and(|kind| part["type"] == kind) => *position,
            Some(((index, _), _)) => (index.saturating_add(1), 0),
            None => (0, 0),
        }
    }

    /// Turns streamed arguments into the object that the next request will hold. Broken JSON stays text.
    pub(super) fn parse_arguments(&mut self, choice: u64, position: Position) {
        let Some(part) = self.part(choice, position) else { return };
        if part["type"] != "tool_call" && part["type"] != "server_tool_call" {
            return;
        }
        let arguments = streamed_field(part);
        if let Some(parsed) = arguments.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *arguments = parsed;
        }
    }

    pub(super) fn clear_output(&mut self) {
        self.choices.clear();
        self.output_bytes = 0;
    }

    pub fn into_attributes(self, content: &Content) -> Vec<KeyValue> {
        let names = [
            ("gen_ai.response.id", self.id),
            ("gen_ai.response.model", self.model),
            ("openai.response.service_tier", self.service_tier),
            ("spanledger.context_edits", self.context_edits),
        ];
        let mut attributes: Vec<_> =
            names.into_iter().filter_map(|(key, name)| Some(KeyValue::new(key, name?))).collect();
        let reasons = self.choices.values().filter_map(|choice| choice.finish_reason.as_deref());
        attributes.extend(string_list("gen_ai.response.finish_reasons", reasons));
        if self.keeps_content && !self.choices.is_empty() {
            let messages: Value =
                self.choices.into_values().map(|choice| choice.into_json(content)).collect();
            attributes.push(KeyValue::new("gen_ai.output.messages", messages.to_string()));
        }
        attributes
    }

    fn has_room(&self) -> bool {
        self.keeps_content && self.output_bytes < MAX_OUTPUT_BYTES
    }

    fn choice(&mut self, index: u64) -> Option<&mut Choice> {
        (index < MAX_CHOICES).then(|| self.choices.entry(index).or_default())
    }

    pub(super) fn part(&mut self, choice: u64, position: Position) -> Option<&mut Value> {
        self.choices.get_mut(&choice)?.parts.get_mut(&position)
    }
}

impl Choice {
    fn into_json(self, content: &Content) -> Value {
        let mut message = Message::new("assistant", self.parts.into_values().collect()).into_json(content);
        if let Some(reason) = self.finish_reason {
            message["finish_reason"] = reason.into();
        }
        message
    }
}

/// Every part is an object, so indexing it can't panic.
fn streamed_field(part: &mut Value) -> &mut Value {
    let field = match part["type"].as_str() {
        Some("tool_call") => "arguments",
        Some("server_tool_call") => "server_tool_call",
        _ => "content",
    };
    &mut part[field]
}

fn keep_latest(slot: &mut Option<String>, value: &Value) {
    if let Some(text) = value.as_str().filter(|text| !text.is_empty() && slot.as_deref() != Some(text)) {
        *slot = Some(text.to_owned());
    }
}
