//! The queue of traces that wait to be settled.
//!
//! A change stays in the queue until it is marked done. Unlike a watermark, that cannot skip an insert that commits
//! late or comes from another server.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use serde::Deserialize;
use spanledger_model::{Project, Timestamp, TraceId};
use tokio::sync::Notify;

use crate::Share;
use crate::area::read_project;
use crate::columns::Columns;
use crate::connection::Database;
use crate::ingest::Journal;
use crate::sql::Sql;
use crate::{Bounds, Result, StoreError, TimeRange};

/// Names the rows that no row marks as done.
const WAITING: &str =
    "done = 0 AND (queued_at, nonce) NOT IN (SELECT queued_at, nonce FROM changes WHERE done = 1)";
const MAX_CHANGES_PER_PASS: usize = 5000;
const MAX_SET_ASIDE: usize = 10_000;
const TRACES_PER_REQUEUED_CHANGE: usize = 200;
const COLUMNS: &str =
    "queued_at, nonce, project, trace_ids, weight, first, last, redo_before, failures, retry_at, cause";
const WAITING_POLL: Duration = Duration::from_millis(50);
/// Longer than any insert of a marker takes.
const MARKER_AGE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChangeId {
    /// Beyond [`Timestamp::MAX`] for the backlog, which waits behind all new traffic.
    pub queued_at: Timestamp,
    nonce: u64,
}

impl ChangeId {
    pub fn new(queued_at: Timestamp) -> Self {
        Self { queued_at, nonce: fastrand::u64(..) }
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub id: ChangeId,
    pub project: Project,
    pub trace_ids: Vec<TraceId>,
    /// Holds the starts of the spans that came.
    pub starts: TimeRange,
    pub weight: u64,
    /// The parts of a large trace that lie in `starts` and were settled before this are settled again, changed or not.
    pub redo_before: Timestamp,
    /// Set where settling its one trace has failed.
    pub setback: Option<Setback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setback {
    pub failures: u8,
    pub retry_at: Timestamp,
    pub cause: FailureCause,
}

impl Setback {
    /// From so many failures on, the trace is set aside: it is reported, and no longer counts as waiting.
    pub const SET_ASIDE_AFTER: u8 = 3;

    pub fn is_set_aside(self) -> bool {
        self.failures >= Self::SET_ASIDE_AFTER
    }
}

/// The names are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum FailureCause {
    Unreadable,
    TooLarge,
    #[default]
    Database,
    Panic,
}

impl Change {
    pub fn new(project: Project, trace_ids: Vec<TraceId>, starts: TimeRange, weight: u64) -> Self {
        let id = ChangeId::new(Timestamp::now());
        Self { id, project, trace_ids, starts, weight, redo_before: Timestamp::MIN, setback: None }
    }

    /// The oldest traces come first there.
    pub fn in_backlog(self) -> Self {
        Self { id: ChangeId::new(Timestamp(Timestamp::MAX.0 + self.starts.first.0)), ..self }
    }
}

pub(crate) fn columns(changes: &[Change]) -> Result<RecordBatch> {
    Columns::new(changes)
        .number("queued_at", |change| change.id.queued_at.0)
        .number("nonce", |change| change.id.nonce)
        .text("project", |change| change.project.as_str())
        .ids("trace_ids", |change| change.trace_ids.iter().map(|trace_id| trace_id.0))
        .number("weight", |change| change.weight)
        .number("first", |change| change.starts.first.0)
        .number("last", |change| change.starts.last.0)
        .number("redo_before", |change| change.redo_before.0)
        .number("failures", |change| change.setback.map_or(0, |setback| setback.failures))
        .number("retry_at", |change| change.setback.map_or(0, |setback| setback.retry_at.0))
        .text("cause", |change| change.setback.map_or("", |setback| setback.cause.into()))
        .finish()
}

#[derive(clickhouse::Row, Deserialize)]
struct ChangeRow {
    queued_at: i64,
    nonce: u64,
    project: String,
    trace_ids: Vec<[u8; 16]>,
    weight: u64,
    first: i64,
    last: i64,
    redo_before: i64,
    failures: u8,
    retry_at: i64,
    cause: String,
}

impl TryFrom<ChangeRow> for Change {
    type Error = StoreError;

