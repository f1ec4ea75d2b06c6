//! The queue of traces that wait to be settled.
//!
//! A change stays in the queue until it is marked done. Unlike a watermark, that cannot skip an insert that commits
//! late or comes from another server.

use std::sync::Arc;

use arrow_array::RecordBatch;
use serde::Deserialize;
use spanledger_model::{Project, Timestamp, TraceId};
use tokio::sync::Notify;

use crate::columns::Columns;
use crate::connection::Database;
use crate::sql::Sql;
use crate::{Bounds, Result, StoreError, TimeRange};

/// Names the rows that no row marks as done.
const WAITING: &str =
    "done = 0 AND (queued_at, nonce) NOT IN (SELECT queued_at, nonce FROM changes WHERE done = 1)";
const MAX_CHANGES_PER_PASS: usize = 5000;
const TRACES_PER_REQUEUED_CHANGE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clickhouse::Row, Deserialize)]
pub struct ChangeId {
    queued_at: i64,
    nonce: u64,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub id: ChangeId,
    pub project: Project,
    pub trace_ids: Vec<TraceId>,
    /// Holds the starts of the spans that came.
    pub starts: TimeRange,
    pub(crate) weight: u64,
}

impl Change {
    pub(crate) fn new(project: Project, trace_ids: Vec<TraceId>, starts: TimeRange, weight: u64) -> Self {
        Self {
            id: ChangeId { queued_at: Timestamp::now().0, nonce: fastrand::u64(..) },
            project,
            trace_ids,
            starts,
            weight,
        }
    }
}

pub(crate) fn columns(changes: &[Change]) -> Result<RecordBatch> {
    Columns::new(changes)
        .number("queued_at", |change| change.id.queued_at)
        .number("nonce", |change| change.id.nonce)
        .text("project", |change| change.project.as_str())
        .ids("trace_ids", |change| change.trace_ids.iter().map(|trace_id| trace_id.0))
        .number("weight", |change| change.weight)
        .number("first", |change| change.starts.first.0)
        .number("last", |change| change.starts.last.0)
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
}

impl TryFrom<ChangeRow> for Change {
    type Error = StoreError;

    fn try_from(row: ChangeRow) -> Result<Self> {
        Ok(Self {
            id: ChangeId { queued_at: row.queued_at, nonce: row.nonce },
            project: row
                .project
                .parse()
                .map_err(|_| StoreError::Corrupt("a change names no project".into()))?,
            trace_ids: row.trace_ids.into_iter().map(TraceId).collect(),
            starts: TimeRange { first: Timestamp(row.first), last: Timestamp(row.last) },
            weight: row.weight,
        })
    }
}

/// The traces that wait to be settled.
#[derive(Clone)]
pub struct ChangeQueue {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) changed: Arc<Notify>,
}

impl ChangeQueue {
    /// Resolves when this server has queued a change since the last call.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// The oldest changes, until their weight reaches `weight`. A span with a short prompt weighs one.
    pub async fn waiting(&self, weight: u64) -> Result<Vec<Change>> {
        let sql = Sql::new(format!(
            "SELECT queued_at, nonce, project, trace_ids, weight, first, last FROM changes WHERE {WAITING}
             QUALIFY sum(weight) OVER (ORDER BY queued_at, nonce) - weight < ?
             ORDER BY queued_at, nonce LIMIT {MAX_CHANGES_PER_PASS}"
        ));
        let rows: Vec<ChangeRow> = self.database.fetch_all(sql.bind(weight)).await?;
        rows.into_iter().map(Change::try_from).collect()
    }

    pub async fn finish(&self, ids: &[ChangeId]) -> Result<()> {
        let columns = Columns::new(ids)
            .number("queued_at", |id| id.queued_at)
            .number("nonce", |id| id.nonce)
            .flag("done", |_| true);
        self.database.insert("changes", &columns.finish()?).await
    }

    /// When the newest waiting change was queued, among those queued no later than `until`.
    pub async fn newest_waiting(&self, until: Timestamp) -> Result<Option<Timestamp>> {
        let sql = format!(
            "SELECT max(queued_at) FROM changes WHERE queued_at <= ? AND {WAITING} HAVING count() > 0"
        );
        let rows: Vec<i64> = self.database.fetch_all(Sql::new(sql).bind(until)).await?;
        Ok(rows.first().copied().map(Timestamp))
    }

    /// Returns once these traces are settled again, and with them any pass that was under way.
    pub(crate) async fn settle_again(&self, project: &Project, trace_ids: &[TraceId]) -> Result<()> {
        let Some(starts) = self.bounds.of_traces(project, trace_ids).await? else { return Ok(()) };
        let change =
            |chunk: &[TraceId]| Change::new(project.clone(), chunk.to_vec(), starts, chunk.len() as u64 * 20);
        let changes: Vec<Change> = trace_ids.chunks(TRACES_PER_REQUEUED_CHANGE).map(change).collect();
        self.database.insert("changes", &columns(&changes)?).await?;
        self.changed.notify_one();
        self.settled_up_to(Timestamp::now()).await
    }

    /// Returns once every change that was queued by then is settled.
    pub async fn settled_up_to(&self, time: Timestamp) -> Result<()> {
        while self.newest_waiting(time).await?.is_some() {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        Ok(())
    }

    pub async fn oldest_waiting(&self) -> Result<Option<Timestamp>> {
        let sql = format!("SELECT min(queued_at) FROM changes WHERE {WAITING} HAVING count() > 0");
        Ok(self.database.fetch_all::<i64>(Sql::new(sql)).await?.pop().map(Timestamp))
    }

    /// Queues every stored trace, as a change of prices needs.
    pub async fn queue_all_traces(&self) -> Result<()> {
        self.queue_behind_new_traffic(Sql::new(
            "SELECT project, start, start AS last_start, trace_id, spans FROM traces FINAL",
        ))
        .await
    }

    pub(crate) async fn queue_traces_received_since(&self, time: Timestamp) -> Result<()> {
        let traces = Sql::new(
            "SELECT project, first_start AS start, last_start, trace_id, spans
             FROM (SELECT project, min(start) AS first_start, max(start) AS last_start, trace_id, count() AS spans
                   FROM spans WHERE received_at >= ? GROUP BY project, trace_id)",
        );
        self.queue_behind_new_traffic(traces.bind(time)).await
    }

    /// They count as queued in the far future, the oldest traces first.
    async fn queue_behind_new_traffic(&self, traces: Sql) -> Result<()> {
        let sql = Sql::new(format!(
            "INSERT INTO changes (queued_at, nonce, project, trace_ids, weight, first, last)
             SELECT ? + min(start), rand64(), project, groupArray(trace_id), sum(spans) * 2, min(start), max(last_start)
             FROM (SELECT *, intDiv(rowNumberInAllBlocks(), {TRACES_PER_REQUEUED_CHANGE}) AS part FROM (SELECT * FROM ("
        ));
        let sql = sql
            .bind(Timestamp::MAX)
            .append(traces)
            .then(") ORDER BY project, start)) GROUP BY project, part");
        self.database.execute_without_timeout(sql).await?;
        self.changed.notify_one();
        Ok(())
    }
}
