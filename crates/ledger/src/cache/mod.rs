//! Why each call did or did not read its prompt from the provider's cache.
//!
//! The reported usage says what was read. The earlier prompt that shares most with the call says what could have been.
//! A miss gets a cause only where the telemetry shows one, and is a finding only where the app could have avoided it.

mod candidates;
mod cause;
mod change;
mod compare;
mod remedy;
#[cfg(test)]
mod remedy_tests;
#[cfg(test)]
mod tests;
mod words;

use std::ops::Range;

use cause::Miss;
use compare::{Comparer, PromptComparison, PromptRelation};
use spanledger_model::{CacheDiagnosis, CacheOutcome, Finding, Money, TextSource};

use crate::models::CachePolicy;
use crate::prices::InputBuckets;
use crate::segments::is_instruction;
use crate::timeline::{CallTimeline, TimelineEntry};
use crate::wording::{grouped, rough_duration};

pub use words::cache_miss_title;
pub(crate) use words::{is_fixed_by_long_lifetime, is_fixed_by_steady_prefix};

/// Caches work in steps of up to 128 tokens, and the end of a prompt is never read.
const ROUNDING_TOKENS: u64 = 160;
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
                let is_new_session =
                    call.facts.from_coding_agent && !entry.is_in_session_of(comparison.earlier);
                if is_new_session && verdict.diagnosis.outcome != CacheOutcome::Hit {
                    // Each session has its own folder, date and settings, and its user can't change how it is sent.
                    let outcome = if read > 0 { CacheOutcome::Hit } else { CacheOutcome::Cold };
                    return lossless(entry, outcome, None);
                }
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
        let (diagnosis, is_reported) =
            self.name_cause(&Miss { entry, comparison, lost: read..reusable }, policy, is_unrequested);
        // Handing over to another agent has its price.
        self.verdict(entry, diagnosis, is_reported && !entry.is_by_other_agent_than(earlier))
    }
}

const NO_BREAKPOINT: &str = "The request set no cache breakpoint.";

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
