//! Reads the spans of given traces.

mod outlines;
mod raw;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
pub use outlines::TraceSize;
pub use raw::{SpanCursor, StaleSpans};
use serde::Deserialize;
use spanledger_model::{ContentHash, Project, Span, SpanId, SpanOutline, Timestamp, TraceId};

use crate::area::{Area, read_project};
use crate::codec::{blob, paged};
use crate::connection::Database;
use crate::contents::Pages;
use crate::sql::Sql;
use crate::{Bounds, Contents, Result, TimeRange, TraceKey, compute};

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
    /// A span is large, so they are moved only once.
    pub(crate) fn joined(parts: Vec<Self>) -> Self {
        let spans = Vec::with_capacity(parts.iter().map(|part| part.spans.len()).sum());
        let mut all = Self { spans, ..Self::default() };
        for part in parts {
            all.spans.extend(part.spans);
            all.pages.extend(part.pages);
        }
        all
    }

    pub fn extend(&mut self, other: Self) {
        if self.spans.is_empty() {
            self.spans = other.spans;
        } else {
            self.spans.extend(other.spans);
        }
        self.pages.extend(other.pages);
    }

    /// Makes the same choice among copies of a span as the table's merges do. Of equal ones, the first stays.
    pub fn sort_and_drop_copies(&mut self) {
        self.spans
            .sort_by_cached_key(|span| (span.trace_id, span.span_id, Reverse((span.end, span.received_at))));
        self.spans.dedup_by_key(|span| (span.trace_id, span.span_id));
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct SpanRow {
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
}

/// Stored spans, by trace.
#[derive(Clone)]
pub struct Spans {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) contents: Contents,
}

const WHOLE: &str = "attribute_keys, attribute_values, prompt";
const THIN: &str =
    "emptyArrayString() AS attribute_keys, emptyArrayString() AS attribute_values, '' AS prompt";

impl SpanRow {
    fn read(self, pages: &Pages) -> Result<Span> {
        Ok(Span {
            trace_id: TraceId(self.trace_id),
            span_id: span_id_of(self.span_id),
            start: Timestamp(self.start),
            end: Timestamp(self.end),
            received_at: Timestamp(self.received_at),
            attributes: self.attribute_keys.into_iter().zip(self.attribute_values).collect(),
            prompt: pages.prompt(&self.prompt)?,
            ..blob::unpack(&self.detail)?
        })
    }
}

fn select_spans(columns: &str) -> Sql {
    Sql::new(format!(
        "SELECT project, trace_id, span_id, start, end, received_at, revision, detail, {columns} FROM spans"
    ))
}

impl Spans {
    /// At least the spans of each trace that start within its range.
    pub async fn whole(&self, traces: &[(&TraceKey, TimeRange)]) -> Result<BTreeMap<Project, LoadedSpans>> {
        let Some(area) = Area::of(traces.iter().map(|(key, starts)| (&key.project, *starts))) else {
            return Ok(BTreeMap::new());
        };
        self.read_spans(WHOLE, &area, TraceKey::condition(traces.iter().map(|(key, _)| *key))).await
    }

    /// Those of the spans that are still there.
    pub async fn chosen(&self, trace: &TraceKey, spans: &[SpanOutline]) -> Result<LoadedSpans> {
        let Some(area) =
            Area::of(spans.iter().map(|span| (&trace.project, TimeRange::at(span.position.start))))
        else {
            return Ok(LoadedSpans::default());
        };
        let ids: Vec<u64> = spans.iter().map(|span| span_number(span.position.span_id)).collect();
        let keys = TraceKey::condition([trace]).then("AND").append(Sql::number_in("span_id", &ids));
        Ok(self.read_spans(WHOLE, &area, keys).await?.into_values().next().unwrap_or_default())
    }

    /// Without prompts and attributes, in order of start. Log details are included: see `Span::origin`.
    pub async fn thin(&self, project: &Project, trace_ids: &[TraceId]) -> Result<Vec<Span>> {
        let starts = self.bounds.of_traces(project, trace_ids).await?;
        let Some(area) = Area::of(starts.map(|starts| (project, starts))) else { return Ok(Vec::new()) };
        let loaded = self.read_spans(THIN, &area, Sql::trace_in(trace_ids)).await?;
        let mut spans = loaded.into_values().next().unwrap_or_default().spans;
        spans.sort_by_key(|span| (span.start, Reverse(span.end), span.span_id));
        Ok(spans)
    }

    async fn read_spans(
        &self,
        columns: &str,
        area: &Area,
        keys: Sql,
    ) -> Result<BTreeMap<Project, LoadedSpans>> {
        let sql = select_spans(columns).then("PREWHERE").append(area.condition()).then("AND").append(keys);
        let mut rows: Vec<SpanRow> = self.database.fetch_all(sql).await?;
        let pages = self
            .contents
            .pages(&area.projects, rows.iter().flat_map(|row| paged::page_hashes(&row.prompt)).collect())
            .await?;
        compute(move || {
            rows.sort_by_key(|row| Reverse(row.revision));
            let mut by_name: BTreeMap<String, LoadedSpans> = BTreeMap::new();
            for mut row in rows {
                let loaded = by_name.entry(std::mem::take(&mut row.project)).or_default();
                loaded.pages.extend(paged::page_hashes(&row.prompt).filter(|hash| pages.has(*hash)));
                loaded.spans.push(row.read(&pages)?);
            }
            let mut by_project = BTreeMap::new();
            for (name, mut loaded) in by_name {
                // Cheaper than FINAL.
                loaded.sort_and_drop_copies();
                by_project.insert(read_project(&name)?, loaded);
            }
            Ok(by_project)
        })
        .await
    }
}
