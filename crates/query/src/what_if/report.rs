//! The answer to a what-if.

use serde::Serialize;
use spanledger_ledger::{Caveat, LeftOut};
use spanledger_model::{CallRef, Money};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct WhatIf {
    /// What the calls cost.
    pub actual_usd: Money,
    /// What the simulator makes of them with nothing changed.
    pub replayed_usd: Money,
    pub scenario_usd: Money,
    /// `replayed_usd` less `scenario_usd`. It is negative where the change costs more.
    pub saving_usd: Money,
    /// All the selected calls.
    pub calls: u64,
    /// Those that cannot be simulated. They are in every figure at their real cost, if they have one.
    pub calls_left_out: u64,
    pub left_out: Vec<Note>,
    /// What limits the trust in `scenario_usd`.
    pub caveats: Vec<Note>,
    /// The names in `without_tools` that no prompt held.
    pub unknown_tools: Vec<String>,
    pub fit: Fit,
    /// Of the simulated calls.
    pub replayed: Side,
    pub scenario: Side,
    /// The requests for a summary that a compaction adds.
    pub compactions: u64,
    /// Null unless the figures are scaled up from a sample.
    pub sample: Option<Sample>,
    #[serde(skip)]
    pub each_call: Vec<CallBothWays>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = WhatIfNote)]
pub struct Note {
    pub kind: &'static str,
    pub calls: u64,
    pub message: &'static str,
}

/// How well the simulator reproduces the calls that it could replay.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[schema(as = WhatIfFit)]
pub struct Fit {
    pub calls: u64,
    /// Their replayed cost over their real one, less one. Null where there are none.
    pub error: Option<f64>,
    /// The share of their real cache reads that the model of the cache predicts. The others are taken as recorded.
    pub predicted_read_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
#[schema(as = WhatIfSide)]
pub struct Side {
    pub cost_usd: Money,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[schema(as = WhatIfSample)]
pub struct Sample {
    pub sessions: u64,
    pub calls: u64,
    /// The 95% interval of the saving. Null for a sample of one session.
    pub saving_low_usd: Option<Money>,
    pub saving_high_usd: Option<Money>,
}

#[derive(Clone, Debug)]
pub struct CallBothWays {
    pub call: CallRef,
    pub replayed: Side,
    /// Or why it is left out.
    pub scenario: Result<Side, &'static str>,
    pub is_compacted: bool,
}

pub(super) fn reason_in_words(reason: LeftOut) -> (&'static str, &'static str) {
    match reason {
        LeftOut::NoUsage => ("no_usage", "The span has no count of input tokens."),
        LeftOut::NoPrice => ("no_price", "The model has no price."),
        LeftOut::NoPrompt => ("no_prompt", "The whole prompt was not recorded. Turn on content capture."),
        LeftOut::NoCacheCounts => ("no_cache_counts", "The library doesn't report cached tokens."),
        LeftOut::ExceedsWindow => {
            ("exceeds_window", "The prompt would not fit the other model's context window. Add a compaction.")
        }
        LeftOut::NoSuchTier => ("no_such_tier", "The provider has no such tier for the model."),
    }
}

pub(super) fn caveat_in_words(caveat: Caveat) -> (&'static str, &'static str) {
    match caveat {
        Caveat::OtherTokenizer => {
            ("other_tokenizer", "The other model has another tokenizer, so its token counts are estimates.")
        }
        Caveat::BreakpointsAdded => (
            "breakpoints_added",
            "The other model caches only up to breakpoints. They are taken to stand after the stable parts.",
        ),
        Caveat::LifetimeIsFixed => {
            ("lifetime_is_fixed", "The model has no choice of 5 minutes or 1 hour, so its lifetime stays.")
        }
        Caveat::LifetimeIsUncertain => (
            "lifetime_is_uncertain",
            "The cache is taken to live only as long as the provider promises. It often lives longer, and the saving is then larger.",
        ),
        Caveat::BelowCacheMinimum => (
            "below_cache_minimum",
            "The prompt was cached, but would be shorter than the least that the model caches.",
        ),
        Caveat::TierPriceAssumed => (
            "tier_price_assumed",
            "The price list lacks this tier for the model, so it is taken as half the standard price.",
        ),
        Caveat::RemovedToolWasCalled => (
            "removed_tool_was_called",
            "The model called a tool that is removed, so it could not have answered as it did.",
        ),
    }
}
