//! Claude Code, Codex CLI and Gemini CLI, from their documentation.
//!
//! Their log records carry the dependable usage. Their spans repeat it, and the ledger pairs the two.

use std::time::Duration;

use spanledger_model::{Role, SpanKind};

use super::Dialect;
use super::common::error_status;
use super::reading::{Reading, fill};
use super::shared::{Counts, Inclusion, Json, label};

/// A longer `duration_ms` is a bad value.
const MAX_EVENT_MS: f64 = 86_400_000.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CodingAgent {
    ClaudeCode,
    Codex,
    GeminiCli,
}

impl CodingAgent {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::GeminiCli => "gemini-cli",
        }
    }

    fn provider(self) -> &'static str {
        match self {
            Self::ClaudeCode => "anthropic",
            Self::Codex => "openai",
            Self::GeminiCli => "google",
        }
    }
}

/// Claude Code's spans. Those of the other two follow the GenAI conventions.
pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.raw.name.starts_with("claude_code."), kind, read };

fn kind(reading: &Reading) -> Option<SpanKind> {
    Some(match reading.raw.name.as_str() {
        "claude_code.llm_request" => SpanKind::Model,
        "claude_code.tool" => SpanKind::Tool,
        "claude_code.interaction" => SpanKind::Agent,
        _ => SpanKind::Other,
    })
}

fn read(reading: &mut Reading) {
    read_fields(reading, CodingAgent::ClaudeCode);
    let attempts =
        reading.attributes.number(&["attempt"]).filter(|attempts| (2.0..1000.0).contains(attempts));
    fill(&mut reading.facts.resend_count, attempts.map(|attempts| attempts as u32 - 1));
}

/// The agent that wrote a log record, and the event's name without its prefix.
pub(super) fn event_of<'a>(reading: &Reading<'a, '_>) -> Option<(CodingAgent, &'a str)> {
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
pub(super) fn kind_of_event(reading: &Reading, agent: CodingAgent, event: &str) -> Option<SpanKind> {
    let has_usage = reading.attributes.has_any(&["input_token_count", "output_token_count"]);
    let ends_stream =
        matches!(reading.attributes.str("event.kind"), Some("response.completed" | "response.failed") | None);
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
        (CodingAgent::ClaudeCode | CodingAgent::Codex, "tool_result")
        | (CodingAgent::GeminiCli, "tool_call") => Some(SpanKind::Tool),
        (_, "compaction" | "chat_compression" | "conversation_starts") => Some(SpanKind::Other),
        _ => None,
    }
}

/// The turn within the session, where the agent names one.
pub(super) fn turn_of(reading: &Reading) -> Option<String> {
    reading.attributes.label(&["prompt.id", "prompt_id"])
}

/// A record is written when its event ends.
pub(super) fn read_event(reading: &mut Reading, agent: CodingAgent, event: &str) {
    reading.span.name = label(event).unwrap_or_default();
    let milliseconds =
        reading.attributes.number(&["duration_ms"]).filter(|time| (0.0..MAX_EVENT_MS).contains(time));
    reading.span.start = reading.span.end - Duration::from_secs_f64(milliseconds.unwrap_or(0.0) / 1000.0);
    read_fields(reading, agent);
    if event == "api_error" {
        reading.fail("");
    }
}

fn status(reading: &Reading) -> Option<u16> {
    error_status(reading.attributes.number(&["status_code", "http.response.status_code"])?)
}

fn has_failed(reading: &Reading) -> bool {
    let attributes = &reading.attributes;
    attributes.flag(&["success"]) == Some(false)
        || attributes.label(&["error", "error.message"]).is_some()
        || status(reading).is_some()
}

fn read_fields(reading: &mut Reading, agent: CodingAgent) {
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    fill(&mut context.session_id, attributes.label(&["conversation.id"]));
    fill(
        &mut context.user_id,
        attributes.label(&["user.account_uuid", "user.account_id", "user.email", "installation.id"]),
    );
    fill(&mut context.release, attributes.label(&["app.version"]));
    context.agent = attributes.label(&["agent.name"]).or_else(|| Some(agent.name().to_owned()));
    if has_failed(reading) {
        let (http_status, error_type) = (status(reading), reading.attributes.label(&["error_type"]));
        reading.fail(&reading.attributes.text(&["error", "error.message"]).unwrap_or_default());
        let failure = reading.span.failure.get_or_insert_default();
        fill(&mut failure.http_status, http_status);
        fill(&mut failure.error_type, error_type);
    }
    match reading.span.kind {
        SpanKind::Model => read_request(reading, agent),
        SpanKind::Tool => read_tool(reading),
        _ => {
            let prompt = reading.attributes.text(&["prompt", "user_prompt"]);
            reading.read_input(prompt.filter(|prompt| label(prompt).is_some()));
        }
    }
}

fn read_request(reading: &mut Reading, agent: CodingAgent) {
    let (attributes, facts) = (&reading.attributes, &mut reading.facts);
    let is_count =
        |key: &str| !key.contains('.') && (key.ends_with("_tokens") || key.ends_with("_token_count"));
    let mut counts = Counts::of_attributes(attributes.under("").filter(|(key, _)| is_count(key)));
    match agent {
        CodingAgent::ClaudeCode if counts.input.is_some() => counts.cache_is = Inclusion::OutsideTotal,
        CodingAgent::GeminiCli => {
            counts.reasoning_is = Inclusion::Outside;
            counts.tool_input = attributes.number(&["tool_token_count"]).and_then(Counts::valid);
        }
        _ => {}
    }
    reading.counts = counts;
    facts.provider = Some(agent.provider().to_owned());
    facts.request_model = attributes.label(&["model", "model_name"]);
    facts.response_id = attributes.label(&["request_id"]);
    facts.billing.speed = attributes.label(&["speed"]);
    facts.billing.service_tier = attributes.label(&["service_tier"]);
    reading.read_cost(reading.attributes.number(&["cost_usd"]));
    reading.read_finish_reason(&["stop_reason", "finish_reasons"]);
    reading.first_token_after(reading.attributes.number(&["ttft_ms"]));
    if let Some(reply) =
        reading.attributes.str("response_text").filter(|reply| Json::container(reply).is_none())
    {
        reading.reply_with(|texts| texts.plain(reply, Role::Assistant));
    }
}

fn read_tool(reading: &mut Reading) {
    let attributes = &reading.attributes;
    let parameters =
        attributes.str("tool_parameters").and_then(Json::container).map(Json::object).unwrap_or_default();
    let parameter = |key| parameters.string(&[key]).and_then(|text| label(&text));
    reading.tool.name = parameter("mcp_tool_name").unwrap_or_default();
    reading.tool.mcp_server =
        attributes.label(&["mcp_server_name", "mcp_server"]).or_else(|| parameter("mcp_server_name"));
    reading.tool.call_id = attributes.label(&["tool_use_id", "call_id"]);
    reading.name_tool(&["tool_name", "function_name"]);
    reading.read_input(reading.attributes.text(&[
        "tool_input",
        "arguments",
        "function_args",
        "tool_parameters",
    ]));
    reading.read_output(reading.attributes.text(&["output"]));
}
