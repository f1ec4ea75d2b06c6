//! The rows that earlier passes wrote, so that a pass writes only what has changed.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{Position, Project, Timestamp, Trace, TraceId};

use super::rows::{ByTable, RowKey};
use crate::area::Area;
use crate::codec::blob;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Result, Settling, TimeRange, TraceKey};

/// The rows of a trace, or of some of its parts.
pub struct RowsOf {
    pub key: TraceKey,
    /// Of the whole trace.
    pub starts: TimeRange,
    pub parts: Option<Vec<Range<Position>>>,
}

#[derive(Default)]
pub struct StoredRows {
    /// The digest of each live row.
    pub(super) digests: ByTable<HashMap<RowKey, u64>>,
    pub(super) newest_version: i64,
    /// For each whole trace, those that it was linked with.
    pub links: Vec<(TraceId, Vec<TraceId>)>,
}

impl StoredRows {
    pub fn extend(&mut self, other: Self) {
        self.digests.traces.extend(other.digests.traces);
        self.digests.calls.extend(other.digests.calls);
        self.digests.events.extend(other.digests.events);
        self.digests.findings.extend(other.digests.findings);
        self.newest_version = self.newest_version.max(other.newest_version);
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct StoredRow {
    source: String,
    project: String,
    start: i64,
    trace_id: [u8; 16],
    row_id: u64,
    position_id: u64,
    version: i64,
    deleted: u8,
    digest: u64,
    #[serde(with = "serde_bytes")]
    trace: Vec<u8>,
}

impl RowsOf {
    fn ranges(&self) -> Vec<TimeRange> {
        let Some(parts) = &self.parts else { return vec![self.starts] };
        let within = |part: &Range<Position>| TimeRange {
            first: part.start.start.max(self.starts.first),
            last: part.end.start.min(self.starts.last),
        };
        parts.iter().map(within).collect()
    }
}

impl Settling {
    pub async fn stored_rows(&self, traces: &[RowsOf]) -> Result<BTreeMap<Project, StoredRows>> {
        let whole = Area::of(traces.iter().map(|trace| (&trace.key.project, trace.starts)));
        let parts = Area::of(
            traces
                .iter()
                .flat_map(|trace| trace.ranges().into_iter().map(|range| (&trace.key.project, range))),
        );
        let Some((whole, parts)) = whole.zip(parts) else { return Ok(BTreeMap::new()) };
        let keys = TraceKey::condition(traces.iter().map(|trace| &trace.key));
        let select = |table: &str, position_id: &str, trace: &str, area: &Area| {
            Sql::new(format!(
                "SELECT '{table}' AS source, project, start, trace_id, row_id, {position_id} AS position_id, version, deleted, digest,
                     {trace} AS trace FROM {table} PREWHERE"
            ))
            .append(area.condition())
            .then("AND")
            .append(keys.clone())
        };
        let selects = [
            select("traces", "row_id", "detail", &whole),
            select("calls", "row_id", "''", &parts),
            select("events", "span_id", "''", &parts),
            select("findings", "span_id", "''", &parts),
        ];
        let mut rows: Vec<StoredRow> = self.database.fetch_all(Sql::join(selects, "UNION ALL")).await?;
        rows.sort_by_key(|row| row.version);

        let parts_of: HashMap<&TraceKey, &Vec<Range<Position>>> =
            traces.iter().filter_map(|trace| Some((&trace.key, trace.parts.as_ref()?))).collect();
        let mut by_project: BTreeMap<Project, StoredRows> = BTreeMap::new();
        for row in rows {
            let trace = TraceKey::read(&row.project, row.trace_id)?;
            let parts = parts_of.get(&trace);
            let stored = by_project.entry(trace.project).or_default();
            stored.newest_version = row.version;
            let key = RowKey { start: Timestamp(row.start), trace_id: trace.trace_id, row_id: row.row_id };
            let digests = match row.source.as_str() {
                "traces" => &mut stored.digests.traces,
                "calls" => &mut stored.digests.calls,
                "events" => &mut stored.digests.events,
                _ => &mut stored.digests.findings,
            };
            let position = Position { start: key.start, span_id: span_id_of(row.position_id) };
            let is_ours = row.source == "traces"
                || parts.is_none_or(|parts| parts.iter().any(|part| part.contains(&position)));
            if row.deleted == 1 || !is_ours {
                digests.remove(&key);
                continue;
            }
            digests.insert(key, row.digest);
            // A row that cannot be read is about to be replaced.
            if parts.is_none()
                && !row.trace.is_empty()
                && let Ok(Trace { linked_traces, .. }) = blob::unpack(&row.trace)
            {
                stored.links.push((trace.trace_id, linked_traces));
            }
        }
        Ok(by_project)
    }
}
