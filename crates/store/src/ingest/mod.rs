//! The write path. A batch is acknowledged once its content, its spans and its place in the settle queue are on disk.

mod generation;
mod prepare;
mod search_text;
mod writer;

pub(crate) use generation::Generation;
use spanledger_model::Batch;

pub(crate) use writer::{TRUST_IN_STORED, Writer};

use crate::connection::Database;
use crate::{Result, compute};

/// Stores batches of spans.
#[derive(Clone)]
pub struct Ingest {
    pub(crate) database: Database,
    pub(crate) writer: Writer,
}

impl Ingest {
    /// Returns once the batch is on disk. After an error, some of it may be stored; sending it again is harmless.
    pub async fn write(&self, batch: Batch) -> Result<()> {
        if batch.records.is_empty() {
            return Ok(());
        }
        self.writer.commit(compute(move || prepare::prepare(batch)).await?).await
    }

    /// Whether the engine answers and the last write, if it was recent, went through.
    pub async fn is_ready(&self) -> bool {
        !self.writer.failed_recently() && self.database.ping().await.is_ok()
    }
}

/// The key of a content in `content_links`: ClickHouse's `reinterpretAsUInt64(hash)`.
pub(crate) fn hash_prefix(hash: spanledger_model::ContentHash) -> u64 {
    u128::from_le_bytes(hash.0) as u64
}

pub(crate) const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;

/// The day of a link in `content_links`.
pub(crate) fn day_of(time: spanledger_model::Timestamp) -> u16 {
    (time.0 / NANOSECONDS_PER_DAY) as u16
}
