//! The Langfuse SDKs for Python and JavaScript.

use spanledger_model::{ExperimentItem, Role, SpanKind};

use super::Dialect;
use super::reading::{Reading, fill, message};
use super::shared::{Counts, Inclusion, Json, TIER_WORDS};

const MODEL_KEYS: &[&str] = &["langfuse.observation.model.name", "langfuse.observation.model"];

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("langfuse"), kind, read };

fn kind(reading: &Reading) -> Option<SpanKind> {
    let model = reading.attributes.label(MODEL_KEYS);
    let of_model = if model.as_ref().is_some_and(|model| model.contains("embed")) {
        SpanKind::Embedding
    } else {
        SpanKind::Model
    };
    match reading
        .attributes
        .str("langfuse.observation.type")
        .unwrap_or_default()
        .to_ascii_lowercase()
        .as_str()
    {
        "generation" => Some(of_model),
        "embedding" => Some(SpanKind::Embedding),
        "tool" => Some(SpanKind::Tool),
        "retriever" => Some(SpanKind::Retrieval),
        "guardrail" => Some(SpanKind::Guardrail),
        "agent" => Some(SpanKind::Agent),
        "chain" | "evaluator" | "event" => Some(SpanKind::Other),
        _ => model.map(|_| of_model),
    }
}

fn read(reading: &mut Reading) {
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    fill(&mut context.session_id, attributes.label(&["langfuse.session.id"]));
    fill(&mut context.user_id, attributes.label(&["langfuse.user.id"]));
    fill(&mut context.environment, attributes.label(&["langfuse.environment"]));
    fill(&mut context.release, attributes.label(&["langfuse.release"]));
    fill(&mut context.prompt_name, attributes.label(&["langfuse.observation.prompt.name"]));
    fill(&mut context.prompt_version, attributes.label(&["langfuse.observation.prompt.version"]));
    fill(&mut reading.span.trace_name, attributes.label(&["langfuse.trace.name"]));
    reading.read_metadata_object("langfuse.trace.metadata");
    reading.read_metadata_object("langfuse.observation.metadata");
    reading.read_metadata("langfuse.trace.metadata.");
    reading.read_metadata("langfuse.observation.metadata.");
    read_bill(reading);
    if reading.is_model() {
        read_messages_with_tools(reading);
    }
    reading.read_input(reading.attributes.text(&["langfuse.observation.input"]));
    reading.read_output(reading.attributes.text(&["langfuse.observation.output"]));
    if reading.is_model() {
        read_model(reading);
    } else {
        reading.read_input(reading.attributes.text(&["langfuse.trace.input"]));
        reading.read_output(reading.attributes.text(&["langfuse.trace.output"]));
    }
    read_level(reading);
    reading.span.experiment = read_experiment(reading).map(Box::new);
}

/// All spans of an item carry these attributes, and one of them is named as the item's own.
fn read_experiment(reading: &mut Reading) -> Option<ExperimentItem> {
    let label = |key: &str| reading.attributes.label(&[&format!("langfuse.experiment.{key}")]);
    reading
        .attributes
        .str("langfuse.experiment.item.root_observation_id")
        .filter(|id| id.parse().ok() == Some(reading.raw.span_id))?;
    let item = ExperimentItem {
        run_id: label("id")?,
        run_name: label("name"),
        dataset_id: label("dataset.id"),
        dataset_as_of: label("item.version").and_then(|time| time.parse().ok()),
        item_id: label("item.id")?,
        expected: None,
    };
    let expected = reading.attributes.text(&["langfuse.experiment.item.expected_output"]);
    Some(ExperimentItem { expected: expected.map(|text| reading.texts.add(&text)), ..item })
}

fn read_bill(reading: &mut Reading) {
    let json = |key| reading.attributes.str(key).and_then(Json::container);
    let (usage, costs) =
        (json("langfuse.observation.usage_details"), json("langfuse.observation.cost_details"));
    match usage {
        Some(usage) if usage.members().any(|(name, _)| is_bucket(&name)) => reading.counts = buckets(usage),
        provider_usage => reading.read_usage_object(provider_usage),
    }
    let parts = || costs.into_iter().flat_map(Json::members).filter_map(|(_, cost)| cost.number()).sum();
    reading.read_cost(Some(costs.and_then(|costs| costs.get("total")?.number()).unwrap_or_else(parts)));
    let model = reading.attributes.label(MODEL_KEYS);
    match usage {
        Some(_) => fill(&mut reading.facts.response_model, model),
        None => fill(&mut reading.facts.request_model, model),
    }
}

