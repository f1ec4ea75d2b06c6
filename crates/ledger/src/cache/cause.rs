//! Names the cause of a miss.

use std::ops::Range;
use std::time::Duration;

use serde_json::Value;
use spanledger_model::{CacheDiagnosis, CacheOutcome, Money};

use super::compare::{PromptComparison, PromptRelation};
use super::{Diagnoser, NO_BREAKPOINT, ROUNDING_TOKENS, change, words};
use crate::models::CachePolicy;
use crate::timeline::TimelineEntry;
use crate::wording::{grouped, rough_duration};

/// How many blocks a breakpoint searches back for an entry.
const BREAKPOINT_REACH: usize = 20;
/// A change to one of these invalidates the cache even if the prompt is the same.
const INVALIDATING_SETTINGS: [&str; 6] =
    ["tool_choice", "thinking", "reasoning", "reasoning_effort", "response_format", "prompt_cache_key"];

/// A request whose last breakpoint is at its end leaves no more than these tokens uncached.
const TRAILING_TOKENS: u64 = 32;

pub(super) struct Miss<'m, 't, 'a> {
    pub entry: &'m TimelineEntry<'a>,
    pub comparison: &'m PromptComparison<'t, 'a>,
    /// The positions of the tokens that were paid for again.
    pub lost: Range<u64>,
}

impl Miss<'_, '_, '_> {
    fn diagnosis(&self, outcome: CacheOutcome, explanation: String) -> CacheDiagnosis {
        CacheDiagnosis {
            outcome,
            compared_with: Some(self.comparison.earlier.call.reference()),
            lost_tokens: Some(self.lost.end - self.lost.start),
            lost: self.entry.bill().map(|bill| bill.premium_of(self.lost.clone())),
            explanation: Some(explanation),
            ..CacheDiagnosis::default()
        }
    }

    /// The unchanged tokens before the change that a cache which matches any prefix would have read, had it held them.
    fn unread_prefix(&self, policy: CachePolicy) -> u64 {
        let prefix = self.comparison.prefix.min(self.lost.end);
        let could_be_read =
            !policy.matches_at_breakpoints && prefix >= policy.minimum_tokens + ROUNDING_TOKENS;
        if could_be_read && self.lost.start == 0 { prefix } else { 0 }
    }

    /// The earlier call cached its prompt up to its own question, and nowhere marked the end of what both share.
    fn lacks_shared_breakpoint(&self, policy: CachePolicy) -> bool {
        let PromptComparison { earlier, parted_at, relation, .. } = *self.comparison;
        let marks_shared_part = |entry: &TimelineEntry| {
            let ends_late = |index: &usize| {
                entry.shape().positions[*index]
                    .as_ref()
                    .is_some_and(|tokens| tokens.end > self.lost.start + self.lost.end / 10)
            };
            (0..parted_at).filter(ends_late).any(|index| entry.call.prompt[index].cache_breakpoint)
        };
        let cached_to_its_end = earlier.buckets().fresh <= TRAILING_TOKENS || !policy.is_explicit;
        policy.matches_at_breakpoints
            && relation == PromptRelation::Branches
            && cached_to_its_end
            && !marks_shared_part(earlier)
    }

    /// The earlier call's counts show that it cached its own question too, so a longer lifetime alone may not help.
    fn cached_its_question(&self) -> bool {
        let PromptComparison { earlier, prefix, .. } = *self.comparison;
        earlier.buckets().fresh * 2 < earlier.input().saturating_sub(prefix)
    }
}

