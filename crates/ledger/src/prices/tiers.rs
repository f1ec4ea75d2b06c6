//! What a service tier, a fast mode or a region does to the rates.

use jiff::civil::DateTime;
use spanledger_model::Billing;

use super::bill::Rates;
use super::catalog::Model;
use crate::models::{ClaudeLine, Family};

const REGIONAL_SURCHARGE: f64 = 1.1;
const STANDARD_TIERS: [&str; 7] =
    ["", "default", "standard", "standard_only", "auto", "on_demand", "unspecified"];

/// `None` is the standard tier.
pub(super) fn service_tier(billing: &Billing) -> Option<String> {
    let stated = billing.service_tier.as_deref()?.to_ascii_lowercase();
    let stated = stated.trim_start_matches("service_tier_").trim_start_matches("traffic_type_");
    // Google writes `ON_DEMAND_PRIORITY`.
    let stated = stated.strip_prefix("on_demand_").unwrap_or(stated);
    (!STANDARD_TIERS.contains(&stated)).then(|| stated.to_owned())
}

/// The rates as the call was served, and whether the list knows its tier.
pub(super) fn adjust(
    mut rates: Rates,
    model: &Model,
    billing: &Billing,
    (at, input): (DateTime, u64),
    is_configured: bool,
) -> (Rates, bool) {
    let factors = |variant| model.listed?.variant_factors(variant, model.family, at, input);
    let multiply = |rate: f64, factor: f64| rate * factor;
    let mut is_tier_listed = true;
    let tier = service_tier(billing);
    if let Some(tier) = tier.as_deref() {
        let listed = factors((if tier == "batch" { "processing" } else { "service_tier" }, tier));
        is_tier_listed = listed.is_some();
        rates = listed
            .map_or(rates.times(usual_factor(tier, model.family)), |listed| rates.combine(listed, multiply));
    }
    let Family::Claude(line, version) = model.family else { return (rates, is_tier_listed) };
    let is =
        |value: &Option<String>, word| value.as_deref().is_some_and(|value| value.eq_ignore_ascii_case(word));
    if is(&billing.speed, "fast") {
        let usual = rates.times(if line == ClaudeLine::Opus { 2.0 } else { 1.0 });
        rates = factors(("speed", "fast")).map_or(usual, |listed| rates.combine(listed, multiply));
    }
    let is_regional_endpoint = model.lacks_regional_surcharge && !is_configured && version >= (4, 5);
    if is(&billing.inference_geo, "us") || is_regional_endpoint {
        rates = rates.times(REGIONAL_SURCHARGE);
    }
    (rates, is_tier_listed)
}

/// For a model that has no rates of its own for the tier.
pub(super) fn usual_factor(tier: &str, family: Family) -> f64 {
    match (tier, family) {
        ("batch" | "flex", _) => 0.5,
        ("priority", Family::Gemini(_)) => 1.8,
        ("priority" | "fast", Family::Gpt(_)) => 2.0,
        _ => 1.0,
    }
}
