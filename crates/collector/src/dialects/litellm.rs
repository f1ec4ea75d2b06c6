//! LiteLLM's `otel` callback and its second version. Its other attributes follow OpenLLMetry and the GenAI conventions.

use spanledger_model::{Coverage, SpanKind};

use super::Dialect;
use super::reading::{Reading, fill, message};
use super::shared::{Flat, Json, label};

/// The child span with the provider's own request and response, as Python `repr` strings under `llm.<provider>.`.
const RAW_REQUEST: &str = "raw_gen_ai_request";

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    reading.scope().starts_with("litellm")
        || reading.attributes.has_family("litellm")
        || [RAW_REQUEST, "litellm_request"].contains(&reading.raw.name.as_str())
}

/// An answer from LiteLLM's own cache, or a stored response fetched again, repeats the usage of a billed request.
fn is_free(reading: &Reading) -> bool {
    reading.attributes.flag(&["litellm.cache_hit"]) == Some(true)
        || reading.attributes.str("gen_ai.operation.name").is_some_and(|name| name.ends_with("_management"))
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    let attributes = &reading.attributes;
    if reading.raw.name == RAW_REQUEST {
        let is_embedding = raw_field(reading, "model").is_some_and(|model| model.contains("embed"));
        return Some(if is_embedding { SpanKind::Embedding } else { SpanKind::Model });
    }
    if attributes.has_any(&["guardrail_name", "litellm.guardrail.name"]) {
        return Some(SpanKind::Guardrail);
    }
    // The call types are its function names, such as `acompletion` and `anthropic_messages`.
    let call_type = attributes.str("llm.request.type").or(attributes.str("litellm.call_type"));
    match call_type.or(attributes.str("gen_ai.operation.name"))? {
        _ if is_free(reading) => Some(SpanKind::Other),
        call_type if call_type.contains("embed") => Some(SpanKind::Embedding),
        "call_mcp_tool" | "execute_tool" => Some(SpanKind::Tool),
        call_type
            if ["completion", "responses", "messages", "generate_content"]
                .iter()
                .any(|word| call_type.contains(word)) =>
        {
            Some(SpanKind::Model)
        }
        _ => None,
    }
}

fn raw_field<'a>(reading: &Reading<'a, '_>, name: &str) -> Option<&'a str> {
    let mut fields = reading.attributes.under("llm.");
    fields.find(|(key, _)| key.split_once('.').is_some_and(|(_, field)| field == name))?.1.as_str()
}

fn read(reading: &mut Reading) {
    reading.has_no_bill = is_free(reading);
    reading.read_metadata("litellm.metadata.");
    let attributes = &reading.attributes;
    let user = attributes.label(&["llm.user", "litellm.end_user.id", "metadata.user_api_key_end_user_id"]);
    fill(&mut reading.span.context.user_id, user);
    fill(
        &mut reading.span.context.session_id,
        attributes.label(&["litellm.session_id", "litellm.session.id"]),
    );
    fill(&mut reading.tool.mcp_server, attributes.label(&["litellm.mcp.server.name"]));
    fill(&mut reading.facts.streamed, attributes.flag(&["litellm.request.streaming"]));
    if reading.raw.name == RAW_REQUEST {
        reading.facts.coverage = Coverage::Part;
        reading.facts.response_id = raw_field(reading, "id").and_then(label);
        reading.facts.response_model = raw_field(reading, "model").and_then(label);
        let usage = raw_field(reading, "usage").or(raw_field(reading, "usageMetadata"));
        reading.read_usage_object(usage.and_then(Json::container));
    } else if reading.span.kind == SpanKind::Guardrail {
        read_guardrail(reading);
    } else if reading.is_model() {
        reading.read_raw_usage("metadata.usage_object");
        reading.read_cost(reading.attributes.number(&["gen_ai.cost.total_cost", "litellm.cost.total"]));
        reading.prompt.tools =
            reading.texts.flat_tool_definitions(&Flat::list(&reading.attributes, "gen_ai.tool."));
    }
}

fn read_guardrail(reading: &mut Reading) {
    let (attributes, check) = (&reading.attributes, &mut reading.guardrail);
    check.name = attributes.label(&["guardrail_name", "litellm.guardrail.name"]).unwrap_or_default();
    let status = attributes.label(&["guardrail_status", "litellm.guardrail.status"]);
    let masked = attributes.str("masked_entity_count").and_then(Json::container);
    let has_masked =
        masked.is_some_and(|counts| counts.members().any(|(_, count)| count.number() > Some(0.0)));
    let has_masked = has_masked || attributes.number(&["litellm.guardrail.masked_entity_count"]) > Some(0.0);
    check.verdict = if has_masked { Some("modify".to_owned()) } else { status };
    check.reason =
        attributes.text(&["guardrail_response", "litellm.guardrail.response"]).as_deref().map(message);
}
