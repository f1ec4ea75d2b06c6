//! The fields that the three agents' records, and Claude Code's spans, have in common.

use spanledger_model::SpanKind;

use super::CodingAgent;
use crate::dialects::common::error_status;
use crate::dialects::reading::{Reading, fill};
use crate::dialects::shared::{Counts, Inclusion, Json, label};

/// A larger `attempt` is a bad value.
const MAX_ATTEMPTS: f64 = 1000.0;

fn status(reading: &Reading) -> Option<u16> {
    error_status(reading.attributes.number(&["status_code", "http.response.status_code"])?)
}

pub(super) fn has_failed(reading: &Reading) -> bool {
    let attributes = &reading.attributes;
    attributes.flag(&["success"]) == Some(false)
        || attributes.label(&["error", "error.message"]).is_some()
        || status(reading).is_some()
}

pub(super) fn read_identity(reading: &mut Reading, agent: CodingAgent) {
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    fill(&mut context.session_id, attributes.label(&["conversation.id"]));
    // Claude Code's `user.id` is random for each install, so it is the last resort.
    let person = attributes.label(&["user.account_uuid", "user.account_id", "user.email"]);
    context.user_id = person.or(context.user_id.take()).or_else(|| attributes.label(&["installation.id"]));
    fill(&mut context.release, attributes.label(&["app.version"]));
    context.agent = attributes.label(&["agent.name"]).or_else(|| Some(agent.name().to_owned()));
}

pub(super) fn read(reading: &mut Reading, agent: CodingAgent) {
    read_identity(reading, agent);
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
        SpanKind::Agent => {
            let prompt = reading.attributes.text(&["prompt", "user_prompt"]);
            let prompt = prompt.filter(|prompt| label(prompt).is_some());
            reading.span.input = prompt.map(|prompt| reading.texts.add(&prompt));
            reading.span.starts_turn = true;
        }
        _ => {}
    }
}

fn read_request(reading: &mut Reading, agent: CodingAgent) {
    let (attributes, facts) = (&reading.attributes, &mut reading.facts);
    let is_count =
        |key: &str| !key.contains('.') && (key.ends_with("_tokens") || key.ends_with("_token_count"));
    let mut counts = Counts::of_attributes(attributes.under("").filter(|(key, _)| is_count(key)));
    match agent {
        CodingAgent::ClaudeCode => {
            if counts.input.is_some() {
                counts.cache_is = Inclusion::OutsideTotal;
            }
            // It reports a request once, with the number of its last attempt.
            let attempts =
                attributes.number(&["attempt"]).filter(|attempts| (2.0..MAX_ATTEMPTS).contains(attempts));
            fill(&mut facts.resend_count, attempts.map(|attempts| attempts as u32 - 1));
        }
        CodingAgent::GeminiCli => {
            counts.reasoning_is = Inclusion::Outside;
            counts.tool_input = attributes.number(&["tool_token_count"]).and_then(Counts::valid);
        }
        CodingAgent::Codex => {}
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
