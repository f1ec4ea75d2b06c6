//! Token counts, for one call and added up.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{Call, Money, is_default};

/// Input includes cache reads and writes, and output includes reasoning. `None` is unknown, not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
}

impl Usage {
    /// A larger count is a bad value. The bound keeps every sum within 64 bits.
    pub const MAX_TOKENS: u64 = 10_000_000_000;

    pub fn is_known(&self) -> bool {
        self.input_tokens.is_some() || self.output_tokens.is_some()
    }

    pub fn reports_cache(&self) -> bool {
        self.cache_read_tokens.is_some() || self.cache_write_tokens.is_some()
    }

    pub fn cache_hit_rate(&self) -> Option<f64> {
        let input = self.input_tokens.filter(|tokens| *tokens > 0 && self.reports_cache())?;
        Some(self.cache_read_tokens.unwrap_or(0) as f64 / input as f64)
    }
}

/// What a price depends on, besides the model, the date and [`Usage`].
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Billing {
    /// The part of the cache writes with the long lifetime: an hour at Anthropic, 12 hours at OpenAI.
    pub long_cache_write_tokens: Option<u64>,
    /// As the response names it: `batch`, `flex`, `priority`, …
    pub service_tier: Option<String>,
    pub speed: Option<String>,
    pub inference_geo: Option<String>,
    pub web_searches: Option<u64>,
    /// The part of the usage that the provider spent on compacting the context before it answered.
    pub compaction: Option<Usage>,
    /// The other passes that the provider billed within the call, such as an advisor's. The usage includes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_passes: Vec<BilledPass>,
    /// The parts of the usage that are not text, in order of modality.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modalities: Vec<ModalityUsage>,
    /// For models that are billed by the length of their audio.
    pub audio_seconds: Option<f64>,
    /// Tokens in the reported total that no other count accounts for.
    pub unexplained_tokens: Option<u64>,
    /// The cost according to the emitter.
    pub reported_cost: Option<Money>,
    /// `reported_cost` comes from whoever sends the invoice.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_is_billed: bool,
    /// The usage is known to leave out some of what was billed.
    #[serde(skip_serializing_if = "is_default")]
    pub counts_are_partial: bool,
    /// The usage may include that of the earlier calls of its tool loop.
    #[serde(skip_serializing_if = "is_default")]
    pub may_be_cumulative: bool,
}

impl Billing {
    /// The usage of each pass besides the one that wrote the answer.
    pub fn side_passes(&self) -> impl Iterator<Item = Usage> {
        self.compaction.into_iter().chain(self.other_passes.iter().map(|pass| pass.usage))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BilledPass {
    /// `None` is the call's own model.
    pub model: Option<String>,
    pub usage: Usage,
    pub long_cache_write_tokens: u64,
}

named_enum! {
    pub enum Modality {
        #[default]
        Audio,
        Image,
        Video,
    }
}

/// Input includes cache reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModalityUsage {
    pub modality: Modality,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub output_tokens: u64,
}

/// Sums of the known values. `unpriced_calls` and `calls_without_usage` say what is missing from them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Totals {
    pub spans: u64,
    pub model_calls: u64,
    pub tool_calls: u64,
    pub retries: u64,
    pub guardrail_hits: u64,
    pub errors: u64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
    /// The input of the calls that report their cache use: the denominator of the hit rate.
    pub cache_reported_tokens: u64,
    pub cost: Money,
    pub avoidable: Money,
    pub unpriced_calls: u64,
    pub calls_without_usage: u64,
}

impl Totals {
    pub fn of_call(call: &Call) -> Self {
        let usage = call.usage;
        let input_tokens = usage.input_tokens.unwrap_or(0);
        Self {
            model_calls: 1,
            input_tokens,
            cache_read_tokens: usage.cache_read_tokens.unwrap_or(0),
            cache_write_tokens: usage.cache_write_tokens.unwrap_or(0),
            output_tokens: usage.output_tokens.unwrap_or(0),
            reasoning_tokens: usage.reasoning_tokens.unwrap_or(0),
            cache_reported_tokens: if usage.reports_cache() { input_tokens } else { 0 },
            cost: call.cost.unwrap_or_default(),
            avoidable: call.avoidable,
            unpriced_calls: call.cost.is_none().into(),
            calls_without_usage: (!usage.is_known()).into(),
            ..Self::default()
        }
    }

    pub fn cache_hit_rate(&self) -> Option<f64> {
        (self.cache_reported_tokens > 0)
            .then(|| self.cache_read_tokens as f64 / self.cache_reported_tokens as f64)
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.spans += other.spans;
        self.model_calls += other.model_calls;
        self.tool_calls += other.tool_calls;
        self.retries += other.retries;
        self.guardrail_hits += other.guardrail_hits;
        self.errors += other.errors;
        self.input_tokens += other.input_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
        self.reasoning_tokens += other.reasoning_tokens;
        self.cache_reported_tokens += other.cache_reported_tokens;
        self.cost += other.cost;
        self.avoidable += other.avoidable;
        self.unpriced_calls += other.unpriced_calls;
        self.calls_without_usage += other.calls_without_usage;
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut sum, part| {
            sum += part;
            sum
        })
    }
}
