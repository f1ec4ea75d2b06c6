//! Loads traces together with every trace that describes one of the same calls, and works out their calls.

use foldhash::HashSet;
use spanledger_ledger::find_calls;
use spanledger_model::{Call, Project, TraceId, TraceLedger};
use spanledger_store::{LoadedSpans, Result, StoredRows, TimeRange};

use super::{Settler, compute};

/// The spans that no pass has seen.
pub struct Arrivals {
    pub starts: TimeRange,
    /// Those of them that are still in memory.
    pub fresh: LoadedSpans,
}

#[derive(Default)]
pub struct TraceGroup {
    pub trace_ids: HashSet<TraceId>,
    pub stored: StoredRows,
    pub spans: LoadedSpans,
    pub ledgers: Vec<TraceLedger>,
}

impl TraceGroup {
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
    /// The traces in `taken` are left out.
    pub(super) async fn load_group(
        &self,
        project: &Project,
        trace_ids: Vec<TraceId>,
        arrivals: Option<Arrivals>,
        taken: &HashSet<TraceId>,
    ) -> Result<TraceGroup> {
        let mut group = TraceGroup::default();
        let mut wanted = trace_ids;
        let mut has_changed = arrivals.is_some();
        let new_starts = arrivals.as_ref().map(|arrivals| arrivals.starts);
        let mut fresh = arrivals.map(|arrivals| arrivals.fresh).unwrap_or_default();
        while !wanted.is_empty() {
            let mut related =
                self.add_traces(project, &mut group, &wanted, new_starts, std::mem::take(&mut fresh)).await?;
            group = compute(move || {
                group.spans.sort_and_drop_copies();
                TraceGroup { ledgers: find_calls(&group.spans.spans), ..group }
            })
            .await?;
            related.extend(
                self.store.neighbours.duplicate_traces(project, &group.calls().collect::<Vec<_>>()).await?,
            );
            // Only around the changed traces, or a run of failures would draw in ever more.
            if std::mem::take(&mut has_changed) {
                related.extend(self.store.neighbours.attempt_traces(project, &group.ledgers).await?);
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
        group: &mut TraceGroup,
        trace_ids: &[TraceId],
        new_starts: Option<TimeRange>,
        mut fresh: LoadedSpans,
    ) -> Result<HashSet<TraceId>> {
        group.trace_ids.extend(trace_ids);
        let settled = self.store.bounds.by_trace(project, trace_ids).await?;
        let settled_starts = settled.values().copied().reduce(TimeRange::union);
        let Some(starts) = settled_starts.into_iter().chain(new_starts).reduce(TimeRange::union) else {
            return Ok(HashSet::default());
        };
        // A trace that was settled before has more spans than the fresh ones.
        fresh.spans.retain(|span| !settled.contains_key(&span.trace_id));
        let at_hand: HashSet<TraceId> = fresh.spans.iter().map(|span| span.trace_id).collect();
        let unread: Vec<TraceId> = trace_ids.iter().copied().filter(|id| !at_hand.contains(id)).collect();
        let stored = async {
            let Some(starts) = settled_starts else { return Ok(StoredRows::default()) };
            self.store
                .settling
                .stored_rows(project, &settled.keys().copied().collect::<Vec<_>>(), starts)
                .await
        };
        let (spans, stored) = tokio::try_join!(self.store.spans.whole(project, &unread, starts), stored)?;
        let linked = stored.linked_traces.iter().copied().collect();
        fresh.extend(spans);
        group.spans.extend(fresh);
        group.stored.extend(stored);
        Ok(linked)
    }
}
