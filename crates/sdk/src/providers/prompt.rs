use std::sync::Arc;

use opentelemetry::{Array, KeyValue, StringValue};
use serde_json::{Value, json};

use super::{first_of, one_or_many};
use crate::Content;

/// A request's content, in the conventions' parts.
#[derive(Default)]
pub(super) struct Prompt {
    pub tools: Vec<Value>,
    pub system: Vec<Value>,
    pub messages: Vec<Message>,
}

pub(super) struct Message {
    pub role: String,
    pub parts: Vec<Value>,
}

impl Message {
    pub fn new(role: &str, parts: Vec<Value>) -> Self {
        Self { role: if role.is_empty() { "user" } else { role }.to_owned(), parts }
    }

    pub fn into_json(mut self, content: &Content) -> Value {
        content.redact_parts(&mut self.parts);
        let mut message = json!({"role": self.role});
        message["parts"] = Value::Array(self.parts);
        message
    }
}

impl Prompt {
    pub fn into_attributes(mut self, content: &Content) -> impl Iterator<Item = KeyValue> + use<> {
        content.redact_parts(&mut self.tools);
        content.redact_parts(&mut self.system);
        let messages = self.messages.into_iter().map(|message| message.into_json(content)).collect();
        [
            ("gen_ai.tool.definitions", self.tools),
            ("gen_ai.system_instructions", self.system),
            ("gen_ai.input.messages", messages),
        ]
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        // Shared, so that a retry or a second span processor does not copy the prompt.
        .map(|(key, list)| KeyValue::new(key, Arc::<str>::from(Value::Array(list).to_string())))
    }
}

const INTEGER_SETTINGS: [(&str, &[&str]); 3] = [
    (
        "gen_ai.request.max_tokens",
        &["max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens"],
    ),
    ("gen_ai.request.seed", &["seed"]),
    ("gen_ai.request.choice.count", &["n", "candidateCount"]),
];

const DECIMAL_SETTINGS: [(&str, &[&str]); 5] = [
    ("gen_ai.request.temperature", &["temperature"]),
    ("gen_ai.request.top_p", &["top_p", "topP"]),
    ("gen_ai.request.top_k", &["top_k", "topK"]),
    ("gen_ai.request.frequency_penalty", &["frequency_penalty", "frequencyPenalty"]),
    ("gen_ai.request.presence_penalty", &["presence_penalty", "presencePenalty"]),
];

/// The providers' names for their settings do not clash, so one table serves them all.
pub(super) fn settings(settings: &Value) -> Vec<KeyValue> {
    let integers = INTEGER_SETTINGS
        .iter()
        .filter_map(|(key, names)| Some(KeyValue::new(*key, first_of(settings, names).as_i64()?)));
    let decimals = DECIMAL_SETTINGS
        .iter()
        .filter_map(|(key, names)| Some(KeyValue::new(*key, first_of(settings, names).as_f64()?)));
    let texts = [
        ("gen_ai.request.previous_response.id", &settings["previous_response_id"]),
        (
            "gen_ai.request.reasoning.level",
            settings.get("reasoning_effort").unwrap_or(&settings["reasoning"]["effort"]),
        ),
    ];
    let texts =
        texts.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value.as_str()?.to_owned())));
    let stops = one_or_many(first_of(settings, &["stop", "stop_sequences", "stopSequences"]));
    let stops = string_list("gen_ai.request.stop_sequences", stops.iter().filter_map(Value::as_str));
    integers.chain(decimals).chain(texts).chain(stops).collect()
}

/// The settings that decide whether a cached prompt can be reused, for which the conventions have no names.
pub(super) fn cache_settings(settings: &Value) -> Option<KeyValue> {
    let names =
        ["tool_choice", "thinking", "thinkingConfig", "speed", "prompt_cache_key", "prompt_cache_retention"];
    let present = names.into_iter().filter_map(|name| Some((name.to_owned(), settings.get(name)?.clone())));
    let present: serde_json::Map<_, _> = present.collect();
    (!present.is_empty())
        .then(|| KeyValue::new("spanledger.request.settings", Value::Object(present).to_string()))
}

pub(super) fn string_list<'a>(key: &'static str, texts: impl Iterator<Item = &'a str>) -> Option<KeyValue> {
    let list: Vec<StringValue> = texts.map(|text| text.to_owned().into()).collect();
    (!list.is_empty()).then(|| KeyValue::new(key, opentelemetry::Value::Array(Array::String(list))))
}
