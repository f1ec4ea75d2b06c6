//! Adds the ledger up: by time, by a dimension, or both.
//!
//! The groups of one answer come from one scan, so they add up to its total even while spans arrive. Time is cut
//! by integer arithmetic, so the engine's zone never matters.

mod bucket;
mod calendar;
mod dimension;
mod findings;
mod hours;
mod libraries;
mod measures;
mod notices;
mod prompts;
mod query;
mod relation;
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
pub use prompts::Version;
pub use query::{Figures, KeySelection, MeasureQuery, Measured, MeasuredGroup};
pub use tools::CarriedTool;
pub use traced::TracedDay;
pub use usage::{Grouping, UsageKey, UsageReport, UsageRow};

use crate::Ledgers;
use crate::connection::Database;
use std::sync::Arc;
use tokio::sync::RwLock;

/// Sums over the ledger, and the hourly roll-ups that speed them up.
#[derive(Clone)]
pub struct Measures {
    pub(crate) database: Database,
    pub(crate) ledgers: Ledgers,
    /// Held for reading while ledger rows are written.
    pub(crate) settling: Arc<RwLock<()>>,
}

/// An empty string in a column is an absent value.
fn present(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}
