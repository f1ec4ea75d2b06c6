//! Message parts and tool definitions as the GenAI conventions spell them.

use serde_json::{Value, json};

/// An object of the given type with those of the fields that are not null.
pub(super) fn typed(kind: &str, fields: &[(&str, &Value)]) -> Value {
    let mut part = json!({"type": kind});
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        part[*key] = (*value).clone();
    }
    part
}

pub(super) fn text(content: &Value) -> Value {
    typed("text", &[("content", content)])
}

pub(super) fn reasoning(content: &Value) -> Value {
    typed("reasoning", &[("content", content)])
}

pub(super) fn tool_call(id: &Value, name: &Value, arguments: &Value) -> Value {
    typed("tool_call", &[("id", id), ("name", name), ("arguments", arguments)])
}

pub(super) fn tool_result(id: &Value, response: &Value) -> Value {
    typed("tool_call_response", &[("id", id), ("response", response)])
}

pub(super) fn function(name: &Value, description: &Value, parameters: &Value) -> Value {
    typed("function", &[("name", name), ("description", description), ("parameters", parameters)])
}

/// A tool that the provider runs. The conventions want a name, which such a tool may lack.
pub(super) fn built_in_tool(tool: &Value) -> Value {
    let mut definition = unknown(tool);
    if definition["name"].is_null() {
        definition["name"] = definition["type"].clone();
    }
    definition
}

/// Passes a part on as it is, as an object with a type.
pub(super) fn unknown(part: &Value) -> Value {
    if part["type"].is_string() { part.clone() } else { typed("unknown", &[("content", part)]) }
}

/// `kind` is `blob`, `uri` or `file`.
pub(super) fn media(kind: &str, mime_type: &Value, source: &Value) -> Value {
    let field = match kind {
        "blob" => "content",
        "uri" => "uri",
        _ => "file_id",
    };
    let family = super::text(mime_type).split('/').next();
    let modality = family.filter(|family| ["image", "audio", "video"].contains(family)).unwrap_or("document");
    typed(kind, &[("modality", &modality.into()), ("mime_type", mime_type), (field, source)])
}

/// A medium given by its address or as a `data:` URL.
pub(super) fn linked_media(modality: &str, url: &Value) -> Value {
    if let Some((mime_type, data)) =
        super::text(url).strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"))
    {
        return media("blob", &mime_type.into(), &data.into());
    }
    typed("uri", &[("modality", &modality.into()), ("uri", url)])
}

pub(super) fn stored_media(modality: &str, file_id: &Value) -> Value {
    typed("file", &[("modality", &modality.into()), ("file_id", file_id)])
}

/// Carries a cache breakpoint over, since a cache miss can't be explained without it.
pub(super) fn with_cache_control(mut part: Value, source: &Value) -> Value {
    for key in ["cache_control", "prompt_cache_breakpoint"] {
        if !source[key].is_null() {
            part[key] = source[key].clone();
        }
    }
    part
}
