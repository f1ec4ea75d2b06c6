//! Messages flattened into `gen_ai.prompt.N.*` and `gen_ai.completion.N.*`.

use spanledger_model::Role;

use crate::dialects::reading::{Reading, fill};
use crate::dialects::shared::{BlockList, Flat, MessageWriter, TextReader, finish_reason, role_named};

pub(super) fn read(reading: &mut Reading) {
    if reading.prompt.messages.is_empty() {
        let prompt = Flat::list(&reading.attributes, "gen_ai.prompt.");
        reading.prompt.messages =
            prompt.iter().map(|flat| message(reading.texts, flat, Role::User)).collect();
    }
    let choices = Flat::list(&reading.attributes, "gen_ai.completion.");
    reading.reply_with(|texts| choices.iter().map(|flat| message(texts, flat, Role::Assistant)).collect());
    let reason = choices.iter().rev().find_map(|choice| finish_reason(&choice.text(&["finish_reason"])?));
    fill(&mut reading.facts.finish_reason, reason);
}

fn message(texts: &mut TextReader, flat: &Flat, default_role: Role) -> BlockList {
    let role_name = flat.text(&["role"]);
    let role = role_name.as_deref().and_then(role_named).unwrap_or(default_role);
    let call_id = flat.text(&["tool_call_id"]);
    let mut writer = MessageWriter::new(texts, role).answering(call_id.as_deref(), None);
    match flat.text(&["content", "user", "refusal"]) {
        Some(content) if role_name.as_deref() == Some("thinking") => writer.reasoning(&content),
        Some(content) if content != "null" || role != Role::Assistant => writer.text_or_parts(&content),
        _ => {}
    }
    for call in flat.sublist("tool_calls.") {
        let (id, name) = (call.text(&["id"]), call.text(&["name", "function.name"]));
        let arguments = call.text(&["arguments", "function.arguments"]).unwrap_or_default();
        writer.tool_call(id.as_deref(), name.as_deref(), &arguments);
    }
    if let Some(name) = flat.text(&["function_call.name"]) {
        writer.tool_call(None, Some(&name), &flat.text(&["function_call.arguments"]).unwrap_or_default());
    }
    writer.finish()
}
