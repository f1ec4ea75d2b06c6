//! The settle loop: turns the traces that changed into ledger rows.
//!
//! A pass reads facts and replaces rows, so repeating one changes nothing. A change leaves the queue only after its rows
//! are on disk.

mod group;
mod pass;
mod texts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spanledger_ledger::Ledger;
use spanledger_model::{Project, TraceId};
use spanledger_store::{Change, Leadership, Result, Store, StoreError, TimeRange};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::group::Arrivals;

/// Bounds the memory of a pass. A span with a short prompt weighs one.
const WEIGHT_PER_PASS: u64 = 16_000;
/// A pass has a fixed cost, so under steady traffic it pays to let changes gather.
const MIN_CYCLE: Duration = Duration::from_millis(300);
/// How often to look for the changes of other servers.
const SHARED_POLL: Duration = Duration::from_millis(250);
const LONE_POLL: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

const SETTINGS: &str = "settings";
const RULES_KEY: &str = "ledger_fingerprint";

#[derive(Clone)]
pub struct Settler {
    store: Store,
    ledger: Arc<Ledger>,
}

impl Settler {
    pub fn new(store: Store, ledger: Arc<Ledger>) -> Self {
        Self { store, ledger }
    }

    /// This is how a change of prices reprices history.
    pub async fn requeue_if_rules_changed(&self) -> Result<()> {
        let fingerprint = self.ledger.fingerprint();
        let stored: Option<u64> = self.store.documents.get(SETTINGS, None, RULES_KEY).await?;
        if stored == Some(fingerprint) {
            return Ok(());
        }
        if stored.is_some() {
            tracing::info!("the prices or rules have changed; stored traces are being settled again");
            self.store.changes.queue_all_traces().await?;
        }
        self.store.documents.put(SETTINGS, None, RULES_KEY, &fingerprint).await
    }

    pub async fn run(self, leadership: Leadership, stop: CancellationToken) {
        // What a stop cuts short stays queued for the next start.
        stop.run_until_cancelled(async {
            let poll = if self.store.leases.is_shared() { SHARED_POLL } else { LONE_POLL };
            loop {
                let began = Instant::now();
                let is_leader = leadership.is_leader();
                self.store.settling.hold_fresh_spans(is_leader);
                let outcome = if is_leader { self.settle_waiting().await } else { Ok(false) };
                match outcome {
                    Ok(true) => sleep(MIN_CYCLE.saturating_sub(began.elapsed())).await,
                    Ok(false) => drop(timeout(poll, self.store.changes.changed()).await),
                    Err(error) => {
                        tracing::warn!(%error, "settling failed; trying again");
                        sleep(PAUSE_AFTER_FAILURE).await;
                    }
                }
            }
        })
        .await;
    }

    /// Returns whether there was anything to do.
    async fn settle_waiting(&self) -> Result<bool> {
        let changes = self.store.changes.waiting(WEIGHT_PER_PASS).await?;
        let mut projects: BTreeMap<&Project, Vec<&Change>> = BTreeMap::new();
        for change in &changes {
            projects.entry(&change.project).or_default().push(change);
        }
        for (project, changes) in projects {
            self.settle_or_isolate(project, &changes).await?;
        }
        self.store.changes.finish(&changes.iter().map(|change| change.id).collect::<Vec<_>>()).await?;
        Ok(!changes.is_empty())
    }

    /// A trace that cannot be settled must not hold up the others, so a pass that fails for good is halved until that
    /// trace is alone. Its spans stay, and it is tried again with its next span or the next change of rules.
    async fn settle_or_isolate(&self, project: &Project, changes: &[&Change]) -> Result<()> {
        let Some(starts) = changes.iter().map(|change| change.starts).reduce(TimeRange::union) else {
            return Ok(());
        };
        let mut trace_ids: Vec<TraceId> =
            changes.iter().flat_map(|change| &change.trace_ids).copied().collect();
        trace_ids.sort_unstable();
        trace_ids.dedup();
        let mut fresh = self.store.settling.take_fresh_spans(changes);
        let mut parts = vec![trace_ids.as_slice()];
        while let Some(part) = parts.pop() {
            match self.settle(project, part, Arrivals { starts, fresh: std::mem::take(&mut fresh) }).await {
                Err(StoreError::Corrupt(cause)) => match part {
                    [trace_id] => tracing::error!(%project, %trace_id, cause, "this trace cannot be settled"),
                    _ => parts.extend(<[_; 2]>::from(part.split_at(part.len() / 2))),
                },
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

/// Runs the ledger off the async threads. A panic there counts as data that cannot be read.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    spanledger_cpu::compute(work).await.map_err(|error| StoreError::Corrupt(error.to_string()))
}
