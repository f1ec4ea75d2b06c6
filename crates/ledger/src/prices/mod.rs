//! What each call cost.
//!
//! The emitter's figure wins where it is the biller's, or where its counts are partial. Otherwise a configured price
//! wins over the list, and the list over the emitter's figure. A call with none of them is unpriced, never free. Usage
//! is never estimated: without it a call has no cost of ours.

mod basis;
mod bill;
mod catalog;
mod configured;
mod list;
mod listed;
mod names;
mod quote;
mod reported;
#[cfg(test)]
mod tests;
mod tiers;

use std::rc::Rc;

use basis::Doubts;
use bill::Rates;
pub(crate) use bill::{Bill, InputBuckets, cost_of_tokens, input_buckets};
pub use catalog::ModelNames;
pub(crate) use catalog::{BUILT_IN_LIST, Catalog, Model};
use foldhash::HashMap;
pub use quote::{Quote, TokenRates};
use reported::reported_cost;
use spanledger_model::{
    Call, CostSource, EventKind, Modality, ModalityUsage, Money, Notice, Timestamp, TraceLedger, Usage,
};

use crate::notices::set_notice;
use crate::stable_hash::StableHash;

/// Models with one of these in their name mostly take or make something other than text.
const MEDIA_MODEL_WORDS: [&str; 6] = ["audio", "realtime", "image", "tts", "transcribe", "live"];

/// A call's cost, divided.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Charge {
    pub(crate) total: Money,
    pub(crate) source: CostSource,
    /// The pass that wrote the answer.
    pub(crate) bill: Bill,
    /// The input of the provider's other passes, such as a compaction.
    pub(crate) side_input: Money,
    /// False where the bill only divides a reported cost in the usual proportions.
    pub(crate) has_rates: bool,
    /// Our own figure, where the reported one won.
    pub(crate) computed: Option<Money>,
    /// The cache writes with the long lifetime, where only the reported cost shows them.
    pub(crate) inferred_long_writes: Option<u64>,
    doubts: Doubts,
}

impl Charge {
    pub(crate) fn is_tier_assumed(&self) -> bool {
        self.doubts.unlisted_tier
    }
}

/// Prices the calls of one pass, and remembers the names that it has looked up.
pub(crate) struct Pricer<'a> {
    catalog: &'a Catalog,
    models: HashMap<u64, Rc<Model<'a>>>,
}

impl<'a> Pricer<'a> {
    pub(crate) fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, models: HashMap::default() }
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
            if !event.model_span_ids.is_empty() {
                let cost_of = |id: &_| ledger.calls.iter().find(|call| call.id == *id)?.cost;
                event.cost = event.model_span_ids.iter().map(cost_of).sum();
            }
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
        call.computed_cost = charge.and_then(|charge| charge.computed);
        call.price_basis = charge.map(|charge| basis::basis(call, &model, &charge));
        call.price_doubts = charge.map(|charge| basis::doubts(call, &model, &charge)).unwrap_or_default();

        let own = charge.filter(|charge| charge.source != CostSource::Reported);
        let is_lifetime_assumed = own.is_some_and(|own| {
            own.bill.rates.long_cache_write != own.bill.rates.cache_write
                && call.usage.cache_write_tokens > Some(0)
                && call.facts.billing.long_cache_write_tokens.or(own.inferred_long_writes).is_none()
        });
        let cost_differs =
            reported_cost(call).zip(own).is_some_and(|(theirs, own)| reported::differs(theirs, own.total));
        set_notice(call, Notice::CacheLifetimeAssumed, is_lifetime_assumed);
        set_notice(call, Notice::CostDiffers, cost_differs);
        set_notice(call, Notice::PriceUncertain, !call.price_doubts.is_empty());
        set_notice(call, Notice::Unpriced, charge.is_none() && (call.usage.is_known() || !model.is_priced()));
    }

    pub(crate) fn model(&mut self, call: &Call) -> Rc<Model<'a>> {
        self.resolve(ModelNames::of(call), call.start)
    }

    fn resolve(&mut self, names: ModelNames, at: Timestamp) -> Rc<Model<'a>> {
        let (catalog, day) = (self.catalog, listed::in_utc(at).date());
        let parts = [names.provider, names.endpoint, names.model, names.request_model];
        let key = parts.into_iter().fold(StableHash::of(""), |hash, name| hash.and(name.unwrap_or("")));
        let key = key.and_number(catalog.aliases_begun(day) as u64).finish();
        Rc::clone(self.models.entry(key).or_insert_with(|| Rc::new(catalog.resolve_on(names, day))))
    }

    pub(crate) fn charge(&mut self, call: &Call) -> Option<Charge> {
        let billing = &call.facts.billing;
        let computed = self.charge_by_rates(call, billing.long_cache_write_tokens.unwrap_or(0));
        let Some(reported) = reported_cost(call) else { return computed };
        let Some(own) = computed.filter(|_| !billing.cost_is_billed && !billing.counts_are_partial) else {
            return Some(reported::charge_as_reported(call, reported, computed));
        };
        if billing.long_cache_write_tokens.is_none()
            && let Some(long_writes) = reported::implied_long_writes(call, reported, &own)
        {
            let charge = self.charge_by_rates(call, long_writes)?;
            return Some(Charge { inferred_long_writes: Some(long_writes), ..charge });
        }
        Some(own)
    }

    /// `long_writes` are those of the answer and of a compaction.
    pub(crate) fn charge_by_rates(&mut self, call: &Call, long_writes: u64) -> Option<Charge> {
        let (billing, model, usage) = (&call.facts.billing, self.model(call), answer_usage(call));
        let (rates, source, mut doubts) = rates(&model, call, usage)?;
        let bill = Bill::new(rates, usage, long_writes, &billing.modalities);

        let mut side_bills = Vec::new();
        if let Some(pass) = billing.compaction {
            let long_writes = long_writes.saturating_sub(usage.cache_write_tokens.unwrap_or(0));
            side_bills.push(Bill::new(self::rates(&model, call, pass)?.0, pass, long_writes, &[]));
        }
        for pass in &billing.other_passes {
            let names =
                ModelNames { model: pass.model.as_deref(), request_model: None, ..ModelNames::of(call) };
            let other =
                if pass.model.is_some() { self.resolve(names, call.start) } else { Rc::clone(&model) };
            let own_rates = self::rates(&other, call, pass.usage).map(|(rates, ..)| rates);
            doubts.unpriced_pass |= own_rates.is_none();
            side_bills.push(Bill::new(
                own_rates.unwrap_or(rates),
                pass.usage,
                pass.long_cache_write_tokens,
                &[],
            ));
        }

        let searches = rates.web_search * billing.web_searches.unwrap_or(0) as f64;
        let audio = rates.audio_hour * billing.audio_seconds.unwrap_or(0.0) / 3600.0;
        Some(Charge {
            total: bill.total()
                + side_bills.iter().map(Bill::total).sum()
                + Money::from_usd(rates.request + searches + audio),
            source,
            bill,
            side_input: side_bills.iter().map(Bill::input_cost).sum(),
            has_rates: true,
            doubts,
            ..Charge::default()
        })
    }
}

