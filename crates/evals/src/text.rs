use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// A string as it is, and any other value as JSON.
pub fn value_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// The beginning, for a message.
pub(crate) fn excerpt(text: &str, characters: usize) -> Cow<'_, str> {
    text.char_indices().nth(characters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// Models often put JSON in a Markdown code block.
pub(crate) fn without_code_fence(text: &str) -> &str {
    let text = text.trim();
    let inside = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.strip_prefix("json").unwrap_or(inside).trim())
}

/// "`a`, `b`", or "none".
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// Python writes `NaN` for a missing value, and `Infinity` too, though JSON has neither.
pub fn non_finite_as_null(json: &str) -> Cow<'_, str> {
    static STRING_OR_NON_FINITE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).expect("the pattern is valid"));
    if !json.contains("NaN") && !json.contains("Infinity") {
        return json.into();
    }
    STRING_OR_NON_FINITE
        .replace_all(json, |token: &Captures| token.get(1).map_or(&token[0], |_| "null").to_owned())
}
