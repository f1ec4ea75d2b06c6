//! One trace to settle, with all that the changes in hand say of it.

use foldhash::HashMap;
use spanledger_model::Timestamp;
use spanledger_store::{Change, ChangeId, RelatedTrace, Setback, TimeRange, TraceKey};

#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub key: TraceKey,
    /// Holds the starts of the spans that no pass has seen.
    pub starts: TimeRange,
    pub redo_before: Timestamp,
    /// A task that goes back into the queue keeps its place.
    pub queued_at: Timestamp,
    pub weight: u64,
    pub setback: Option<Setback>,
}

impl Task {
    /// In the order in which the changes name them.
    pub fn of(changes: &[Change]) -> Vec<Self> {
        let mut tasks: Vec<Self> = Vec::new();
        let mut places: HashMap<TraceKey, usize> = HashMap::default();
        for change in changes {
            for trace_id in &change.trace_ids {
                let task = Self {
                    key: TraceKey::new(&change.project, *trace_id),
                    starts: change.starts,
                    redo_before: change.redo_before,
                    queued_at: change.id.queued_at,
                    weight: change.weight.div_ceil(change.trace_ids.len() as u64),
                    setback: change.setback,
                };
                let place = *places.entry(task.key.clone()).or_insert(tasks.len());
                match tasks.get_mut(place) {
                    Some(known) => known.absorb(&task),
                    None => tasks.push(task),
                }
            }
        }
        tasks
    }

    /// For a trace whose spans are as they were, and whose rows may have to change.
    pub fn redo(RelatedTrace { key, starts }: RelatedTrace, queued_at: Timestamp) -> Self {
        Self { key, starts, redo_before: Timestamp::now(), queued_at, weight: 1, setback: None }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.starts = self.starts.union(other.starts);
        self.redo_before = self.redo_before.max(other.redo_before);
        self.queued_at = self.queued_at.min(other.queued_at);
        self.weight += other.weight;
        self.setback = self.setback.or(other.setback);
    }

    pub fn is_backlog(&self) -> bool {
        self.queued_at >= Timestamp::MAX
    }

    pub fn into_change(self) -> Change {
        let Self { key, starts, redo_before, queued_at, weight, setback } = self;
        Change {
            id: ChangeId::new(queued_at),
            redo_before,
            setback,
            ..Change::new(key.project, vec![key.trace_id], starts, weight)
        }
    }
}
