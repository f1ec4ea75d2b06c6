//! Rates from the price list. The list only answers what a request costs, so each rate is read off a request that
//! holds one kind of token.

use std::time::{Duration, SystemTime};

use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};
use jiff::civil::Weekday;
use spanledger_model::Timestamp;

use super::bill::Rates;
use crate::models::Family;

/// 20 October 2026. The list has no rates for batches and service tiers before that month.
const TIERS_LISTED_AT: Timestamp = Timestamp(1_792_497_600_000_000_000);
const CLAUDE_WEB_SEARCH_USD: f64 = 0.01;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ListedModel {
    pub(super) provider: String,
    /// The spelling that the list knows.
    spelling: String,
    pub(super) id: String,
}

impl ListedModel {
    pub(super) fn find(list: &Calculator, provider: Option<&str>, spelling: &str) -> Option<Self> {
        let usage = Usage::new();
        let mut request = PriceRequest::new(spelling, &usage).with_timestamp(system_time(TIERS_LISTED_AT));
        request.provider_id = provider;
        let found = list.calculate(&request).ok()?;
        Some(Self { provider: found.provider_id, spelling: spelling.to_owned(), id: found.model_id })
    }

    pub(super) fn context_window(&self, list: &Calculator) -> Option<u64> {
        let in_provider = |provider: genai_prices::ProviderInfo<'_>| {
            provider.models().find(|model| model.id() == self.id)?.context_window()
        };
        let own = list.providers().filter(|provider| provider.id() == self.provider);
        own.chain(list.providers()).find_map(in_provider)
    }

    pub(super) fn rates(
        &self,
        list: &Calculator,
        family: Family,
        at: Timestamp,
        input: u64,
    ) -> Option<Rates> {
        self.probe(list, family, at, input, None)
    }

    /// `None` where the list has no rates for the tier. For calls older than a tier's first listed price,
    /// we apply the tier's later discount or surcharge.
    pub(super) fn tier_rates(
        &self,
        list: &Calculator,
        family: Family,
        at: Timestamp,
        input: u64,
        tier: &str,
    ) -> Option<Rates> {
        let context = (if tier == "batch" { "processing" } else { "service_tier" }, tier);
        let probe = |at, context| self.probe(list, family, at, input, context);
        let (standard, tiered) = (probe(at, None)?, probe(at, Some(context))?);
        if tiered != standard {
            return Some(tiered);
        }
        let (later, later_tiered) = (probe(TIERS_LISTED_AT, None)?, probe(TIERS_LISTED_AT, Some(context))?);
        let factors =
            later_tiered.combine(later, |tiered, rate| if rate > 0.0 { tiered / rate } else { 1.0 });
        (later_tiered != later).then(|| standard.combine(factors, |rate, factor| rate * factor))
    }

    fn probe(
        &self,
        list: &Calculator,
        family: Family,
        at: Timestamp,
        input: u64,
        context: Option<(&str, &str)>,
    ) -> Option<Rates> {
        let tokens = input.max(1) as f64;
        let price = |keys: &[UsageKey]| {
            let usage: Usage =
                keys.iter().chain([&UsageKey::INPUT_TOKENS]).map(|key| (key.clone(), tokens)).collect();
            let mut request = PriceRequest::new(&self.spelling, &usage)
                .with_provider_id(&self.provider)
                .with_timestamp(system_time(self.without_weekend_peak(at)));
            request.price_context.extend(context);
            list.calculate(&request).ok()
        };
        let exact = |usd: f64| (usd * 1e9).round() / 1e9;
        let input_rate = |keys: &[UsageKey]| Some(exact(price(keys)?.input_price / tokens * 1e6));
        let output_rate = |keys: &[UsageKey]| Some(exact(price(keys)?.output_price / tokens * 1e6));
        let plain = price(&[])?;
        let rates = Rates {
            input: input_rate(&[])?,
            cache_read: input_rate(&[UsageKey::CACHE_READ_TOKENS])?,
            cache_write: input_rate(&[UsageKey::CACHE_WRITE_TOKENS])?,
            long_cache_write: input_rate(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS])?,
            output: output_rate(&[UsageKey::OUTPUT_TOKENS])?,
            reasoning: output_rate(&[UsageKey::OUTPUT_TOKENS, UsageKey::OUTPUT_REASONING_TOKENS])?,
            web_search: exact((price(&[UsageKey::WEB_SEARCHES])?.total_price - plain.total_price) / tokens),
            request: exact(plain.total_price - plain.input_price - plain.output_price),
        };
        Some(fill_gaps(rates, family))
    }

    /// The list knows DeepSeek's peak hours, but not that they are on weekdays only.
    fn without_weekend_peak(&self, at: Timestamp) -> Timestamp {
        if self.provider != "deepseek" {
            return at;
        }
        let time = jiff::tz::Offset::UTC.to_datetime(at.to_jiff());
        if matches!(time.weekday(), Weekday::Saturday | Weekday::Sunday) && (1..10).contains(&time.hour()) {
            return at + Duration::from_secs(3600 * (12 - time.hour() as u64));
        }
        at
    }
}

/// Adds what the providers charge and the list leaves out for some models.
fn fill_gaps(mut rates: Rates, family: Family) -> Rates {
    let is_claude = matches!(family, Family::Claude(..));
    if rates.long_cache_write == rates.cache_write && rates.cache_write > rates.input {
        match family {
            Family::Claude(..) => rates.long_cache_write = rates.input * 2.0,
            Family::Gpt(_) => rates.long_cache_write = rates.input * 2.5,
            _ => {}
        }
    }
    if is_claude && rates.web_search == 0.0 {
        rates.web_search = CLAUDE_WEB_SEARCH_USD;
    }
    rates
}

fn system_time(at: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + at.since(Timestamp::MIN)
}
