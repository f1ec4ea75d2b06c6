//! Turns what a pass made into rows. A row that is as it was is left out, and one that is no longer produced gets a
//! tombstone.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use spanledger_model::{
    Call, CallRef, ContentHash, Event, EventKind, MaybeBoxed, Origin, Position, Project, Span, Timestamp,
    Totals, Trace, TraceId, TraceLedger,
};

use super::messages::SeenMessages;
use super::parts::{Facets, PartSummary};
use super::rows::{ByTable, CallItem, EventItem, FindingItem, Row, RowKey, Rows, TraceItem};
use super::{DuplicateKeys, StoredPart, StoredRows};
use crate::codec::paged::PageSink;
use crate::codec::{blob, prompt, segment_parts};
use crate::spans::span_number;
use crate::{LoadedSpans, Result, TimeRange};

/// What a pass made of one project's traces, whose earlier rows are in `stored`.
pub struct Settlement {
    pub project: Project,
    pub stored: StoredRows,
    pub spans: LoadedSpans,
    /// Of whole traces and of parts.
    pub ledgers: Vec<TraceLedger>,
    pub divided: Vec<DividedTrace>,
    /// The calls that had no earlier prompt in their own session to be compared with.
    pub first_calls: HashSet<CallRef>,
}

/// A large trace, of which some parts are among the ledgers.
pub struct DividedTrace {
    pub trace_id: TraceId,
    /// Of all its spans.
    pub starts: TimeRange,
    pub other_parts: Vec<StoredPart>,
    /// The stored parts that its spans no longer make.
    pub gone_parts: Vec<Position>,
    /// The new rows must count as settled after this.
    pub settled_after: Timestamp,
}

impl Settlement {
    /// Adds the rows to write, and the keys of those to delete.
    pub(super) fn add_rows<'a>(&'a self, all: &mut Rows<'a>) -> Result<()> {
        let mut spans_of: HashMap<TraceId, Vec<&Span>> = HashMap::default();
        for span in self.spans.spans.iter().filter(|span| span.origin != Origin::LogDetail) {
            spans_of.entry(span.trace_id).or_default().push(span);
        }
        let mut rows = Rows::default();
        rows.calls.reserve(self.ledgers.iter().map(|ledger| ledger.calls.len().max(1)).sum());
        rows.events.reserve(self.ledgers.iter().map(|ledger| ledger.events.len()).sum());
        for ledger in &self.ledgers {
            let spans = spans_of.get(&ledger.trace.trace_id).into_iter().flatten();
            let spans: Vec<&Span> = spans.filter(|span| ledger.holds(span.position())).copied().collect();
            self.add_ledger(ledger, &spans, &mut rows)?;
        }
        for divided in &self.divided {
            self.add_divided(divided, &mut rows)?;
        }
        let ByTable { traces, calls, events, findings } = &self.stored.digests;
        let of_project = |keys: Vec<RowKey>| keys.into_iter().map(|key| (&self.project, key));
        all.gone.traces.extend(of_project(move_changed(rows.traces, traces, &mut all.traces)));
        all.gone.calls.extend(of_project(move_changed(rows.calls, calls, &mut all.calls)));
        all.gone.events.extend(of_project(move_changed(rows.events, events, &mut all.events)));
        all.gone.findings.extend(of_project(move_changed(rows.findings, findings, &mut all.findings)));
        all.parts.extend(rows.parts);
        all.gone_parts.extend(rows.gone_parts);
        Ok(())
    }

    fn add_ledger<'a>(&'a self, ledger: &'a TraceLedger, spans: &[&Span], rows: &mut Rows<'a>) -> Result<()> {
        let trace = &ledger.trace;
        let maker = RowMaker::new(&self.project, trace);
        let (mut digests, mut seen_messages) = (Vec::new(), SeenMessages::default());
        let mut pages = StoredPages { project: &self.project, hashes: &self.spans.pages };
        let placeholder =
            ledger.calls.is_empty().then(|| MaybeBoxed::Boxed(placeholder(ledger, spans).into()));
        let shares = shares(ledger, spans).into_iter().zip(tool_calls_by_owner(ledger));
        for (call, (totals, tool_calls)) in
            ledger.calls.iter().map(MaybeBoxed::Borrowed).chain(placeholder).zip(shares)
        {
            let compared_start = call.cache.compared_with.map_or(Timestamp::MIN, |earlier| earlier.start);
            let open_since =
                if self.first_calls.contains(&call.reference()) { compared_start } else { Timestamp::MAX };
            let prompt = prompt::write(&call.prompt, &mut pages)?;
            let tools: Vec<_> = tool_calls.iter().map(|event| (&event.name, &event.mcp_server)).collect();
            let messages = seen_messages.take_new(&call);
            let outside_detail = (
                totals,
                tools,
                open_since,
                serde_bytes::Bytes::new(&prompt),
                &call.attributes,
                &call.segments,
                &messages,
            );
            let row = maker.row((call.start, call.end), span_number(call.id), &*call, &outside_detail)?;
            digests.push(row.digest);
            rows.calls.push(row.with(CallItem {
                totals,
                tool_calls,
                duplicate_keys: DuplicateKeys::of(&self.project, &call),
                open_since,
                prompt,
                messages,
                segment_parts: segment_parts::write(&call.segments),
                call,
            }));
        }
        // The parts of a trace may share an instant, so each numbers its rows in a range of its own.
        let first = ledger.part.as_ref().map(|part| part.first);
        let first_row_id =
            first.map_or(0, |first| crate::bounds::stable_key(&self.project, &[&first.span_id.0]) << 20);
        for (row_id, event) in (first_row_id..).zip(&ledger.events) {
            let row = maker.row((event.start, event.end), row_id, event, &trace.context)?;
            digests.push(row.digest);
            rows.events.push(row.with(EventItem { context: &trace.context, event }));
        }
        for (row_id, finding) in (first_row_id..).zip(&ledger.findings) {
            let span_id = first
                .filter(|first| first.start == finding.start)
                .map_or(0, |first| span_number(first.span_id));
            let row = maker.row((finding.start, finding.start), row_id, finding, &trace.context)?;
            digests.push(row.digest);
            rows.findings.push(row.with(FindingItem { context: &trace.context, finding, span_id }));
        }
        match &ledger.part {
            Some(part) => {
                let row = maker.row(
                    (part.first.start, part.first.start),
                    span_number(part.first.span_id),
                    &PartSummary::of(ledger),
                    &(),
                )?;
                rows.parts.push(Row { digest: part.digest, ..row });
            }
            None => {
                // The trace's columns list what its calls, events and findings hold.
                let row = maker.row((trace.start, trace.end), 0, trace, &(trace.received_at, digests))?;
                rows.traces.push(
                    row.with(TraceItem { trace: MaybeBoxed::Borrowed(trace), facets: Facets::of(ledger) }),
                );
            }
        }
        Ok(())
    }

    fn add_divided<'a>(&'a self, divided: &DividedTrace, rows: &mut Rows<'a>) -> Result<()> {
        let settled = || self.ledgers.iter().filter(|ledger| ledger.trace.trace_id == divided.trace_id);
        let Some(newest) = settled().next() else { return Ok(()) };
        let new_parts =
            settled().filter_map(|ledger| Some((ledger.part.as_ref()?.first, PartSummary::of(ledger))));
        let mut parts: Vec<_> = divided
            .other_parts
            .iter()
            .map(|part| (part.first, part.summary.clone()))
            .chain(new_parts)
            .collect();
        parts.sort_by_key(|(first, _)| *first);
        let (trace, facets) =
            PartSummary::join(&newest.trace, parts.into_iter().map(|(_, summary)| summary).collect());
        let row = RowMaker::new(&self.project, &trace).row(
            (trace.start, trace.end),
            0,
            &trace,
            &(trace.received_at, &facets),
        )?;
        rows.traces.push(row.with(TraceItem { trace: MaybeBoxed::Boxed(trace.into()), facets }));
        let key = |first: &Position| RowKey {
            start: first.start,
            trace_id: divided.trace_id,
            row_id: span_number(first.span_id),
        };
        rows.gone_parts.extend(divided.gone_parts.iter().map(|first| (&self.project, key(first))));
        Ok(())
    }
}

