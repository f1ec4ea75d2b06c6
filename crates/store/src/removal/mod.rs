//! Erasure and retention. Both rewrite the engine's files, so what they remove leaves the disk.

mod erasure;
mod names;
mod retention;
mod sweep;

pub(crate) use erasure::MAX_UNFINISHED_ERASURES;
pub use erasure::{Erasure, ErasureTarget};
pub use names::ErasedNames;
pub use retention::Retention;

use crate::Measures;
use crate::Spans;
use crate::connection::Database;
use crate::ingest::Generation;
use crate::{ChangeQueue, Contents, Documents, Ledgers};

/// Erasure and retention.
#[derive(Clone)]
pub struct Removal {
    pub(crate) database: Database,
    pub(crate) contents: Contents,
    pub(crate) spans: Spans,
    pub(crate) measures: Measures,
    pub(crate) ledgers: Ledgers,
    pub(crate) changes: ChangeQueue,
    pub(crate) documents: Documents,
    pub(crate) generation: Generation,
    pub(crate) erasures: std::sync::Arc<tokio::sync::Semaphore>,
}

/// Derived from spans, and keyed by `project`, `start` and `trace_id`.
const LEDGER_TABLES: [&str; 6] = ["trace_parts", "traces", "calls", "events", "findings", "family_calls"];
/// The other tables with those three columns, whose rows go with their trace.
const FACT_TABLES: [&str; 4] = ["spans", "scores", "trials", "run_items"];
