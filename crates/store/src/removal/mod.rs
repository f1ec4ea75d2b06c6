//! Erasure and retention. Both rewrite the engine's files, so what they remove leaves the disk.

mod erasure;
mod retention;
mod sweep;

pub use erasure::ErasureTarget;
pub use retention::Retention;

/// Derived from spans, and keyed by `project`, `start` and `trace_id`.
const LEDGER_TABLES: [&str; 4] = ["traces", "calls", "events", "findings"];
/// The other tables with those three columns, whose rows go with their trace.
const FACT_TABLES: [&str; 3] = ["spans", "scores", "trials"];
