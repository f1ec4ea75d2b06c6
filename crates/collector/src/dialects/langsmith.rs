//! LangSmith's OpenTelemetry export. The messages are in `gen_ai.prompt` and `gen_ai.completion`.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::{Counts, Json};

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("langsmith"), kind, read };

/// Its `gen_ai.operation.name` misleads: a retriever's is `embeddings`.
fn kind(reading: &Reading) -> Option<SpanKind> {
    Some(match reading.attributes.str("langsmith.span.kind")?.to_ascii_lowercase().as_str() {
        "llm" => SpanKind::Model,
        "embedding" => SpanKind::Embedding,
        "tool" => SpanKind::Tool,
        "retriever" => SpanKind::Retrieval,
        _ => SpanKind::Other,
    })
}

/// `langsmith.trace.session_name` and `.session_id` name LangSmith's project, not a session.
fn read(reading: &mut Reading) {
    reading.read_metadata("langsmith.metadata.");
    if !reading.is_model() {
        return;
    }
    reading.read_provider(&["langsmith.metadata.ls_provider"]);
    reading.read_raw_usage("langsmith.metadata.usage_metadata");
    for key in ["gen_ai.usage.input_token_details", "gen_ai.usage.output_token_details"] {
        let details = reading.attributes.str(key).and_then(Json::container);
        reading.counts.fill_details(details.map(Counts::of_object).unwrap_or_default());
    }
    let model = reading.attributes.label(&["gen_ai.request.model", "langsmith.metadata.ls_model_name"]);
    fill(&mut reading.facts.request_model, model);
    reading.settings.note_attributes(reading.attributes.under("langsmith.metadata."));
    let prompt = reading.attributes.text(&["gen_ai.prompt"]);
    reading.facts.shows_cache_breakpoints =
        prompt.as_deref().and_then(Json::container).is_some_and(|json| !json.is_cut);
}
