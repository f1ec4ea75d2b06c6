//! Loads traces, and parts of large ones, within the pass's budget.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use spanledger_ledger::{MAX_WHOLE_SPANS, MAX_WHOLE_WEIGHT};
use spanledger_model::{Project, SpanOutline, Timestamp, TraceId};
use spanledger_store::{LoadedSpans, RelatedTrace, RowsOf, TimeRange, TraceKey, TraceSize};

use super::Pass;
use super::group::{Groups, LargeTrace};
use crate::task::Task;
use crate::worker::WEIGHT_PER_PASS;
use crate::{Result, SettleError};

/// Followers may take a pass up to this.
const MAX_WEIGHT_WITH_FOLLOWERS: u64 = 2 * WEIGHT_PER_PASS;
/// Traces that share calls cannot be settled apart, so only this stops them.
const MAX_WEIGHT: u64 = 4 * WEIGHT_PER_PASS;
const LARGE_TRACES_PER_PASS: usize = 8;

/// Why a trace is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Changed,
    /// Its calls may be compared with changed ones.
    Follows,
    /// It may share a call with a changed trace.
    SharesCalls,
    /// It shares a call with one of those. A large trace then only lends its spans, or two that mirror each other would
    /// draw each other in part by part.
    SharesIndirectly,
}

impl Reason {
    fn can_wait(self) -> bool {
        matches!(self, Self::Changed | Self::Follows)
    }
}

/// A trace to load, with a range that holds the starts of all its spans.
struct Wanted {
    task: Task,
    starts: TimeRange,
    was_settled: bool,
}

fn fits_whole(size: TraceSize) -> bool {
    size.spans <= MAX_WHOLE_SPANS && size.weight <= MAX_WHOLE_WEIGHT
}

impl Pass<'_> {
    /// Returns the traces that the new ones were linked with when they were last settled.
    pub(super) async fn load(
        &mut self,
        groups: &mut Groups,
        tasks: Vec<Task>,
        reason: Reason,
        fresh: BTreeMap<Project, LoadedSpans>,
    ) -> Result<Vec<RelatedTrace>> {
        let settled =
            self.store.bounds.by_trace(&tasks.iter().map(|task| &task.key).collect::<Vec<_>>()).await?;
        let at_hand = self.take_fresh(groups, fresh, |key| settled.contains_key(key));
        let (mut unread, mut large) = (Vec::new(), Vec::new());
        for task in tasks.into_iter().filter(|task| !at_hand.contains(&task.key)) {
            let before = settled.get(&task.key);
            let starts = before.map_or(task.starts, |before| before.starts.union(task.starts));
            let wanted = Wanted { task, starts, was_settled: before.is_some() };
            if before.is_some_and(|before| before.is_divided) { &mut large } else { &mut unread }
                .push(wanted);
        }
        let sizes = self.store.spans.sizes(&ranges(&unread)).await?;
        let limit = if reason == Reason::Changed { WEIGHT_PER_PASS } else { MAX_WEIGHT_WITH_FOLLOWERS };
        let mut whole = Vec::new();
        for wanted in unread {
            let size = sizes.get(&wanted.task.key).copied().unwrap_or_default();
            if !fits_whole(size) {
                large.push(wanted);
            } else if reason.can_wait() && self.weight >= limit {
                self.unfinished.push(Task { weight: size.weight, ..wanted.task });
            } else {
                self.weight += size.weight;
                whole.push(wanted);
            }
        }
        if self.weight > MAX_WEIGHT {
            return Err(SettleError::TooLarge("it shares calls with too many other traces".into()));
        }

        let mut rows: Vec<RowsOf> = Vec::new();
        let mut linked = Vec::new();
        self.load_large(groups, large, reason, &mut rows, &mut linked).await?;
        for Wanted { task, starts, was_settled } in &whole {
            groups.entry(task.key.project.clone()).or_default().whole.insert(task.key.trace_id);
            rows.extend(was_settled.then(|| RowsOf { key: task.key.clone(), starts: *starts, parts: None }));
        }
        let whole = ranges(&whole);
        let (spans, stored) =
            tokio::try_join!(self.store.spans.whole(&whole), self.store.settling.stored_rows(&rows))?;
        for (project, spans) in spans {
            groups.entry(project).or_default().spans.extend(spans);
        }
        for (project, stored) in stored {
            for (trace_id, others) in &stored.links {
                let Some(before) = settled.get(&TraceKey::new(&project, *trace_id)) else { continue };
                linked.extend(others.iter().map(|other| RelatedTrace {
                    key: TraceKey::new(&project, *other),
                    starts: before.starts,
                }));
            }
            groups.entry(project).or_default().stored.extend(stored);
        }
        self.has_settled_traces |= !settled.is_empty();
        Ok(linked)
    }

    /// Takes the new, small traces whose spans are still in memory, and returns which they are.
    fn take_fresh(
        &mut self,
        groups: &mut Groups,
        fresh: BTreeMap<Project, LoadedSpans>,
        was_settled: impl Fn(&TraceKey) -> bool,
    ) -> HashSet<TraceKey> {
        let mut taken = HashSet::default();
        for (project, mut loaded) in fresh {
            let mut sizes: HashMap<TraceId, TraceSize> = HashMap::default();
            for span in &loaded.spans {
                let size = sizes.entry(span.trace_id).or_default();
                (size.spans, size.weight) = (size.spans + 1, size.weight + u64::from(span.weight()));
            }
            sizes.retain(|trace_id, size| {
                fits_whole(*size) && !was_settled(&TraceKey::new(&project, *trace_id))
            });
            loaded.spans.retain(|span| sizes.contains_key(&span.trace_id));
            self.weight += sizes.values().map(|size| size.weight).sum::<u64>();
            taken.extend(sizes.keys().map(|trace_id| TraceKey::new(&project, *trace_id)));
            let group = groups.entry(project).or_default();
            group.whole.extend(sizes.keys());
            group.spans.extend(loaded);
        }
        taken
    }

    async fn load_large(
        &mut self,
        groups: &mut Groups,
        mut traces: Vec<Wanted>,
        reason: Reason,
        rows: &mut Vec<RowsOf>,
        linked: &mut Vec<RelatedTrace>,
    ) -> Result<()> {
        if reason.can_wait() {
            // They take turns: new traffic first, and of that the one that has waited longest.
            traces.sort_by_key(|wanted| (wanted.task.is_backlog(), self.divisions.used_at(&wanted.task.key)));
            let later = traces.split_off(traces.len().min(LARGE_TRACES_PER_PASS));
            self.unfinished.extend(later.into_iter().map(|wanted| Task { weight: 1, ..wanted.task }));
        }
        let share = self.pace.weight / traces.len().max(1) as u64;
        for Wanted { task, starts, .. } in traces {
            let key = &task.key;
            let group = groups.entry(key.project.clone()).or_default();
            let mut large = match group.large.remove(&key.trace_id) {
                Some(large) => large,
                None => self.open_large(key, starts).await?,
            };
            large.settled_after = large.settled_after.max(task.redo_before);
            let mut wanted: Vec<usize> = match reason {
                Reason::Changed => large.outdated_parts(task.starts, task.redo_before),
                Reason::Follows => {
                    let within = large.parts_within(task.starts);
                    (within.start..large.division.parts().len().min(within.end + 1)).collect()
                }
                Reason::SharesCalls | Reason::SharesIndirectly => large.parts_within(task.starts).collect(),
            };
            let known = if reason == Reason::SharesIndirectly { &large.loaded } else { &large.chosen };
            wanted.retain(|part| !known.contains(part));
            let (count, needed) = within_budget(&large, &wanted, share);
            let is_cut_short = count < wanted.len();
            self.is_paced |= is_cut_short;
            wanted.truncate(count);
            let spans = self.store.spans.chosen(key, &needed).await?;
            if spans.spans.len() < needed.len() {
                // Retention or an erasure has removed spans that were remembered.
                self.divisions.forget(key);
                self.unfinished.push(Task { weight: 1, ..task.clone() });
            } else {
                if is_cut_short && reason != Reason::SharesIndirectly {
                    self.unfinished.push(Task { weight: 1, ..task.clone() });
                }
                self.weight += weight_of(&needed);
                group.spans.extend(spans);
                large.loaded.extend(&wanted);
                if reason != Reason::SharesIndirectly && !wanted.is_empty() {
                    choose(key, &mut large, &wanted, rows, linked);
                }
            }
            group.large.insert(key.trace_id, large);
        }
        Ok(())
    }

    async fn open_large(&mut self, key: &TraceKey, starts: TimeRange) -> Result<LargeTrace> {
        let stored_parts = async { Ok(self.store.settling.stored_parts(key).await?) };
        let (division, stored) =
            tokio::try_join!(self.divisions.of(&self.store.spans, key, starts), stored_parts)?;
        let outlines = division.outlines();
        let ends = outlines
            .first()
            .into_iter()
            .chain(outlines.last())
            .map(|outline| TimeRange::at(outline.position.start));
        Ok(LargeTrace {
            starts: ends.fold(starts, TimeRange::union),
            division,
            stored: stored.into_iter().map(|part| (part.first, part)).collect(),
            chosen: Default::default(),
            loaded: Default::default(),
            settled_after: Timestamp::MIN,
        })
    }
}

