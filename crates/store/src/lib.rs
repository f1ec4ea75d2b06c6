//! The ClickHouse engine, migrations, writes and queries. The only place with SQL.
//!
//! Every query names its project, and users' text reaches SQL only through [`sql::Sql::bind`].

mod bounds;
mod changes;
mod cluster;
mod codec;
mod columns;
mod connection;
mod contents;
mod documents;
mod endpoint;
mod engine;
mod error;
mod evals;
mod filter;
mod fresh;
mod ingest;
mod leadership;
mod ledger;
mod lists;
mod measure;
mod migrate;
mod projects;
mod removal;
mod spans;
mod sql;
mod text_search;
mod transfer;

use std::sync::Arc;

pub use bounds::TimeRange;
pub use changes::{Change, ChangeId};
pub use contents::Texts;
pub use documents::StoredDocument;
pub use endpoint::Endpoint;
pub use engine::{
    ENGINE_SUBCOMMAND, Engine, EngineError, EngineOptions, find_or_fetch_library, run_engine_child,
};
pub use error::{Result, StoreError};
pub use evals::{
    AlreadyGraded, CaseChange, DatasetVersion, Moments, RuleUsage, ScoreCursor, ScoreGroup, ScoreGrouping,
    ScoreOutcome, ScoreQuery, TargetSearch,
};
pub use filter::Selection;
pub use leadership::Leadership;
pub use ledger::{Prompts, SessionTrace, Settlement, StoredRows};
pub use lists::{
    Bar, Cursor, Destination, Facet, FacetValue, List, ListPage, ListedSpan, PageRequest, Sort, Summary,
    ValueSource,
};
pub use measure::{
    Bucket, CarriedTool, Dimension, Figures, FindingGroup, Group, Grouping, Measure, MeasureQuery, Measured,
    NoticeCount, Source, Unit, UsageKey, UsageReport, Version,
};
pub use removal::{ErasureTarget, Retention};
pub use spans::LoadedSpans;
pub use text_search::Occurrence;
pub use transfer::{ExportTable, TableFormat};

/// A handle on the database. Clones share their connections and caches.
#[derive(Clone)]
pub struct Store {
    database: connection::Database,
    recent: Arc<contents::RecentContents>,
    writer: ingest::Writer,
    generation: ingest::Generation,
    changed: Arc<tokio::sync::Notify>,
    fresh: Arc<fresh::FreshSpans>,
    /// Held for reading while a settlement is written.
    settling: Arc<tokio::sync::RwLock<()>>,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(endpoint: Endpoint) -> Result<Self> {
        let database = connection::Database::connect(endpoint)?;
        migrate::run(&database).await?;
        let recent = Arc::new(contents::RecentContents::new());
        let changed = Arc::new(tokio::sync::Notify::new());
        let generation = ingest::Generation::load(database.clone()).await?;
        let fresh = Arc::new(fresh::FreshSpans::default());
        let writer = ingest::Writer::start(
            database.clone(),
            recent.clone(),
            fresh.clone(),
            changed.clone(),
            generation.clone(),
        );
        Ok(Self { database, recent, writer, generation, changed, fresh, settling: Arc::default() })
    }

    /// Whether the engine answers and the last write, if it was recent, went through.
    pub async fn is_ready(&self) -> bool {
        !self.writer.failed_recently() && self.database.ping().await.is_ok()
    }
}

/// Keeps CPU work off the async threads.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Internal(error.to_string()))?
}
