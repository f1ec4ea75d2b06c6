//! The ClickHouse engine, migrations, writes and queries. The only place with SQL.
//!
//! Every query names its project, and users' text reaches SQL only through [`sql::Sql::bind`].

mod area;
mod audit;
mod bounds;
mod changes;
mod cluster;
mod codec;
mod columns;
mod connection;
mod console;
mod contents;
mod documents;
mod endpoint;
mod engine;
mod error;
mod evals;
mod fence;
mod filter;
mod fresh;
mod ingest;
mod leadership;
mod ledger;
mod lists;
mod locks;
mod measure;
mod media;
mod metrics;
mod migrate;
mod projects;
mod read_queue;
mod removal;
mod spans;
mod sql;
mod transfer;

use std::sync::Arc;

pub use area::TraceKey;
pub use audit::{Audit, AuditAction, AuditEntry, AuditQuery};
pub use bounds::{Bounds, SettledBefore, TimeRange};
pub use changes::{Change, ChangeId, ChangeQueue, FailureCause, QueueState, Setback};
pub use console::{Console, ConsoleConfig, ConsoleError, SqlAnswer, VIEWS, View};
pub use contents::{Contents, Texts};
pub use documents::{Documents, StoredDocument};
pub use endpoint::Endpoint;
pub use engine::{
    ENGINE_SUBCOMMAND, Engine, EngineError, EngineOptions, find_or_fetch_library, run_engine_child,
};
pub use error::{Result, StoreError};
pub use evals::{
    AlreadyGraded, CaseChange, CaseRecord, DatasetVersion, Datasets, Moments, PromptScore, RuleUsage,
    RunItem, RunItems, RunState, ScoreCursor, ScoreGroup, ScoreGrouping, ScoreOutcome, ScoreQuery, Scores,
    TargetSearch, Targets,
};
pub use filter::Selection;
pub use ingest::{Ingest, Revisions, StoredTimes, segment_files};
pub use leadership::{Leadership, Lease, Leases, Share, Tenure};
pub use ledger::{
    CallCount, DividedTrace, History, Ledgers, Neighbours, PriceNames, Prompts, RelatedTrace, Resettling,
    Rework, RowsOf, SampledCall, SessionKey, SessionTrace, Settlement, Settling, StoredPart, StoredRows,
};
pub use lists::{
    Bar, Cursor, Destination, Facet, FacetValue, List, ListPage, ListedSpan, Lists, PageRequest, Sort,
    Summary, ValueSource,
};
pub use locks::{Lock, Locks};
pub use measure::{
    AvoidableGroup, Bucket, CarriedTool, Dimension, Figures, FindingGroup, FirstUses, Grouping, KeySelection,
    LibraryCount, Measure, MeasureQuery, Measured, MeasuredGroup, Measures, NoticeCount, Source, TracedDay,
    Unit, UsageKey, UsageReport, UsageRow, Version,
};
pub use media::{Media, Medium, MediumFacts, MediumOwner};
pub use removal::{ErasedNames, Erasure, ErasureTarget, Removal, Retention};
pub use spans::{LoadedSpans, SpanCursor, Spans, StaleSpans, TraceSize};
pub use transfer::{ExportTable, TableFormat, Transfer};

use self::connection::Database;
use self::read_queue::ReadQueue;

/// The handles on one database, one for each job. Clones share their connections and caches.
#[derive(Clone)]
pub struct Store {
    pub audit: Audit,
    pub bounds: Bounds,
    pub changes: ChangeQueue,
    pub contents: Contents,
    pub datasets: Datasets,
    pub documents: Documents,
    pub history: History,
    pub ingest: Ingest,
    pub leases: Leases,
    pub ledgers: Ledgers,
    pub lists: Lists,
    pub locks: Locks,
    pub measures: Measures,
    pub media: Media,
    pub neighbours: Neighbours,
    pub removal: Removal,
    pub revisions: Revisions,
    pub run_items: RunItems,
    pub scores: Scores,
    pub settling: Settling,
    pub spans: Spans,
    pub targets: Targets,
    pub transfer: Transfer,
    shared: Shared,
}

/// What all handles on one database share.
#[derive(Clone)]
struct Shared {
    database: Database,
    sinks: ingest::Sinks,
    live: ingest::Writer,
    backfill: ingest::Writer,
    journal: Option<ingest::Journal>,
    settling: Arc<tokio::sync::RwLock<()>>,
    locks: Arc<locks::LocalLocks>,
    erasures: Arc<tokio::sync::Semaphore>,
}

