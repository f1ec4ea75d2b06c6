//! What a reader asks: replay, lists, dashboards and findings. Plain functions and errors, with no HTTP.
//!
//! The API, the MCP server and the pages all answer from here, so a figure means the same in each. The types that these
//! functions return are the public contract, and stay apart from the stored ones.

pub mod dashboards;
pub mod digest;
mod error;
pub mod findings;
pub mod libraries;
pub mod lists;
pub mod notices;
mod projects;
pub mod prompts;
pub mod replay;
pub mod scores;
mod selection;
mod sessions;
pub mod settling;
pub mod statistics;
mod traces;
pub mod usage;
pub mod wire;

use std::path::Path;
use std::sync::Arc;

pub use error::{QueryError, Result};
pub use projects::{ProjectSummary, list_projects, project_of_trace};
pub use selection::SelectionParams;
pub use sessions::{SessionDetail, session_detail};
use spanledger_ledger::Ledger;
pub use spanledger_ledger::user_words;
use spanledger_store::Store;
/// The terms in which questions are asked and answered. None of them reaches the database.
pub use spanledger_store::{
    Bucket, Dimension, KeySelection, Measure, ScoreQuery, Selection, Source, TimeRange, Unit,
};
pub use traces::{TraceDetail, trace_detail};

/// What every function here reads from. Its store is private, so that a page cannot go around this crate.
#[derive(Clone)]
pub struct Reader {
    store: Store,
    ledger: Arc<Ledger>,
    /// The folder of the user's own dashboard files.
    dashboards_dir: Option<Arc<Path>>,
    settling: Arc<tokio::sync::Mutex<Option<settling::Snapshot>>>,
}

impl Reader {
    pub fn new(store: Store, ledger: Arc<Ledger>, dashboards_dir: Option<Arc<Path>>) -> Self {
        Self { store, ledger, dashboards_dir, settling: Arc::default() }
    }
}
