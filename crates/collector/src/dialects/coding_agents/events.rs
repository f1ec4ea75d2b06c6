//! The agents' log records: which are kept, and where they belong.

use std::time::Duration;

use spanledger_model::{Origin, SpanKind, TraceId};

use super::fields::{self, has_failed};
use super::{CodingAgent, claude_code, gemini_cli, label_calls};
use crate::dialects::common;
use crate::dialects::logs::{LogPlacement, stand_for_span};
use crate::dialects::reading::Reading;
use crate::dialects::shared::label;

/// A longer `duration_ms` is a bad value.
const MAX_EVENT_MS: f64 = 86_400_000.0;

/// The agent that wrote a log record, and the event's name without its prefix.
pub(crate) fn event_of<'a>(reading: &Reading<'a, '_>) -> Option<(CodingAgent, &'a str)> {
    let (raw, attributes) = (reading.raw, &reading.attributes);
    let names = [
        attributes.str("event.name"),
        Some(raw.name.as_str()),
        raw.log_body.as_ref().and_then(|body| body.as_str()),
    ];
    let prefixes = [
        ("claude_code.", CodingAgent::ClaudeCode),
        ("codex.", CodingAgent::Codex),
        ("gemini_cli.", CodingAgent::GeminiCli),
    ];
    let prefixed = names.iter().flatten().find_map(|name| {
        prefixes.iter().find_map(|(prefix, agent)| Some((*agent, name.strip_prefix(prefix)?)))
    });
    // Claude Code's `event.name` lacks the prefix.
    let is_claude_code = || {
        reading.scope().contains("claude_code")
            || reading.is_from_service("claude-code")
            || attributes.has_any(&["prompt.id", "cache_creation_tokens"])
    };
    prefixed.or_else(|| {
        attributes.str("event.name").filter(|_| is_claude_code()).map(|name| (CodingAgent::ClaudeCode, name))
    })
}

/// `None` for the events that are no part of the story, such as Codex's one for each chunk of a stream.
pub(crate) fn read_event(reading: &mut Reading, agent: CodingAgent, event: &str) -> Option<LogPlacement> {
    let in_trace = reading.raw.trace_id != TraceId::default();
    reading.span.name = label(event).unwrap_or_default();
    common::read_identity(reading);
    label_calls(reading, agent.name());
    match (agent, event) {
        (CodingAgent::ClaudeCode, "assistant_response" | "api_request_body" | "api_response_body") => {
            add_to_request(reading, agent);
            claude_code::read_content(reading, event);
        }
        (CodingAgent::GeminiCli, "api_request") if in_trace => {
            add_to_request(reading, agent);
            gemini_cli::read_request(reading);
        }
        _ => read_as_span(reading, agent, event)?,
    }
    if agent == CodingAgent::Codex {
        // The span that it points at is an internal one.
        reading.span.parent_span_id = None;
    }
    Some(if in_trace { LogPlacement::Pointed } else { conversation_of(reading, agent) })
}

fn add_to_request(reading: &mut Reading, agent: CodingAgent) {
    (reading.span.origin, reading.span.kind) = (Origin::LogDetail, SpanKind::Model);
    fields::read_identity(reading, agent);
}

/// A record is written when its event ends.
fn read_as_span(reading: &mut Reading, agent: CodingAgent, event: &str) -> Option<()> {
    reading.span.kind = kind_of(reading, agent, event)?;
    stand_for_span(reading, "usage events");
    let milliseconds =
        reading.attributes.number(&["duration_ms"]).filter(|time| (0.0..MAX_EVENT_MS).contains(time));
    reading.span.start = reading.span.end - Duration::from_secs_f64(milliseconds.unwrap_or(0.0) / 1000.0);
    reading.facts.is_untimed = milliseconds.is_none();
    fields::read(reading, agent);
    match (agent, event) {
        (_, "api_error") => reading.fail(""),
        (CodingAgent::GeminiCli, "api_response") => gemini_cli::read_response(reading),
        _ => {}
    }
    Some(())
}

fn kind_of(reading: &Reading, agent: CodingAgent, event: &str) -> Option<SpanKind> {
    let attributes = &reading.attributes;
    let has_usage = attributes.has_any(&["input_token_count", "output_token_count"]);
    let ends_stream =
        matches!(attributes.str("event.kind"), Some("response.completed" | "response.failed") | None);
    // The model asked for a script, and the script for this tool.
    let is_within_script = attributes.str("call_id").is_some_and(|id| id.starts_with("exec-"));
    match (agent, event) {
        (_, "user_prompt") => Some(SpanKind::Agent),
        (_, "api_error")
        | (CodingAgent::ClaudeCode, "api_request")
        | (CodingAgent::GeminiCli, "api_response") => Some(SpanKind::Model),
        (CodingAgent::Codex, "sse_event" | "websocket_event")
            if ends_stream && (has_usage || has_failed(reading)) =>
        {
            Some(SpanKind::Model)
        }
        (CodingAgent::Codex, "api_request") if has_failed(reading) => Some(SpanKind::Model),
        (CodingAgent::Codex, "tool_result") if is_within_script => Some(SpanKind::Other),
        (CodingAgent::ClaudeCode | CodingAgent::Codex, "tool_result")
        | (CodingAgent::GeminiCli, "tool_call") => Some(SpanKind::Tool),
        (_, "compaction" | "chat_compression") => Some(SpanKind::Other),
        _ => None,
    }
}

fn conversation_of(reading: &Reading, agent: CodingAgent) -> LogPlacement {
    let session = reading.span.context.session_id.clone();
    let session = session.or_else(|| common::context_of_resource(&reading.raw.source).session_id);
    let turn = reading.attributes.label(&["prompt.id", "prompt_id"]);
    if session.is_none() && turn.is_none() {
        return LogPlacement::Alone;
    }
    // Gemini CLI uses a `prompt_id` again after a resume, so its prompt can't be the one root of that id.
    let has_root = turn.is_some() && agent != CodingAgent::GeminiCli;
    let key = [agent.name(), &session.unwrap_or_default(), &turn.unwrap_or_default()].join("\0");
    LogPlacement::Conversation { key, has_root }
}
