//! Reads the spans of given traces.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;
use serde::Deserialize;
use spanledger_model::{ContentHash, Project, RawSpan, Span, SpanId, TextSource, Timestamp, TraceId};

use crate::codec::{paged, read_raw};
use crate::connection::Database;
use crate::sql::Sql;
use crate::{Bounds, Contents, Result, TimeRange, compute};

/// A span id as its column holds it, so that `hex` shows the id.
pub(crate) fn span_number(span_id: SpanId) -> u64 {
    u64::from_be_bytes(span_id.0)
}

pub(crate) fn span_id_of(number: u64) -> SpanId {
    SpanId(number.to_be_bytes())
}

#[derive(Default)]
pub struct LoadedSpans {
    /// With log details.
    pub spans: Vec<Span>,
    /// The stored pages of their prompts, which the prompts of their calls can share.
    pub(crate) pages: HashSet<ContentHash>,
}

impl LoadedSpans {
    pub fn extend(&mut self, other: Self) {
        if self.spans.is_empty() {
            self.spans = other.spans;
        } else {
            self.spans.extend(other.spans);
        }
        self.pages.extend(other.pages);
    }

    /// Makes the same choice among copies of a span as the table's merges do.
    pub fn sort_and_drop_copies(&mut self) {
        self.spans
            .sort_by_cached_key(|span| (span.trace_id, span.span_id, Reverse((span.end, span.received_at))));
        self.spans.dedup_by_key(|span| (span.trace_id, span.span_id));
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct SpanRow {
    trace_id: [u8; 16],
    span_id: u64,
    start: i64,
    end: i64,
    received_at: i64,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
    attribute_keys: Vec<String>,
    attribute_values: Vec<String>,
    #[serde(with = "serde_bytes")]
    prompt: Vec<u8>,
}

#[derive(clickhouse::Row, Deserialize)]
struct RawRow {
    #[serde(with = "serde_bytes")]
    raw: Vec<u8>,
}

/// Notes what is asked of it.
#[derive(Default)]
struct WantedTexts(RefCell<HashSet<ContentHash>>);

impl TextSource for WantedTexts {
    fn text(&self, hash: ContentHash) -> Option<Arc<str>> {
        self.0.borrow_mut().insert(hash);
        None
    }
}

/// Stored spans, by trace.
#[derive(Clone)]
pub struct Spans {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) contents: Contents,
}

impl Spans {
    /// The spans of these traces that start within `starts`, whole.
    pub async fn whole(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        starts: TimeRange,
    ) -> Result<LoadedSpans> {
        if trace_ids.is_empty() {
            return Ok(LoadedSpans::default());
        }
        self.read_spans(project, "attribute_keys, attribute_values, prompt", trace_ids, starts).await
    }

    /// Without prompts and attributes, in order of start. Log details are included: see `Span::origin`.
    pub async fn thin(&self, project: &Project, trace_ids: &[TraceId]) -> Result<Vec<Span>> {
        let Some(starts) = self.bounds.of_traces(project, trace_ids).await? else { return Ok(Vec::new()) };
        let left_out =
            "emptyArrayString() AS attribute_keys, emptyArrayString() AS attribute_values, '' AS prompt";
        let mut spans = self.read_spans(project, left_out, trace_ids, starts).await?.spans;
        spans.sort_by_key(|span| (span.start, Reverse(span.end), span.span_id));
        Ok(spans)
    }

    async fn read_spans(
        &self,
        project: &Project,
        columns: &str,
        trace_ids: &[TraceId],
        starts: TimeRange,
    ) -> Result<LoadedSpans> {
        let sql = Sql::new(format!(
            "SELECT trace_id, span_id, start, end, received_at, detail, {columns} FROM spans PREWHERE"
        ))
        .append(starts.of_project(project))
        .then("AND")
        .append(Sql::trace_in(trace_ids));
        let rows: Vec<SpanRow> = self.database.fetch_all(sql).await?;
        let pages = self
            .contents
            .pages(project, rows.iter().flat_map(|row| paged::page_hashes(&row.prompt)).collect())
            .await?;
        compute(move || {
            let read = |row: SpanRow| {
                Ok(Span {
                    trace_id: TraceId(row.trace_id),
                    span_id: span_id_of(row.span_id),
                    start: Timestamp(row.start),
                    end: Timestamp(row.end),
                    received_at: Timestamp(row.received_at),
                    attributes: row.attribute_keys.into_iter().zip(row.attribute_values).collect(),
                    prompt: pages.prompt(&row.prompt)?,
                    ..rmp_serde::from_slice(&row.detail)?
                })
            };
            let spans = rows.into_iter().map(read).collect::<Result<_>>()?;
            let mut loaded = LoadedSpans { spans, pages: pages.hashes().collect() };
            // Cheaper than FINAL.
            loaded.sort_and_drop_copies();
            Ok(loaded)
        })
        .await
    }

    /// Spans and log records as they were received, in order of trace and start. With `span_ids`, only those.
    pub async fn raw(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        span_ids: Option<&[SpanId]>,
    ) -> Result<Vec<RawSpan>> {
        let chosen =
            span_ids.map(|ids| Sql::new("AND span_id IN ?").bind_all(ids.iter().copied().map(span_number)));
        self.raw_where(project, trace_ids, chosen.unwrap_or_default()).await
    }

    /// `condition` is empty or begins with `AND`.
    pub(crate) async fn raw_where(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        condition: Sql,
    ) -> Result<Vec<RawSpan>> {
        let Some(starts) = self.bounds.of_traces(project, trace_ids).await? else { return Ok(Vec::new()) };
        let sql = Sql::new("SELECT raw FROM (SELECT trace_id, span_id, start, raw FROM spans PREWHERE")
            .append(starts.of_project(project))
            .then("AND")
            .append(Sql::trace_in(trace_ids))
            .append(condition);
        let sql = sql.then("WHERE notEmpty(raw) ORDER BY end DESC, received_at DESC LIMIT 1 BY trace_id, span_id) ORDER BY trace_id, start, span_id");
        let rows: Vec<RawRow> = self.database.fetch_all(sql).await?;
        let pages = self
            .contents
            .pages(project, rows.iter().flat_map(|row| paged::page_hashes(&row.raw)).collect())
            .await?;
        let (packed, wanted) = compute(move || {
            let packed: Vec<Vec<u8>> =
                rows.iter().filter_map(|row| pages.join(&row.raw).transpose()).collect::<Result<_>>()?;
            let wanted = WantedTexts::default();
            packed.iter().try_for_each(|span| read_raw(span, &wanted).map(drop))?;
            Ok((packed, wanted.0.into_inner()))
        })
        .await?;
        let texts = self.contents.texts(project, wanted).await?;
        compute(move || packed.iter().map(|span| read_raw(span, &texts)).collect()).await
    }
}