impl Store {
    /// Connects, and brings the schema up to date. Only the process that runs the engine may name a journal's folder.
    pub async fn open(endpoint: Endpoint, journal: Option<&std::path::Path>) -> Result<Self> {
        let database = Database::connect(endpoint)?;
        migrate::run(&database).await?;
        let sinks = ingest::Sinks {
            recent: Arc::new(contents::RecentContents::new()),
            fresh: Arc::default(),
            changed: Arc::default(),
            urgent: Arc::default(),
            generation: ingest::Generation::load(database.clone()).await?,
        };
        let writer = || ingest::Writer::start(database.clone(), sinks.clone());
        let journal = match journal {
            Some(folder) => Some(ingest::open_journal(folder, database.clone(), sinks.clone()).await?),
            None => None,
        };
        let shared = Shared {
            journal,
            live: writer(),
            backfill: writer(),
            settling: Arc::default(),
            locks: Arc::default(),
            erasures: Arc::new(tokio::sync::Semaphore::new(removal::MAX_UNFINISHED_ERASURES)),
            database,
            sinks,
        };
        Ok(Self::assemble(&shared, &shared.database, &shared.database))
    }

    /// Handles whose reads queue for half of this much memory. Call it once, and clone the result.
    pub fn for_readers(&self, engine_bytes: u64) -> Self {
        let (queue, database) = (ReadQueue::new(engine_bytes), &self.shared.database);
        Self::assemble(
            &self.shared,
            &database.queued_in(queue.clone()),
            &database.queued_in(queue.for_scans()),
        )
    }

    /// Handles whose inserts the database refuses after the lease.
    pub fn fenced(&self, lease: Lease) -> Self {
        let Lease::Until(ends) = lease else { return self.clone() };
        let database = self.shared.database.fenced(ends);
        Self::assemble(&self.shared, &database, &database)
    }

    /// `scanning` serves the handles whose reads grow with the store.
    fn assemble(shared: &Shared, usual: &Database, scanning: &Database) -> Self {
        let Shared { sinks, live, backfill, journal, settling, locks, erasures, .. } = shared.clone();
        let (database, scanning) = (|| usual.clone(), || scanning.clone());
        let bounds = Bounds { database: database() };
        let documents = Documents { database: shared.database.clone() };
        let contents = Contents { database: database(), recent: sinks.recent.clone() };
        let changes = ChangeQueue {
            database: shared.database.clone(),
            bounds: bounds.clone(),
            changed: sinks.changed.clone(),
            urgent: sinks.urgent.clone(),
            journal: journal.clone(),
        };
        let spans = Spans { database: database(), bounds: bounds.clone(), contents: contents.clone() };
        let unqueued_spans = Spans {
            database: shared.database.clone(),
            bounds: Bounds { database: shared.database.clone() },
            contents: Contents { database: shared.database.clone(), recent: sinks.recent.clone() },
        };
        let ledgers = Ledgers { database: database(), bounds: bounds.clone(), contents: contents.clone() };
        let measures = Measures { database: scanning(), ledgers: ledgers.clone(), settling, kept: None };
        Self {
            audit: Audit { database: shared.database.clone() },
            datasets: Datasets { database: database() },
            history: History { database: database(), documents: documents.clone() },
            leases: Leases { database: database(), documents: documents.clone() },
            lists: Lists {
                database: database(),
                bounds: bounds.clone(),
                contents: contents.clone(),
                ledgers: ledgers.clone(),
            },
            neighbours: Neighbours { database: database(), bounds: bounds.clone(), ledgers: ledgers.clone() },
            removal: Removal {
                database: shared.database.clone(),
                contents: contents.clone(),
                spans: spans.clone(),
                // An erasure must not wait behind dashboards.
                measures: Measures { database: shared.database.clone(), ..measures.clone() },
                ledgers: ledgers.clone(),
                changes: changes.clone(),
                documents: documents.clone(),
                generation: sinks.generation.clone(),
                erasures,
            },
            locks: Locks { database: shared.database.clone(), local: locks },
            media: Media { database: database(), generation: sinks.generation.clone() },
            // Ingest must not queue behind readers.
            revisions: Revisions {
                spans: unqueued_spans,
                fresh: sinks.fresh.clone(),
                changes: changes.clone(),
            },
            run_items: RunItems { database: database() },
            scores: Scores { database: database() },
            settling: Settling {
                database: database(),
                bounds: bounds.clone(),
                measures: measures.clone(),
                fresh: sinks.fresh.clone(),
            },
            targets: Targets { database: scanning(), ledgers: ledgers.clone() },
            transfer: Transfer { database: scanning(), spans: spans.clone(), changes: changes.clone() },
            ingest: Ingest { database: database(), sinks, live, backfill, journal },
            shared: shared.clone(),
            bounds,
            changes,
            contents,
            documents,
            ledgers,
            measures,
            spans,
        }
    }
}

/// For CPU work that can fail by itself.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spanledger_cpu::compute(work).await?
}