fn choose(
    key: &TraceKey,
    large: &mut LargeTrace,
    parts: &[usize],
    rows: &mut Vec<RowsOf>,
    linked: &mut Vec<RelatedTrace>,
) {
    large.chosen.extend(parts);
    let all = large.division.parts();
    let positions = parts.iter().map(|part| all[*part].positions.clone()).collect();
    rows.push(RowsOf { key: key.clone(), starts: large.starts, parts: Some(positions) });
    for part in parts {
        let others = large.stored.get(&all[*part].first).map_or(&[][..], |stored| stored.linked_traces());
        let Some(starts) =
            TimeRange::around(large.division.own_spans(*part).iter().map(|span| span.position.start))
        else {
            continue;
        };
        linked.extend(
            others.iter().map(|other| RelatedTrace { key: TraceKey::new(&key.project, *other), starts }),
        );
    }
}

/// How many of the parts fit, which is at least one, and the spans that they need.
fn within_budget(large: &LargeTrace, parts: &[usize], budget: u64) -> (usize, Vec<SpanOutline>) {
    let (mut count, mut weight) = (0, 0);
    while count < parts.len() && weight < budget {
        weight += weight_of(large.division.own_spans(parts[count]));
        count += 1;
    }
    loop {
        let needed = large.division.needed_spans(parts[..count].iter().copied());
        // Parts that lie apart each bring a context of their own.
        if count <= 1 || weight_of(&needed) <= 2 * budget {
            return (count, needed);
        }
        count /= 2;
    }
}

fn weight_of(spans: &[SpanOutline]) -> u64 {
    spans.iter().map(|span| u64::from(span.weight)).sum()
}

fn ranges(traces: &[Wanted]) -> Vec<(&TraceKey, TimeRange)> {
    traces.iter().map(|wanted| (&wanted.task.key, wanted.starts)).collect()
}