/// Returns the keys of the stored rows that are no longer produced.
fn move_changed<'a, Item>(
    rows: Vec<Row<'a, Item>>,
    stored: &HashMap<RowKey, u64>,
    changed: &mut Vec<Row<'a, Item>>,
) -> Vec<RowKey> {
    let mut gone = stored.clone();
    changed.reserve(rows.len());
    for row in rows {
        if gone.remove(&row.key) != Some(row.digest) {
            changed.push(row);
        }
    }
    gone.into_keys().collect()
}

struct RowMaker<'a> {
    project: &'a Project,
    trace_id: TraceId,
    session_key: Rc<str>,
}

impl<'a> RowMaker<'a> {
    fn new(project: &'a Project, trace: &Trace) -> Self {
        Self { project, trace_id: trace.trace_id, session_key: trace.session_key().into() }
    }

    /// `outside_detail` is whatever else the row's columns are made from.
    fn row(
        &self,
        (start, end): (Timestamp, Timestamp),
        row_id: u64,
        detail: &impl Serialize,
        outside_detail: &impl Serialize,
    ) -> Result<Row<'a, ()>> {
        let detail = blob::pack(detail)?;
        let mut bytes = Vec::with_capacity(2 * detail.capacity());
        bytes.extend(&detail);
        rmp_serde::encode::write(&mut bytes, &(end, &*self.session_key, outside_detail))?;
        let digest = crate::ingest::hash_prefix(ContentHash::of(self.project, &bytes));
        let key = RowKey { start, trace_id: self.trace_id, row_id };
        Ok(Row {
            project: self.project,
            key,
            end,
            digest,
            session_key: self.session_key.clone(),
            detail,
            item: (),
        })
    }
}

/// Holds the counts of a trace or a part with no call. It takes the model of a failed attempt, or of a call listed
/// elsewhere.
fn placeholder(ledger: &TraceLedger, spans: &[&Span]) -> Call {
    let facts = spans.iter().find_map(|span| span.model.as_deref());
    let position = ledger
        .part
        .as_ref()
        .map_or(Position { start: ledger.trace.start, ..Position::default() }, |part| part.first);
    Call {
        id: position.span_id,
        start: position.start,
        end: ledger.trace.end.max(position.start),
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
