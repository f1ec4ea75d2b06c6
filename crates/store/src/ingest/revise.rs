//! For spans that their sender changes after they were stored.

use serde::Deserialize;
use spanledger_model::{Project, RawSpan, SpanId, Timestamp, TraceId};

use crate::fresh::FreshSpans;
use crate::spans::{span_id_of, span_number};
use crate::sql::Sql;
use crate::{ChangeQueue, Result, Spans, TimeRange};

/// The times of one stored copy of a span.
#[derive(Clone, Copy, Debug)]
pub struct StoredTimes {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    pub start: Timestamp,
    pub end: Timestamp,
}

#[derive(clickhouse::Row, Deserialize)]
struct TimesRow {
    trace_id: [u8; 16],
    span_id: u64,
    start: i64,
    end: i64,
}

#[derive(clickhouse::Row, Deserialize)]
struct RangeRow {
    earliest: i64,
    latest: i64,
}

/// Reads and replaces acknowledged spans, settled or not. Hold a lock on their traces.
#[derive(Clone)]
pub struct Revisions {
    pub(crate) spans: Spans,
    pub(crate) fresh: std::sync::Arc<FreshSpans>,
    pub(crate) changes: ChangeQueue,
}

impl Revisions {
    pub async fn times(&self, project: &Project, trace_ids: &[TraceId]) -> Result<Vec<StoredTimes>> {
        self.changes.flush_journal().await?;
        // The queue first: a change leaves it only after the bounds of its traces are written.
        let queued = Sql::new(
            "SELECT min(first) AS earliest, max(last) AS latest FROM changes ARRAY JOIN trace_ids AS trace_id
             WHERE project = ? AND",
        );
        let queued = queued.bind(project).append(Sql::trace_in(trace_ids)).then("HAVING count() > 0");
        let queued: Option<RangeRow> = self.spans.database.fetch_all(queued).await?.pop();
        let queued =
            queued.map(|row| TimeRange { first: Timestamp(row.earliest), last: Timestamp(row.latest) });
        let settled = self.spans.bounds.of_traces(project, trace_ids).await?;
        let Some(starts) = queued.into_iter().chain(settled).reduce(TimeRange::union) else {
            return Ok(Vec::new());
        };
        let sql = Sql::new("SELECT trace_id, span_id, start, end FROM spans FINAL WHERE")
            .append(starts.of_project(project))
            .then("AND")
            .append(Sql::trace_in(trace_ids));
        Ok(self.spans.database.fetch_all(sql).await?.into_iter().map(read_times).collect())
    }

    /// The traces of these spans, among those that began lately.
    pub async fn locate(
        &self,
        project: &Project,
        ids: &[SpanId],
        since: Timestamp,
    ) -> Result<Vec<StoredTimes>> {
        self.changes.flush_journal().await?;
        let numbers: Vec<u64> = ids.iter().copied().map(span_number).collect();
        let sql = Sql::new("SELECT trace_id, span_id, start, end FROM spans WHERE")
            .append(TimeRange { first: since, last: Timestamp::MAX }.of_project(project))
            .then("AND")
            .append(Sql::number_in("span_id", &numbers));
        Ok(self.spans.database.fetch_all(sql).await?.into_iter().map(read_times).collect())
    }

    /// A span whose raw form has expired is left out.
    pub async fn raw(&self, project: &Project, wanted: &[StoredTimes]) -> Result<Vec<RawSpan>> {
        let Some(starts) = TimeRange::around(wanted.iter().map(|span| span.start)) else {
            return Ok(Vec::new());
        };
        let trace_ids: Vec<TraceId> = wanted.iter().map(|span| span.trace_id).collect();
        let numbers: Vec<u64> = wanted.iter().map(|span| span_number(span.span_id)).collect();
        let chosen = Sql::new("AND").append(Sql::number_in("span_id", &numbers));
        self.spans.raw_within(project, &trace_ids, starts, chosen).await
    }

    /// Call it before `revised` is stored. A new copy takes the place of one of the same day that ends no later, and
    /// this deletes the others.
    pub async fn make_room(
        &self,
        project: &Project,
        stored: &[StoredTimes],
        revised: &[RawSpan],
    ) -> Result<()> {
        let by_id: foldhash::HashMap<_, _> =
            revised.iter().map(|span| ((span.trace_id, span.span_id), span)).collect();
        let is_in_the_way = |old: &&StoredTimes| {
            let new = by_id.get(&(old.trace_id, old.span_id));
            new.is_some_and(|new| new.end < old.end || new.start.day() != old.start.day())
        };
        let in_the_way: Vec<&StoredTimes> = stored.iter().filter(is_in_the_way).collect();
        if in_the_way.is_empty() {
            return Ok(());
        }
        let trace_ids: Vec<TraceId> = in_the_way.iter().map(|span| span.trace_id).collect();
        self.fresh.forget(&trace_ids);
        let keys = in_the_way.iter().map(|span| format!("{}{}", span.trace_id, span_number(span.span_id)));
        let rows = Sql::new("project = ? AND")
            .bind(project)
            .append(Sql::hex_literals("trace_id", &trace_ids))
            .then("AND concat(lower(hex(trace_id)), toString(span_id)) IN ?")
            .bind_all(keys);
        self.spans.database.delete_where("spans", rows).await
    }
}

fn read_times(row: TimesRow) -> StoredTimes {
    StoredTimes {
        trace_id: TraceId(row.trace_id),
        span_id: span_id_of(row.span_id),
        start: Timestamp(row.start),
        end: Timestamp(row.end),
    }
}