impl<'t, 'a> Diagnoser<'t, 'a> {
    /// The diagnosis, and whether it is worth a finding.
    pub(super) fn name_cause(
        &self,
        miss: &Miss<'_, 't, 'a>,
        policy: CachePolicy,
        is_unrequested: bool,
    ) -> (CacheDiagnosis, bool) {
        let Miss { entry, comparison, .. } = miss;
        let earlier = comparison.earlier;
        let is_other_model = earlier.model.identity != entry.model.identity;
        let pause =
            entry.call.start.since(if policy.is_explicit { earlier.call.start } else { earlier.call.end });
        let expired = self.lifetime(miss, policy).filter(|lifetime| pause > *lifetime);
        let longer_would_do = policy.long_lifetime.is_some_and(|long| pause <= long);
        let goes_on = comparison.relation != PromptRelation::Branches
            && (entry.is_in_session_of(earlier) || entry.call.prompt.len() > earlier.call.prompt.len());

        if is_unrequested {
            let diagnosis = miss.diagnosis(CacheOutcome::NotRequested, NO_BREAKPOINT.to_owned());
            if is_other_model || (expired.is_some() && !longer_would_do) {
                let lost = entry.call.cost.map(|_| Money::ZERO);
                return (CacheDiagnosis { lost_tokens: Some(0), lost, ..diagnosis }, false);
            }
            return (diagnosis, true);
        }
        if is_other_model {
            let name = |entry: &TimelineEntry| {
                entry.call.model.clone().unwrap_or_else(|| "an unnamed model".to_owned())
            };
            let explanation =
                format!("The prompt was cached for {}, but sent to {}.", name(earlier), name(entry));
            return (miss.diagnosis(CacheOutcome::ModelChanged, explanation), goes_on);
        }
        // A read that ends just where the prompt changed shows that the entry was alive.
        let is_changed = comparison.relation == PromptRelation::Changed;
        let was_alive =
            is_changed && miss.lost.start > 0 && miss.lost.start + ROUNDING_TOKENS >= comparison.prefix;
        let lacks_breakpoint = miss.lacks_shared_breakpoint(policy);
        let may_need_both_fixes = lacks_breakpoint && longer_would_do && miss.cached_its_question();
        // Counts show the last breakpoint alone. Only the prompt can show that there was no other.
        let shows_breakpoints = earlier.call.prompt.iter().any(|block| block.cache_breakpoint);
        if let Some(lifetime) = expired.filter(|_| !(was_alive || may_need_both_fixes && shows_breakpoints)) {
            let (waited, lived) = (rough_duration(pause), rough_duration(lifetime));
            let mut explanation =
                format!("The prompt was last used {waited} earlier, and the cache's TTL is {lived}.");
            if may_need_both_fixes {
                explanation += " A longer TTL helps only if a cache breakpoint ends the shared part, which the span doesn't show.";
            }
            return (
                miss.diagnosis(CacheOutcome::Expired, explanation),
                goes_on || (longer_would_do && !is_changed),
            );
        }
        if lacks_breakpoint {
            let explanation = format!(
                "An earlier prompt began with the same {} tokens, but had no cache breakpoint where they end.",
                grouped(comparison.prefix)
            );
            return (miss.diagnosis(CacheOutcome::NotRequested, explanation), true);
        }
        if !is_changed {
            return (
                miss.diagnosis(CacheOutcome::Unknown, explain_unknown(entry, comparison, policy)),
                false,
            );
        }
        let change = change::locate(entry, comparison, &self.comparer);
        let mut explanation = words::explain_change(&change);
        let unexplained_tokens = Some(miss.unread_prefix(policy)).filter(|tokens| *tokens > 0);
        if let Some(tokens) = unexplained_tokens {
            explanation +=
                &format!(" That doesn't explain why the {} tokens before it were not read.", grouped(tokens));
        }
        let diagnosis = miss.diagnosis(CacheOutcome::PrefixChanged, explanation);
        (CacheDiagnosis { change: Some(change), unexplained_tokens, ..diagnosis }, true)
    }

    /// Where a lifetime is a range, a change that explains the whole miss is its cause until the end of that range.
    fn lifetime(&self, miss: &Miss<'_, 't, 'a>, policy: CachePolicy) -> Option<Duration> {
        let earlier = miss.comparison.earlier;
        let same_model = |other: &&TimelineEntry| other.model.identity == earlier.model.identity;
        let mut writers =
            [earlier].into_iter().chain(self.timeline.before_in_session(earlier).filter(same_model));
        let last_writer = writers.find(|other| other.buckets().write > 0).unwrap_or(miss.entry);
        let (surely, at_most) = policy.lifetime?;
        let change_explains_all =
            miss.comparison.relation == PromptRelation::Changed && miss.unread_prefix(policy) == 0;
        let usual = if change_explains_all { at_most } else { surely };
        Some(policy.long_lifetime.filter(|_| last_writer.has_long_writes()).unwrap_or(usual))
    }
}

fn explain_unknown(entry: &TimelineEntry, comparison: &PromptComparison, policy: CachePolicy) -> String {
    let settings =
        |entry: &TimelineEntry| serde_json::from_str::<Value>(entry.call.facts.settings.as_deref()?).ok();
    if let Some((now, before)) = settings(entry).zip(settings(comparison.earlier))
        && let Some(setting) =
            INVALIDATING_SETTINGS.into_iter().find(|name| now.get(name) != before.get(name))
    {
        return format!(
            "The prompt is unchanged, but the `{setting}` setting changed, which can invalidate the cache."
        );
    }
    let reason = match comparison.relation {
        _ if entry.shape().hidden_tokens > 0 => {
            "A part of the prompt that was not recorded may have changed."
        }
        _ if policy.is_explicit && entry.call.prompt.len() >= comparison.parted_at + BREAKPOINT_REACH => {
            "So many blocks were added that the prefix may be outside the last breakpoint's lookback window. Add a breakpoint in between."
        }
        PromptRelation::Branches if policy.is_explicit => {
            "There may be no cache breakpoint at the end of that prefix."
        }
        _ => "The provider may have evicted it from the cache, or routed the request to another machine.",
    };
    format!("The shared prefix is unchanged. {reason}")
}