    fn try_from(row: ChangeRow) -> Result<Self> {
        let (retry_at, cause) = (Timestamp(row.retry_at), row.cause.parse().unwrap_or_default());
        Ok(Self {
            id: ChangeId { queued_at: Timestamp(row.queued_at), nonce: row.nonce },
            project: read_project(&row.project)?,
            trace_ids: row.trace_ids.into_iter().map(TraceId).collect(),
            starts: TimeRange { first: Timestamp(row.first), last: Timestamp(row.last) },
            weight: row.weight,
            redo_before: Timestamp(row.redo_before),
            setback: (row.failures > 0).then_some(Setback { failures: row.failures, retry_at, cause }),
        })
    }
}

/// How far settling is behind.
#[derive(Clone, Copy, Debug)]
pub struct QueueState {
    /// Of new traffic.
    pub oldest_waiting: Option<Timestamp>,
    pub backlog_traces: u64,
    pub set_aside_traces: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct StateRow {
    oldest: i64,
    backlog: u64,
    set_aside: u64,
}

/// The traces that wait to be settled.
#[derive(Clone)]
pub struct ChangeQueue {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) changed: Arc<Notify>,
    pub(crate) urgent: Arc<Notify>,
    pub(crate) journal: Option<Journal>,
}

impl ChangeQueue {
    /// Resolves when this server has queued a change since the last call.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Resolves when, since the last call, someone on this server has waited for the ledger or spans have piled up.
    pub async fn urgent(&self) {
        self.urgent.notified().await;
    }

    /// The next changes, until their weight reaches `weight`. Projects take turns by weight, and the backlog comes last.
    pub async fn waiting(&self, share: Share, weight: u64) -> Result<Vec<Change>> {
        let sql = Sql::new(format!(
            "SELECT {COLUMNS} FROM (
                 SELECT *, queued_at >= ? AS is_backlog,
                     sum(weight) OVER (PARTITION BY project, is_backlog ORDER BY queued_at, nonce) AS project_weight
                 FROM changes WHERE failures = 0 AND {WAITING} AND"
        ));
        let sql = sql.bind(Timestamp::MAX).append(share.condition()).then(format!(
            ") QUALIFY sum(weight) OVER (ORDER BY is_backlog, project_weight, queued_at, nonce) - weight < ?
             ORDER BY is_backlog, project_weight, queued_at, nonce LIMIT {MAX_CHANGES_PER_PASS}"
        ));
        self.read(sql.bind(weight)).await
    }

    /// The changes whose trace has failed to settle, the oldest first.
    pub async fn failed(&self, share: Share) -> Result<Vec<Change>> {
        let sql = Sql::new(format!("SELECT {COLUMNS} FROM changes WHERE failures > 0 AND {WAITING} AND"));
        self.read(sql.append(share.condition()).then(format!("ORDER BY queued_at LIMIT {MAX_SET_ASIDE}")))
            .await
    }

    async fn read(&self, sql: Sql) -> Result<Vec<Change>> {
        self.database.fetch_all::<ChangeRow>(sql).await?.into_iter().map(Change::try_from).collect()
    }

    pub async fn add(&self, changes: &[Change]) -> Result<()> {
        self.database.insert("changes", &columns(changes)?).await?;
        if !changes.is_empty() {
            self.changed.notify_one();
        }
        Ok(())
    }

    pub async fn finish(&self, ids: &[ChangeId]) -> Result<()> {
        let columns = Columns::new(ids)
            .number("queued_at", |id| id.queued_at.0)
            .number("nonce", |id| id.nonce)
            .flag("done", |_| true);
        self.database.insert("changes", &columns.finish()?).await
    }

    /// Removes finished changes. A marker goes only after a merge has put it in the place of the row that it marks.
    pub async fn purge(&self) -> Result<()> {
        let now: u32 = self.database.fetch_one(Sql::new("SELECT toUnixTimestamp(now())")).await?;
        let merge = format!(
            "OPTIMIZE TABLE {} FINAL SETTINGS optimize_throw_if_noop = 1",
            self.database.local("changes")
        );
        let old_markers =
            Sql::new("done = 1 AND toUnixTimestamp(written) < ?").bind(u64::from(now) - MARKER_AGE.as_secs());
        if self
            .database
            .fetch_one::<u64>(Sql::new("SELECT count() FROM changes WHERE").append(old_markers.clone()))
            .await?
            == 0
        {
            return Ok(());
        }
        for node in self.database.nodes() {
            let rows = Sql::new(format!("SELECT count() FROM {}", node.local("changes")));
            if node.fetch_one::<u64>(rows).await? > 0 {
                node.execute_without_timeout(Sql::new(&merge)).await?;
            }
        }
        self.database.delete_where("changes", old_markers).await
    }

