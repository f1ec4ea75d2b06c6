//! Finds the settled traces and calls that bear on the ones being settled. Every search is bounded.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use spanledger_model::{Call, CallRef, Project, Timestamp, TraceId};

use crate::bounds::{self, stable_key};
use crate::connection::Database;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Bounds, Ledgers, Prompts, Result, TimeRange};

/// How far apart in time two descriptions of one request may lie.
const DUPLICATE_SLACK: Duration = Duration::from_secs(1);
const MAX_CALL_DURATION: Duration = Duration::from_secs(2 * 3600);
const MAX_LATER_FIRST_CALLS: usize = 2000;

/// What two descriptions of one request would have in common. Zero is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct DuplicateKeys {
    pub response: u64,
    pub usage: u64,
    pub scopes: u64,
}

impl DuplicateKeys {
    pub fn of(project: &Project, call: &Call) -> Self {
        let (input, output) = (call.usage.input_tokens.unwrap_or(0), call.usage.output_tokens.unwrap_or(0));
        Self {
            response: call.facts.response_id.as_deref().map_or(0, |id| Self::response_key(project, id)),
            // Gemini CLI's spans and log records agree in their input alone.
            usage: if input > 0 { input } else { output },
            scopes: stable_key(project, &call.scopes.iter().map(String::as_bytes).collect::<Vec<_>>()),
        }
    }

