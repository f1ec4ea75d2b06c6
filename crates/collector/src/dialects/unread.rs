//! Attributes that look like a model's name, token counts or messages, on a span that gave none of these.

use memchr::memmem;
use spanledger_model::{BlockKind, SpanKind, Unread, Value};

use super::common::SERVER_SPAN;
use super::reading::Reading;
use super::shared::{Json, holds_messages, json_text, number, shorten, snake_case};

const MAX_KEYS: usize = 8;
const MAX_KEY_BYTES: usize = 120;
const MAX_MODEL_NAME_BYTES: usize = 200;

/// `model` is a common key, so its value must name a language model.
const MODEL_WORDS: &[&str] = &[
    "gpt", "claude", "gemini", "gemma", "llama", "stral", "deepseek", "qwen", "grok", "sonnet", "opus",
    "haiku", "command-", "nova-", "embed", "kimi", "glm-", "phi-", "sonar", "o1-", "o3", "o4-",
];
const COUNT_WORDS: &[&str] =
    &["input", "in", "prompt", "output", "out", "completion", "total", "usage", "used"];
/// What a limit or a setting has in its name, and a count doesn't.
const LIMIT_WORDS: &[&str] =
    &["max", "min", "limit", "ratelimit", "quota", "budget", "remaining", "per", "window"];
/// A key with one of these names a model that was not called.
const SETTING_WORDS: &[&str] = &["device", "preferred", "default", "available", "allowed", "supported"];
const COUNTS_IN_JSON: [&str; 6] = [
    "prompt_tokens",
    "input_tokens",
    "promptTokens",
    "inputTokens",
    "promptTokenCount",
    "prompt_token_count",
];

pub(super) fn find(reading: &Reading) -> Option<Unread> {
    let is_unknown = !reading.is_kind_known && reading.span.kind == SpanKind::Other;
    if reading.has_no_bill || !(is_unknown || reading.span.kind == SpanKind::Model) {
        return None;
    }
    let lacks_usage = !reading.facts.usage.is_known();
    let lacks_messages = reading.span.prompt.iter().all(|block| block.kind == BlockKind::ToolDefinition);
    if !lacks_usage && (is_unknown || !lacks_messages) {
        return None;
    }
    let mut unread = Unread::default();
    for (key, value) in reading.raw.attributes.iter().filter(|(key, _)| !is_app_data(reading, key)) {
        let keys = if is_unknown && is_model_name(key, value) {
            &mut unread.model
        } else if lacks_usage && is_usage(key, value) {
            &mut unread.usage
        } else if lacks_messages && is_prompt(key, value, is_unknown) {
            &mut unread.messages
        } else {
            continue;
        };
        if keys.len() < MAX_KEYS {
            keys.push(shorten(key, MAX_KEY_BYTES).to_owned());
        }
    }
    (unread != Unread::default()).then_some(unread)
}

/// What an app stores in a database, or receives from its own client, is no request to a model.
fn is_app_data(reading: &Reading, key: &str) -> bool {
    key.starts_with("db.") || (reading.raw.kind == SERVER_SPAN && key.starts_with("http.request."))
}

fn is_model_name(key: &str, value: &Value) -> bool {
    let Some(name) = value.as_str().filter(|name| name.len() <= MAX_MODEL_NAME_BYTES) else { return false };
    if !key.contains("odel") && !key.contains("llm") && !key.contains("MODEL") {
        return false;
    }
    if snake_case(key).split('_').any(|word| SETTING_WORDS.contains(&word)) {
        return false;
    }
    let name = name.to_lowercase();
    name.trim_matches('"').starts_with("o1") || MODEL_WORDS.iter().any(|word| name.contains(word))
}

fn is_usage(key: &str, value: &Value) -> bool {
    if let Some(json) = value.as_str().and_then(Json::container) {
        return COUNTS_IN_JSON
            .iter()
            .any(|name| memmem::find(json.raw().as_bytes(), name.as_bytes()).is_some());
    }
    if !(key.contains("oken") || key.contains("OKEN")) || number(value) <= Some(0.0) {
        return false;
    }
    let name = snake_case(key);
    let has = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    has(COUNT_WORDS) && !has(LIMIT_WORDS)
}

/// On a span that is known to be a call, a plain text under a telling key counts too.
fn is_prompt(key: &str, value: &Value, is_unknown: bool) -> bool {
    if !matches!(value, Value::String(_) | Value::Array(_) | Value::Map(_)) {
        return false;
    }
    let Some(text) = json_text(value) else { return false };
    let Some(json) = Json::container(&text) else {
        let is_flattened = key.ends_with(".content") && (key.contains("message") || key.contains("prompt"));
        let is_named = !is_unknown && (key.ends_with(".prompt") || key.ends_with("_prompt"));
        return (is_flattened || is_named) && super::shared::label(&text).is_some();
    };
    let has_words = |list: Json| {
        let content = list.first().unwrap_or(list).object().any(&["content", "text"]);
        content.is_some_and(|content| content.raw().len() > 2)
    };
    let messages = json.object().any(&["messages", "contents"]).unwrap_or(json);
    let is_reply = !is_unknown && ["output", "completion", "response"].iter().any(|word| key.contains(word));
    // A known convention lists its messages without their text when content capture is off.
    !is_reply && holds_messages(messages) && (has_words(messages) || !key.starts_with("gen_ai."))
}
