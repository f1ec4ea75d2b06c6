//! Erasure and retention. Both rewrite the engine's files, so what they remove leaves the disk.

mod erasure;
mod retention;
mod sweep;

pub use erasure::ErasureTarget;
pub use retention::Retention;

use crate::connection::Database;
use crate::ingest::Generation;
use crate::{ChangeQueue, Contents, Documents, Ledgers};

/// Erasure and retention.
#[derive(Clone)]
pub struct Removal {
    pub(crate) database: Database,
    pub(crate) contents: Contents,
    pub(crate) ledgers: Ledgers,
    pub(crate) changes: ChangeQueue,
    pub(crate) documents: Documents,
    pub(crate) generation: Generation,
}

/// Derived from spans, and keyed by `project`, `start` and `trace_id`.
const LEDGER_TABLES: [&str; 4] = ["traces", "calls", "events", "findings"];
/// The other tables with those three columns, whose rows go with their trace.
const FACT_TABLES: [&str; 3] = ["spans", "scores", "trials"];
