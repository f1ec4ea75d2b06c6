//! When each trace and session took place, so that finding one by id reads only that stretch of the other tables.

use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{ContentHash, Project, Timestamp, TraceId};

use crate::Result;
use crate::TraceKey;
use crate::columns::Columns;
use crate::connection::Database;
use crate::ingest::hash_prefix;
use crate::sql::Sql;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl TimeRange {
    pub const ALL: Self = Self { first: Timestamp::MIN, last: Timestamp::MAX };

    pub fn at(time: Timestamp) -> Self {
        Self { first: time, last: time }
    }

    pub fn around(times: impl IntoIterator<Item = Timestamp>) -> Option<Self> {
        times.into_iter().map(Self::at).reduce(Self::union)
    }

    pub fn union(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn widened(self, before: Duration, after: Duration) -> Self {
        Self { first: self.first - before, last: self.last + after }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    /// `project = … AND start BETWEEN … AND …`
    pub(crate) fn of_project(self, project: &Project) -> Sql {
        Sql::new("project = ? AND start BETWEEN ? AND ?").bind(project).bind(self.first).bind(self.last)
    }
}

/// A hash that is the same in every version and on every server.
pub(crate) fn stable_key(project: &Project, parts: &[&[u8]]) -> u64 {
    hash_prefix(ContentHash::of(project, &parts.join(&0)))
}

pub(crate) fn trace_key(project: &Project, trace_id: TraceId) -> u64 {
    stable_key(project, &[b"trace", &trace_id.0])
}

/// Present for a trace that was ever settled in parts.
pub(crate) fn divided_key(project: &Project, trace_id: TraceId) -> u64 {
    stable_key(project, &[b"divided", &trace_id.0])
}

pub(crate) fn session_key(project: &Project, session_id: &str) -> u64 {
    stable_key(project, &[b"session", session_id.as_bytes()])
}

#[derive(clickhouse::Row, Deserialize)]
struct BoundsRow {
    earliest: i64,
    latest: i64,
}

#[derive(clickhouse::Row, Deserialize)]
struct KeyedBoundsRow {
    key: u64,
    earliest: i64,
    latest: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct SettledBefore {
    pub starts: TimeRange,
    /// Such a trace stays divided, even if it shrinks.
    pub is_divided: bool,
}

/// When traces and sessions took place.
#[derive(Clone)]
pub struct Bounds {
    pub(crate) database: Database,
}

impl Bounds {
    /// For each of these traces that was ever settled.
    pub async fn by_trace(&self, traces: &[&TraceKey]) -> Result<HashMap<TraceKey, SettledBefore>> {
        let keys: Vec<u64> = traces.iter().map(|key| trace_key(&key.project, key.trace_id)).collect();
        let ranges = self.by_key(&keys).await?;
        // Most traces are new, and each key costs a granule in every part. So the second key waits for the first.
        let mut settled = Vec::new();
        for (trace, key) in traces.iter().zip(keys) {
            if let Some(starts) = ranges.get(&key) {
                settled.push((*trace, *starts, divided_key(&trace.project, trace.trace_id)));
            }
        }
        let divided = self.by_key(&Vec::from_iter(settled.iter().map(|(.., key)| *key))).await?;
        let before = |(trace, starts, key): (&TraceKey, TimeRange, u64)| {
            (trace.clone(), SettledBefore { starts, is_divided: divided.contains_key(&key) })
        };
        Ok(settled.into_iter().map(before).collect())
    }

    pub(crate) async fn by_key(&self, keys: &[u64]) -> Result<HashMap<u64, TimeRange>> {
        if keys.is_empty() {
            return Ok(HashMap::default());
        }
        let sql = Sql::new(
            "SELECT key, toInt64(min(first)) AS earliest, toInt64(max(last)) AS latest FROM bounds WHERE",
        );
        let rows: Vec<KeyedBoundsRow> =
            self.database.fetch_all(sql.append(Sql::number_in("key", keys)).then("GROUP BY key")).await?;
        let range = |row: KeyedBoundsRow| {
            (row.key, TimeRange { first: Timestamp(row.earliest), last: Timestamp(row.latest) })
        };
        Ok(rows.into_iter().map(range).collect())
    }

    /// Holds the start of every settled span of these traces. `None` when none of them was ever settled.
    pub async fn of_traces(&self, project: &Project, trace_ids: &[TraceId]) -> Result<Option<TimeRange>> {
        self.of_keys(trace_ids.iter().map(|trace_id| trace_key(project, *trace_id)).collect()).await
    }

    pub(crate) async fn of_keys(&self, keys: Vec<u64>) -> Result<Option<TimeRange>> {
        if keys.is_empty() {
            return Ok(None);
        }
        let sql = Sql::new(
            "SELECT toInt64(min(first)) AS earliest, toInt64(max(last)) AS latest FROM bounds WHERE key IN ? HAVING count() > 0",
        );
        let rows: Vec<BoundsRow> = self.database.fetch_all(sql.bind_all(keys)).await?;
        Ok(rows.first().map(|row| TimeRange { first: Timestamp(row.earliest), last: Timestamp(row.latest) }))
    }

    pub(crate) async fn widen(&self, bounds: &[(u64, TimeRange)]) -> Result<()> {
        let columns = Columns::new(bounds)
            .number("key", |(key, _)| *key)
            .number("first", |(_, range)| range.first.0)
            .number("last", |(_, range)| range.last.0);
        self.database.insert("bounds", &columns.finish()?).await
    }
}
