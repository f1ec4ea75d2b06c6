//! Braintrust's SDKs, whose attributes are each a JSON text.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::{Counts, Json, label, provider_name};

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("braintrust"), kind, read };

fn field(reading: &Reading, key: &str, name: &str) -> Option<String> {
    label(&Json::container(reading.attributes.str(key)?)?.get(name)?.string()?)
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    match field(reading, "braintrust.span_attributes", "type")?.as_str() {
        "llm" => Some(SpanKind::Model),
        "tool" => Some(SpanKind::Tool),
        _ => Some(SpanKind::Other),
    }
}

fn read(reading: &mut Reading) {
    reading.read_metadata_object("braintrust.metadata");
    reading.read_input(reading.attributes.text(&["braintrust.input_json", "braintrust.input"]));
    reading.read_output(reading.attributes.text(&["braintrust.output_json", "braintrust.output"]));
    if !reading.is_model() {
        return;
    }
    let [model, provider] = ["model", "provider"].map(|name| field(reading, "braintrust.metadata", name));
    fill(&mut reading.facts.request_model, model);
    fill(&mut reading.facts.provider, provider.as_deref().and_then(provider_name));
    // Its `tokens` is the total, and elsewhere that name is the input.
    let metrics = reading.attributes.str("braintrust.metrics").and_then(Json::container);
    let mut counts = Counts::default();
    for (name, count) in metrics.into_iter().flat_map(Json::members) {
        counts.note(if name == "tokens" { "total" } else { &name }, count.number());
    }
    reading.counts.fill(counts);
}
