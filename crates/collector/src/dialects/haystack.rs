//! Haystack's own tracing of pipelines, components and agents.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::Reading;

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    reading.attributes.has_family("haystack") || reading.raw.name.starts_with("haystack.")
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    let component = reading.attributes.str("haystack.component.type").unwrap_or_default();
    let is = |class: &str| component.ends_with(class);
    Some(match reading.raw.name.as_str() {
        "haystack.agent.step.llm" => SpanKind::Model,
        "haystack.agent.step.tool" => SpanKind::Tool,
        "haystack.agent.run" => SpanKind::Agent,
        _ if is("Generator") => SpanKind::Model,
        _ if is("Embedder") => SpanKind::Embedding,
        _ if is("Retriever") || is("Ranker") => SpanKind::Retrieval,
        name if name.starts_with("haystack.") => SpanKind::Other,
        _ => return None,
    })
}

fn read(reading: &mut Reading) {
    if reading.span.kind == SpanKind::Tool {
        reading.name_tool(&["haystack.tool.name"]);
    }
    reading.read_input(reading.attributes.text(&[
        "haystack.agent.step.llm.input",
        "haystack.agent.step.tool.input",
        "haystack.agent.input",
        "haystack.component.input",
        "haystack.pipeline.input_data",
    ]));
    reading.read_output(reading.attributes.text(&[
        "haystack.agent.step.llm.output",
        "haystack.agent.step.tool.output",
        "haystack.agent.output",
        "haystack.component.output",
        "haystack.pipeline.output_data",
    ]));
}
