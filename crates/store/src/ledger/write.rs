//! Replaces the ledger rows of some traces. A row that is as it was is not written, and one that is no longer produced
//! gets a tombstone.

use std::sync::Arc;

use arrow_array::RecordBatch;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use spanledger_model::{
    Call, CallRef, ContentHash, Context, Event, EventKind, Origin, Project, Span, Timestamp, Totals, Trace,
    TraceId, TraceLedger,
};

use super::neighbours::DuplicateKeys;
use super::rows::{CallItem, Row, RowKey, Stamp};
use crate::codec::paged::PageSink;
use crate::codec::{prompt, segment_parts};
use crate::connection::Database;
use crate::fresh::FreshSpans;
use crate::spans::span_number;
use crate::sql::Sql;
use crate::{Bounds, LoadedSpans, Measures, Result, TimeRange, bounds, compute};

/// One value for each ledger table.
#[derive(Default)]
struct ByTable<T> {
    traces: T,
    calls: T,
    events: T,
    findings: T,
}

/// What to write to one table.
struct TableChange {
    rows: RecordBatch,
    tombstones: RecordBatch,
}

/// The rows that earlier passes wrote for some traces.
#[derive(Default)]
pub struct StoredRows {
    /// The digest of each live row.
    digests: ByTable<HashMap<RowKey, u64>>,
    newest_version: i64,
    pub linked_traces: Vec<TraceId>,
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

/// What a pass made of the traces whose rows are in `stored`.
pub struct Settlement {
    pub project: Project,
    pub stored: StoredRows,
    pub spans: LoadedSpans,
    pub ledgers: Vec<TraceLedger>,
    /// The calls that had no earlier prompt in their own session to be compared with.
    pub first_calls: HashSet<CallRef>,
}

#[derive(clickhouse::Row, Deserialize)]
struct StoredRow {
    source: String,
    start: i64,
    trace_id: [u8; 16],
    row_id: u64,
    version: i64,
    deleted: u8,
    digest: u64,
    #[serde(with = "serde_bytes")]
    trace: Vec<u8>,
}

/// Replaces ledger rows.
#[derive(Clone)]
pub struct Settling {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) measures: Measures,
    pub(crate) fresh: Arc<FreshSpans>,
}

impl Settling {
    pub async fn stored_rows(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        starts: TimeRange,
    ) -> Result<StoredRows> {
        let selects = ["traces", "calls", "events", "findings"].map(|table| {
            let trace = if table == "traces" { "detail" } else { "''" };
            Sql::new(format!(
                "SELECT '{table}' AS source, start, trace_id, row_id, version, deleted, digest, {trace} AS trace FROM {table} PREWHERE"
            ))
            .append(starts.of_project(project))
            .then("AND")
            .append(Sql::trace_in(trace_ids))
        });
        let mut rows: Vec<StoredRow> = self.database.fetch_all(Sql::join(selects, "UNION ALL")).await?;
        rows.sort_by_key(|row| row.version);
        let mut stored =
            StoredRows { newest_version: rows.last().map_or(0, |row| row.version), ..StoredRows::default() };
        for row in rows {
            let key =
                RowKey { start: Timestamp(row.start), trace_id: TraceId(row.trace_id), row_id: row.row_id };
            let digests = match row.source.as_str() {
                "traces" => &mut stored.digests.traces,
                "calls" => &mut stored.digests.calls,
                "events" => &mut stored.digests.events,
                _ => &mut stored.digests.findings,
            };
            if row.deleted == 1 {
                digests.remove(&key);
                continue;
            }
            digests.insert(key, row.digest);
            if !row.trace.is_empty() {
                stored.linked_traces.extend(rmp_serde::from_slice::<Trace>(&row.trace)?.linked_traces);
            }
        }
        Ok(stored)
    }

    pub async fn write_settlement(&self, settlement: Settlement) -> Result<()> {
        let project = settlement.project.clone();
        let (bounds, tables, settlement) =
            compute(move || Ok((bounds_of(&settlement), changed_rows(&settlement)?, settlement))).await?;
        // Freeing it takes a tenth of a pass, which the writes need not wait for.
        drop(spanledger_cpu::compute(move || drop(settlement)));
        // First, so that a pass that is cut short leaves no row that the next one cannot find.
        let _settling = self.measures.settling.read().await;
        tokio::try_join!(
            self.bounds.widen(&bounds),
            self.measures.count_writes(&project, [&tables.calls.rows, &tables.calls.tombstones])
        )?;
        tokio::try_join!(
            self.write_table("traces", &tables.traces),
            self.write_table("calls", &tables.calls),
            self.write_table("events", &tables.events),
            self.write_table("findings", &tables.findings),
        )?;
        Ok(())
    }

