//! Genkit. Each action is a span, with its input and output as JSON.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::{Reading, fill};

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has("genkit:type"), kind, read };

fn kind(reading: &Reading) -> Option<SpanKind> {
    Some(match reading.attributes.str("genkit:metadata:subtype").unwrap_or_default() {
        "model" => SpanKind::Model,
        "embedder" => SpanKind::Embedding,
        "tool" => SpanKind::Tool,
        "retriever" | "reranker" => SpanKind::Retrieval,
        "flow" => SpanKind::Agent,
        _ => SpanKind::Other,
    })
}

fn read(reading: &mut Reading) {
    fill(&mut reading.span.context.session_id, reading.attributes.label(&["genkit:sessionId"]));
    if reading.is_model() {
        // The plugin's name comes first, as in `googleai/gemini-2.5-flash`.
        fill(&mut reading.facts.request_model, reading.attributes.label(&["genkit:name"]));
    } else if reading.span.kind == SpanKind::Tool {
        reading.name_tool(&["genkit:name"]);
    }
    reading.read_input(reading.attributes.text(&["genkit:input"]));
    reading.read_output(reading.attributes.text(&["genkit:output"]));
}
