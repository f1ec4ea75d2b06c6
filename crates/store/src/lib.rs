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

pub use bounds::{Bounds, TimeRange};
pub use changes::{Change, ChangeId, ChangeQueue};
pub use contents::{Contents, Texts};
pub use documents::{Documents, StoredDocument};
pub use endpoint::Endpoint;
pub use engine::{
    ENGINE_SUBCOMMAND, Engine, EngineError, EngineOptions, find_or_fetch_library, run_engine_child,
};
pub use error::{Result, StoreError};
pub use evals::{
    AlreadyGraded, CaseChange, DatasetVersion, Datasets, Moments, RuleUsage, ScoreCursor, ScoreGroup,
    ScoreGrouping, ScoreOutcome, ScoreQuery, Scores, TargetSearch, Targets,
};
pub use filter::Selection;
pub use ingest::Ingest;
pub use leadership::{Leadership, Leases};
pub use ledger::{Ledgers, Neighbours, Prompts, SessionTrace, Settlement, Settling, StoredRows};
pub use lists::{
    Bar, Cursor, Destination, Facet, FacetValue, List, ListPage, ListedSpan, Lists, PageRequest, Sort,
    Summary, ValueSource,
};
pub use measure::{
    Bucket, CarriedTool, Dimension, Figures, FindingGroup, Grouping, Measure, MeasureQuery, Measured,
    MeasuredGroup, Measures, NoticeCount, Source, Unit, UsageKey, UsageReport, Version,
};
pub use removal::{ErasureTarget, Removal, Retention};
pub use spans::{LoadedSpans, Spans};
pub use text_search::Occurrence;
pub use transfer::{ExportTable, TableFormat, Transfer};

/// The handles on one database, one for each job. Clones share their connections and caches.
#[derive(Clone)]
pub struct Store {
    pub bounds: Bounds,
    pub changes: ChangeQueue,
    pub contents: Contents,
    pub datasets: Datasets,
    pub documents: Documents,
    pub ingest: Ingest,
    pub leases: Leases,
    pub ledgers: Ledgers,
    pub lists: Lists,
    pub measures: Measures,
    pub neighbours: Neighbours,
    pub removal: Removal,
    pub scores: Scores,
    pub settling: Settling,
    pub spans: Spans,
    pub targets: Targets,
    pub transfer: Transfer,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(endpoint: Endpoint) -> Result<Self> {
        let connection = connection::Database::connect(endpoint)?;
        migrate::run(&connection).await?;
        let database = || connection.clone();
        let generation = ingest::Generation::load(database()).await?;
        let fresh = Arc::new(fresh::FreshSpans::default());

        let bounds = Bounds { database: database() };
        let documents = Documents { database: database() };
        let contents = Contents { database: database(), recent: Arc::new(contents::RecentContents::new()) };
        let changes = ChangeQueue { database: database(), bounds: bounds.clone(), changed: Arc::default() };
        let spans = Spans { database: database(), bounds: bounds.clone(), contents: contents.clone() };
        let ledgers = Ledgers { database: database(), bounds: bounds.clone(), contents: contents.clone() };
        let measures = Measures { database: database(), ledgers: ledgers.clone(), settling: Arc::default() };
        let writer = ingest::Writer::start(
            database(),
            contents.recent.clone(),
            fresh.clone(),
            changes.changed.clone(),
            generation.clone(),
        );
        Ok(Self {
            datasets: Datasets { database: database() },
            ingest: Ingest { database: database(), writer },
            leases: Leases { database: database(), documents: documents.clone() },
            lists: Lists {
                database: database(),
                bounds: bounds.clone(),
                contents: contents.clone(),
                ledgers: ledgers.clone(),
            },
            neighbours: Neighbours { database: database(), bounds: bounds.clone(), ledgers: ledgers.clone() },
            removal: Removal {
                database: database(),
                contents: contents.clone(),
                ledgers: ledgers.clone(),
                changes: changes.clone(),
                documents: documents.clone(),
                generation,
            },
            scores: Scores { database: database() },
            settling: Settling {
                database: database(),
                bounds: bounds.clone(),
                measures: measures.clone(),
                fresh,
            },
            targets: Targets { database: database() },
            transfer: Transfer { database: database(), spans: spans.clone(), changes: changes.clone() },
            bounds,
            changes,
            contents,
            documents,
            ledgers,
            measures,
            spans,
        })
    }
}

/// For CPU work that can fail by itself.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spanledger_cpu::compute(work).await?
}
