//! The write path. A batch is acknowledged once its content, its spans and its place in the settle queue are on disk.

mod generation;
mod prepare;
mod revise;
mod writer;

pub(crate) use generation::Generation;
pub use revise::{Revisions, StoredTimes};
use spanledger_model::{Batch, Timestamp};

pub(crate) use writer::{Sinks, TRUST_IN_STORED, Writer};

use crate::connection::Database;
use crate::{Result, compute};

/// Stores batches of spans.
#[derive(Clone)]
pub struct Ingest {
    pub(crate) database: Database,
    pub(crate) sinks: Sinks,
    pub(crate) live: Writer,
    /// Old spans touch many partitions, which takes long. So they have a queue of their own.
    pub(crate) backfill: Writer,
}

impl Ingest {
    /// Returns once the batch is on disk. After an error, some of it may be stored; sending it again is harmless.
    pub async fn write(&self, batch: Batch) -> Result<()> {
        if batch.records.is_empty() {
            return Ok(());
        }
        let prepared = compute(move || prepare::prepare(batch)).await?;
        let today = Timestamp::now().day();
        let is_live = prepared.days.iter().all(|day| day.abs_diff(today) <= 1);
        if is_live { &self.live } else { &self.backfill }.commit(prepared).await
    }

    /// Replaces stored spans with a newer reading of them. Their traces are settled behind new traffic.
    pub async fn rewrite(&self, batch: Batch) -> Result<()> {
        if batch.records.is_empty() {
            return Ok(());
        }
        let prepared = compute(move || prepare::prepare(batch)).await?;
        writer::rewrite(self.database.clone(), self.sinks.clone(), prepared).await
    }

    /// Whether the engine answers and the last write, if it was recent, went through.
    pub async fn is_ready(&self) -> bool {
        !self.live.failed_recently() && self.database.ping().await.is_ok()
    }
}

/// The key of a content in `content_links`: ClickHouse's `reinterpretAsUInt64(hash)`.
pub(crate) fn hash_prefix(hash: spanledger_model::ContentHash) -> u64 {
    u128::from_le_bytes(hash.0) as u64
}