    /// Returns once all that this server has acknowledged is in the database, and so in the queue.
    pub async fn flush_journal(&self) -> Result<()> {
        let Some(journal) = &self.journal else { return Ok(()) };
        journal.flush().await
    }

    /// When the newest waiting change was queued, among those queued no later than `until`.
    pub async fn newest_waiting(&self, until: Timestamp) -> Result<Option<Timestamp>> {
        self.flush_journal().await?;
        self.newest_where(Sql::new("queued_at <= ?").bind(until)).await
    }

    async fn newest_where(&self, condition: Sql) -> Result<Option<Timestamp>> {
        let sql = Sql::new(format!(
            "SELECT max(queued_at) FROM changes WHERE failures < {} AND {WAITING} AND",
            Setback::SET_ASIDE_AFTER
        ));
        let rows: Vec<i64> =
            self.database.fetch_all(sql.append(condition).then("HAVING count() > 0")).await?;
        Ok(rows.first().copied().map(Timestamp))
    }

    /// Returns once every change that was queued by then is settled or set aside.
    pub async fn settled_up_to(&self, time: Timestamp) -> Result<()> {
        self.wait_for(Sql::new("queued_at <= ?").bind(time)).await
    }

    /// The same for one project, up to now.
    pub(crate) async fn settled(&self, project: &Project) -> Result<()> {
        self.wait_for(Sql::new("project = ? AND queued_at <= ?").bind(project).bind(Timestamp::now())).await
    }

    async fn wait_for(&self, condition: Sql) -> Result<()> {
        self.flush_journal().await?;
        while self.newest_where(condition.clone()).await?.is_some() {
            self.urgent.notify_one();
            tokio::time::sleep(WAITING_POLL).await;
        }
        Ok(())
    }

    /// Returns after a pass that settles these traces, if any, again. A project has one pass at a time, so any that was under way has ended.
    pub(crate) async fn settle_again(&self, project: &Project, trace_ids: &[TraceId]) -> Result<()> {
        let now = Timestamp::now();
        let starts = self.bounds.of_traces(project, trace_ids).await?.unwrap_or(TimeRange::at(now));
        let change = |chunk: &[TraceId]| Change {
            redo_before: now,
            ..Change::new(project.clone(), chunk.to_vec(), starts, chunk.len() as u64 * 20)
        };
        let mut changes: Vec<Change> = trace_ids.chunks(TRACES_PER_REQUEUED_CHANGE).map(change).collect();
        changes.extend(changes.is_empty().then(|| change(&[])));
        self.add(&changes).await?;
        self.settled(project).await
    }

    pub async fn state(&self) -> Result<QueueState> {
        let sql = Sql::new(format!(
            "WITH failures >= {} AS is_set_aside, queued_at >= ? AS is_backlog
             SELECT minIf(queued_at, NOT is_set_aside AND NOT is_backlog) AS oldest,
                 sumIf(length(trace_ids), NOT is_set_aside AND is_backlog) AS backlog, countIf(is_set_aside) AS set_aside
             FROM changes WHERE {WAITING}",
            Setback::SET_ASIDE_AFTER
        ));
        let row: StateRow = self.database.fetch_one(sql.bind(Timestamp::MAX)).await?;
        let oldest_waiting = (row.oldest > 0).then_some(Timestamp(row.oldest));
        Ok(QueueState { oldest_waiting, backlog_traces: row.backlog, set_aside_traces: row.set_aside })
    }

    /// Into the backlog.
    pub(crate) async fn queue_traces_received_since(&self, time: Timestamp) -> Result<()> {
        let sql = Sql::new(format!(
            "INSERT INTO changes (queued_at, nonce, project, trace_ids, weight, first, last)
             SELECT ? + min(first_start), rand64(), project, groupArray(trace_id), sum(spans) * 2, min(first_start), max(last_start)
             FROM (SELECT *, intDiv(rowNumberInAllBlocks(), {TRACES_PER_REQUEUED_CHANGE}) AS part FROM (
                 SELECT project, min(start) AS first_start, max(start) AS last_start, trace_id, count() AS spans
                 FROM spans WHERE received_at >= ? GROUP BY project, trace_id ORDER BY project, first_start))
             GROUP BY project, part"
        ));
        self.database.execute_without_timeout(sql.bind(Timestamp::MAX).bind(time)).await
    }
}
