//! The changes that are worth trying.

use spanledger_model::{FindingKind, Timestamp};

use super::{CacheLifetime, Compaction, Scenario};
use crate::Ledger;
use crate::cache::{is_fixed_by_long_lifetime, is_fixed_by_steady_prefix};
use crate::models::{ClaudeLine, Family};

impl Compaction {
    pub const USUAL_SUMMARY_TOKENS: u64 = 1_000;
    const SUGGESTED_AT_TOKENS: u64 = 50_000;

    pub fn suggested() -> Self {
        Self { at_tokens: Self::SUGGESTED_AT_TOKENS, summary_tokens: Self::USUAL_SUMMARY_TOKENS }
    }
}

impl Ledger {
    pub fn oversized_tool_result_tokens(&self) -> u64 {
        self.findings.oversized_tool_result_tokens.into()
    }

    /// `None` where no change that can be simulated answers such a finding.
    pub fn scenario_for_finding(&self, kind: FindingKind, subject: &str, fix: &str) -> Option<Scenario> {
        let mut scenario = Scenario::default();
        match kind {
            FindingKind::CacheMiss => {
                scenario.fix_cache_misses = is_fixed_by_steady_prefix(subject);
                scenario.cache_lifetime = is_fixed_by_long_lifetime(fix).then_some(CacheLifetime::OneHour);
            }
            FindingKind::OversizedToolResult => {
                scenario.max_tool_result_tokens = Some(self.oversized_tool_result_tokens());
            }
            FindingKind::UnusedTools => scenario.without_tools = vec![subject.to_owned()],
            FindingKind::ContextNearLimit => scenario.compaction = Some(Compaction::suggested()),
            _ => {}
        }
        Some(scenario).filter(|scenario| *scenario != Scenario::default())
    }

    /// The next smaller model of the same maker, if the list has one that costs less.
    pub fn smaller_model(&self, model: &str, at: Timestamp) -> Option<String> {
        let quote = |name: &str| self.quote(None, name, at, &Default::default(), 1);
        let own = quote(model);
        let candidates = match Family::of(&own.model) {
            Family::Claude(ClaudeLine::Haiku, _) => Vec::new(),
            Family::Claude(ClaudeLine::Sonnet, _) => {
                vec![own.model.replace("sonnet", "haiku"), "claude-haiku-4-5".into()]
            }
            Family::Claude(..) => vec![own.model.replace("opus", "sonnet"), "claude-sonnet-4-5".into()],
            Family::Gpt(_) if own.model.contains("-mini") => vec![own.model.replace("-mini", "-nano")],
            Family::Gpt(_) => vec![format!("{}-mini", own.model), "gpt-5-mini".into()],
            Family::Gemini(_) => vec![own.model.replace("-pro", "-flash"), format!("{}-lite", own.model)],
            _ => Vec::new(),
        };
        // The list matches names loosely, so only a name that it has as it stands is a model.
        let is_smaller = |name: &String| {
            let other = quote(name);
            other.model == *name
                && other.rates.zip(own.rates).is_some_and(|(other, own)| other.input < own.input)
        };
        candidates.into_iter().find(is_smaller)
    }
}
