//! The user's own rates and discounts.

use jiff::civil::Date;

use super::bill::{ModalityRates, Rates};
use crate::config::{ConfigError, Discount, ModelPrice};

/// Keeps the cost of the largest call within 64 bits of nano-dollars, or close to it.
const MAX_RATE: f64 = 1e6;

pub(super) fn validate(prices: &[ModelPrice]) -> Result<(), ConfigError> {
    for (index, price) in prices.iter().enumerate() {
        let of_tiers = price.tiers.iter().flat_map(|tier| {
            [Some(tier.input), tier.output, tier.cache_read, tier.cache_write, tier.cache_write_1h]
        });
        let own = [
            price.output,
            price.cache_read,
            price.cache_write,
            price.cache_write_1h,
            price.web_search,
            price.input_audio,
            price.output_audio,
            price.input_image,
            price.output_image,
            price.audio_hour,
        ];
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

pub(super) fn validate_discounts(discounts: &[Discount]) -> Result<(), ConfigError> {
    for discount in discounts {
        if !(0.0..=100.0).contains(&discount.percent) {
            return Err(ConfigError::DiscountOutOfRange(discount.percent));
        }
        if discount.provider.is_none() && discount.model.is_none() {
            return Err(ConfigError::DiscountOfNothing);
        }
    }
    Ok(())
}

/// Zero where none of these has begun.
pub(super) fn discount_percent(discounts: &[&Discount], day: Date) -> f64 {
    let begun = discounts.iter().filter(|discount| discount.since <= Some(day));
    let closest =
        begun.max_by_key(|discount| (discount.model.is_some(), discount.provider.is_some(), discount.since));
    closest.map_or(0.0, |discount| discount.percent)
}

/// Among one model's prices that have begun, one for the provider wins, then the latest.
pub(super) fn current<'p>(prices: &[&'p ModelPrice], day: Date) -> Option<&'p ModelPrice> {
    let begun = prices.iter().copied().filter(|price| price.since.is_none_or(|since| since <= day));
    begun.max_by_key(|price| (price.provider.is_some(), price.since))
}

/// A price that is left out keeps the proportion that it has in `listed` to the price of plain input or output.
pub(super) fn rates(price: &ModelPrice, listed: Option<Rates>, input: u64) -> Rates {
    let output = price.output.unwrap_or(price.input);
    let listed = listed.filter(|listed| listed.input > 0.0);
    let like_input = |rate: f64| listed.map_or(price.input, |listed| price.input * rate / listed.input);
    let like_output = |rate: f64| {
        listed.filter(|listed| listed.output > 0.0).map_or(output, |listed| output * rate / listed.output)
    };
    let usual = listed.unwrap_or_default();
    let cache_read = price.cache_read.unwrap_or(like_input(usual.cache_read));
    let cache_write = price.cache_write.unwrap_or(like_input(usual.cache_write));
    let usual_long_write = if listed.is_some() { like_input(usual.long_cache_write) } else { cache_write };
    let of_modality = |usual: ModalityRates, own_input: Option<f64>, own_output: Option<f64>| ModalityRates {
        input: own_input.unwrap_or(like_input(usual.input)),
        cache_read: price.cache_read.unwrap_or(like_input(usual.cache_read)),
        output: own_output.unwrap_or(like_output(usual.output)),
    };
    let base = Rates {
        input: price.input,
        cache_read,
        cache_write,
        long_cache_write: price.cache_write_1h.unwrap_or(usual_long_write.max(cache_write)),
        output,
        reasoning: output,
        audio: of_modality(usual.audio, price.input_audio, price.output_audio),
        image: of_modality(usual.image, price.input_image, price.output_image),
        video: of_modality(usual.video, None, None),
        audio_hour: price.audio_hour.unwrap_or(0.0),
        web_search: price.web_search.map_or(usual.web_search, |price| price / 1000.0),
        request: 0.0,
    };
    let Some(tier) = price.tiers.iter().filter(|tier| input > tier.above).max_by_key(|tier| tier.above)
    else {
        return base;
    };
    let risen = base.times(if price.input > 0.0 { tier.input / price.input } else { 1.0 });
    let output = tier.output.unwrap_or(output);
    Rates {
        input: tier.input,
        cache_read: tier.cache_read.unwrap_or(risen.cache_read),
        cache_write: tier.cache_write.unwrap_or(risen.cache_write),
        long_cache_write: tier.cache_write_1h.unwrap_or(risen.long_cache_write),
        output,
        reasoning: output,
        ..base
    }
}
