//! Reads spans as they were received: to show and export them, and to read them again with newer dialects.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use spanledger_model::{ContentHash, Project, RawSpan, Record, Span, SpanId, TextSource, Timestamp, TraceId};

use super::{SpanRow, Spans, WHOLE, span_id_of, span_number};
use crate::codec::{paged, read_raw};
use crate::sql::Sql;
use crate::{Result, TimeRange, compute};

const STALE_SPANS_PER_BATCH: usize = 1000;
/// An agent's spans repeat their history, so they can be far larger unpacked than stored.
const STALE_TEXT_BYTES_PER_BATCH: usize = 24 << 20;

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

/// The last span of a walk through a project, a day at a time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SpanCursor {
    day: u16,
    last: Option<(TraceId, SpanId)>,
}

pub struct StaleSpans {
    /// Without those whose raw form or texts are gone or unreadable.
    pub records: Vec<Record>,
    /// How many were passed, those included.
    pub passed: u64,
    /// `None` at the end.
    pub next: Option<SpanCursor>,
}

#[derive(clickhouse::Row, Deserialize)]
struct StaleRow {
    project: String,
    trace_id: [u8; 16],
    span_id: u64,
    start: i64,
    end: i64,
    received_at: i64,
    revision: u16,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
    attribute_keys: Vec<String>,
    attribute_values: Vec<String>,
    #[serde(with = "serde_bytes")]
    prompt: Vec<u8>,
    #[serde(with = "serde_bytes")]
    raw: Vec<u8>,
}

/// A span whose raw form names texts that are yet to be fetched.
struct Packed {
    span: Span,
    raw: Vec<u8>,
    texts: HashSet<ContentHash>,
}

impl Spans {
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
        self.raw_within(project, trace_ids, starts, condition).await
    }

    pub(crate) async fn raw_within(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        starts: TimeRange,
        condition: Sql,
    ) -> Result<Vec<RawSpan>> {
        let sql = Sql::new("SELECT raw FROM (SELECT trace_id, span_id, start, raw FROM spans PREWHERE")
            .append(starts.of_project(project))
            .then("AND")
            .append(Sql::trace_in(trace_ids))
            .append(condition);
        let sql = sql.then("WHERE notEmpty(raw) ORDER BY end DESC, received_at DESC, revision DESC LIMIT 1 BY trace_id, span_id) ORDER BY trace_id, start, span_id");
        let rows: Vec<RawRow> = self.database.fetch_all(sql).await?;
        let pages = self
            .contents
            .pages(
                std::slice::from_ref(project),
                rows.iter().flat_map(|row| paged::page_hashes(&row.raw)).collect(),
            )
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

    /// The next spans that older dialects read.
    pub async fn stale(&self, project: &Project, revision: u16, cursor: SpanCursor) -> Result<StaleSpans> {
        let day = TimeRange {
            first: Timestamp::start_of_day(cursor.day),
            last: Timestamp(Timestamp::start_of_day(cursor.day + 1).0 - 1),
        };
        let mut sql = Sql::new(format!("SELECT project, trace_id, span_id, start, end, received_at, revision, detail, {WHOLE}, raw FROM spans FINAL WHERE"))
            .append(day.of_project(project));
        if let Some((trace_id, span_id)) = cursor.last {
            sql = sql
                .then("AND trace_id >= toFixedString(unhex(?), 16) AND (trace_id > toFixedString(unhex(?), 16) OR span_id > ?)")
                .bind(trace_id.to_string())
                .bind(trace_id.to_string())
                .bind(span_number(span_id));
        }
        let sql = sql.then("AND revision < ? ORDER BY trace_id, span_id LIMIT ? SETTINGS max_threads = 1, max_block_size = 1024");
        let rows: Vec<StaleRow> =
            self.database.fetch_all(sql.bind(u64::from(revision)).bind(STALE_SPANS_PER_BATCH)).await?;
        if rows.is_empty() {
            let later =
                Sql::new("SELECT min(start) FROM spans WHERE project = ? AND start > ? HAVING count() > 0");
            let first: Option<i64> = self.database.fetch_all(later.bind(project).bind(day.last)).await?.pop();
            let next = first.map(|start| SpanCursor { day: Timestamp(start).day(), last: None });
            return Ok(StaleSpans { records: Vec::new(), passed: 0, next });
        }
        let wanted =
            rows.iter().flat_map(|row| paged::page_hashes(&row.prompt).chain(paged::page_hashes(&row.raw)));
        let pages = self.contents.pages(std::slice::from_ref(project), wanted.collect()).await?;
        let (packed, passed, last) = compute(move || {
            let (mut packed, mut passed, mut last, mut bytes) = (Vec::new(), 0, None, 0);
            for row in rows {
                if bytes >= STALE_TEXT_BYTES_PER_BATCH {
                    break;
                }
                (passed, last) = (passed + 1, Some((TraceId(row.trace_id), span_id_of(row.span_id))));
                if let Ok(Some(span)) = row.unpack(&pages) {
                    let blocks = span.span.prompt.iter().chain(&span.span.reply).map(|block| block.text);
                    bytes += span.raw.len()
                        + blocks
                            .chain(span.span.input)
                            .chain(span.span.output)
                            .map(|text| text.bytes as usize)
                            .sum::<usize>();
                    packed.push(span);
                }
            }
            Ok((packed, passed, last))
        })
        .await?;
        let wanted: HashSet<ContentHash> = packed.iter().flat_map(|span| &span.texts).copied().collect();
        let texts = self.contents.texts(project, wanted).await?;
        let records = compute(move || {
            let whole =
                packed.into_iter().filter(|span| span.texts.iter().all(|hash| texts.contains_key(hash)));
            Ok(whole
                .filter_map(|span| Some(Record { raw: read_raw(&span.raw, &texts).ok()?, span: span.span }))
                .collect())
        });
        Ok(StaleSpans { records: records.await?, passed, next: Some(SpanCursor { last, ..cursor }) })
    }
}

impl StaleRow {
    /// `None` where the raw form has expired.
    fn unpack(self, pages: &crate::contents::Pages) -> Result<Option<Packed>> {
        let Self {
            project,
            trace_id,
            span_id,
            start,
            end,
            received_at,
            revision,
            detail,
            attribute_keys,
            attribute_values,
            prompt,
            raw,
        } = self;
        let Some(raw) = pages.join(&raw)?.filter(|raw| !raw.is_empty()) else { return Ok(None) };
        let span = SpanRow {
            project,
            trace_id,
            span_id,
            start,
            end,
            received_at,
            revision,
            detail,
            attribute_keys,
            attribute_values,
            prompt,
        }
        .read(pages)?;
        let wanted = WantedTexts::default();
        read_raw(&raw, &wanted)?;
        let mut texts = wanted.0.into_inner();
        // A project that keeps no content has their hashes in the span, and nothing in its raw form.
        texts.extend(span.text_hashes());
        Ok(Some(Packed { span, raw, texts }))
    }
}
