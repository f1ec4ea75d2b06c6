//! The OpenTelemetry GenAI and MCP conventions, in their old, current and newest names. Most libraries build on them.

pub(super) mod events;
mod indexed;

use spanledger_model::{Role, SpanKind};

use super::Dialect;
use super::reading::{Reading, fill, message};
use super::shared::{Inclusion, Json};

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    reading.attributes.has_family("gen_ai")
        || reading.attributes.has_family("mcp")
        || reading.raw.events.iter().any(|event| event.name.starts_with("gen_ai."))
}

pub(super) fn kind_of_operation(operation: &str) -> Option<SpanKind> {
    Some(match operation.to_ascii_lowercase().as_str() {
        "chat"
        | "generate_content"
        | "text_completion"
        | "completion"
        | "chat.completions"
        | "responses"
        | "llm_call"
        | "generate"
        | "image"
        | "text_completions"
        | "text.completions"
        | "chat.streaming_completions"
        | "transcription"
        | "transcribe"
        | "speech"
        | "speech_to_text"
        | "text_to_speech"
        | "image_generation"
        | "generate_image"
        | "realtime" => SpanKind::Model,
        "embeddings" | "embedding" | "embed" | "embed_content" => SpanKind::Embedding,
        "execute_tool" | "tool_call" => SpanKind::Tool,
        "retrieval" | "retrieve" | "vector_db_retrieve" | "search_memory" | "vectordb" | "rerank" => {
            SpanKind::Retrieval
        }
        "run_guardrail" | "apply_guardrail" | "guardrail" => SpanKind::Guardrail,
        "invoke_agent" | "create_agent" | "agent_call" => SpanKind::Agent,
        _ => return None,
    })
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    let attributes = &reading.attributes;
    if let Some(method) = attributes.str("mcp.method.name") {
        return Some(if method == "tools/call" { SpanKind::Tool } else { SpanKind::Other });
    }
    if let Some(operation) = attributes.str("gen_ai.operation.name") {
        return kind_of_operation(operation);
    }
    // The oldest conventions name no operation.
    match attributes.label(&["gen_ai.request.model", "gen_ai.response.model"]) {
        Some(model) if model.contains("embed") => Some(SpanKind::Embedding),
        Some(_) => Some(SpanKind::Model),
        None if attributes.has("gen_ai.tool.name") => Some(SpanKind::Tool),
        None => attributes.has("gen_ai.security.guardrail.name").then_some(SpanKind::Guardrail),
    }
}

fn read(reading: &mut Reading) {
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    fill(&mut context.agent, attributes.label(&["gen_ai.agent.name"]));
    fill(&mut context.prompt_name, attributes.label(&["gen_ai.prompt.name"]));
    fill(&mut context.prompt_version, attributes.label(&["gen_ai.prompt.version"]));
    fill(&mut context.user_id, attributes.label(&["gen_ai.user.id", "gen_ai.request.user", "gen_ai.user"]));
    // Fetching a stored response repeats the usage of the request that made it.
    reading.has_no_bill |= attributes.str("gen_ai.operation.name") == Some("fetch_response");
    read_bill(reading);
    match reading.span.kind {
        SpanKind::Model | SpanKind::Embedding => read_model(reading),
        SpanKind::Tool => read_tool(reading),
        SpanKind::Retrieval => {
            reading.read_input(reading.attributes.text(&["gen_ai.retrieval.query.text"]));
            reading.read_documents(
                &reading.attributes.text(&["gen_ai.retrieval.documents"]).unwrap_or_default(),
            );
        }
        SpanKind::Guardrail => read_guardrail(reading),
        SpanKind::Agent | SpanKind::Other => {}
    }
    if reading.span.kind != SpanKind::Model {
        reading.read_input(reading.attributes.text(&["gen_ai.input.messages"]));
        reading.read_output(reading.attributes.text(&["gen_ai.output.messages"]));
    }
    reading.read_input(reading.attributes.text(&["gen_ai.prompt"]));
    reading.read_output(reading.attributes.text(&["gen_ai.completion"]));
    events::read(reading);
}

