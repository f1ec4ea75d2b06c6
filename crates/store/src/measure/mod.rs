//! Adds the ledger up: by time, by a dimension, or both.
//!
//! The groups of one answer come from one scan, so they add up to its total even while spans arrive. Time is cut
//! by integer arithmetic, so the engine's zone never matters.

mod activity;
mod bucket;
mod calendar;
mod coverage;
mod dimension;
mod findings;
mod kept;
mod libraries;
mod measures;
mod notices;
mod periods;
mod prompts;
mod query;
mod relation;
mod rolling;
mod rollup;
mod tools;
mod traced;
mod usage;

pub use bucket::Bucket;
pub use dimension::{Dimension, Source};
pub use findings::{AvoidableGroup, FindingGroup};
pub use libraries::LibraryCount;
pub use measures::{Measure, Unit};
pub use notices::NoticeCount;
pub(crate) use periods::WriteCounts;
pub use prompts::{FirstUses, Version};
pub use query::{Figures, KeySelection, MeasureQuery, Measured, MeasuredGroup};
pub use tools::CarriedTool;
pub use traced::TracedDay;
pub use usage::{Grouping, UsageKey, UsageReport, UsageRow};

use crate::Ledgers;
use crate::connection::Database;
use std::sync::Arc;
use tokio::sync::RwLock;

/// The roll-ups, after the counts that say which of them hold.
pub(crate) const ROLLUP_TABLES: [&str; 4] = ["periods", "rolled_calls", "rolled_sessions", "rolled_events"];

/// Sums over the ledger, and the roll-ups that speed them up.
#[derive(Clone)]
pub struct Measures {
    pub(crate) database: Database,
    pub(crate) ledgers: Ledgers,
    /// Held for reading while ledger rows are written.
    pub(crate) settling: Arc<RwLock<()>>,
    pub(crate) kept: Option<Arc<kept::KeptAnswers>>,
}

/// An empty string in a column is an absent value.
fn present(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}