/// `None` where the model has no price in a unit that the call reports.
fn rates(model: &Model, call: &Call, usage: Usage) -> Option<(Rates, CostSource, Doubts)> {
    let (billing, at, input) =
        (&call.facts.billing, listed::in_utc(call.start), usage.input_tokens.unwrap_or(0));
    let has_seconds = billing.audio_seconds.is_some();
    let mut doubts = Doubts::default();
    let (standard, source) = match configured::current(&model.configured, at.date()) {
        Some(price) if usage.is_known() || (has_seconds && price.audio_hour.is_some()) => {
            let listed = model.listed.map(|listed| listed.rates(model.family, at, 0));
            (configured::rates(price, listed, input), CostSource::Configured)
        }
        _ => {
            let listed = model.listed?;
            let units = listed.units(at);
            let is_by_tokens = usage.is_known() && (units.tokens || units.is_free);
            if !(is_by_tokens || (has_seconds && units.seconds)) {
                return None;
            }
            doubts.unpriced_output = units.tokens && !units.output_tokens && usage.output_tokens > Some(0);
            let is_audio = |part: &ModalityUsage| {
                part.modality == Modality::Audio && part.input_tokens + part.output_tokens > 0
            };
            doubts.unpriced_audio = is_by_tokens
                && units.tokens
                && !units.audio_tokens
                && billing.modalities.iter().any(is_audio);
            let mut rates = listed.rates(model.family, at, input);
            // Where an entry has both, the price by the hour is the provider's estimate of the other.
            if is_by_tokens {
                rates.audio_hour = 0.0;
            }
            (rates, CostSource::PriceList)
        }
    };
    let has_media_rates = [standard.audio, standard.image]
        .iter()
        .any(|own| (own.input, own.output) != (standard.input, standard.output));
    doubts.modalities_unknown = has_media_rates
        && billing.modalities.is_empty()
        && MEDIA_MODEL_WORDS.iter().any(|word| model.identity.contains(word));
    let (rates, is_tier_listed) =
        tiers::adjust(standard, model, billing, (at, input), source == CostSource::Configured);
    doubts.unlisted_tier = !is_tier_listed;
    Some((rates.discounted(configured::discount_percent(&model.discounts, at.date())), source, doubts))
}

/// The usage without the provider's other passes: what the model saw when it answered.
pub(crate) fn answer_usage(call: &Call) -> Usage {
    let less = |total: Option<u64>, part: Option<u64>| Some(total?.saturating_sub(part.unwrap_or(0)));
    call.facts.billing.side_passes().fold(call.usage, |usage, pass| Usage {
        input_tokens: less(usage.input_tokens, pass.input_tokens),
        cache_read_tokens: less(usage.cache_read_tokens, pass.cache_read_tokens),
        cache_write_tokens: less(usage.cache_write_tokens, pass.cache_write_tokens),
        output_tokens: less(usage.output_tokens, pass.output_tokens),
        reasoning_tokens: less(usage.reasoning_tokens, pass.reasoning_tokens),
    })
}

impl<'c> ModelNames<'c> {
    fn of(call: &'c Call) -> Self {
        Self {
            provider: call.facts.provider.as_deref(),
            endpoint: call.facts.endpoint.as_deref(),
            model: call.model.as_deref(),
            request_model: call.facts.request_model.as_deref(),
        }
    }
}
