//! What each call cost.
//!
//! A configured price wins over the list, and the list over the emitter's figure. A call with none of them is
//! unpriced, never free. Usage is never estimated: without it a call has no cost of ours.

mod bill;
mod catalog;
mod configured;
mod listed;
mod names;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::rc::Rc;

use bill::Rates;
pub(crate) use bill::{Bill, InputBuckets, cost_of_tokens, input_buckets};
pub(crate) use catalog::{BUILT_IN_LIST, Catalog, Model};
use foldhash::HashMap;
use spanledger_model::{Billing, Call, CostSource, EventKind, Money, Notice, TraceLedger, Usage};

use crate::models::{ClaudeLine, Family};
use crate::notices::set_notice;
use crate::stable_hash::StableHash;

/// Rates change at midnight or, where they follow the time of day, on the half hour.
const RATE_PERIOD_NANOS: i64 = 1800 * 1_000_000_000;
const REGIONAL_SURCHARGE: f64 = 1.1;

/// A call's cost, divided.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge {
    pub(crate) total: Money,
    pub(crate) source: CostSource,
    /// The pass that wrote the answer.
    pub(crate) bill: Bill,
    /// The input of the provider's compaction pass before it.
    pub(crate) compaction_input: Money,
}

/// Prices the calls of one pass, and remembers the names and rates that it has looked up.
pub(crate) struct Pricer<'a> {
    catalog: &'a Catalog,
    models: HashMap<u64, Rc<Model<'a>>>,
    /// By model, period and service tier. Rates rise with the input in steps, so each holds for a range of inputs.
    listed_rates: HashMap<u64, Vec<(RangeInclusive<u64>, Rates)>>,
}

impl<'a> Pricer<'a> {
    pub(crate) fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, models: HashMap::default(), listed_rates: HashMap::default() }
    }

    pub(crate) fn price_trace(&mut self, ledger: &mut TraceLedger) {
        let mut failed_costs = HashMap::default();
        for call in &mut ledger.calls {
            self.price_call(call);
            if let Some(cost) = call.cost.filter(|_| call.failed) {
                failed_costs.extend(call.span_ids.iter().map(|span_id| (*span_id, (call.id, cost))));
            }
        }
        // A span that was sent again makes several events, and only one of them may hold its cost.
        let mut counted = foldhash::HashSet::default();
        for event in &mut ledger.events {
            if matches!(event.kind, EventKind::Retry | EventKind::Fallback | EventKind::Error) {
                let billed = event.span_ids.first().and_then(|span_id| failed_costs.get(span_id));
                event.cost = None;
                if let Some((call_id, cost)) = billed
                    && counted.insert(*call_id)
                {
                    event.cost = Some(*cost);
                }
            }
        }
        ledger.add_up();
    }

    fn price_call(&mut self, call: &mut Call) {
        let model = self.model(call);
        let charge = self.charge(call);
        call.provider.clone_from(&model.provider);
        call.cost = charge.map(|charge| charge.total);
        call.cost_source = charge.map(|charge| charge.source);
        let lifetime_matters = charge.is_some_and(|charge| {
            charge.source != CostSource::Reported
                && charge.bill.rates.long_cache_write != charge.bill.rates.cache_write
        });
        let is_lifetime_missing =
            call.usage.cache_write_tokens > Some(0) && call.facts.billing.long_cache_write_tokens.is_none();
        set_notice(call, Notice::CacheLifetimeAssumed, lifetime_matters && is_lifetime_missing);
        set_notice(call, Notice::Unpriced, charge.is_none() && (call.usage.is_known() || !model.is_priced()));
    }

    pub(crate) fn model(&mut self, call: &Call) -> Rc<Model<'a>> {
        let names = ModelNames::of(call);
        let resolve = || Rc::new(self.catalog.resolve(names.provider, names.model, names.request_model));
        Rc::clone(self.models.entry(names.stable_hash().finish()).or_insert_with(resolve))
    }

    pub(crate) fn charge(&mut self, call: &Call) -> Option<Charge> {
        let priced = call.usage.is_known().then(|| self.charge_by_rates(call)).flatten();
        priced.or_else(|| charge_as_reported(call))
    }

    fn charge_by_rates(&mut self, call: &Call) -> Option<Charge> {
        let billing = &call.facts.billing;
        let usage = answer_usage(call);
        let (rates, source) = self.rates(call, usage)?;
        let long_write = billing.long_cache_write_tokens.unwrap_or(0);
        let bill = Bill::new(rates, usage, long_write);
        let compaction = match billing.compaction {
            Some(pass) => {
                let long_write = long_write.saturating_sub(usage.cache_write_tokens.unwrap_or(0));
                Bill::new(self.rates(call, pass)?.0, pass, long_write)
            }
            None => Bill::default(),
        };
        let fees =
            Money::from_usd(rates.request + rates.web_search * billing.web_searches.unwrap_or(0) as f64);
        let compaction_input = compaction.input_cost();
        let total = bill.input_cost() + bill.output + compaction_input + compaction.output + fees;
        Some(Charge { total, source, bill, compaction_input })
    }

    fn rates(&mut self, call: &Call, usage: Usage) -> Option<(Rates, CostSource)> {
        let model = self.model(call);
        let billing = &call.facts.billing;
        let input = usage.input_tokens.unwrap_or(0);
        let tier = service_tier(billing);
        if let Some(rates) = configured::rates(&model.configured, call.start, input) {
            let factor = usual_tier_factor(tier, model.family) * surcharge(billing, model.family, false);
            return Some((rates.times(factor), CostSource::Configured));
        }
        let listed = model.listed.as_ref()?;
        let period = (call.start.0 / RATE_PERIOD_NANOS) as u64;
        let key = ModelNames::of(call).stable_hash().and_number(period).and(tier.unwrap_or("")).finish();
        let known = self.listed_rates.entry(key).or_default();
        let rates = match known.iter().find(|(inputs, _)| inputs.contains(&input)) {
            Some((_, rates)) => *rates,
            None => {
                let (list, family) = (self.catalog.list(), model.family);
                let rates = tier
                    .and_then(|tier| listed.tier_rates(list, family, call.start, input, tier))
                    .or_else(|| {
                        Some(
                            listed
                                .rates(list, family, call.start, input)?
                                .times(usual_tier_factor(tier, family)),
                        )
                    })?;
                match known.iter_mut().find(|(_, known_rates)| *known_rates == rates) {
                    Some((inputs, _)) => *inputs = input.min(*inputs.start())..=input.max(*inputs.end()),
                    None => known.push((input..=input, rates)),
                }
                rates
            }
        };
        let factor = surcharge(billing, model.family, model.lacks_regional_surcharge);
        Some((rates.times(factor), CostSource::PriceList))
    }
}

