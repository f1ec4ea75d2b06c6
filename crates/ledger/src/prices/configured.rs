//! Rates from the configuration file.

use spanledger_model::Timestamp;

use super::bill::Rates;
use crate::config::{ConfigError, ModelPrice};

/// Keeps the cost of the largest call within 64 bits of nano-dollars, or close to it.
const MAX_RATE: f64 = 1e6;

pub(super) fn validate(prices: &[ModelPrice]) -> Result<(), ConfigError> {
    for (index, price) in prices.iter().enumerate() {
        let of_tiers = price.tiers.iter().flat_map(|tier| {
            [Some(tier.input), tier.output, tier.cache_read, tier.cache_write, tier.cache_write_1h]
        });
        let own = [price.output, price.cache_read, price.cache_write, price.cache_write_1h, price.web_search];
        if !of_tiers.chain(own).flatten().chain([price.input]).all(|rate| (0.0..=MAX_RATE).contains(&rate)) {
            return Err(ConfigError::PriceOutOfRange(price.name.clone()));
        }
        let is_same = |other: &ModelPrice| {
            (&other.name, &other.provider, other.since) == (&price.name, &price.provider, price.since)
        };
        if prices[..index].iter().any(is_same) {
            return Err(ConfigError::DuplicateModel(price.name.clone()));
        }
    }
    Ok(())
}

/// Among one model's prices that have begun, one for the provider wins, then the latest.
pub(super) fn rates(prices: &[&ModelPrice], at: Timestamp, input: u64) -> Option<Rates> {
    let day = jiff::tz::Offset::UTC.to_datetime(at.to_jiff()).date();
    let begun = prices.iter().filter(|price| price.since.is_none_or(|since| since <= day));
    let price = begun.max_by_key(|price| (price.provider.is_some(), price.since))?;
    let cache_write = price.cache_write.unwrap_or(price.input);
    let output = price.output.unwrap_or(price.input);
    let base = Rates {
        input: price.input,
        cache_read: price.cache_read.unwrap_or(price.input),
        cache_write,
        long_cache_write: price.cache_write_1h.unwrap_or(cache_write),
        output,
        reasoning: output,
        web_search: price.web_search.unwrap_or(0.0) / 1000.0,
        request: 0.0,
    };
    let Some(tier) = price.tiers.iter().filter(|tier| input > tier.above).max_by_key(|tier| tier.above)
    else {
        return Some(base);
    };
    let risen = base.times(if price.input > 0.0 { tier.input / price.input } else { 1.0 });
    let output = tier.output.unwrap_or(output);
    Some(Rates {
        input: tier.input,
        cache_read: tier.cache_read.unwrap_or(risen.cache_read),
        cache_write: tier.cache_write.unwrap_or(risen.cache_write),
        long_cache_write: tier.cache_write_1h.unwrap_or(risen.long_cache_write),
        output,
        reasoning: output,
        ..base
    })
}
