//! The spans that Anthropic's SDKs write by themselves whenever a tracer provider is set.

use spanledger_model::{SpanKind, Usage};

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::Counts;

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn is_own_span(reading: &Reading) -> bool {
    reading.scope().starts_with("com.anthropic.sdk")
}

fn recognises(reading: &Reading) -> bool {
    is_own_span(reading) || reading.attributes.has_family("anthropic")
}

/// Counting tokens and managing batches name a model too, but are not billed.
fn kind(reading: &Reading) -> Option<SpanKind> {
    let is_message =
        reading.raw.name.ends_with("messages.create") || reading.attributes.has("gen_ai.operation.name");
    (reading.raw.name.ends_with("count_tokens") || (is_own_span(reading) && !is_message))
        .then_some(SpanKind::Other)
}

fn read(reading: &mut Reading) {
    reading.facts.from_provider_sdk = is_own_span(reading);
    reading.read_counts("gen_ai.usage.");
    reading.counts.fill_details(Counts::of_attributes(reading.attributes.under("anthropic.usage.")));
    add_compaction(reading);
    reading.read_finish_reason(&["anthropic.message.stop_reason"]);
    let (attributes, billing) = (&reading.attributes, &mut reading.facts.billing);
    fill(
        &mut billing.service_tier,
        attributes.label(&["anthropic.response.service_tier", "anthropic.usage.service_tier"]),
    );
    fill(&mut billing.speed, attributes.label(&["anthropic.response.speed", "anthropic.usage.speed"]));
    let geo_keys = ["anthropic.response.inference_geo", "anthropic.usage.inference_geo"];
    fill(&mut billing.inference_geo, attributes.label(&geo_keys));
    fill(&mut reading.span.context.session_id, attributes.label(&["anthropic.session.id"]));
    let thinking =
        attributes.under("anthropic.thinking.").map(|(key, value)| (key.to_owned(), value.to_json()));
    let thinking: serde_json::Map<_, _> = thinking.collect();
    if !thinking.is_empty() {
        reading.settings.note("thinking", &serde_json::Value::from(thinking).to_string());
    }
    reading.content_is_cut = attributes.flag(&["anthropic.content.truncated"]) == Some(true);
    if reading.span.kind == SpanKind::Tool {
        reading.read_output(reading.attributes.text(&["anthropic.tool_result.content"]));
    }
}

/// The usage counts are the API's top-level ones, which leave the compaction passes out.
fn add_compaction(reading: &mut Reading) {
    let passes = Counts::of_attributes(reading.attributes.under("anthropic.usage.compaction."));
    let (Some(input), Some(output)) = (passes.input, passes.output) else { return };
    let counts = &mut reading.counts;
    counts.input = counts.input.map(|own| own + input);
    counts.output = counts.output.map(|own| own + output);
    reading.facts.billing.compaction =
        Some(Usage { input_tokens: Some(input), output_tokens: Some(output), ..Usage::default() });
}
