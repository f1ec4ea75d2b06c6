//! OpenRouter's Broadcast. It sends the invoice, so its cost is the bill.

use spanledger_model::{Role, SpanKind};

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::Json;

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

const NAME: &str = "openrouter";

fn recognises(reading: &Reading) -> bool {
    reading.scope().eq_ignore_ascii_case(NAME) || reading.is_from_service(NAME)
}

/// The spans beneath a generation time its attempts at each host, and have no usage.
fn kind(reading: &Reading) -> Option<SpanKind> {
    let has_usage = reading.attributes.under("gen_ai.usage.").next().is_some();
    match has_usage {
        true => (!reading.attributes.has("gen_ai.operation.name")).then_some(SpanKind::Model),
        false => reading.raw.name.starts_with("provider attempt").then_some(SpanKind::Other),
    }
}

fn read(reading: &mut Reading) {
    reading.read_metadata("trace.metadata.");
    fill(&mut reading.span.trace_name, reading.attributes.label(&["trace.name"]));
    if !reading.is_model() {
        return;
    }
    // Its own `gen_ai.provider.name` is the model's maker, or the host that it passed the request to.
    reading.facts.provider = Some(NAME.to_owned());
    let attributes = &reading.attributes;
    let part = |key| attributes.number(&[key]);
    let parts = part("gen_ai.usage.input_cost").zip(part("gen_ai.usage.output_cost"));
    let total = attributes.number(&["gen_ai.usage.total_cost", "gen_ai.usage.cost"]);
    // With the user's own key, it bills only its fee, and the provider bills the rest.
    let has_own_key = attributes.flag(&["trace.metadata.openrouter_generation.is_byok"]) == Some(true);
    let upstream = if has_own_key {
        part("trace.metadata.openrouter_generation.byok_usage_inference")
    } else {
        Some(0.0)
    };
    let own = total.or(parts.map(|(input, output)| input + output));
    reading.read_billed_cost(own.zip(upstream).map(|(own, upstream)| own + upstream));

    let completion = reading.attributes.str("gen_ai.completion").and_then(Json::container).map(Json::object);
    if let Some(words) = completion.and_then(|completion| completion.string(&["completion"])) {
        reading.reply_with(|texts| texts.plain(&words, Role::Assistant));
    }
}

/// OpenRouter puts its bill into each response, and an app that calls it passes that on. OpenLIT writes its own estimate.
pub(super) fn read_returned_cost(reading: &mut Reading) {
    let is_to_openrouter =
        reading.facts.endpoint.as_deref().is_some_and(|host| host.ends_with("openrouter.ai"));
    if is_to_openrouter && !reading.facts.billing.cost_is_billed && !reading.has_no_bill {
        let in_usage = reading.provider_usage.iter().find_map(|usage| usage.stated_cost);
        let copied = reading
            .attributes
            .number(&["gen_ai.usage.cost"])
            .filter(|_| !reading.scope().contains("openlit"));
        reading.read_billed_cost(in_usage.or(copied));
    }
}
