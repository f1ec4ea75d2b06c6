//! How large traces are, and the outlines of their spans.

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use spanledger_model::{Context, Position, Span, SpanOutline, Timestamp, Traits};

use super::{SpanRow, Spans, THIN, select_spans, span_id_of};
use crate::area::Area;
use crate::contents::Pages;
use crate::sql::Sql;
use crate::{Result, TimeRange, TraceKey, compute};

const SPANS_PER_PAGE: usize = 20_000;

/// Copies of a span count too.
#[derive(Clone, Copy, Debug, Default)]
pub struct TraceSize {
    pub spans: u64,
    pub weight: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct SizeRow {
    project: String,
    trace_id: [u8; 16],
    spans: u64,
    total_weight: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct OutlineRow {
    span_id: u64,
    parent_span_id: u64,
    start: i64,
    end: i64,
    received_at: i64,
    revision: u16,
    weight: u32,
    traits: u16,
    response_key: u32,
    usage_key: u32,
    source_key: u32,
}

impl From<OutlineRow> for SpanOutline {
    fn from(row: OutlineRow) -> Self {
        Self {
            position: Position { start: Timestamp(row.start), span_id: span_id_of(row.span_id) },
            parent_span_id: (row.parent_span_id != 0).then(|| span_id_of(row.parent_span_id)),
            end: Timestamp(row.end),
            received_at: Timestamp(row.received_at),
            revision: row.revision,
            weight: row.weight,
            traits: Traits(row.traits),
            response_key: row.response_key,
            usage_key: row.usage_key,
            source_key: row.source_key,
        }
    }
}

fn of_trace(trace: &TraceKey, starts: TimeRange) -> Sql {
    starts.of_project(&trace.project).then("AND").append(Sql::trace_in([&trace.trace_id]))
}

impl Spans {
    /// A trace with no span is left out.
    pub async fn sizes(&self, traces: &[(&TraceKey, TimeRange)]) -> Result<HashMap<TraceKey, TraceSize>> {
        let Some(area) = Area::of(traces.iter().map(|(key, starts)| (&key.project, *starts))) else {
            return Ok(HashMap::default());
        };
        let sql = Sql::new(
            "SELECT project, trace_id, count() AS spans, sum(weight) AS total_weight FROM spans PREWHERE",
        )
        .append(area.condition())
        .then("AND")
        .append(TraceKey::condition(traces.iter().map(|(key, _)| *key)))
        .then("GROUP BY project, trace_id");
        let size = |row: SizeRow| {
            Ok((
                TraceKey::read(&row.project, row.trace_id)?,
                TraceSize { spans: row.spans, weight: row.total_weight },
            ))
        };
        self.database.fetch_all(sql).await?.into_iter().map(size).collect()
    }

    /// Up to `limit` of those that start within `starts`, copies included, in no order.
    pub async fn outlines(
        &self,
        trace: &TraceKey,
        starts: TimeRange,
        limit: usize,
    ) -> Result<Vec<SpanOutline>> {
        let sql = Sql::new(
            "SELECT span_id, parent_span_id, start, end, received_at, revision, weight, traits, response_key, usage_key, source_key
             FROM spans PREWHERE",
        );
        let rows: Vec<OutlineRow> =
            self.database.fetch_all(sql.append(of_trace(trace, starts)).then("LIMIT ?").bind(limit)).await?;
        let mut outlines: Vec<SpanOutline> = rows.into_iter().map(Into::into).collect();
        // Format 1 stored no outlines.
        let weights: HashMap<_, _> = outlines
            .extract_if(.., |outline| outline.revision == 0)
            .map(|old| (old.position.span_id, old.weight))
            .collect();
        let mut after = (!weights.is_empty()).then_some(0);
        while let Some(first) = after {
            let spans;
            (spans, after) =
                self.page_of_spans(of_trace(trace, starts).then("AND revision = 0"), first).await?;
            for span in spans {
                let outline = SpanOutline::of(&trace.project, &span?, 0);
                outlines.push(SpanOutline {
                    weight: weights.get(&outline.position.span_id).copied().unwrap_or(1),
                    ..outline
                });
            }
        }
        Ok(outlines)
    }

    /// The sessions and the users that a trace's readable spans name.
    pub(crate) async fn identities(
        &self,
        trace: &TraceKey,
        starts: TimeRange,
    ) -> Result<HashSet<(Option<String>, Option<String>)>> {
        let (mut identities, mut after) = (HashSet::default(), Some(0));
        while let Some(first) = after {
            let spans;
            (spans, after) = self.page_of_spans(of_trace(trace, starts), first).await?;
            let contexts = spans.into_iter().flatten().map(|span| span.context);
            identities.extend(contexts.map(|Context { session_id, user_id, .. }| (session_id, user_id)));
        }
        Ok(identities)
    }

    /// Thin spans from the id `first` on, and the id at which the next page begins.
    async fn page_of_spans(&self, keys: Sql, first: u64) -> Result<(Vec<Result<Span>>, Option<u64>)> {
        let sql = select_spans(THIN)
            .then("PREWHERE")
            .append(keys)
            .then("AND span_id >= ? ORDER BY span_id LIMIT ? WITH TIES");
        let rows: Vec<SpanRow> = self.database.fetch_all(sql.bind(first).bind(SPANS_PER_PAGE)).await?;
        let next =
            rows.last().filter(|_| rows.len() >= SPANS_PER_PAGE).and_then(|row| row.span_id.checked_add(1));
        compute(move || Ok((rows.into_iter().map(|row| row.read(&Pages::default())).collect(), next))).await
    }
}
