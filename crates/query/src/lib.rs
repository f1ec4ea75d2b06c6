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
pub mod spreadsheet;
pub mod sql;
pub mod statistics;
mod traces;
pub mod usage;
pub mod what_if;
pub mod wire;

use std::path::Path;
use std::sync::Arc;

pub use error::{QueryError, Result};
pub use projects::{ProjectSummary, list_projects, project_of_trace};
pub use selection::SelectionParams;
pub use sessions::{SessionDetail, session_detail};
use spanledger_ledger::Ledger;
pub use spanledger_ledger::user_words;
/// The terms in which questions are asked and answered. None of them reaches the database.
pub use spanledger_store::{
    Bucket, Dimension, Grouping, KeySelection, Measure, ScoreQuery, Selection, Source, TimeRange, Unit,
};
use spanledger_store::{Console, Store};
use tokio::sync::watch;
pub use traces::{TraceDetail, trace_detail};

/// What every function here reads from. Its store is private, so that a page cannot go around this crate.
#[derive(Clone)]
pub struct Reader {
    store: Store,
    ledger: watch::Receiver<Arc<Ledger>>,
    console: Console,
    /// The folder of the user's own dashboard files.
    dashboards_dir: Option<Arc<Path>>,
    settling: Arc<tokio::sync::Mutex<Option<settling::Snapshot>>>,
}

impl Reader {
    pub fn new(
        store: Store,
        ledger: watch::Receiver<Arc<Ledger>>,
        console: Console,
        dashboards_dir: Option<Arc<Path>>,
    ) -> Self {
        Self { store, ledger, console, dashboards_dir, settling: Arc::default() }
    }

    /// For a request that makes many scans.
    pub fn for_one_request(&self) -> Self {
        let mut reader = self.clone();
        reader.store.measures = self.store.measures.for_one_request();
        reader
    }

    /// With the prices as they are now.
    fn ledger(&self) -> Arc<Ledger> {
        self.ledger.borrow().clone()
    }
}
