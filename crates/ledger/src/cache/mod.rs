//! Why each call did or did not read its prompt from the provider's cache.
//!
//! The reported usage says what was read. The earlier prompt that shares most with the call says what could have been.
//! A miss gets a cause only where the telemetry shows one, and is a finding only where the app could have avoided it.

mod candidates;
mod change;
mod compare;
#[cfg(test)]
mod tests;
mod words;

use std::ops::Range;
use std::time::Duration;

use compare::{Comparer, PromptComparison, PromptRelation};
use serde_json::Value;
use spanledger_model::{CacheDiagnosis, CacheOutcome, Culprit, Finding, Money, TextSource};

use crate::models::CachePolicy;
use crate::prices::InputBuckets;
use crate::segments::is_instruction;
use crate::timeline::{CallTimeline, TimelineEntry};
use crate::wording::{grouped, rough_duration};

pub use words::cache_miss_title;

/// Caches work in steps of up to 128 tokens, and the end of a prompt is never read.
const ROUNDING_TOKENS: u64 = 160;
/// How many blocks a breakpoint searches back for an entry.
const BREAKPOINT_REACH: usize = 20;
/// A change to one of these invalidates the cache even if the prompt is the same.
const INVALIDATING_SETTINGS: [&str; 6] =
    ["tool_choice", "thinking", "reasoning", "reasoning_effort", "response_format", "prompt_cache_key"];

#[derive(Default)]
pub(crate) struct CacheVerdict {
    pub(crate) diagnosis: CacheDiagnosis,
    pub(crate) finding: Option<Finding>,
    /// The positions of the tokens that the app could surely have read from the cache.
    pub(crate) avoidable: Range<u64>,
}

pub(crate) struct Diagnoser<'t, 'a> {
    timeline: &'t CallTimeline<'a>,
    comparer: Comparer<'t>,
}

impl<'t, 'a> Diagnoser<'t, 'a> {
    pub(crate) fn new(timeline: &'t CallTimeline<'a>, texts: &'t dyn TextSource) -> Self {
        Self { timeline, comparer: Comparer::new(texts) }
    }

    pub(crate) fn diagnose(&mut self, entry: &TimelineEntry<'a>) -> CacheVerdict {
        let call = entry.call;
        let policy = entry.model.family.cache_policy();
        let InputBuckets { read, write, .. } = entry.buckets();
        if call.is_embedding {
            return lossless(
                entry,
                CacheOutcome::NotRequested,
                Some("Embeddings are not cached.".to_owned()),
            );
        }
        if call.usage.input_tokens.is_none() {
            return unknown("The call reports no usage.");
        }
        if read + write == 0 && entry.input() < policy.minimum_tokens {
            return below_minimum(entry, policy);
        }
        if !call.usage.reports_cache() {
            return unknown("The instrumentation library doesn't report cached tokens.");
        }
        let is_chained =
            call.facts.context_edit.as_ref().is_some_and(|edit| edit.previous_response_id.is_some());
        if is_chained || call.prompt.iter().all(|block| block.cut && block.text.tokens < 16) {
            return self.by_usage_alone(entry, policy);
        }
        match candidates::best(self.timeline, entry, &mut self.comparer) {
            Some(comparison) => {
                let mut verdict = self.judge(entry, &comparison, policy);
                if verdict.diagnosis.outcome != CacheOutcome::Cold {
                    verdict.diagnosis.compared_with = Some(comparison.earlier.call.reference());
                }
                verdict
            }
            None if read > 0 => lossless(entry, CacheOutcome::Hit, None),
            None if policy.is_explicit && write == 0 => {
                lossless(entry, CacheOutcome::NotRequested, Some(NO_BREAKPOINT.to_owned()))
            }
            None => lossless(entry, CacheOutcome::Cold, None),
        }
    }

