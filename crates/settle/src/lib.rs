//! The worker that turns changed traces into ledger rows.
//!
//! A pass reads facts and replaces rows, so repeating one changes nothing. A change leaves the queue only after its rows
//! are on disk. The worker is:
//!
//! - **bounded**: a pass loads a limited weight of spans, and a large trace is settled a few parts at a time;
//! - **fair**: projects take turns, new traffic goes before history, and a trace that fails is set aside alone;
//! - **fenced**: a server writes only the projects of its share, and only while its lease lasts.

mod backend;
mod error;
mod history;
mod metrics;
mod pass;
mod task;
mod worker;

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use error::{Result, SettleError};
pub use history::Dialects;
use spanledger_ledger::Ledger;
use spanledger_store::{Leadership, Store};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::backend::StoreBackend;
use self::history::HistoryWork;
use self::worker::Worker;

/// A pass has a fixed cost, so under steady traffic it pays to let changes gather. Each pass that has work doubles the
/// time until the next, from the first of these to the second. Whoever waits for the ledger gets the first.
const MIN_CYCLE: Duration = Duration::from_millis(150);
const MAX_CYCLE: Duration = Duration::from_millis(800);
/// How often to look for the changes of other servers.
const SHARED_POLL: Duration = Duration::from_millis(250);
const LONE_POLL: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub struct Settler {
    store: Store,
    dialects: Arc<dyn Dialects>,
    wanted: watch::Receiver<Arc<Ledger>>,
    applied: watch::Sender<Arc<Ledger>>,
    history: HistoryWork,
}

impl Settler {
    /// Notes what a change of prices, rules or dialects since the last start asks of history. It does the same for each
    /// ledger that `wanted` gives later.
    pub async fn new(
        store: Store,
        mut wanted: watch::Receiver<Arc<Ledger>>,
        dialects: Arc<dyn Dialects>,
    ) -> Result<Self> {
        let ledger = wanted.borrow_and_update().clone();
        let history = HistoryWork::plan(&store, &ledger, dialects.clone()).await?;
        Ok(Self { store, dialects, wanted, applied: watch::Sender::new(ledger), history })
    }

    /// The ledger in use. A new one shows here once its work on history is stored.
    pub fn ledger(&self) -> watch::Receiver<Arc<Ledger>> {
        self.applied.subscribe()
    }

    /// What a stop cuts short stays queued for the next start. The future is boxed so that it is compiled in
    /// this crate, and not in the binary.
    pub fn run(
        self,
        leadership: Leadership,
        stop: CancellationToken,
    ) -> Pin<Box<dyn Future<Output = Option<()>> + Send>> {
        Box::pin(stop.run_until_cancelled_owned(self.work(leadership)))
    }

    async fn work(self, leadership: Leadership) {
        let Self { store, dialects, mut wanted, applied, history } = self;
        let poll = if store.leases.is_shared() { SHARED_POLL } else { LONE_POLL };
        let backend = |ledger, history| StoreBackend::new(store.clone(), ledger, history, leadership.clone());
        let mut worker = Worker::new(backend(applied.borrow().clone(), history));
        let mut cycle = MIN_CYCLE;
        loop {
            let began = Instant::now();
            let ledger = wanted.borrow_and_update().clone();
            let round = async {
                if ledger.fingerprint() != applied.borrow().fingerprint() {
                    let history = HistoryWork::plan(&store, &ledger, dialects.clone()).await?;
                    worker.replace_backend(backend(ledger.clone(), history));
                    applied.send_replace(ledger);
                }
                worker.round().await
            };
            match round.await {
                Ok(round) if round.has_more => {}
                Ok(round) if round.had_work => {
                    cycle = MAX_CYCLE.min(2 * cycle);
                    let _ = timeout(cycle.saturating_sub(began.elapsed()), store.changes.urgent()).await;
                    sleep(MIN_CYCLE.saturating_sub(began.elapsed())).await;
                }
                Ok(_) => {
                    cycle = MIN_CYCLE;
                    tokio::select! {
                        _ = timeout(poll.min(worker.time_to_next_retry()), store.changes.changed()) => {}
                        Ok(()) = wanted.changed() => {}
                    }
                }
                Err(error) => {
                    metrics::count_failure("round", &error);
                    tracing::warn!(%error, "settling failed; trying again");
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }
}
