//! Readers queue for a share of the engine's memory, so that no number of them can take what ingest and merges need.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::metrics;

/// Reads may use half of the engine's memory, in so many shares.
const SHARES: u32 = 6;
/// Scans leave shares free, so that opening a trace never waits behind dashboards.
const SCANS_AT_ONCE: usize = 2;
const SHARES_PER_SCAN: u32 = 2;

#[derive(Clone)]
pub(crate) struct ReadQueue {
    shares: Arc<Semaphore>,
    scans: Option<Arc<Semaphore>>,
    share_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Usual,
    /// For a read that did not fit into its usual shares.
    AllShares,
}

pub(crate) struct Admission {
    _permits: [Option<OwnedSemaphorePermit>; 2],
    pub bytes: u64,
}

impl ReadQueue {
    pub fn new(engine_bytes: u64) -> Self {
        let shares = Arc::new(Semaphore::new(SHARES as usize));
        Self { shares, scans: None, share_bytes: engine_bytes / 2 / u64::from(SHARES) }
    }

    /// The same memory, for reads whose work grows with the store.
    pub fn for_scans(&self) -> Self {
        Self { scans: Some(Arc::new(Semaphore::new(SCANS_AT_ONCE))), ..self.clone() }
    }

    pub fn all_bytes(&self) -> u64 {
        self.share_bytes * u64::from(SHARES)
    }

    pub async fn admit(&self, need: Need) -> Admission {
        let (label, count) = match need {
            Need::Usual if self.scans.is_some() => ("one", SHARES_PER_SCAN),
            Need::Usual => ("one", 1),
            Need::AllShares => ("all", SHARES),
        };
        let _waiting = metrics::READ_WAIT_SECONDS.with_label_values(&[label]).start_timer();
        // The semaphores are never closed.
        let scan = match &self.scans {
            Some(scans) => scans.clone().acquire_owned().await.ok(),
            None => None,
        };
        let shares = self.shares.clone().acquire_many_owned(count).await.ok();
        Admission { _permits: [scan, shares], bytes: self.share_bytes * u64::from(count) }
    }
}