    pub fn response_key(project: &Project, response_id: &str) -> u64 {
        stable_key(project, &[b"response", response_id.as_bytes()])
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct DuplicateRow {
    trace_id: [u8; 16],
    start: i64,
    end: i64,
    response_key: u64,
    usage_key: u64,
    scope_key: u64,
}

/// A settled trace with calls, near those being settled in its session.
#[derive(Clone, Debug)]
pub struct SessionTrace {
    pub session_id: String,
    pub trace_id: TraceId,
    pub start: Timestamp,
    pub end: Timestamp,
    pub calls: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct SessionTraceRow {
    session_key: String,
    trace_id: [u8; 16],
    start: i64,
    end: i64,
    model_calls: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct CallKeyRow {
    call_start: i64,
    call_trace: [u8; 16],
    call_id: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct FirstCallRow {
    trace_id: [u8; 16],
    start: i64,
    open_since: i64,
    family_keys: Vec<u64>,
}

/// Finds the settled traces and calls that bear on others.
#[derive(Clone)]
pub struct Neighbours {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) ledgers: Ledgers,
}

impl Neighbours {
    /// The traces with a settled call that may be the same request as one of these.
    pub async fn duplicate_traces(&self, project: &Project, calls: &[&Call]) -> Result<HashSet<TraceId>> {
        let Some(times) = TimeRange::around(calls.iter().flat_map(|call| [call.start, call.end])) else {
            return Ok(HashSet::default());
        };
        let mut by_response: HashMap<u64, Vec<(&Call, u64)>> = HashMap::default();
        let mut by_usage = by_response.clone();
        let mut scopes = HashSet::default();
        for call in calls {
            let keys = DuplicateKeys::of(project, call);
            by_response.entry(keys.response).or_default().push((call, keys.scopes));
            by_usage.entry(keys.usage).or_default().push((call, keys.scopes));
            scopes.insert(keys.scopes);
        }
        by_response.remove(&0);
        by_usage.remove(&0);
        // With one library, as is usual, equal usage alone never makes a duplicate.
        let only_scope = match Vec::from_iter(scopes)[..] {
            [scope] => scope,
            _ => 0,
        };
        let starts = TimeRange { first: times.first - MAX_CALL_DURATION, last: times.last + DUPLICATE_SLACK };
        let sql =
            Sql::new("SELECT trace_id, start, end, response_key, usage_key, scope_key FROM calls WHERE")
                .append(starts.of_project(project))
                .then("AND end >= ? AND (response_key IN ? OR (scope_key != ? AND usage_key IN ?))")
                .bind(times.first - DUPLICATE_SLACK)
                .bind_all(by_response.keys().copied())
                .bind(only_scope)
                .bind_all(by_usage.keys().copied());
        let rows: Vec<DuplicateRow> = self.database.fetch_all(sql).await?;
        let is_duplicate = |row: &&DuplicateRow| {
            let same_response = by_response.get(&row.response_key).into_iter().flatten();
            let same_usage = by_usage
                .get(&row.usage_key)
                .into_iter()
                .flatten()
                .filter(|(_, scopes)| *scopes != row.scope_key);
            let overlaps = |call: &Call| {
                row.start <= (call.end + DUPLICATE_SLACK).0 && (call.start - DUPLICATE_SLACK).0 <= row.end
            };
            same_response.chain(same_usage).any(|(call, _)| overlaps(call))
        };
        Ok(rows.iter().filter(is_duplicate).map(|row| TraceId(row.trace_id)).collect())
    }

    /// For each session, up to `nearest` traces before, within and after its range, in order of start.
    pub async fn session_traces_near(
        &self,
        project: &Project,
        sessions: &HashMap<String, TimeRange>,
        nearest: usize,
    ) -> Result<Vec<SessionTrace>> {
        let keys = sessions.keys().map(|session_id| bounds::session_key(project, session_id)).collect();
        let Some(starts) = self.bounds.of_keys(keys).await? else { return Ok(Vec::new()) };
        let sql = Sql::new(
            "WITH ? AS sessions, transform(session_key, sessions, CAST(? AS Array(Int64)), toInt64(0)) AS first,
                  transform(session_key, sessions, CAST(? AS Array(Int64)), toInt64(0)) AS last
             SELECT session_key, trace_id, start, end, model_calls FROM traces FINAL WHERE",
        )
        .bind_all(sessions.keys())
        .bind_all(sessions.values().map(|range| range.first))
        .bind_all(sessions.values().map(|range| range.last))
        .append(starts.of_project(project))
        .then("AND session_key IN sessions AND model_calls > 0")
        .then(format!("ORDER BY abs(start - first) LIMIT {nearest} BY session_key, (start >= first) + (start > last)"));
        let mut rows: Vec<SessionTraceRow> = self.database.fetch_all(sql).await?;
        rows.sort_unstable_by_key(|row| (row.start, row.trace_id));
        let read = |row: SessionTraceRow| SessionTrace {
            session_id: row.session_key,
            trace_id: TraceId(row.trace_id),
            start: Timestamp(row.start),
            end: Timestamp(row.end),
            calls: row.model_calls,
        };
        Ok(rows.into_iter().map(read).collect())
    }

    /// The last `per_session` calls of each session among these traces, with their prompts.
    pub async fn last_calls(
        &self,
        project: &Project,
        traces: &[SessionTrace],
        per_session: usize,
    ) -> Result<Vec<Call>> {
        let Some(starts) = TimeRange::around(traces.iter().flat_map(|trace| [trace.start, trace.end])) else {
            return Ok(Vec::new());
        };
        let keys = starts
            .of_project(project)
            .then("AND")
            .append(Sql::trace_in(traces.iter().map(|trace| &trace.trace_id)));
        let order = format!("ORDER BY start DESC LIMIT {per_session} BY session_key");
        self.ledgers.read_calls(project, keys, &order, Prompts::Load).await
    }

    /// For each of these calls and each of its families, the `latest` calls of that family before it, outside `apart_from`.
    pub async fn latest_of_families(
        &self,
        project: &Project,
        calls: &[&Call],
        apart_from: &[TraceId],
        latest: usize,
    ) -> Result<Vec<CallRef>> {
        let mut starts: Vec<Timestamp> = calls.iter().map(|call| call.start).collect();
        let Some(range) = TimeRange::around(starts.iter().copied()) else { return Ok(Vec::new()) };
        starts.push(Timestamp::MIN);
        let families: HashSet<u64> = calls.iter().flat_map(|call| call.family_keys.iter().copied()).collect();
        if families.is_empty() {
            return Ok(Vec::new());
        }
        let sql = Sql::new(
            "SELECT DISTINCT call.1 AS call_start, call.2 AS call_trace, call.3 AS call_id FROM (
             SELECT DISTINCT family, (start, trace_id, row_id) AS call FROM calls ARRAY JOIN family_keys AS family WHERE",
        )
        .append(TimeRange { first: range.first - Call::FAMILY_HORIZON, ..range }.of_project(project))
        .then("AND family IN ? AND NOT")
        .bind_all(families)
        .append(Sql::trace_in(apart_from))
        .then(format!("ORDER BY call DESC LIMIT {latest} BY family, roundDown(call.1, CAST(? AS Array(Int64))))"))
        .bind_all(starts);
        let rows: Vec<CallKeyRow> = self.database.fetch_all(sql).await?;
        let read = |row: CallKeyRow| CallRef {
            start: Timestamp(row.call_start),
            trace_id: TraceId(row.call_trace),
            id: span_id_of(row.call_id),
        };
        Ok(rows.into_iter().map(read).collect())
    }

    /// The traces that open a session later than one of these calls, and could reuse its prompt better than the one
    /// that they were compared with.
    pub async fn later_first_calls(&self, project: &Project, calls: &[&Call]) -> Result<HashSet<TraceId>> {
        let mut starts_of: HashMap<u64, Vec<i64>> = HashMap::default();
        for call in calls {
            call.family_keys
                .iter()
                .for_each(|family| starts_of.entry(*family).or_default().push(call.start.0));
        }
        starts_of.values_mut().for_each(|starts| starts.sort_unstable());
        let Some(range) = TimeRange::around(starts_of.values().flatten().copied().map(Timestamp)) else {
            return Ok(HashSet::default());
        };
        let sql = Sql::new("SELECT trace_id, start, open_since, family_keys FROM calls WHERE")
            .append(TimeRange { last: range.last + Call::FAMILY_HORIZON, ..range }.of_project(project))
            .then(format!("AND open_since < ? AND hasAny(family_keys, CAST(? AS Array(UInt64))) ORDER BY start LIMIT {MAX_LATER_FIRST_CALLS}"))
            .bind(range.last)
            .bind_all(starts_of.keys().copied());
        let rows: Vec<FirstCallRow> = self.database.fetch_all(sql).await?;
        let has_closer_prompt = |row: &&FirstCallRow| {
            row.family_keys.iter().filter_map(|family| starts_of.get(family)).any(|starts| {
                starts
                    .get(starts.partition_point(|start| *start <= row.open_since))
                    .is_some_and(|start| *start < row.start)
            })
        };
        Ok(rows.iter().filter(has_closer_prompt).map(|row| TraceId(row.trace_id)).collect())
    }
}
