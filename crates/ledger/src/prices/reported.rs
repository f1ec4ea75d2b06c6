//! The emitter's own cost as evidence.

use spanledger_model::{Call, CostSource, Money};

use super::bill::{Bill, Rates};
use super::{Charge, answer_usage, input_buckets};

/// Beyond this share of our figure, the two differ.
const TOLERANCE: f64 = 0.05;

/// Emitters write a cost of zero for a model that they don't know, so zero is no figure.
pub(super) fn reported_cost(call: &Call) -> Option<Money> {
    call.facts.billing.reported_cost.filter(|cost| *cost > Money::ZERO)
}

pub(super) fn differs(reported: Money, computed: Money) -> bool {
    reported.0.abs_diff(computed.0) as f64 > computed.0 as f64 * TOLERANCE
}

/// Divides the reported cost as our own rates would, or else in the usual proportions.
pub(super) fn charge_as_reported(call: &Call, total: Money, computed: Option<Charge>) -> Charge {
    let billing = &call.facts.billing;
    let own = computed.filter(|own| own.total > Money::ZERO && !billing.counts_are_partial);
    let bill_at = |rates: Rates| {
        Bill::new(
            rates,
            answer_usage(call),
            billing.long_cache_write_tokens.unwrap_or(0),
            &billing.modalities,
        )
    };
    let (rates, whole) =
        own.map_or((Rates::TYPICAL, bill_at(Rates::TYPICAL).total()), |own| (own.bill.rates, own.total));
    let factor = total.0 as f64 / whole.0.max(1) as f64;
    Charge {
        total,
        source: CostSource::Reported,
        bill: bill_at(rates.times(factor)),
        side_input: own.map_or(Money::ZERO, |own| Money((own.side_input.0 as f64 * factor) as i64)),
        has_rates: own.is_some(),
        computed: computed.map(|computed| computed.total),
        ..Charge::default()
    }
}

/// How many of the cache writes must have had the long lifetime for the reported cost to come out. `computed` has none.
pub(super) fn implied_long_writes(call: &Call, reported: Money, computed: &Charge) -> Option<u64> {
    let writes = input_buckets(answer_usage(call)).write as f64;
    let surcharge = (computed.bill.rates.long_cache_write - computed.bill.rates.cache_write) / 1e6;
    if writes == 0.0 || surcharge <= 0.0 {
        return None;
    }
    let implied = (reported - computed.total).usd() / surcharge;
    // A cost may be rounded, so all or none need only be close. Any gap would pass for a mix, unless it must be exact.
    let is_close = |tokens: &f64| (implied - tokens).abs() <= writes * 0.005;
    let is_exact_mix = (0.0..writes).contains(&implied) && (implied - implied.round()).abs() < 0.001;
    [0.0, writes]
        .into_iter()
        .find(is_close)
        .or(is_exact_mix.then(|| implied.round()))
        .map(|tokens| tokens as u64)
}