fn is_bucket(name: &str) -> bool {
    let (side, detail) = name.split_once('_').unwrap_or((name, ""));
    matches!(side, "input" | "output") && (detail.is_empty() || TIER_WORDS.contains(&detail))
}

/// In Langfuse's own form no token is in two buckets, though older SDKs left the details inside `input` and `output`.
fn buckets(usage: Json) -> Counts {
    let mut counts =
        Counts { cache_is: Inclusion::Outside, reasoning_is: Inclusion::Outside, ..Counts::of_object(usage) };
    if counts.total == Some(counts.input.unwrap_or(0) + counts.output.unwrap_or(0)) {
        return counts;
    }
    for (name, count) in usage.members().take(100) {
        let has = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
        let is_cache_or_reasoning = has(&["cache", "cached", "reasoning"]);
        let is_other_bucket =
            has(&["audio", "image", "video", "text", "modality", "prediction"]) || has(&TIER_WORDS);
        let whole = if name.starts_with("input_") { &mut counts.input } else { &mut counts.output };
        if let Some(count) =
            count.number().and_then(Counts::valid).filter(|_| is_other_bucket && !is_cache_or_reasoning)
        {
            *whole = Some(whole.unwrap_or(0) + count);
        }
    }
    counts
}

/// The LangChain callback lists each tool's definition after the messages, as if it were a tool's result.
fn read_messages_with_tools(reading: &mut Reading) {
    let input = reading.attributes.str("langfuse.observation.input").and_then(Json::container);
    let items: Vec<Json> = input.into_iter().flat_map(Json::items).collect();
    let mut tools: Vec<Json> = items.iter().rev().map_while(|item| listed_definition(*item)).collect();
    if tools.is_empty() {
        return;
    }
    tools.reverse();
    let messages = &items[..items.len() - tools.len()];
    reading.prompt.tools = tools.iter().map(|tool| reading.texts.tool_definitions(tool.raw())).collect();
    reading.prompt.messages =
        messages.iter().map(|message| reading.texts.one_message(*message, Role::User)).collect();
}

fn listed_definition(item: Json<'_>) -> Option<Json<'_>> {
    let message = item.object();
    let answers_no_call = message.string(&["role"])? == "tool" && message.get("tool_call_id").is_none();
    let is_definition = |content: &Json| content.object().any(&["function.name", "input_schema"]).is_some();
    message.get("content").filter(|content| answers_no_call && is_definition(content))
}

fn read_model(reading: &mut Reading) {
    let attributes = &reading.attributes;
    let unquoted = |key| attributes.str(key).map(Json::unquoted);
    let (first_token, instructions) = (
        unquoted("langfuse.observation.completion_start_time"),
        unquoted("langfuse.observation.metadata.instructions"),
    );
    let reason = unquoted("langfuse.observation.metadata.finish_reason");
    fill(&mut reading.facts.finish_reason, reason.and_then(|reason| super::shared::finish_reason(&reason)));
    reading.facts.is_untimed |= attributes.flag(&["langfuse.observation.unfinished"]) == Some(true);
    if let Some(parameters) =
        attributes.str("langfuse.observation.model.parameters").and_then(Json::container)
    {
        reading.settings.note_members(parameters.members());
    }
    if let Some(time) = first_token {
        reading.first_token_at(time.parse().ok());
        reading.facts.streamed = Some(true);
    }
    // The Responses API's instructions and tools are recorded as metadata.
    if let Some(instructions) = instructions.filter(|text| text != "null" && reading.prompt.system.is_empty())
    {
        reading.prompt.system = reading.texts.instructions(&instructions);
    }
    reading.read_tool_definitions(&["langfuse.observation.metadata.tools"]);
}

/// A guardrail marks its hit by the level.
fn read_level(reading: &mut Reading) {
    let note = reading.attributes.str("langfuse.observation.status_message");
    let level = reading.attributes.str("langfuse.observation.level").unwrap_or_default();
    if level == "ERROR" {
        reading.fail(note.unwrap_or_default());
    }
    if reading.span.kind == SpanKind::Guardrail {
        fill(&mut reading.guardrail.verdict, (level == "WARNING").then(|| "warn".to_owned()));
        fill(&mut reading.guardrail.reason, note.map(message));
    }
}
