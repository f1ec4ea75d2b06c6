//! The Vercel AI SDK: the `ai.*` attributes of versions 4 to 6 and of 7's legacy mode, and what 7 adds to the GenAI ones.

use spanledger_model::{Role, SpanKind, Value};

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::{Counts, Inclusion, Json, MessageWriter, label};

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("ai"), kind, read };

fn kind(reading: &Reading) -> Option<SpanKind> {
    let operation = reading.attributes.str("ai.operationId")?;
    Some(match operation.rsplit('.').next()? {
        "doGenerate" | "doStream" => SpanKind::Model,
        "doEmbed" | "embed" | "embedMany" => SpanKind::Embedding,
        "toolCall" => SpanKind::Tool,
        "doRerank" => SpanKind::Retrieval,
        _ if reading.attributes.has("ai.telemetry.functionId") => SpanKind::Agent,
        _ => SpanKind::Other,
    })
}

fn read(reading: &mut Reading) {
    reading.read_metadata("ai.telemetry.metadata.");
    reading.read_metadata("ai.settings.context.");
    reading.read_provider(&["ai.model.provider"]);
    reading.read_counts("ai.usage.");
    let (attributes, facts) = (&reading.attributes, &mut reading.facts);
    fill(&mut facts.request_model, attributes.label(&["ai.model.id"]));
    fill(&mut facts.response_model, attributes.label(&["ai.response.model"]));
    fill(&mut reading.span.context.agent, attributes.label(&["ai.telemetry.functionId"]));
    if leaves_cache_out(reading) {
        reading.counts.cache_is = Inclusion::OutsideTotal;
    }
    match reading.span.kind {
        SpanKind::Model => read_model(reading),
        SpanKind::Embedding => read_embedded(reading),
        SpanKind::Tool => {
            reading.name_tool(&["ai.toolCall.name"]);
            fill(&mut reading.tool.call_id, reading.attributes.label(&["ai.toolCall.id"]));
            reading.read_input(reading.attributes.text(&["ai.toolCall.args", "ai.toolCall.input"]));
            reading.read_output(reading.attributes.text(&["ai.toolCall.result", "ai.toolCall.output"]));
        }
        _ => {
            let task = reading.attributes.str("ai.prompt").and_then(Json::container);
            reading
                .read_input(task.and_then(|task| task.object().any(&["prompt", "messages"])).map(Json::raw));
            reading.read_output(reading.attributes.text(&["ai.response.text", "ai.response.object"]));
        }
    }
}

/// Before version 6, the input count is the provider's own, and Anthropic's and Bedrock's leave the cache out.
fn leaves_cache_out(reading: &Reading) -> bool {
    let attributes = &reading.attributes;
    let user_agent =
        attributes.str("ai.request.headers.user-agent").and_then(|agent| agent.split_once("ai/"));
    let version = user_agent.and_then(|(_, version)| version.split('.').next()?.parse::<u32>().ok());
    let is_recent = version >= Some(6) || attributes.under("ai.usage.inputTokenDetails.").next().is_some();
    let provider = attributes.str("ai.model.provider").unwrap_or_default();
    let metadata = attributes.str("ai.response.providerMetadata").and_then(Json::container);
    let is_theirs = |name: &&str| {
        provider.contains(name) || metadata.is_some_and(|metadata| metadata.get(name).is_some())
    };
    attributes.has("ai.operationId") && !is_recent && ["anthropic", "bedrock"].iter().any(is_theirs)
}

fn read_model(reading: &mut Reading) {
    // The SDK makes up an id where the provider gives none.
    let id = reading.attributes.label(&["ai.response.id"]).filter(|id| !id.starts_with("aitxt-"));
    fill(&mut reading.facts.response_id, id);
    reading.read_finish_reason(&["ai.response.finishReason", "ai.finishReason"]);
    reading.first_token_after(
        reading.attributes.number(&["ai.response.msToFirstChunk", "ai.stream.msToFirstChunk"]),
    );
    reading.first_token_event(&["ai.stream.firstChunk"]);
    let operation = reading.attributes.str("ai.operationId");
    fill(&mut reading.facts.streamed, operation.map(|operation| operation.ends_with("doStream")));
    reading.settings.note_attributes(reading.attributes.under("ai.settings."));
    reading.settings.note("tool_choice", reading.attributes.str("ai.prompt.toolChoice").unwrap_or_default());
    read_provider_metadata(reading);
    reading.read_tool_definitions(&["ai.prompt.tools"]);
    if let Some(messages) = reading.attributes.str("ai.prompt.messages") {
        reading.prompt.messages = reading.texts.listed_messages(messages, Role::User);
        reading.facts.shows_cache_breakpoints = true;
    }
    let attributes = &reading.attributes;
    let mut writer = MessageWriter::new(reading.texts, Role::Assistant);
    writer.reasoning(attributes.str("ai.response.reasoning").unwrap_or_default());
    writer.text(
        &attributes.text(&["ai.response.text", "ai.response.object", "ai.result.text"]).unwrap_or_default(),
    );
    if let Some(calls) = attributes
        .text(&["ai.response.toolCalls", "ai.result.toolCalls"])
        .as_deref()
        .and_then(Json::container)
    {
        writer.tool_calls(calls);
    }
    reading.span.reply = writer.finish().blocks;
}

/// One object for each provider, with its usage as it came or with the counts that the SDK has no attribute for.
fn read_provider_metadata(reading: &mut Reading) {
    let metadata = reading.attributes.str("ai.response.providerMetadata").and_then(Json::container);
    for (name, provider) in metadata.into_iter().flat_map(Json::members) {
        let fields = provider.object();
        reading.read_usage_object(fields.any(&["usage", "usageMetadata"]));
        if fields.get("iterations").is_some() && fields.get("usage.iterations").is_none() {
            reading.read_usage_object(Some(provider));
        }
        reading.counts.fill_details(Counts::of_object(provider));
        let cost = fields.any(&["cost", "usage.cost"]).and_then(Json::number);
        // With the user's own key, a gateway bills only its fee.
        let has_own_key = fields.get("usage.costDetails.upstreamInferenceCost").and_then(Json::number) > cost;
        match name == "gateway" || (name == "openrouter" && !has_own_key) {
            true => reading.read_billed_cost(cost),
            false => reading.read_cost(cost),
        }
        reading.read_context_edits(fields.get("contextManagement.appliedEdits"));
        fill(
            &mut reading.facts.billing.service_tier,
            fields.string(&["serviceTier"]).and_then(|tier| label(&tier)),
        );
    }
}

/// Each value is a JSON string.
fn read_embedded(reading: &mut Reading) {
    let values = match reading.attributes.value("ai.values").or(reading.attributes.value("ai.value")) {
        Some(Value::Array(values)) => &values[..],
        Some(value) => std::slice::from_ref(value),
        None => return,
    };
    let mut writer = MessageWriter::new(reading.texts, Role::User);
    for value in values.iter().filter_map(Value::as_str) {
        writer.text(&Json::unquoted(value));
    }
    reading.prompt.messages = writer.finish();
}
