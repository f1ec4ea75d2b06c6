//! OpenLLMetry and the Traceloop SDKs, in Python and JavaScript.

use spanledger_model::SpanKind;

use super::Dialect;
use super::genai::kind_of_operation;
use super::reading::{Reading, fill};
use super::shared::{Counts, Flat, Inclusion, Json};

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    let attributes = &reading.attributes;
    attributes.has_family("traceloop")
        || attributes.has_any(&[
            "llm.request.type",
            "llm.usage.total_tokens",
            "llm.request.functions.0.name",
            "gen_ai.is_streaming",
        ])
        || reading.scope().starts_with("@traceloop/")
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    let attributes = &reading.attributes;
    if let Some(kind) = attributes.str("gen_ai.operation.name").and_then(kind_of_operation) {
        return Some(kind);
    }
    match attributes.str("traceloop.span.kind") {
        Some("tool") => Some(SpanKind::Tool),
        Some("agent") => Some(SpanKind::Agent),
        Some("guardrail") => Some(SpanKind::Guardrail),
        Some("workflow" | "task") if !attributes.has("llm.request.type") => Some(SpanKind::Other),
        _ => attributes.str("llm.request.type").and_then(kind_of_operation),
    }
}

fn read(reading: &mut Reading) {
    reading.read_metadata("traceloop.association.properties.");
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    fill(&mut context.prompt_name, attributes.label(&["traceloop.prompt.key"]));
    fill(&mut context.prompt_version, attributes.label(&["traceloop.prompt.version"]));
    reading.metadata.extend(attributes.str("llm.user").map(|user| ("user".into(), user.into())));
    let entity = attributes.label(&["traceloop.entity.name"]);
    match reading.span.kind {
        SpanKind::Model | SpanKind::Embedding => return read_model(reading),
        SpanKind::Tool => reading.name_tool(&["gen_ai.tool.name", "traceloop.entity.name"]),
        SpanKind::Agent => fill(&mut context.agent, entity),
        SpanKind::Guardrail => {
            reading.guardrail.name = entity.unwrap_or_default();
            fill(&mut reading.guardrail.verdict, attributes.label(&["gen_ai.guardrail.status"]));
        }
        SpanKind::Retrieval | SpanKind::Other => {}
    }
    reading.read_input(payload(reading, "traceloop.entity.input", &["inputs", "input_str"]));
    reading.read_output(payload(reading, "traceloop.entity.output", &["outputs", "output"]));
}

/// The LangChain instrumentation wraps the value together with the callback's other arguments.
fn payload<'a>(reading: &Reading<'a, '_>, key: &str, inner_keys: &[&str]) -> Option<&'a str> {
    let text = reading.attributes.str(key)?;
    let wrapper = Json::container(text).map(Json::object).filter(|wrapper| wrapper.get("kwargs").is_some());
    Some(wrapper.and_then(|wrapper| wrapper.any(inner_keys)).map_or(text, Json::raw))
}

fn read_model(reading: &mut Reading) {
    reading.read_counts("gen_ai.usage.");
    reading.read_counts("llm.usage.");
    fill(
        &mut reading.counts.total,
        reading.attributes.number(&["llm.usage.total_tokens"]).and_then(Counts::valid),
    );
    // The JavaScript instrumentations pass on the provider's own counts.
    if ["@traceloop/instrumentation-anthropic", "@traceloop/instrumentation-bedrock"]
        .contains(&reading.scope())
    {
        reading.counts.cache_is = Inclusion::OutsideTotal;
    }
    fill(&mut reading.facts.streamed, reading.attributes.flag(&["llm.is_streaming", "gen_ai.is_streaming"]));
    if reading.prompt.tools.is_empty() {
        let functions = Flat::list(&reading.attributes, "llm.request.functions.");
        reading.prompt.tools = reading.texts.flat_tool_definitions(&functions);
    }
}
