//! `attachment` lines: what Claude Code adds to the conversation by itself.

use spanledger_model::SegmentKind::{History, Memory, Skills};

use super::super::messages::{Message, added, text_of};
use crate::dialects::{Json, Object, quoted};

/// Newer versions record the text as it was sent. Of older ones, we know the kinds that are large.
pub(super) fn messages(line: &Object) -> Vec<Message> {
    let attachment = line.get("attachment").map(Json::object).unwrap_or_default();
    let kind = attachment.string(&["type"]).unwrap_or_default();
    let rendered = line.get("rendered").into_iter().flat_map(Json::items);
    let rendered: Vec<&str> = rendered.filter_map(|part| Some(part.get("content")?.raw())).collect();
    let sent_or = |keys: &[&str]| {
        if !rendered.is_empty() {
            return Some(format!("[{}]", rendered.join(",")));
        }
        attachment.any(keys).map(text_of).filter(|text| !text.is_empty()).map(|text| quoted(&text))
    };
    // One reminder holds all the files, and each is to have a segment of its own.
    let each = |list: &str, name: &str, segment| {
        let items = attachment.get(list).into_iter().flat_map(Json::items).map(Json::object);
        items
            .filter_map(|item| Some(added(segment, &item.string(&[name])?, item.get("content")?.raw())))
            .collect()
    };
    let (segment, label, content) = match &*kind {
        "instructions" => return each("files", "path", Memory),
        "invoked_skills" => return each("skills", "name", Skills),
        "nested_memory" => (Memory, attachment.string(&["path"]), sent_or(&["content.content"])),
        "skill_listing" => (Skills, Some("list of skills".into()), sent_or(&["content"])),
        "file" => (History, attachment.string(&["filename"]), sent_or(&["content.file.content"])),
        "hook_additional_context" => (History, None, sent_or(&["content"])),
        "queued_command" => (History, None, sent_or(&["prompt"])),
        _ => (History, Some("system-reminder".into()), sent_or(&[])),
    };
    content.map(|content| added(segment, label.as_deref().unwrap_or(&kind), &content)).into_iter().collect()
}