/// Any span may carry usage, and counts when nothing below it does.
fn read_bill(reading: &mut Reading) {
    reading.read_counts("gen_ai.usage.");
    reading.read_raw_usage("gen_ai.usage.raw");
    // Early versions of Semantic Kernel have the counts here.
    if reading.attributes.has("gen_ai.response.prompt_tokens") {
        reading.read_counts("gen_ai.response.");
    }
    // This instrumentation passes on the input count of the Converse API.
    if reading.scope().starts_with("opentelemetry.instrumentation.botocore") {
        reading.counts.cache_is = Inclusion::Outside;
    }
    reading.read_provider(&["gen_ai.provider.name", "gen_ai.system"]);
    reading.read_cost(reading.attributes.number(&[
        "gen_ai.usage.cost",
        "gen_ai.usage.total_cost",
        "gen_ai.cost.total_cost",
    ]));
    let (attributes, facts) = (&reading.attributes, &mut reading.facts);
    fill(&mut facts.request_model, attributes.label(&["gen_ai.request.model"]));
    fill(&mut facts.response_model, attributes.label(&["gen_ai.response.model"]));
    let tier_keys = [
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
        "gen_ai.response.service_tier",
    ];
    fill(&mut facts.billing.service_tier, attributes.label(&tier_keys));
}

fn read_model(reading: &mut Reading) {
    fill(&mut reading.facts.response_id, reading.attributes.label(&["gen_ai.response.id"]));
    reading.read_finish_reason(&["gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"]);
    reading.settings.note_attributes(reading.attributes.under("gen_ai.request."));
    let first_chunk = ["gen_ai.response.time_to_first_chunk", "gen_ai.client.operation.time_to_first_chunk"];
    if let Some(seconds) = reading.attributes.number(&first_chunk) {
        reading.first_token_after(Some(seconds * 1000.0));
        fill(&mut reading.settings.streamed, Some(true));
    }
    if reading.attributes.flag(&["gen_ai.conversation.compacted"]) == Some(true) {
        reading.facts.context_edit.get_or_insert_default().compacted = true;
    }
    // This instrumentation leaves the count out when it is zero.
    if reading.scope().starts_with("opentelemetry.instrumentation.genai.") && reading.counts.input.is_some() {
        fill(&mut reading.counts.cache_read, Some(0));
    }
    if reading.span.kind == SpanKind::Model {
        read_content(reading);
    }
    indexed::read(reading);
}

fn read_content(reading: &mut Reading) {
    reading.read_tool_definitions(&["gen_ai.tool.definitions"]);
    if reading.prompt.messages.is_empty() {
        reading.read_instructions(&["gen_ai.system_instructions"]);
        if let Some(messages) = reading.attributes.text(&["gen_ai.input.messages"]) {
            reading.prompt.messages = reading.texts.listed_messages(&messages, Role::User);
        }
    }
    if let Some(messages) = reading.attributes.text(&["gen_ai.output.messages"]) {
        reading.reply_with(|texts| texts.listed_messages(&messages, Role::Assistant));
        if reading.facts.finish_reason.is_none() {
            let reason =
                Json::container(&messages).and_then(|list| list.first()?.get("finish_reason")?.string());
            reading.facts.finish_reason = reason.and_then(|reason| super::shared::finish_reason(&reason));
        }
    }
}

fn read_tool(reading: &mut Reading) {
    reading.name_tool(&["gen_ai.tool.name", "mcp.tool.name"]);
    fill(
        &mut reading.tool.call_id,
        reading.attributes.label(&["gen_ai.tool.call.id", "gen_ai.tool.call_id"]),
    );
    reading.read_input(reading.attributes.text(&[
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.arguments",
        "gen_ai.tool.input",
    ]));
    reading.read_output(reading.attributes.text(&[
        "gen_ai.tool.call.result",
        "gen_ai.tool.result",
        "gen_ai.tool.output",
    ]));
}

fn read_guardrail(reading: &mut Reading) {
    let (attributes, check) = (&reading.attributes, &mut reading.guardrail);
    if let Some(name) =
        attributes.label(&["gen_ai.security.guardrail.name", "gen_ai.guardian.name", "gen_ai.guardrail.name"])
    {
        check.name = name;
    }
    let verdict_keys =
        ["gen_ai.security.verdict.type", "gen_ai.security.decision.type", "gen_ai.security.action.type"];
    fill(&mut check.verdict, attributes.label(&verdict_keys));
    let reason = attributes.text(&["gen_ai.security.verdict.reason", "gen_ai.security.decision.reason"]);
    fill(&mut check.reason, reason.as_deref().map(message));
}
