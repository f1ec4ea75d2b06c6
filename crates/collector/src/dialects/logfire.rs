//! Logfire's own instrumentations, and Pydantic AI.

use spanledger_model::{Coverage, Role, SpanKind};

use super::Dialect;
use super::genai::events::{CHOICE, role_of};
use super::reading::{Reading, fill, message};
use super::shared::Json;

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    reading.attributes.has_family("logfire")
        || reading.scope().starts_with("logfire")
        || reading.scope() == "pydantic-ai"
}

fn span_type<'a>(reading: &Reading<'a, '_>) -> &'a str {
    reading.attributes.str("logfire.span_type").unwrap_or_default()
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    let attributes = &reading.attributes;
    let template = attributes.str("logfire.msg_template").unwrap_or_default();
    match attributes.str("gen_ai.operation.name") {
        // A preview of a span that is still running.
        _ if span_type(reading) == "pending_span" => Some(SpanKind::Other),
        Some(_) => None,
        None if attributes.has("request_data") && template.starts_with("Embedding") => {
            Some(SpanKind::Embedding)
        }
        None if attributes.has("request_data") && reading.scope().starts_with("logfire.") => {
            Some(SpanKind::Model)
        }
        None if attributes.has("agent_name") || template.starts_with("Agent run") => Some(SpanKind::Agent),
        None if template.starts_with("Function: ") => Some(SpanKind::Tool),
        None => template.starts_with("Guardrail ").then_some(SpanKind::Guardrail),
    }
}

fn read(reading: &mut Reading) {
    let attributes = &reading.attributes;
    // The span's name is the template, with its fields unfilled.
    if let Some(filled) = attributes.str("logfire.msg").filter(|_| reading.raw.name.contains('{')) {
        reading.span.name = message(filled);
    }
    reading.has_no_bill = span_type(reading) == "pending_span";
    match reading.span.kind {
        SpanKind::Model | SpanKind::Embedding => read_model(reading),
        SpanKind::Agent => {
            fill(
                &mut reading.span.context.agent,
                attributes.label(&["gen_ai.agent.name", "agent_name", "name"]),
            );
            reading.read_counts("gen_ai.aggregated_usage.");
            reading.read_output(reading.attributes.text(&["final_result"]));
        }
        SpanKind::Tool => {
            reading.name_tool(&["gen_ai.tool.name", "name"]);
            reading.read_input(reading.attributes.text(&["tool_arguments", "input"]));
            reading.read_output(reading.attributes.text(&["tool_response", "output"]));
        }
        SpanKind::Guardrail => {
            reading.guardrail.name = attributes.label(&["name"]).unwrap_or_default();
            reading.guardrail.verdict =
                attributes.flag(&["triggered"]).map(|hit| if hit { "deny" } else { "allow" }.to_owned());
        }
        SpanKind::Retrieval | SpanKind::Other => {}
    }
    reading.read_cost(reading.attributes.number(&["operation.cost"]));
}

fn read_model(reading: &mut Reading) {
    if reading.scope().starts_with("logfire.") {
        read_coverage(reading);
    }
    reading.read_tool_definitions(&["gen_ai.tool.definitions"]);
    if reading.prompt.tools.is_empty()
        && let Some(parameters) = reading.attributes.str("model_request_parameters").and_then(Json::container)
    {
        let lists = ["function_tools", "output_tools"].into_iter().filter_map(|key| parameters.get(key));
        reading.prompt.tools = lists.map(|tools| reading.texts.tool_definitions(tools.raw())).collect();
    }
    let attributes = &reading.attributes;
    if attributes.has("gen_ai.input.messages") {
        return;
    }
    // Older versions record the bodies, or a list of events.
    let (request, response, events) =
        (attributes.str("request_data"), attributes.str("response_data"), attributes.str("events"));
    if let Some(prompt) = request.and_then(|request| reading.request_body(request)) {
        reading.prompt.fill(prompt);
        reading.facts.shows_cache_breakpoints = true;
    }
    if let Some(response) = response.and_then(Json::container).map(Json::object) {
        reading.read_usage_object(response.get("usage"));
        let reply = response.any(&["message", "combined_chunk_content"]);
        reading.reply_with(|texts| {
            reply.map(|reply| texts.one_message(reply, Role::Assistant)).unwrap_or_default()
        });
    }
    if let Some(events) = events.and_then(Json::container).filter(|_| reading.prompt.messages.is_empty()) {
        read_events(reading, events);
    }
}

/// A stream is a span that ends early with no answer, and a later zero-length sibling with the answer and the usage.
/// Without a parent they lie in two traces, so only the second may count as a call.
fn read_coverage(reading: &mut Reading) {
    let answer_keys = ["gen_ai.usage.input_tokens", "gen_ai.output.messages", "response_data"];
    if span_type(reading) == "log" {
        (reading.facts.coverage, reading.facts.streamed) = (Coverage::Ending, Some(true));
    } else if !reading.attributes.has_any(&answer_keys) && reading.span.failure.is_none() {
        reading.facts.coverage = Coverage::Part;
    }
}

fn read_events(reading: &mut Reading, events: Json) {
    for event in events.items() {
        let name = event
            .members()
            .find(|(key, _)| key == "event.name")
            .map(|(_, name)| name.text())
            .unwrap_or_default();
        if name == CHOICE {
            reading.reply_with(|texts| texts.one_message(event, Role::Assistant));
        } else if let Some(role) = role_of(&name) {
            let message = reading.texts.one_message(event, role);
            reading.prompt.messages.append(message);
        }
    }
}
