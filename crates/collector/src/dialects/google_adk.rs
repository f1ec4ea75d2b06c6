//! Google's Agent Development Kit. Before version 2, the bodies are JSON on the span around the model's own.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::Json;

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    reading.attributes.under("gcp.vertex.agent.").next().is_some()
}

/// Parallel tool calls get one more span, which only repeats their results.
fn kind(reading: &Reading) -> Option<SpanKind> {
    match reading.raw.name.as_str() {
        name if name.ends_with("(merged)") => Some(SpanKind::Other),
        name if name.starts_with("execute_tool ") => Some(SpanKind::Tool),
        "call_llm" => Some(SpanKind::Model),
        _ => None,
    }
}

fn read(reading: &mut Reading) {
    fill(&mut reading.span.context.session_id, reading.attributes.label(&["gcp.vertex.agent.session_id"]));
    if reading.span.kind == SpanKind::Tool {
        reading.read_input(body(reading, "gcp.vertex.agent.tool_call_args"));
        // A result that is no object is wrapped in one.
        let result = body(reading, "gcp.vertex.agent.tool_response");
        let wrapper = result.and_then(Json::container).filter(|wrapper| wrapper.members().count() == 1);
        let words = wrapper.and_then(|wrapper| wrapper.get("result")).filter(|result| result.is_string());
        reading.read_output(words.map(Json::raw).or(result));
    } else if reading.is_model() {
        reading.read_input(body(reading, "gcp.vertex.agent.llm_request"));
        reading.read_output(body(reading, "gcp.vertex.agent.llm_response"));
    }
}

/// With content capture off, each body is an empty object.
fn body<'a>(reading: &Reading<'a, '_>, key: &str) -> Option<&'a str> {
    reading.attributes.str(key).filter(|body| *body != "{}")
}
