//! MLflow Tracing, which writes every attribute as JSON text.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::{Counts, Json, label, provider_name};

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("mlflow"), kind, read };

fn kind(reading: &Reading) -> Option<SpanKind> {
    match &*Json::unquoted(reading.attributes.str("mlflow.spanType")?) {
        "CHAT_MODEL" | "LLM" => Some(SpanKind::Model),
        "EMBEDDING" => Some(SpanKind::Embedding),
        "TOOL" => Some(SpanKind::Tool),
        "RETRIEVER" => Some(SpanKind::Retrieval),
        "AGENT" => Some(SpanKind::Agent),
        "RERANKER" => Some(SpanKind::Retrieval),
        "GUARDRAIL" => Some(SpanKind::Guardrail),
        "CHAIN" | "PARSER" | "MEMORY" | "WORKFLOW" | "TASK" | "EVALUATOR" => Some(SpanKind::Other),
        _ => None,
    }
}

fn read(reading: &mut Reading) {
    let context = &mut reading.span.context;
    // The general keys are JSON text here too.
    for id in [&mut context.session_id, &mut context.user_id] {
        *id = id.as_deref().and_then(|id| label(&Json::unquoted(id)));
    }
    reading.read_metadata("mlflow.traceTag.");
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
    let provider = reading.attributes.str("mlflow.llm.provider").map(Json::unquoted);
    fill(&mut reading.facts.provider, provider.as_deref().and_then(provider_name));
    let cost = reading.attributes.str("mlflow.llm.cost").and_then(Json::container);
    reading.read_cost(cost.and_then(|cost| cost.get("total_cost")?.number()));
    reading.read_tool_definitions(&["mlflow.chat.tools"]);
}