    /// Without the prompt, only a read of about all that the last call left in the cache can be told for a hit.
    fn by_usage_alone(&self, entry: &TimelineEntry<'a>, policy: CachePolicy) -> CacheVerdict {
        let InputBuckets { read, write, .. } = entry.buckets();
        let is_own = |other: &&TimelineEntry| {
            other.model.identity == entry.model.identity && !entry.is_by_other_agent_than(other)
        };
        let previous = self.timeline.before_in_session(entry).find(is_own);
        let reusable = previous.map_or(0, |previous| left_in_cache(previous, policy).min(entry.input()));
        if read > 0 && read + ROUNDING_TOKENS.max(reusable / 10) >= reusable {
            return lossless(entry, CacheOutcome::Hit, None);
        }
        if policy.is_explicit && read + write == 0 {
            let mut verdict = unknown(NO_BREAKPOINT);
            verdict.diagnosis.outcome = CacheOutcome::NotRequested;
            return verdict;
        }
        let pause = previous.map(|previous| entry.call.start.since(previous.call.start));
        match pause.filter(|pause| policy.lifetime.is_some_and(|(surely, _)| *pause > surely)) {
            Some(pause) => unknown(&format!(
                "The prompt was not recorded. The previous call was {} earlier, so the cache may have expired.",
                rough_duration(pause)
            )),
            None => unknown("The prompt was not recorded, so it can't be compared with earlier prompts."),
        }
    }

    fn judge(
        &self,
        entry: &TimelineEntry<'a>,
        comparison: &PromptComparison<'t, 'a>,
        policy: CachePolicy,
    ) -> CacheVerdict {
        let earlier = comparison.earlier;
        let InputBuckets { read, write, .. } = entry.buckets();
        let in_both = tokens_in_both(entry, comparison);
        // Some libraries report reads and never writes.
        let has_silent_writes = entry.call.usage.cache_write_tokens.is_none() && earlier.buckets().read > 0;
        let is_unrequested = policy.is_explicit && read + write == 0 && !has_silent_writes;
        let reusable = if is_unrequested { in_both } else { in_both.min(left_in_cache(earlier, policy)) };
        let leeway = match comparison.relation {
            PromptRelation::Changed => reusable / 20,
            PromptRelation::Extends => reusable / 10,
            PromptRelation::Branches => reusable / 4,
        };
        if read > 0 && read + leeway.max(ROUNDING_TOKENS) >= reusable {
            let unmarked = in_both.saturating_sub(read);
            let note = (policy.is_explicit && unmarked > ROUNDING_TOKENS.max(in_both / 4)).then(|| {
                format!(
                    "Another {} tokens repeat an earlier prompt, but were not cached because they came after its last cache breakpoint.",
                    grouped(unmarked)
                )
            });
            return lossless(entry, CacheOutcome::Hit, note);
        }
        let parted_in_instructions = entry.call.prompt.get(comparison.parted_at).is_some_and(is_instruction);
        if read == 0
            && comparison.relation == PromptRelation::Branches
            && parted_in_instructions
            && !is_unrequested
        {
            return lossless(entry, CacheOutcome::Cold, None);
        }
        let hidden = entry.shape().hidden_tokens.min(earlier.shape().hidden_tokens);
        if read + write == 0 && (in_both + hidden).min(earlier.input()) < policy.minimum_tokens {
            return below_minimum(entry, policy);
        }
        if reusable == 0 {
            return lossless(
                entry,
                CacheOutcome::Cold,
                Some("The earlier call wrote nothing to the cache.".to_owned()),
            );
        }
        self.name_cause(&Miss { entry, comparison, lost: read..reusable }, policy, is_unrequested)
    }