    async fn write_table(&self, table: &str, change: &TableChange) -> Result<()> {
        self.database.insert(table, &change.tombstones).await?;
        self.database.insert(table, &change.rows).await
    }
}

fn bounds_of(settlement: &Settlement) -> Vec<(u64, TimeRange)> {
    let mut of_traces: HashMap<TraceId, TimeRange> = HashMap::default();
    let span_starts = settlement.spans.spans.iter().map(|span| (span.trace_id, span.start));
    let row_starts = settlement.ledgers.iter().flat_map(|ledger| {
        let starts = ledger
            .events
            .iter()
            .map(|event| event.start)
            .chain(ledger.findings.iter().map(|finding| finding.start));
        starts.chain([ledger.trace.start]).map(|start| (ledger.trace.trace_id, start))
    });
    for (trace_id, start) in span_starts.chain(row_starts) {
        let range = of_traces.entry(trace_id).or_insert(TimeRange::at(start));
        *range = range.union(TimeRange::at(start));
    }
    let project = &settlement.project;
    let of_sessions = settlement.ledgers.iter().filter_map(|ledger| {
        let session_id = ledger.trace.context.session_id.as_ref()?;
        Some((bounds::session_key(project, session_id), *of_traces.get(&ledger.trace.trace_id)?))
    });
    of_traces
        .iter()
        .map(|(trace_id, range)| (bounds::trace_key(project, *trace_id), *range))
        .chain(of_sessions)
        .collect()
}

fn changed_rows(settlement: &Settlement) -> Result<ByTable<TableChange>> {
    let Settlement { project, stored, spans, ledgers, first_calls } = settlement;
    let mut spans_of: HashMap<TraceId, Vec<&Span>> = HashMap::default();
    for span in spans.spans.iter().filter(|span| span.origin != Origin::LogDetail) {
        spans_of.entry(span.trace_id).or_default().push(span);
    }
    let spans_of = |ledger: &TraceLedger| spans_of.get(&ledger.trace.trace_id).map_or(&[][..], Vec::as_slice);
    let session_keys: Vec<String> = ledgers.iter().map(|ledger| ledger.trace.session_key()).collect();
    let placeholders: Vec<Option<Call>> = ledgers
        .iter()
        .map(|ledger| ledger.calls.is_empty().then(|| placeholder(ledger, spans_of(ledger))))
        .collect();

    let mut pages = StoredPages { project, hashes: &spans.pages };
    let (mut traces, mut calls, mut events, mut findings) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for ((ledger, session_key), placeholder) in ledgers.iter().zip(&session_keys).zip(&placeholders) {
        let trace = &ledger.trace;
        let maker = RowMaker { project, trace_id: trace.trace_id, session_key, context: &trace.context };
        let (first_call, first_event, first_finding) = (calls.len(), events.len(), findings.len());
        let shares = shares(ledger, spans_of(ledger)).into_iter().zip(tool_calls_by_owner(ledger));
        for (call, (totals, tool_calls)) in ledger.calls.iter().chain(placeholder).zip(shares) {
            let compared_start = call.cache.compared_with.map_or(Timestamp::MIN, |earlier| earlier.start);
            let open_since =
                if first_calls.contains(&call.reference()) { compared_start } else { Timestamp::MAX };
            let prompt = prompt::write(&call.prompt, &mut pages)?;
            let tools: Vec<_> = tool_calls.iter().map(|event| (&event.name, &event.mcp_server)).collect();
            let prompt_bytes = serde_bytes::ByteBuf::from(prompt.clone());
            let outside_detail = (totals, tools, open_since, prompt_bytes, &call.attributes, &call.segments);
            let item = CallItem {
                call,
                totals,
                tool_calls,
                duplicate_keys: DuplicateKeys::of(project, call),
                open_since,
                prompt,
                segment_parts: segment_parts::write(&call.segments),
            };
            let maker = RowMaker { context: &call.context, ..maker };
            calls.push(maker.row(
                (call.start, call.end),
                span_number(call.id),
                call,
                &outside_detail,
                item,
            )?);
        }
        for (position, event) in (0..).zip(&ledger.events) {
            events.push(maker.row((event.start, event.end), position, event, &trace.context, event)?);
        }
        for (position, finding) in (0..).zip(&ledger.findings) {
            findings.push(maker.row(
                (finding.start, finding.start),
                position,
                finding,
                &trace.context,
                finding,
            )?);
        }
        // The trace's columns list what its calls, events and findings hold.
        let parts = (
            digests(&calls[first_call..]),
            digests(&events[first_event..]),
            digests(&findings[first_finding..]),
        );
        traces.push(maker.row((trace.start, trace.end), 0, trace, &(trace.received_at, parts), ledger)?);
    }

    let stamp = Stamp { project, version: Timestamp::now().0.max(stored.newest_version + 1) };
    let gone_traces = keep_changed(&mut traces, &stored.digests.traces);
    let gone_calls = keep_changed(&mut calls, &stored.digests.calls);
    let gone_events = keep_changed(&mut events, &stored.digests.events);
    let gone_findings = keep_changed(&mut findings, &stored.digests.findings);
    Ok(ByTable {
        traces: TableChange { rows: stamp.traces(&traces)?, tombstones: stamp.tombstones(&gone_traces)? },
        calls: TableChange { rows: stamp.calls(&calls)?, tombstones: stamp.tombstones(&gone_calls)? },
        events: TableChange { rows: stamp.events(&events)?, tombstones: stamp.tombstones(&gone_events)? },
        findings: TableChange {
            rows: stamp.findings(&findings)?,
            tombstones: stamp.tombstones(&gone_findings)?,
        },
    })
}