/// The usage without the provider's compaction pass: what the model saw when it answered.
pub(crate) fn answer_usage(call: &Call) -> Usage {
    let (usage, Some(pass)) = (call.usage, call.facts.billing.compaction) else {
        return call.usage;
    };
    let less = |total: Option<u64>, part: Option<u64>| Some(total?.saturating_sub(part.unwrap_or(0)));
    Usage {
        input_tokens: less(usage.input_tokens, pass.input_tokens),
        cache_read_tokens: less(usage.cache_read_tokens, pass.cache_read_tokens),
        cache_write_tokens: less(usage.cache_write_tokens, pass.cache_write_tokens),
        output_tokens: less(usage.output_tokens, pass.output_tokens),
        reasoning_tokens: less(usage.reasoning_tokens, pass.reasoning_tokens),
    }
}

/// The names by which a call's price is looked up.
struct ModelNames<'c> {
    provider: Option<&'c str>,
    model: Option<&'c str>,
    request_model: Option<&'c str>,
}

impl<'c> ModelNames<'c> {
    fn of(call: &'c Call) -> Self {
        Self {
            provider: call.facts.provider.as_deref(),
            model: call.model.as_deref(),
            request_model: call.facts.request_model.as_deref(),
        }
    }

    fn stable_hash(&self) -> StableHash {
        StableHash::of(self.provider.unwrap_or(""))
            .and(self.model.unwrap_or(""))
            .and(self.request_model.unwrap_or(""))
    }
}

/// Emitters write a cost of zero for a model that they don't know, so zero is no figure.
fn charge_as_reported(call: &Call) -> Option<Charge> {
    let total = call.facts.billing.reported_cost.filter(|cost| *cost > Money::ZERO)?;
    let usage = answer_usage(call);
    let typical = Bill::new(Rates::TYPICAL, usage, 0);
    let typical_total = (typical.input_cost() + typical.output).0.max(1);
    let bill = Bill::new(Rates::TYPICAL.times(total.0 as f64 / typical_total as f64), usage, 0);
    Some(Charge { total, source: CostSource::Reported, bill, compaction_input: Money::ZERO })
}

/// `None` is the standard tier.
fn service_tier(billing: &Billing) -> Option<&'static str> {
    let stated = billing.service_tier.as_deref()?.to_ascii_lowercase();
    ["batch", "flex", "priority", "fast"].into_iter().find(|tier| stated.contains(tier))
}

/// For a model that has no rates of its own for the tier.
fn usual_tier_factor(tier: Option<&str>, family: Family) -> f64 {
    match (tier, family) {
        (Some("batch" | "flex"), _) => 0.5,
        (Some("priority"), Family::Gemini(_)) => 1.8,
        (Some("priority" | "fast"), Family::Gpt(_)) => 2.0,
        _ => 1.0,
    }
}

/// Claude's fast mode, and its inference within one region.
fn surcharge(billing: &Billing, family: Family, is_regional_endpoint: bool) -> f64 {
    let Family::Claude(line, version) = family else {
        return 1.0;
    };
    let is =
        |value: &Option<String>, word| value.as_deref().is_some_and(|value| value.eq_ignore_ascii_case(word));
    let is_fast = line == ClaudeLine::Opus && is(&billing.speed, "fast");
    let is_regional = is(&billing.inference_geo, "us") || (is_regional_endpoint && version >= (4, 5));
    (if is_fast { 2.0 } else { 1.0 }) * if is_regional { REGIONAL_SURCHARGE } else { 1.0 }
}