    fn name_cause(&self, miss: &Miss<'_, 't, 'a>, policy: CachePolicy, is_unrequested: bool) -> CacheVerdict {
        let Miss { entry, comparison, .. } = miss;
        let earlier = comparison.earlier;
        let is_other_model = earlier.model.identity != entry.model.identity;
        let pause =
            entry.call.start.since(if policy.is_explicit { earlier.call.start } else { earlier.call.end });
        let expired = self.lifetime(entry, comparison, policy).filter(|lifetime| pause > *lifetime);
        let goes_on = comparison.relation != PromptRelation::Branches
            && (entry.is_in_session_of(earlier) || entry.call.prompt.len() > earlier.call.prompt.len());
        if is_unrequested && (is_other_model || expired.is_some()) {
            return lossless(entry, CacheOutcome::NotRequested, Some(NO_BREAKPOINT.to_owned()));
        }
        if is_unrequested {
            return miss.verdict(CacheOutcome::NotRequested, NO_BREAKPOINT.to_owned()).reported(miss, true);
        }
        if is_other_model {
            let name = |entry: &TimelineEntry| {
                entry.call.model.clone().unwrap_or_else(|| "an unnamed model".to_owned())
            };
            let explanation =
                format!("The prompt was cached for {}, but sent to {}.", name(earlier), name(entry));
            let verdict = miss.verdict(CacheOutcome::ModelChanged, explanation);
            return if goes_on { verdict.reported(miss, true) } else { verdict };
        }
        // A read that ends just where the prompt changed shows that the entry was alive.
        let is_changed = comparison.relation == PromptRelation::Changed;
        let was_alive =
            is_changed && miss.lost.start > 0 && miss.lost.start + ROUNDING_TOKENS >= comparison.prefix;
        if let Some(lifetime) = expired.filter(|_| !was_alive) {
            let (waited, lived) = (rough_duration(pause), rough_duration(lifetime));
            let explanation =
                format!("The prompt was last used {waited} earlier, and the cache's TTL is {lived}.");
            let verdict = miss.verdict(CacheOutcome::Expired, explanation);
            let would_have_lived = policy.long_lifetime.is_some_and(|long| pause <= long);
            return if goes_on { verdict.reported(miss, would_have_lived) } else { verdict };
        }
        if !is_changed {
            return miss.verdict(CacheOutcome::Unknown, explain_unknown(entry, comparison, policy));
        }
        let change = change::locate(entry, comparison, &self.comparer);
        let is_trade = is_trade(change.culprit);
        let mut verdict = miss.verdict(CacheOutcome::PrefixChanged, words::explain_change(&change));
        verdict.diagnosis.change = Some(change);
        verdict.reported(miss, !is_trade)
    }

    /// Where a lifetime is a range, a changed prompt has expired only beyond all of it.
    fn lifetime(
        &self,
        entry: &TimelineEntry<'a>,
        comparison: &PromptComparison<'t, 'a>,
        policy: CachePolicy,
    ) -> Option<Duration> {
        let earlier = comparison.earlier;
        let same_model = |other: &&TimelineEntry| other.model.identity == earlier.model.identity;
        let mut writers =
            [earlier].into_iter().chain(self.timeline.before_in_session(earlier).filter(same_model));
        let last_writer = writers.find(|other| other.buckets().write > 0).unwrap_or(entry);
        let is_long = last_writer.call.facts.billing.long_cache_write_tokens > Some(0);
        let (surely, at_most) = policy.lifetime?;
        policy.long_lifetime.filter(|_| is_long).or(Some(if comparison.relation == PromptRelation::Changed {
            at_most
        } else {
            surely
        }))
    }
}

/// These trade a miss for a shorter prompt, which may well pay.
fn is_trade(culprit: Culprit) -> bool {
    matches!(culprit, Culprit::Compaction | Culprit::ToolResultsCleared | Culprit::HistoryDropped)
}

