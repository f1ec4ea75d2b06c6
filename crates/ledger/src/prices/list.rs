//! A price list in the `genai-prices` format, and how names find its entries. Names are in lower case.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use jiff::civil::{Date, Time};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub(super) struct PriceList(Vec<Provider>);

#[derive(Debug, Deserialize)]
pub(super) struct Provider {
    pub id: String,
    api_pattern: Pattern,
    provider_match: Option<Clause>,
    model_match: Option<Clause>,
    fallback_model_providers: Option<Vec<String>>,
    models: Vec<Entry>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Entry {
    pub id: String,
    #[serde(rename = "match")]
    name_match: Clause,
    pub context_window: Option<u64>,
    pub prices: Schedule,
    pub price_variants: Option<Vec<Variant>>,
}

/// By unit, such as `input_mtok`.
pub(super) type Prices = BTreeMap<String, Option<Price>>;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(super) enum Schedule {
    /// The last that applies wins.
    Conditional(Vec<ConditionalPrices>),
    Fixed(Prices),
}

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct ConditionalPrices {
    pub constraint: Option<Constraint>,
    pub prices: Prices,
}

/// Prices that replace the standard ones in a service tier. The first that applies wins.
#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Variant {
    pub when: BTreeMap<String, serde_json::Value>,
    pub constraint: Option<Constraint>,
    pub prices: Prices,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(super) enum Constraint {
    Since { start_date: Date },
    Daily { start_time: TimeOfDay, end_time: TimeOfDay },
}

/// In UTC.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct TimeOfDay(pub Time);

impl TryFrom<String> for TimeOfDay {
    type Error = jiff::Error;

    fn try_from(time: String) -> Result<Self, jiff::Error> {
        let instant: jiff::Timestamp = format!("2000-01-01T{time}").parse()?;
        Ok(Self(jiff::tz::Offset::UTC.to_datetime(instant).time()))
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(super) enum Price {
    Flat(f64),
    ByInput { base: f64, tiers: Vec<Step> },
}

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Step {
    start: u64,
    price: f64,
}

impl Price {
    /// The size of the whole input decides.
    pub fn at(&self, input: u64) -> f64 {
        match self {
            Self::Flat(price) => *price,
            Self::ByInput { base, tiers } => {
                let reached = tiers.iter().filter(|step| input > step.start);
                reached.max_by_key(|step| step.start).map_or(*base, |step| step.price)
            }
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Clause {
    Or(Vec<Clause>),
    And(Vec<Clause>),
    Equals(LowerCase),
    StartsWith(LowerCase),
    EndsWith(LowerCase),
    Contains(LowerCase),
    Regex(Pattern),
}

impl Clause {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Or(clauses) => clauses.iter().any(|clause| clause.matches(name)),
            Self::And(clauses) => clauses.iter().all(|clause| clause.matches(name)),
            Self::Equals(text) => name == text.0,
            Self::StartsWith(text) => name.starts_with(&text.0),
            Self::EndsWith(text) => name.ends_with(&text.0),
            Self::Contains(text) => name.contains(&text.0),
            Self::Regex(pattern) => pattern.find(name).is_some(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
struct LowerCase(String);

impl From<String> for LowerCase {
    fn from(text: String) -> Self {
        Self(text.to_lowercase())
    }
}

/// It is compiled at its first use, since most are never needed.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
struct Pattern {
    source: String,
    compiled: OnceLock<Option<fancy_regex::Regex>>,
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

impl Pattern {
    /// Where the first match starts.
    fn find(&self, text: &str) -> Option<usize> {
        let regex = self.compiled.get_or_init(|| fancy_regex::Regex::new(&self.source).ok()).as_ref()?;
        Some(regex.find(text).ok()??.start())
    }
}

impl PriceList {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json.trim_start_matches('\u{feff}'))
    }

    pub fn provider(&self, name: &str) -> Option<&Provider> {
        let matches =
            |provider: &&Provider| provider.provider_match.as_ref().is_some_and(|it| it.matches(name));
        self.0.iter().find(|provider| provider.id == name).or_else(|| self.0.iter().find(matches))
    }

    pub fn provider_at(&self, endpoint: &str) -> Option<&Provider> {
        let url = format!("https://{endpoint}/");
        self.0.iter().find(|provider| provider.api_pattern.find(&url) == Some(0))
    }

    pub fn maker_of(&self, model: &str) -> Option<&Provider> {
        self.0.iter().find(|provider| provider.model_match.as_ref().is_some_and(|it| it.matches(model)))
    }

    /// The provider's own entry, or that of a provider whose prices it passes on.
    pub fn entry<'l>(&'l self, provider: &'l Provider, model: &str) -> Option<&'l Entry> {
        let fallbacks = provider.fallback_model_providers.iter().flatten().filter_map(|id| self.provider(id));
        let mut entries = [provider].into_iter().chain(fallbacks).flat_map(|provider| &provider.models);
        entries.find(|entry| entry.name_match.matches(model))
    }

    /// A host's entry may lack the window that its maker's has.
    pub fn context_window(&self, entry: &Entry) -> Option<u64> {
        let others = self.0.iter().flat_map(|provider| &provider.models).filter(|other| other.id == entry.id);
        [entry].into_iter().chain(others).find_map(|entry| entry.context_window)
    }
}
