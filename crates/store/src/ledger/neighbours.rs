//! Finds the settled traces and calls of the sessions being settled. Every search is bounded, and serves all projects
//! of a pass at once.

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{Call, CallRef, Position, Project, Timestamp, TraceId};

use crate::area::{Area, read_project};
use crate::connection::Database;
use crate::spans::{span_id_of, span_number};
use crate::sql::Sql;
use crate::{Bounds, Ledgers, Prompts, Result, TimeRange, TraceKey, bounds};

/// A trace that bears on those being settled, and where.
#[derive(Clone, Debug)]
pub struct RelatedTrace {
    pub key: TraceKey,
    pub starts: TimeRange,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub project: Project,
    pub session_id: String,
}

/// A settled trace with calls, near those being settled in its session.
#[derive(Clone, Debug)]
pub struct SessionTrace {
    pub session: SessionKey,
    pub trace_id: TraceId,
    pub start: Timestamp,
    pub end: Timestamp,
    pub calls: u64,
}

impl SessionTrace {
    pub fn key(&self) -> TraceKey {
        TraceKey::new(&self.session.project, self.trace_id)
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct SessionTraceRow {
    project: String,
    session_key: String,
    trace_id: [u8; 16],
    start: i64,
    end: i64,
    model_calls: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct PositionRow {
    start: i64,
    row_id: u64,
}

/// Finds the settled traces and calls that bear on others.
#[derive(Clone)]
pub struct Neighbours {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) ledgers: Ledgers,
}

impl Neighbours {
    /// For each session, up to `nearest` traces before, within and after its range, in order of start.
    pub async fn session_traces_near(
        &self,
        sessions: &HashMap<SessionKey, TimeRange>,
        nearest: usize,
    ) -> Result<Vec<SessionTrace>> {
        let keys: Vec<u64> = sessions
            .keys()
            .map(|session| bounds::session_key(&session.project, &session.session_id))
            .collect();
        let bounds = self.bounds.by_key(&keys).await?;
        let settled: Vec<_> = sessions
            .iter()
            .zip(&keys)
            .filter_map(|(session, key)| Some((session, *bounds.get(key)?)))
            .collect();
        let Some(area) = Area::of(settled.iter().map(|((session, _), starts)| (&session.project, *starts)))
        else {
            return Ok(Vec::new());
        };
        let sessions = || settled.iter().map(|(session, _)| *session);
        // A project's name has no line break.
        let sql = Sql::new(
            "WITH ? AS sessions, concat(project, char(10), session_key) AS session,
                  transform(session, sessions, CAST(? AS Array(Int64)), toInt64(0)) AS first,
                  transform(session, sessions, CAST(? AS Array(Int64)), toInt64(0)) AS last
             SELECT project, session_key, trace_id, start, end, model_calls FROM traces FINAL WHERE",
        )
        .bind_all(sessions().map(|(session, _)| format!("{}\n{}", session.project, session.session_id)))
        .bind_all(sessions().map(|(_, range)| range.first))
        .bind_all(sessions().map(|(_, range)| range.last))
        .append(area.condition())
        .then("AND session IN sessions AND model_calls > 0")
        .then(format!(
            "ORDER BY abs(start - first) LIMIT {nearest} BY session, (start >= first) + (start > last)"
        ));
        let mut rows: Vec<SessionTraceRow> = self.database.fetch_all(sql).await?;
        rows.sort_unstable_by_key(|row| (row.start, row.trace_id));
        let read = |row: SessionTraceRow| {
            Ok(SessionTrace {
                session: SessionKey { project: read_project(&row.project)?, session_id: row.session_key },
                trace_id: TraceId(row.trace_id),
                start: Timestamp(row.start),
                end: Timestamp(row.end),
                calls: row.model_calls,
            })
        };
        rows.into_iter().map(read).collect()
    }

    /// The last `per_session` calls of each session among these traces, with their prompts.
    pub async fn last_calls(
        &self,
        traces: &[SessionTrace],
        per_session: usize,
    ) -> Result<Vec<(Project, Call)>> {
        let times = traces
            .iter()
            .map(|trace| (&trace.session.project, TimeRange { first: trace.start, last: trace.end }));
        let Some(area) = Area::of(times) else { return Ok(Vec::new()) };
        let keys: Vec<TraceKey> = traces.iter().map(SessionTrace::key).collect();
        let keys = area.condition().then("AND").append(TraceKey::condition(&keys));
        let order = format!("ORDER BY start DESC LIMIT {per_session} BY project, session_key");
        self.ledgers.read_calls_of(&area.projects, keys, &order, Prompts::WithoutAttributes).await
    }

    /// The last `count` calls of a trace that start no earlier than `since`, and lie before `position`.
    pub async fn calls_before(
        &self,
        trace: &TraceKey,
        since: Timestamp,
        position: Position,
        count: usize,
    ) -> Result<Vec<(Project, CallRef)>> {
        let sql = Sql::new("SELECT start, row_id FROM calls FINAL PREWHERE")
            .append(TimeRange { first: since, last: position.start }.of_project(&trace.project))
            .then("AND (start < ? OR row_id < ?) AND")
            .bind(position.start)
            .bind(span_number(position.span_id))
            .append(Sql::trace_in([&trace.trace_id]))
            .then(format!("WHERE model_calls = 1 ORDER BY start DESC, row_id DESC LIMIT {count}"));
        let rows: Vec<PositionRow> = self.database.fetch_all(sql).await?;
        let reference = |row: PositionRow| CallRef {
            start: Timestamp(row.start),
            trace_id: trace.trace_id,
            id: span_id_of(row.row_id),
        };
        Ok(rows.into_iter().map(|row| (trace.project.clone(), reference(row))).collect())
    }

    /// Those of the calls that are still there, with their prompts.
    pub async fn calls(&self, references: &[(Project, CallRef)]) -> Result<Vec<(Project, Call)>> {
        let Some(area) =
            Area::of(references.iter().map(|(project, call)| (project, TimeRange::at(call.start))))
        else {
            return Ok(Vec::new());
        };
        let traces: Vec<TraceKey> =
            references.iter().map(|(project, call)| TraceKey::new(project, call.trace_id)).collect();
        let keys = Sql::project_in(&area.projects)
            .then("AND start IN ? AND row_id IN ? AND")
            .bind_all(references.iter().map(|(_, call)| call.start))
            .bind_all(references.iter().map(|(_, call)| span_number(call.id)))
            .append(TraceKey::condition(&traces));
        self.ledgers.read_calls_of(&area.projects, keys, "", Prompts::WithoutAttributes).await
    }
}
