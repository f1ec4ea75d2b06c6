//! JSON as a tree that folds.

use leptos::prelude::*;
use serde_json::Value;

use crate::format;
use crate::widgets::{div, span};

const OPEN_DEPTH: usize = 2;
const OPEN_LENGTH: usize = 12;
/// Anything deeper is written as text, which bounds the recursion.
const MAX_DEPTH: usize = 24;

/// `None` unless the text is an object or an array with something in it.
pub(super) fn tree(text: &str) -> Option<AnyView> {
    let value: Value = serde_json::from_str(text).ok()?;
    let members = members(&value);
    (!members.is_empty()).then(|| div("json", members.into_iter().map(|(key, value)| node(key, value, 1))))
}

fn members(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    }
}

fn node(key: String, value: &Value, depth: usize) -> AnyView {
    let (key, members) = (span("json-key", format!("{key}: ")), members(value));
    if members.is_empty() || depth >= MAX_DEPTH {
        let text = value
            .as_str()
            .map_or_else(|| span("json-literal", value.to_string()), |text| span("", format!("\"{text}\"")));
        return div("json-leaf", [key, text]);
    }
    let (one, many) = if value.is_array() { ("item", "items") } else { ("field", "fields") };
    let size = span("muted", format::plural(members.len() as u64, one, many));
    let is_open = depth <= OPEN_DEPTH && members.len() <= OPEN_LENGTH;
    let children = div("json-children", members.into_iter().map(|(key, value)| node(key, value, depth + 1)));
    view! { <details open=is_open><summary>{key}{size}</summary>{children}</details> }.into_any()
}

/// An object without its punctuation: `path: src/main.rs, line: 4`.
pub(super) fn one_line(text: &str) -> Option<String> {
    let fields: serde_json::Map<String, Value> = serde_json::from_str(text).ok()?;
    let field = |(key, value): (&String, &Value)| {
        format!("{key}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    Some(fields.iter().map(field).collect::<Vec<_>>().join(", "))
}
