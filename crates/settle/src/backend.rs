//! The worker's way to the real store and ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use spanledger_ledger::Ledger;
use spanledger_model::{Project, Timestamp, TraceId};
use spanledger_store::{Change, ChangeId, Leadership, LoadedSpans, Store, StoreError, Tenure};

use crate::history::HistoryWork;
use crate::pass::{Divisions, Pace, Pass};
use crate::task::Task;
use crate::worker::{Backend, WEIGHT_PER_PASS};
use crate::{Result, metrics};

/// Gives handles that can write for as long as a tenure's present lease lasts.
pub(crate) struct Fence<'a> {
    store: &'a Store,
    leadership: &'a Leadership,
    tenure: Tenure,
}

impl Fence<'_> {
    pub fn store(&self) -> Result<Store> {
        Ok(self.store.fenced(self.leadership.lease(self.tenure).ok_or(StoreError::LeaseLost)?))
    }
}

pub(crate) struct StoreBackend {
    store: Store,
    ledger: Arc<Ledger>,
    history: HistoryWork,
    leadership: Leadership,
    divisions: Divisions,
    pace: Pace,
    /// What the changes in hand brought. The first pass takes it.
    fresh: BTreeMap<Project, LoadedSpans>,
}

impl StoreBackend {
    pub fn new(store: Store, ledger: Arc<Ledger>, history: HistoryWork, leadership: Leadership) -> Self {
        Self {
            store,
            ledger,
            history,
            leadership,
            divisions: Divisions::default(),
            pace: Pace::default(),
            fresh: BTreeMap::new(),
        }
    }
}

impl Backend for StoreBackend {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn tenure(&self) -> Option<Tenure> {
        self.leadership.tenure()
    }

    fn still_holds(&self, tenure: Tenure) -> bool {
        self.leadership.lease(tenure).is_some()
    }

    async fn take_over(&mut self, tenure: Tenure) -> Result<Vec<Change>> {
        self.store.settling.hold_fresh_spans(tenure.share);
        self.divisions = Divisions::default();
        self.history.reload(&self.store, tenure.share).await?;
        Ok(self.store.changes.failed(tenure.share).await?)
    }

    async fn waiting(&mut self, tenure: Tenure) -> Result<Vec<Change>> {
        let changes = self.store.changes.waiting(tenure.share, WEIGHT_PER_PASS).await?;
        self.fresh = self.store.settling.take_fresh_spans(&changes);
        // What is remembered of a large trace must be read again wherever spans came, also if its pass is put off.
        self.divisions.note(&changes);
        Ok(changes)
    }

    async fn settle(&mut self, tenure: Tenure, tasks: &[Task]) -> Result<Vec<Task>> {
        let _timer = metrics::PASS_SECONDS.start_timer();
        let mut fresh = std::mem::take(&mut self.fresh);
        for (project, loaded) in &mut fresh {
            // A trace that has failed has more spans than the fresh ones.
            let sound = tasks.iter().filter(|task| task.key.project == *project && task.setback.is_none());
            let sound: HashSet<TraceId> = sound.map(|task| task.key.trace_id).collect();
            loaded.spans.retain(|span| sound.contains(&span.trace_id));
        }
        let fence = Fence { store: &self.store, leadership: &self.leadership, tenure };
        let unfinished = Pass::new(&self.store, &self.ledger, &mut self.divisions, &mut self.pace)
            .run(tasks, fresh, &fence)
            .await?;
        let backlog = tasks.iter().filter(|task| task.is_backlog()).count();
        metrics::TRACES.with_label_values(&["backlog"]).inc_by(backlog as u64);
        metrics::TRACES.with_label_values(&["live"]).inc_by((tasks.len() - backlog) as u64);
        Ok(unfinished)
    }

    async fn add(&mut self, changes: &[Change]) -> Result<()> {
        Ok(self.store.changes.add(changes).await?)
    }

    async fn finish(&mut self, ids: &[ChangeId]) -> Result<()> {
        Ok(self.store.changes.finish(ids).await?)
    }

    async fn advance_history(&mut self, tenure: Tenure) -> Result<bool> {
        if self.store.leases.is_shared() && self.history.is_due_for_reload() {
            self.history.reload(&self.store, tenure.share).await?;
        }
        self.history
            .advance(&self.store, &Fence { store: &self.store, leadership: &self.leadership, tenure })
            .await
    }
}
