//! The write path. A batch is acknowledged once it is on disk: in the journal, or else as its content, its spans and its
//! place in the settle queue.

mod generation;
mod journal;
mod prepare;
mod revise;
mod writer;

pub(crate) use generation::Generation;
pub(crate) use journal::Journal;
pub use journal::segment_files;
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
    pub(crate) journal: Option<Journal>,
}

impl Ingest {
    /// Returns once the batch is on disk. After an error, some of it may be stored; sending it again is harmless.
    pub async fn write(&self, batch: Batch) -> Result<()> {
        if batch.records.is_empty() {
            return Ok(());
        }
        let has_journal = self.journal.is_some();
        let (prepared, record) = compute(move || {
            let prepared = prepare::prepare(batch)?;
            let record = (has_journal && Journal::takes(&prepared)).then(|| journal::Record::of(&prepared));
            Ok((prepared, record.transpose()?))
        })
        .await?;
        if let Some((journal, record)) = self.journal.as_ref().zip(record) {
            return journal.append(prepared, record).await;
        }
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
        let journal_works = self.journal.as_ref().is_none_or(Journal::works);
        journal_works && !self.live.failed_recently() && self.database.ping().await.is_ok()
    }
}

pub(crate) async fn open_journal(
    folder: &std::path::Path,
    database: Database,
    sinks: Sinks,
) -> Result<Journal> {
    Journal::open(folder, writer::Committer::new(database, sinks)).await
}

/// The key of a content in `content_links`: ClickHouse's `reinterpretAsUInt64(hash)`.
pub(crate) fn hash_prefix(hash: spanledger_model::ContentHash) -> u64 {
    u128::from_le_bytes(hash.0) as u64
}
