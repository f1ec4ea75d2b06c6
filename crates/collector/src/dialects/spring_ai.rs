//! Spring AI, through Micrometer. Its model spans follow the GenAI conventions.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::Inclusion;

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    reading.attributes.has("spring.ai.kind") || reading.scope().starts_with("org.springframework")
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    Some(match reading.attributes.str("spring.ai.kind")? {
        "tool_call" => SpanKind::Tool,
        "vector_store" => SpanKind::Retrieval,
        _ => SpanKind::Other,
    })
}

fn read(reading: &mut Reading) {
    let attributes = &reading.attributes;
    fill(&mut reading.span.context.session_id, attributes.label(&["spring.ai.chat.client.conversation.id"]));
    if reading.span.kind == SpanKind::Tool {
        reading.name_tool(&["spring.ai.tool.definition.name"]);
        reading.read_input(reading.attributes.text(&["spring.ai.tool.call.arguments"]));
        reading.read_output(reading.attributes.text(&["spring.ai.tool.call.result"]));
    } else if reading.is_model() {
        if attributes.str("gen_ai.system") == Some("anthropic") {
            reading.counts.cache_is = Inclusion::OutsideTotal;
        }
        // Where the model's own loop runs the tools, each span's counts include those of the spans before it.
        reading.facts.billing.may_be_cumulative = true;
        // It writes `none` for a name that it lacks.
        let models = ["gen_ai.response.model", "gen_ai.request.model"].map(|key| attributes.label(&[key]));
        reading.facts.response_model = models.into_iter().flatten().find(|model| model != "none");
    }
}