fn digests<Item>(rows: &[Row<'_, Item>]) -> Vec<u64> {
    rows.iter().map(|row| row.digest).collect()
}

/// Returns the keys of the stored rows that are no longer produced.
fn keep_changed<Item>(rows: &mut Vec<Row<'_, Item>>, stored: &HashMap<RowKey, u64>) -> Vec<RowKey> {
    let mut gone = stored.clone();
    for row in rows.iter() {
        gone.remove(&row.key);
    }
    rows.retain(|row| stored.get(&row.key) != Some(&row.digest));
    gone.into_keys().collect()
}

#[derive(Clone, Copy)]
struct RowMaker<'a> {
    project: &'a Project,
    trace_id: TraceId,
    session_key: &'a str,
    context: &'a Context,
}

impl<'a> RowMaker<'a> {
    /// `outside_detail` is whatever else the row's columns are made from.
    fn row<Item>(
        self,
        (start, end): (Timestamp, Timestamp),
        row_id: u64,
        detail: &impl Serialize,
        outside_detail: &impl Serialize,
        item: Item,
    ) -> Result<Row<'a, Item>> {
        let mut bytes = Vec::with_capacity(1024);
        rmp_serde::encode::write_named(&mut bytes, detail)?;
        let detail = bytes.clone();
        rmp_serde::encode::write(&mut bytes, &(end, self.session_key, outside_detail))?;
        let digest = crate::ingest::hash_prefix(ContentHash::of(self.project, &bytes));
        let key = RowKey { start, trace_id: self.trace_id, row_id };
        Ok(Row { key, end, digest, session_key: self.session_key, context: self.context, detail, item })
    }
}

/// Holds the counts of a trace with no call. It takes the model of a failed attempt, or of a call listed elsewhere.
fn placeholder(ledger: &TraceLedger, spans: &[&Span]) -> Call {
    let facts = spans.iter().find_map(|span| span.model.as_deref());
    Call {
        start: ledger.trace.start,
        end: ledger.trace.end,
        context: ledger.trace.context.clone(),
        provider: facts.and_then(|facts| facts.provider.clone()),
        model: facts.and_then(|facts| facts.response_model.clone().or_else(|| facts.request_model.clone())),
        attributes: spans
            .iter()
            .min_by_key(|span| span.start)
            .map(|span| span.attributes.clone())
            .unwrap_or_default(),
        ..Call::default()
    }
}

/// Deals the trace's totals out to its calls: a span or event goes to the last call that began before it.
fn shares(ledger: &TraceLedger, spans: &[&Span]) -> Vec<Totals> {
    let mut shares: Vec<Totals> = ledger.calls.iter().map(Totals::of_call).collect();
    if shares.is_empty() {
        return vec![ledger.trace.totals];
    }
    for span in spans.iter().take(ledger.trace.totals.spans as usize) {
        shares[owner(ledger, span.start)].spans += 1;
    }
    for event in &ledger.events {
        shares[owner(ledger, event.start)] += event.totals();
    }
    shares
}

fn owner(ledger: &TraceLedger, start: Timestamp) -> usize {
    ledger.calls.partition_point(|call| call.start <= start).saturating_sub(1)
}

/// The tool calls of each of [`shares`].
fn tool_calls_by_owner(ledger: &TraceLedger) -> Vec<Vec<&Event>> {
    let mut tool_calls = vec![Vec::new(); ledger.calls.len().max(1)];
    for event in ledger.events.iter().filter(|event| event.kind == EventKind::ToolCall) {
        tool_calls[owner(ledger, event.start)].push(event);
    }
    tool_calls
}

/// Settling stores no content, so a call's prompt uses only the pages that its spans brought.
struct StoredPages<'a> {
    project: &'a Project,
    hashes: &'a HashSet<ContentHash>,
}

impl PageSink for StoredPages<'_> {
    fn page(&mut self, bytes: &[u8]) -> Option<ContentHash> {
        Some(ContentHash::of(self.project, bytes)).filter(|hash| self.hashes.contains(hash))
    }
}
