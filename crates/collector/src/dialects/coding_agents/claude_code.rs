//! Claude Code's spans, and its records of content.

use spanledger_model::{Role, SpanKind};

use super::{CodingAgent, fields};
use crate::dialects::reading::Reading;
use crate::dialects::shared::{AttributeIndex, label};

pub(super) fn kind(reading: &Reading) -> SpanKind {
    match reading.raw.name.as_str() {
        "claude_code.llm_request" => SpanKind::Model,
        "claude_code.tool" => SpanKind::Tool,
        // This child has the failure. The id makes it one call with its parent.
        "claude_code.tool.execution" if reading.attributes.has("tool_use_id") => SpanKind::Tool,
        "claude_code.interaction" => SpanKind::Agent,
        _ => SpanKind::Other,
    }
}

pub(super) fn read_span(reading: &mut Reading) {
    fields::read(reading, CodingAgent::ClaudeCode);
    if let Some(event) = reading.raw.events.iter().find(|event| event.name == "tool.output") {
        reading.read_output(AttributeIndex::new(&event.attributes).text(&["content", "output", "diff"]));
    }
}

pub(super) fn read_content(reading: &mut Reading, event: &str) {
    reading.facts.response_id = reading.attributes.label(&["request_id"]);
    reading.facts.request_body_id = reading.attributes.label(&["request_body_id"]);
    let text = reading.attributes.text(&["body", "response"]).filter(|text| label(text).is_some());
    let Some(text) = text else { return };
    match event {
        "api_request_body" => read_request_body(reading, &text),
        "api_response_body" => reading.read_response(&text),
        _ => reading.reply_with(|texts| texts.plain(&text, Role::Assistant)),
    }
}

/// The body has the messages, then the system prompt, then the tools. The cut may fall between two of them.
fn read_request_body(reading: &mut Reading, body: &str) {
    let Some(mut prompt) = reading.request_body(body) else { return };
    if reading.attributes.flag(&["body_truncated"]) == Some(true) {
        let parts = [&mut prompt.tools, &mut prompt.system, &mut prompt.messages];
        if let Some(last) = parts.into_iter().find(|part| !part.is_empty()) {
            last.mark_cut();
        }
    }
    reading.prompt.fill(prompt);
}
