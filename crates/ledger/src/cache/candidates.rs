//! Picks the earlier prompt that a call could have reused: the one that shares most with it, preferring its session.

use std::cmp::Reverse;
use std::time::Duration;

use spanledger_model::Role;

use super::compare::{Comparer, PromptComparison, PromptRelation};
use crate::timeline::{CallTimeline, TimelineEntry};

/// The candidates of a session are first ranked by this many of the call's largest blocks.
const SAMPLED_BLOCKS: usize = 24;
/// So many of the best are then compared in full.
const SHORTLIST: usize = 4;

pub(super) fn best<'t, 'a>(
    timeline: &'t CallTimeline<'a>,
    entry: &TimelineEntry<'a>,
    comparer: &mut Comparer,
) -> Option<PromptComparison<'t, 'a>> {
    let in_session: Vec<&TimelineEntry> =
        timeline.before_in_session(entry).filter(|other| is_usable(entry, other)).collect();
    if let Some(latest) = in_session.first().filter(|latest| is_plain_continuation(entry, latest)) {
        return Some(comparer.compare(entry, latest));
    }
    most_shared(entry, shortlist(entry, in_session), comparer).or_else(|| {
        let mut others = timeline.before_in_other_sessions(entry);
        others.retain(|other| is_usable(entry, other));
        most_shared(entry, others, comparer)
    })
}

/// A prompt can be read from the cache once its answer has begun.
fn is_usable(entry: &TimelineEntry, earlier: &TimelineEntry) -> bool {
    let call = earlier.call;
    let first_token =
        call.facts.time_to_first_token_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
    let answered_at = first_token.map_or(call.end, |wait| call.start + wait.min(call.duration()));
    // Whatever the clocks say, a prompt that goes on from another's came after its answer.
    let goes_on = || {
        let answers = |entry: &TimelineEntry| {
            entry.call.prompt.iter().filter(|block| block.role == Role::Assistant).count()
        };
        entry.is_in_session_of(earlier) && answers(entry) > answers(earlier)
    };
    earlier.input() > 0 && !call.prompt.is_empty() && (answered_at <= entry.call.start || goes_on())
}

/// The commonest case by far, which needs no search: the latest prompt, with more at its end, read from the cache.
fn is_plain_continuation(entry: &TimelineEntry, latest: &TimelineEntry) -> bool {
    entry.shape().keys.starts_with(&latest.shape().keys) && entry.buckets().read * 10 >= entry.input() * 9
}

/// `candidates` are in order, the latest first, and stay so.
fn shortlist<'t, 'a>(
    entry: &TimelineEntry,
    candidates: Vec<&'t TimelineEntry<'a>>,
) -> Vec<&'t TimelineEntry<'a>> {
    if candidates.len() <= SHORTLIST {
        return candidates;
    }
    let shape = entry.shape();
    let mut largest: Vec<usize> = (0..shape.keys.len()).collect();
    if largest.len() > SAMPLED_BLOCKS {
        largest.select_nth_unstable_by_key(SAMPLED_BLOCKS, |block| (Reverse(shape.tokens(*block)), *block));
        largest.truncate(SAMPLED_BLOCKS);
    }
    let sampled_tokens = |candidate: &TimelineEntry| -> u64 {
        let is_held = |block: &&usize| candidate.shape().find(shape.keys[**block]).next().is_some();
        largest.iter().filter(is_held).map(|block| shape.tokens(*block)).sum()
    };
    let mut chosen: Vec<usize> = (0..candidates.len()).collect();
    chosen.sort_by_cached_key(|index| Reverse(sampled_tokens(candidates[*index])));
    chosen.truncate(SHORTLIST - 1);
    chosen.extend(
        (0..candidates.len()).min_by_key(|index| Reverse(shape.common_prefix(candidates[*index].shape()))),
    );
    // A changed system prompt is in no sample, so the agent's own last call always stands.
    chosen.extend(candidates.iter().position(|candidate| !entry.is_by_other_agent_than(candidate)));
    chosen.sort_unstable();
    chosen.dedup();
    chosen.into_iter().map(|index| candidates[index]).collect()
}

/// Among those that share about the most, the same model wins, then the latest of the longest prefixes.
fn most_shared<'t, 'a>(
    entry: &TimelineEntry<'a>,
    candidates: Vec<&'t TimelineEntry<'a>>,
    comparer: &mut Comparer,
) -> Option<PromptComparison<'t, 'a>> {
    let mut comparisons: Vec<PromptComparison> =
        candidates.into_iter().map(|other| comparer.compare(entry, other)).collect();
    comparisons.retain(|comparison| comparison.shares_much(entry));
    drop_superseded(entry, &mut comparisons);
    let most = comparisons.iter().map(|comparison| comparison.shared).max()?;
    comparisons.retain(|comparison| comparison.shared + (most / 50).min(64) >= most);
    let rank = |comparison: &PromptComparison| {
        (comparison.earlier.model.identity == entry.model.identity, comparison.parted_at)
    };
    comparisons.into_iter().min_by_key(|comparison| Reverse(rank(comparison)))
}

/// A recent prompt on the same model that differs in one place is the cause that a person would give, even if an older
/// one, which could not have been read anyway, shares more.
fn drop_superseded(entry: &TimelineEntry, comparisons: &mut Vec<PromptComparison>) {
    let lifetime = entry.model.family.cache_policy().lifetime.map_or(Duration::MAX, |(surely, _)| surely);
    let is_readable = |comparison: &PromptComparison| {
        let earlier = comparison.earlier;
        earlier.model.identity == entry.model.identity && entry.call.start.since(earlier.call.end) <= lifetime
    };
    let most = comparisons.iter().map(|comparison| comparison.shared).max().unwrap_or(0);
    let Some(latest) = comparisons.iter().filter(|it| is_readable(it)).max_by_key(|it| it.earlier.call.start)
    else {
        return;
    };
    if latest.relation == PromptRelation::Changed && latest.shared * 2 >= most {
        let since = latest.earlier.call.start;
        comparisons.retain(|comparison| is_readable(comparison) || comparison.earlier.call.start > since);
    }
}
