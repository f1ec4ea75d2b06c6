//! Loads traces together with every trace that describes one of the same calls, and works out their calls.

use foldhash::HashSet;
use spanledger_ledger::find_calls;
use spanledger_model::{Call, Project, TraceId, TraceLedger};
use spanledger_store::{LoadedSpans, Result, StoredRows, TimeRange};

use super::{Settler, compute};

#[derive(Default)]
pub struct Group {
    pub trace_ids: HashSet<TraceId>,
    pub stored: StoredRows,
    pub spans: LoadedSpans,
    pub ledgers: Vec<TraceLedger>,
}

impl Group {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.ledgers.iter().flat_map(|ledger| &ledger.calls)
    }

    pub fn extend(&mut self, other: Self) {
        self.trace_ids.extend(other.trace_ids);
        self.stored.extend(other.stored);
        self.spans.extend(other.spans);
        self.ledgers.extend(other.ledgers);
        self.ledgers.sort_by_key(|ledger| (ledger.trace.start, ledger.trace.trace_id));
    }
}

impl Settler {
    /// `new_starts` holds the spans that no pass has seen. The traces in `taken` are left out.
    pub(super) async fn load_group(
        &self,
        project: &Project,
        trace_ids: Vec<TraceId>,
        new_starts: Option<TimeRange>,
        taken: &HashSet<TraceId>,
    ) -> Result<Group> {
        let mut group = Group::default();
        let mut wanted = trace_ids;
        let mut has_changed = new_starts.is_some();
        while !wanted.is_empty() {
            let mut related = self.add_traces(project, &mut group, &wanted, new_starts).await?;
            group = compute(move || Group { ledgers: find_calls(&group.spans.spans), ..group }).await?;
            related.extend(self.store.twin_traces(project, &group.calls().collect::<Vec<_>>()).await?);
            // Only around the changed traces, or a run of failures would draw in ever more.
            if std::mem::take(&mut has_changed) {
                related.extend(self.store.attempt_traces(project, &group.ledgers).await?);
            }
            wanted = related
                .into_iter()
                .filter(|id| !group.trace_ids.contains(id) && !taken.contains(id))
                .collect();
        }
        let ledger = self.ledger.clone();
        let group = compute(move || {
            ledger.price_calls(&mut group.ledgers);
            group
        });
        let ledger = self.ledger.clone();
        self.with_texts(project, group.await?, move |group, texts| {
            ledger.split_prompts(&mut group.ledgers, &group.spans.spans, texts);
        })
        .await
    }

    /// Returns the traces that these were linked with when they were last settled.
    async fn add_traces(
        &self,
        project: &Project,
        group: &mut Group,
        trace_ids: &[TraceId],
        new_starts: Option<TimeRange>,
    ) -> Result<HashSet<TraceId>> {
        group.trace_ids.extend(trace_ids);
        let settled_starts = self.store.trace_bounds(project, trace_ids).await?;
        let Some(starts) = settled_starts.into_iter().chain(new_starts).reduce(TimeRange::union) else {
            return Ok(HashSet::default());
        };
        let stored = async {
            let Some(starts) = settled_starts else { return Ok(StoredRows::default()) };
            self.store.stored_rows(project, trace_ids, starts).await
        };
        let (spans, stored) = tokio::try_join!(self.store.load_spans(project, trace_ids, starts), stored)?;
        let linked = stored.linked_traces.iter().copied().collect();
        group.spans.extend(spans);
        group.stored.extend(stored);
        Ok(linked)
    }
}
