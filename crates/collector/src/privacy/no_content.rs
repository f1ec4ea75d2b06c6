//! For projects that keep no content. The normalised spans keep their text references, which hold hashes and token
//! counts, so segments and cache outcomes still follow.
//!
//! No list of content attributes could be complete, so a string is kept only if it is plainly a label.

use std::sync::Arc;

use spanledger_model::{Attributes, Batch, RawSource, RawSpan, Span, TextSet, Value};

use crate::formats::FIELD_ORDER_KEY;

const MAX_LABEL_BYTES: usize = 200;
/// A key that ends in one of these holds a label, whatever else it says.
const LABEL_WORDS: &[&str] =
    &["id", "name", "model", "provider", "version", "type", "kind", "role", "tokens", "count", "reasons"];
/// Any other key that has one of these within it holds content, however short.
const CONTENT_WORDS: &[&str] = &[
    "answer",
    "arg",
    "body",
    "command",
    "comment",
    "completion",
    "content",
    "data",
    "document",
    "error",
    "explanation",
    "input",
    "instruction",
    "message",
    "output",
    "param",
    "path",
    "payload",
    "prompt",
    "quer",
    "question",
    "reason",
    "response",
    "result",
    "statement",
    "text",
    "url",
    "value",
    "variable",
    "vector",
];

pub(crate) fn strip_content(batch: &mut Batch) {
    let empty = TextSet::new(batch.texts.project().clone());
    let texts = std::mem::replace(&mut batch.texts, empty);
    for records in batch.records.chunk_by_mut(|one, other| Arc::ptr_eq(&one.raw.source, &other.raw.source)) {
        let mut source = RawSource::clone(&records[0].raw.source);
        keep_labels(&mut source.resource, &texts);
        keep_labels(&mut source.scope_attributes, &texts);
        let source = Arc::new(source);
        for record in records {
            record.raw.source = Arc::clone(&source);
            strip_raw(&mut record.raw, &texts);
            strip_span(&mut record.span, &texts);
        }
    }
}

fn strip_raw(raw: &mut RawSpan, texts: &TextSet) {
    keep_labels(&mut raw.attributes, texts);
    for event in &mut raw.events {
        keep_labels(&mut event.attributes, texts);
    }
    for link in &mut raw.links {
        keep_labels(&mut link.attributes, texts);
    }
    match &mut raw.log_body {
        Some(body) => *body = Value::Empty,
        None => raw.status_message.clear(),
    }
}

/// Error messages, reasons and explanations go too, since they quote what they are about.
fn strip_span(span: &mut Span, texts: &TextSet) {
    span.attributes.retain(|(key, value)| is_label(key, value, texts));
    span.tags.retain(|tag| is_label("tag", tag, texts));
    if let Some(failure) = &mut span.failure {
        let status = failure.http_status.map(|status| format!("HTTP {status}"));
        failure.message = failure.error_type.clone().or(status).unwrap_or_else(|| "error".into());
    }
    for check in &mut span.guardrails {
        check.reason = None;
    }
    for score in &mut span.scores {
        score.explanation = None;
    }
    if let Some(model) = &mut span.model {
        model.settings = model.settings.as_deref().and_then(|settings| scalar_settings(settings, texts));
    }
}

fn scalar_settings(settings: &str, texts: &TextSet) -> Option<String> {
    let mut settings: serde_json::Map<String, serde_json::Value> = serde_json::from_str(settings).ok()?;
    settings.retain(|key, value| {
        value.is_number()
            || value.is_boolean()
            || value.as_str().is_some_and(|text| is_label(key, text, texts))
    });
    serde_json::to_string(&settings).ok()
}

fn keep_labels(attributes: &mut Attributes, texts: &TextSet) {
    attributes.retain(|(key, value)| holds_labels(key, value, texts));
}

fn holds_labels(key: &str, value: &Value, texts: &TextSet) -> bool {
    match value {
        Value::String(text) => is_label(key, text, texts) || is_breakdown(key, text),
        Value::Map(ranks) if key == FIELD_ORDER_KEY => {
            ranks.iter().all(|(_, rank)| matches!(rank, Value::Int(_)))
        }
        Value::Array(items) => {
            items.iter().all(|item| item.as_str().is_some_and(|text| is_label(key, text, texts)))
        }
        Value::Int(_) | Value::Double(_) => !names_content(key) || key.to_ascii_lowercase().contains("token"),
        Value::Empty | Value::Bool(_) => true,
        Value::Bytes(_) | Value::Map(_) => false,
    }
}

/// Token counts or costs as JSON, which a later event about the same span may need.
fn is_breakdown(key: &str, text: &str) -> bool {
    fn holds_only_numbers(value: &serde_json::Value) -> bool {
        let is_object_of_them = value.as_object().is_some_and(|parts| parts.values().all(holds_only_numbers));
        value.is_number() || value.is_null() || value == "TOKENS" || is_object_of_them
    }
    (key.ends_with(".usage_details") || key.ends_with(".cost_details"))
        && serde_json::from_str(text).is_ok_and(|value| holds_only_numbers(&value))
}

fn is_label(key: &str, text: &str, texts: &TextSet) -> bool {
    let is_one_word = || text.bytes().all(|byte| byte.is_ascii_graphic() && !b"{[\"".contains(&byte));
    text.len() <= MAX_LABEL_BYTES
        && texts.get(text).is_none()
        && (names_label(key) || !names_content(key) && is_one_word())
}

fn names_label(key: &str) -> bool {
    let is_argument = ["arg", "param", "variable"].iter().any(|word| key.contains(word));
    !is_argument && key.rsplit(['.', '_']).next().is_some_and(|word| LABEL_WORDS.contains(&word))
}

fn names_content(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace("metadata", "").replace("context", "");
    !names_label(&key) && CONTENT_WORDS.iter().any(|word| key.contains(word))
}
