//! What a pass holds of one project: traces together with every trace that describes one of the same calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use spanledger_ledger::{Division, find_calls, take_part};
use spanledger_model::{Call, Position, Project, Timestamp, TraceId, TraceLedger};
use spanledger_store::{DividedTrace, LoadedSpans, StoredPart, StoredRows, TimeRange};

pub(super) type Groups = BTreeMap<Project, Group>;

#[derive(Default)]
pub(super) struct Group {
    /// The traces that are loaded whole.
    pub whole: HashSet<TraceId>,
    pub large: HashMap<TraceId, LargeTrace>,
    pub stored: StoredRows,
    pub spans: LoadedSpans,
    /// Of the whole traces, and of the chosen parts of the large ones.
    pub ledgers: Vec<TraceLedger>,
    /// Settled calls that those of the ledgers are compared with.
    pub earlier: Vec<Call>,
    /// By index, the stored form of each ledger whose texts have expired.
    pub expired: HashMap<usize, TraceLedger>,
}

pub(super) struct LargeTrace {
    pub division: Arc<Division>,
    pub starts: TimeRange,
    pub stored: HashMap<Position, StoredPart>,
    /// The parts to settle.
    pub chosen: BTreeSet<usize>,
    /// Those, and the parts whose spans only help to settle other traces.
    pub loaded: BTreeSet<usize>,
    pub settled_after: Timestamp,
}

impl Group {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.ledgers.iter().flat_map(|ledger| &ledger.calls)
    }

    pub fn trace_ids(&self) -> impl Iterator<Item = TraceId> {
        self.whole.iter().chain(self.large.keys()).copied()
    }

    pub fn has(&self, trace_id: TraceId) -> bool {
        self.whole.contains(&trace_id) || self.large.contains_key(&trace_id)
    }

    /// Whether this pass replaces a stored call.
    pub fn replaces(&self, call: &Call) -> bool {
        let in_chosen_part = |large: &LargeTrace| {
            large.chosen.iter().any(|part| large.division.parts()[*part].positions.contains(&call.position()))
        };
        self.whole.contains(&call.trace_id) || self.large.get(&call.trace_id).is_some_and(in_chosen_part)
    }

    pub fn find_calls(&mut self) {
        self.spans.sort_and_drop_copies();
        let mut ledgers = find_calls(&self.spans.spans);
        let mut parts = Vec::new();
        for (trace_id, large) in &self.large {
            let Some(index) = ledgers.iter().position(|ledger| ledger.trace.trace_id == *trace_id) else {
                continue;
            };
            let mut found = ledgers.remove(index);
            for part in &large.chosen {
                parts.push(take_part(
                    &mut found,
                    &large.division.parts()[*part],
                    &self.spans.spans,
                    &ledgers,
                ));
            }
            // Another large trace may share its calls.
            ledgers.push(found);
        }
        ledgers.retain(|ledger| !self.large.contains_key(&ledger.trace.trace_id));
        self.ledgers = ledgers;
        self.add_ledgers(parts);
    }

    fn add_ledgers(&mut self, ledgers: Vec<TraceLedger>) {
        self.ledgers.extend(ledgers);
        self.ledgers.sort_by_cached_key(|ledger| (ledger.trace.start, ledger.trace.trace_id));
    }

    /// The two have no trace in common.
    pub fn extend(&mut self, other: Self) {
        self.whole.extend(other.whole);
        self.large.extend(other.large);
        self.stored.extend(other.stored);
        self.spans.extend(other.spans);
        self.add_ledgers(other.ledgers);
    }
}

impl LargeTrace {
    /// The parts that hold any of these starts.
    pub fn parts_within(&self, starts: TimeRange) -> std::ops::Range<usize> {
        let parts = self.division.parts();
        parts.partition_point(|part| part.positions.end.start < starts.first)
            ..parts.partition_point(|part| part.positions.start.start <= starts.last)
    }

    /// The parts whose spans have changed, and those within `starts` that were settled before `redo_before`.
    pub fn outdated_parts(&self, starts: TimeRange, redo_before: Timestamp) -> Vec<usize> {
        let redone = self.parts_within(starts);
        let mut outdated = Vec::new();
        for (index, part) in self.division.parts().iter().enumerate() {
            let is_current = self.stored.get(&part.first).is_some_and(|stored| {
                stored.digest == part.digest && (stored.settled_at >= redo_before || !redone.contains(&index))
            });
            if !is_current {
                outdated.push(index);
            }
        }
        outdated
    }

    /// `None` where no part was settled.
    pub fn into_divided(mut self, trace_id: TraceId) -> Option<DividedTrace> {
        let mut other_parts = Vec::new();
        let mut settled_after = self.settled_after;
        for stored in self.stored.values() {
            settled_after = settled_after.max(stored.settled_at);
        }
        for (index, part) in self.division.parts().iter().enumerate() {
            let stored = self.stored.remove(&part.first);
            other_parts.extend(stored.filter(|_| !self.chosen.contains(&index)));
        }
        let gone_parts = self.stored.into_keys().collect();
        (!self.chosen.is_empty()).then_some(DividedTrace {
            trace_id,
            starts: self.starts,
            other_parts,
            gone_parts,
            settled_after,
        })
    }
}
