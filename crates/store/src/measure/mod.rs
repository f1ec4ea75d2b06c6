//! Adds the ledger up: by time, by a dimension, or both.
//!
//! The groups of one answer come from one scan, so they add up to its total even while spans arrive. Time is cut in
//! UTC by integer arithmetic, so the engine's zone never matters.

mod bucket;
mod dimension;
mod findings;
mod hours;
mod measures;
mod notices;
mod prompts;
mod query;
mod relation;
mod rollup;
mod tools;
mod usage;

pub use bucket::Bucket;
pub use dimension::{Dimension, Source};
pub use findings::FindingGroup;
pub use measures::{Measure, Unit};
pub use notices::NoticeCount;
pub use prompts::Version;
pub use query::{Figures, Group, MeasureQuery, Measured};
pub use tools::CarriedTool;
pub use usage::{Grouping, UsageKey, UsageReport};

/// An empty string in a column is an absent value.
fn present(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}