/// A stored diagnosis at today's prices. `is_reported` says whether it was a finding.
pub(crate) fn reprice(entry: &TimelineEntry, stored: &CacheDiagnosis, is_reported: bool) -> CacheVerdict {
    let read = entry.buckets().read;
    let lost = read..read + stored.lost_tokens.unwrap_or(0);
    let cost = match stored.lost_tokens {
        None => None,
        Some(0) => entry.call.cost.map(|_| Money::ZERO),
        Some(_) => entry.bill().map(|bill| bill.premium_of(lost.clone())),
    };
    let diagnosis = CacheDiagnosis { lost: cost, ..stored.clone() };
    if !is_reported || lost.is_empty() || stored.outcome == CacheOutcome::Unknown {
        return CacheVerdict { diagnosis, ..CacheVerdict::default() };
    }
    let is_avoidable = match (&stored.change, stored.outcome) {
        (Some(change), _) => !is_trade(change.culprit),
        (None, CacheOutcome::Expired) => {
            let pause = stored.compared_with.map(|earlier| entry.call.start.since(earlier.start));
            let long_lifetime = entry.model.family.cache_policy().long_lifetime;
            pause.zip(long_lifetime).is_some_and(|(pause, long)| pause <= long)
        }
        (None, _) => true,
    };
    let finding = Some(words::finding(entry.call, &diagnosis));
    CacheVerdict { diagnosis, finding, avoidable: if is_avoidable { lost } else { 0..0 } }
}

const NO_BREAKPOINT: &str = "The request set no cache breakpoint.";

struct Miss<'m, 't, 'a> {
    entry: &'m TimelineEntry<'a>,
    comparison: &'m PromptComparison<'t, 'a>,
    /// The positions of the tokens that were paid for again.
    lost: Range<u64>,
}

impl Miss<'_, '_, '_> {
    fn verdict(&self, outcome: CacheOutcome, explanation: String) -> CacheVerdict {
        let diagnosis = CacheDiagnosis {
            outcome,
            lost_tokens: Some(self.lost.end - self.lost.start),
            lost: self.entry.bill().map(|bill| bill.premium_of(self.lost.clone())),
            explanation: Some(explanation),
            ..CacheDiagnosis::default()
        };
        CacheVerdict { diagnosis, ..CacheVerdict::default() }
    }
}

impl CacheVerdict {
    /// Makes a finding of the miss, unless it is the price of handing over to another agent.
    fn reported(mut self, miss: &Miss, is_avoidable: bool) -> Self {
        if !miss.entry.is_by_other_agent_than(miss.comparison.earlier) {
            self.finding = Some(words::finding(miss.entry.call, &self.diagnosis));
            self.avoidable = if is_avoidable { miss.lost.clone() } else { 0..0 };
        }
        self
    }
}

fn tokens_in_both(entry: &TimelineEntry, comparison: &PromptComparison) -> u64 {
    let earlier = comparison.earlier;
    let hidden = entry.shape().hidden_tokens.min(earlier.shape().hidden_tokens);
    let tokens = match comparison.relation {
        PromptRelation::Extends => u64::MAX,
        PromptRelation::Changed => comparison.shared + hidden,
        PromptRelation::Branches => comparison.prefix,
    };
    tokens.min(earlier.input()).min(entry.input())
}

/// A cache with breakpoints holds only what was read or written.
fn left_in_cache(entry: &TimelineEntry, policy: CachePolicy) -> u64 {
    let InputBuckets { read, write, .. } = entry.buckets();
    if policy.is_explicit && entry.call.usage.cache_write_tokens.is_some() {
        read + write
    } else {
        entry.input()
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

fn below_minimum(entry: &TimelineEntry, policy: CachePolicy) -> CacheVerdict {
    let explanation =
        format!("The model only caches prefixes of at least {} tokens.", grouped(policy.minimum_tokens));
    lossless(entry, CacheOutcome::BelowMinimum, Some(explanation))
}

fn lossless(entry: &TimelineEntry, outcome: CacheOutcome, explanation: Option<String>) -> CacheVerdict {
    let lost = entry.call.cost.map(|_| Money::ZERO);
    let diagnosis =
        CacheDiagnosis { outcome, lost_tokens: Some(0), lost, explanation, ..CacheDiagnosis::default() };
    CacheVerdict { diagnosis, ..CacheVerdict::default() }
}

fn unknown(explanation: &str) -> CacheVerdict {
    let diagnosis = CacheDiagnosis { explanation: Some(explanation.to_owned()), ..CacheDiagnosis::default() };
    CacheVerdict { diagnosis, ..CacheVerdict::default() }
}
