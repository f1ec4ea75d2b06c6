//! Where a call's cost came from and why it may be wrong, in words.

use spanledger_model::{Call, CostSource};

use super::catalog::Model;
use super::{Charge, configured, listed, tiers};

/// The reasons for which our own figure may be wrong.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Doubts {
    pub unlisted_tier: bool,
    pub unpriced_output: bool,
    pub unpriced_audio: bool,
    pub unpriced_pass: bool,
    pub modalities_unknown: bool,
}

pub(super) fn basis(call: &Call, model: &Model, charge: &Charge) -> String {
    let billing = &call.facts.billing;
    let mut basis = match (charge.source, model.listed) {
        (CostSource::Reported, _) if billing.cost_is_billed => return "As the biller reported it".to_owned(),
        (CostSource::Reported, _) if billing.counts_are_partial => {
            return "As the library reported it, because its token counts are partial".to_owned();
        }
        (CostSource::Reported, _) => {
            return "As the library reported it, because there is no price for this usage".to_owned();
        }
        (CostSource::PriceList, Some(listed)) => {
            format!("From the price list: {} at {}", listed.entry.id, listed.provider)
        }
        _ => "From your configured price".to_owned(),
    };
    if let Some(tier) = tiers::service_tier(billing) {
        basis += &format!(", {tier} tier");
    }
    let discount = configured::discount_percent(&model.discounts, listed::in_utc(call.start).date());
    if discount > 0.0 {
        basis += &format!(", less your discount of {discount}%");
    }
    if charge.inferred_long_writes > Some(0) {
        basis += ", with the long cache TTL that the library's own cost implies";
    }
    for other in billing.other_passes.iter().filter_map(|pass| pass.model.as_deref()) {
        if Some(other) != call.model.as_deref() && !basis.contains(other) {
            basis += &format!(", and a pass on {other}");
        }
    }
    if call.facts.from_coding_agent {
        basis += ". These are API prices, whatever the subscription";
    }
    basis
}

pub(super) fn doubts(call: &Call, model: &Model, charge: &Charge) -> Vec<String> {
    let mut doubts = Vec::new();
    if charge.source == CostSource::Reported {
        return doubts;
    }
    if let Some(listed) =
        model.listed.filter(|_| model.is_host_assumed && charge.source == CostSource::PriceList)
    {
        let host = call.facts.endpoint.as_deref().or(call.facts.provider.as_deref());
        let destination = host.map_or("The span names no host".to_owned(), |host| {
            format!("The list has no price for this model at {host}")
        });
        doubts.push(format!("{destination}, so the price is that of {}.", listed.provider));
    }
    if let Some(tier) = tiers::service_tier(&call.facts.billing).filter(|_| charge.doubts.unlisted_tier) {
        let factor = tiers::usual_factor(&tier, model.family);
        doubts.push(format!(
            "The list has no price for the {tier} tier, so it is taken as {factor} times the standard one."
        ));
    }
    if charge.doubts.unpriced_output {
        doubts.push("The list has no price for this model's output, so only the input is priced.".to_owned());
    }
    if charge.doubts.unpriced_audio {
        doubts.push(
            "The list has no price for this model's audio tokens, so they are priced as text.".to_owned(),
        );
    }
    if charge.doubts.unpriced_pass {
        doubts.push(
            "A pass within the call ran on a model with no price, and is priced as the call's own model."
                .to_owned(),
        );
    }
    if charge.doubts.modalities_unknown {
        doubts.push(
            "The span doesn't say how many tokens were audio or images, so all are priced as text."
                .to_owned(),
        );
    }
    if call.facts.billing.may_be_cumulative {
        doubts.push("Some versions of this library add a tool loop's earlier calls to each span's counts, so the cost may be too high.".to_owned());
    }
    doubts
}
