//! The rates of one entry of the price list.

use jiff::civil::{DateTime, Weekday};
use spanledger_model::{Modality, Timestamp};

use super::bill::{ModalityRates, Rates};
use super::list::{Constraint, Entry, Prices, Schedule, Variant};
use crate::models::Family;

const CLAUDE_WEB_SEARCH_USD: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub(super) struct ListedModel<'l> {
    pub provider: &'l str,
    pub entry: &'l Entry,
}

/// Equal where every call costs the same.
impl PartialEq for ListedModel<'_> {
    fn eq(&self, other: &Self) -> bool {
        let (own, theirs) = (self.entry, other.entry);
        (self.provider, &own.id, &own.prices, &own.price_variants)
            == (other.provider, &theirs.id, &theirs.prices, &theirs.price_variants)
    }
}

/// What an entry charges for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Units {
    pub is_free: bool,
    pub tokens: bool,
    pub output_tokens: bool,
    pub audio_tokens: bool,
    pub seconds: bool,
}

pub(super) fn in_utc(at: Timestamp) -> DateTime {
    jiff::tz::Offset::UTC.to_datetime(at.to_jiff())
}

impl ListedModel<'_> {
    pub fn rates(&self, family: Family, at: DateTime, input: u64) -> Rates {
        rates_of(&[self.standard(at)], family, input)
    }

    pub fn units(&self, at: DateTime) -> Units {
        let prices = self.standard(at);
        let has =
            |wanted: fn(&str) -> bool| prices.iter().any(|(unit, price)| price.is_some() && wanted(unit));
        Units {
            is_free: !has(|_| true),
            tokens: has(|unit| unit.ends_with("_mtok") || unit == "requests_kcount"),
            output_tokens: has(|unit| unit.starts_with("output_") || unit == "requests_kcount"),
            audio_tokens: has(|unit| unit.ends_with("audio_mtok")),
            seconds: has(|unit| unit.ends_with("audio_hours")),
        }
    }

    /// By how much a variant, such as a service tier, multiplies each rate. `None` where the list has no such variant.
    /// For calls older than its first listed price, we apply its later discount or surcharge.
    pub fn variant_factors(
        &self,
        (key, value): (&str, &str),
        family: Family,
        at: DateTime,
        input: u64,
    ) -> Option<Rates> {
        let is_wanted = |variant: &&Variant| {
            variant.when.len() == 1 && variant.when.get(key).is_some_and(|stated| stated == value)
        };
        let variants: Vec<&Variant> = self.entry.price_variants.iter().flatten().filter(is_wanted).collect();
        let listed_since = |variant: &&Variant| match variant.constraint {
            Some(Constraint::Since { start_date }) => DateTime::from(start_date),
            _ => DateTime::MIN,
        };
        let at = at.max(variants.iter().map(listed_since).min()?);
        let active = variants.iter().filter(|variant| self.applies(variant.constraint.as_ref(), at));
        let layers: Vec<&Prices> = active.map(|variant| &variant.prices).chain([self.standard(at)]).collect();
        let ratio = |varied: f64, standard: f64| if standard > 0.0 { varied / standard } else { 1.0 };
        Some(rates_of(&layers, family, input).combine(self.rates(family, at, input), ratio))
    }

    fn standard(&self, at: DateTime) -> &Prices {
        static NONE: Prices = Prices::new();
        match &self.entry.prices {
            Schedule::Fixed(prices) => prices,
            Schedule::Conditional(periods) => {
                let current = periods.iter().rfind(|period| self.applies(period.constraint.as_ref(), at));
                current.or(periods.first()).map_or(&NONE, |period| &period.prices)
            }
        }
    }

    fn applies(&self, constraint: Option<&Constraint>, at: DateTime) -> bool {
        let is_weekend = matches!(at.weekday(), Weekday::Saturday | Weekday::Sunday);
        match constraint {
            None => true,
            Some(Constraint::Since { start_date }) => at.date() >= *start_date,
            // The list knows DeepSeek's peak hours, but not that they are on weekdays only.
            Some(Constraint::Daily { start_time, end_time }) => {
                let (start, end, time) = (start_time.0, end_time.0, at.time());
                let is_peak = self.provider == "deepseek" && start < end;
                let is_within =
                    if start <= end { start <= time && time < end } else { start <= time || time < end };
                is_within && !(is_peak && is_weekend)
            }
        }
    }
}

/// The first layer that prices a unit decides. A kind of token with no price of its own costs as the plain kind does.
fn rates_of(layers: &[&Prices], family: Family, input_tokens: u64) -> Rates {
    let price =
        |unit: &str| layers.iter().find_map(|prices| Some(prices.get(unit)?.as_ref()?.at(input_tokens)));
    let input = price("input_mtok").or_else(|| price("input_audio_mtok")).unwrap_or(0.0);
    let output =
        ["output_mtok", "output_image_mtok", "output_audio_mtok"].into_iter().find_map(price).unwrap_or(0.0);
    let cache_read = price("cache_read_mtok");
    let cache_write = price("cache_write_mtok").unwrap_or(input);
    // The providers charge these, and the list leaves them out for some models.
    let usual_long_write = match family {
        Family::Claude(..) if cache_write > input => input * 2.0,
        Family::Gpt(_) if cache_write > input => input * 2.5,
        _ => cache_write,
    };
    let usual_search = if matches!(family, Family::Claude(..)) { CLAUDE_WEB_SEARCH_USD } else { 0.0 };
    let of_modality = |[input_unit, read_unit, output_unit]: [&str; 3]| {
        let own_input = price(input_unit).unwrap_or(input);
        ModalityRates {
            input: own_input,
            cache_read: price(read_unit).or(cache_read).unwrap_or(own_input),
            output: price(output_unit).unwrap_or(output),
        }
    };
    Rates {
        input,
        cache_read: cache_read.unwrap_or(input),
        cache_write,
        long_cache_write: price("cache_write_1h_mtok").unwrap_or(usual_long_write),
        output,
        reasoning: price("output_reasoning_mtok").unwrap_or(output),
        audio: of_modality(units_of(Modality::Audio)),
        image: of_modality(units_of(Modality::Image)),
        video: of_modality(units_of(Modality::Video)),
        audio_hour: price("input_audio_hours").or_else(|| price("audio_hours")).unwrap_or(0.0),
        web_search: price("web_searches_kcount").map_or(usual_search, |price| price / 1000.0),
        request: price("requests_kcount").unwrap_or(0.0) / 1000.0,
    }
}

fn units_of(modality: Modality) -> [&'static str; 3] {
    match modality {
        Modality::Audio => ["input_audio_mtok", "cache_audio_read_mtok", "output_audio_mtok"],
        Modality::Image => ["input_image_mtok", "cache_image_read_mtok", "output_image_mtok"],
        Modality::Video => ["input_video_mtok", "cache_video_read_mtok", "output_video_mtok"],
    }
}
