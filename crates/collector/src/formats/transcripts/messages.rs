//! Messages as JSON text, in forms that the dialects read. What a file already has as JSON is passed on unparsed.

use std::borrow::Cow;
use std::sync::Arc;

use spanledger_model::SegmentKind;

use crate::dialects::{Json, SEGMENT_KEY, added_by_agent, quoted};

pub(super) type Message = Arc<str>;

/// `content` is JSON: a string or a list of parts.
pub(super) fn message(role: &str, content: &str) -> Message {
    format!(r#"{{"role":{},"content":{content}}}"#, quoted(role)).into()
}

/// Text that the agent added, and that belongs to this segment.
pub(super) fn added(kind: SegmentKind, label: &str, content: &str) -> Message {
    format!(
        r#"{{"role":"user","{SEGMENT_KEY}":{{"kind":"{kind}","label":{}}},"content":{content}}}"#,
        quoted(label)
    )
    .into()
}

pub(super) fn tool_call_part(call_id: &str, name: &str, arguments: &str) -> String {
    format!(r#"{{"type":"tool_use","id":{},"name":{},"input":{arguments}}}"#, quoted(call_id), quoted(name))
}

pub(super) fn tool_result(call_id: &str, content: &str) -> Message {
    message(
        "user",
        &format!(r#"[{{"type":"tool_result","tool_use_id":{},"content":{content}}}]"#, quoted(call_id)),
    )
}

pub(super) fn reasoning_part(text: &str) -> String {
    format!(r#"{{"type":"thinking","thinking":{}}}"#, quoted(text))
}

/// A list's items, or the value itself.
pub(super) fn parts(content: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    content.items().chain((!content.is_array()).then_some(content))
}

pub(super) fn text_of_part(part: Json<'_>) -> Option<Cow<'_, str>> {
    part.string().or_else(|| part.get("text")?.string())
}

/// All the text in a string or a list of parts.
pub(super) fn text_of(content: Json) -> String {
    parts(content).filter_map(text_of_part).collect::<Vec<_>>().join("\n")
}

/// What a person typed into a user message. It is empty for an image alone, and `None` if the agent wrote it all.
pub(super) fn typed_text(content: Json) -> Option<String> {
    let mut typed = None;
    for part in parts(content) {
        match text_of_part(part) {
            Some(text) if added_by_agent(&text).is_some() => {}
            Some(text) => typed = Some(text.into_owned()),
            None if part.object().any(&["source", "image_url", "inlineData"]).is_some() => {
                typed = typed.or(Some(String::new()));
            }
            None => {}
        }
    }
    typed
}

/// The text between the first two such tags.
pub(super) fn element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.split_once(&format!("</{tag}>"))?.0.trim())
}
