//! MLflow Tracing, which writes every attribute as JSON text.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::{Counts, Json, label};

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("mlflow"), kind, read };

fn kind(reading: &Reading) -> Option<SpanKind> {
    match &*Json::unquoted(reading.attributes.str("mlflow.spanType")?) {
        "CHAT_MODEL" | "LLM" => Some(SpanKind::Model),
        "EMBEDDING" => Some(SpanKind::Embedding),
        "TOOL" => Some(SpanKind::Tool),
        "RETRIEVER" => Some(SpanKind::Retrieval),
        "AGENT" => Some(SpanKind::Agent),
        _ => None,
    }
}

fn read(reading: &mut Reading) {
    if reading.is_model() {
        read_model(reading);
    }
    reading.read_input(reading.attributes.text(&["mlflow.spanInputs"]));
    reading.read_output(reading.attributes.text(&["mlflow.spanOutputs"]));
}

fn read_model(reading: &mut Reading) {
    let model = reading.attributes.str("mlflow.llm.model").and_then(|name| label(&Json::unquoted(name)));
    fill(&mut reading.facts.response_model, model);
    if let Some(usage) = reading.attributes.str("mlflow.chat.tokenUsage").and_then(Json::container) {
        reading.counts.fill(Counts::of_object(usage));
    }
    reading.read_tool_definitions(&["mlflow.chat.tools"]);
}
