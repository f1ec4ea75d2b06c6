//! A trace as the rows of a waterfall, a page at a time.

mod outline;

use foldhash::{HashMap, HashSet};
use outline::{Node, outline};
use serde::{Deserialize, Serialize};
use spanledger_model::{
    ContentHash, EventKind, Money, Origin, Span, SpanId, SpanKind, Timestamp, Totals, TraceId,
};
use utoipa::{IntoParams, ToSchema};

use super::search::search_compiled;
use super::texts::{compile, find_in_texts};
use super::{Paging, Session};
use crate::{Reader, Result, wire};

const ROWS_PER_PAGE: usize = 300;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TreeQuery {
    /// Counted from one. By default, the page that holds `span`.
    pub page: Option<usize>,
    #[param(value_type = Option<String>)]
    pub span: Option<SpanId>,
    /// Only this span and those beneath it.
    #[param(value_type = Option<String>)]
    pub zoom: Option<SpanId>,
    /// Only the spans whose name, id, model, error or content holds this phrase.
    pub find: Option<String>,
    /// Leaves out the spans of kind `other`, unless they failed or were billed.
    #[serde(default)]
    pub hide_other: bool,
    /// Span ids, separated by dots, whose descendants are left out.
    pub closed: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TreeRow {
    #[serde(flatten)]
    pub span: wire::Span,
    /// How many of its ancestors are listed.
    pub depth: usize,
    pub descendants: usize,
    pub is_closed: bool,
    pub model: Option<String>,
    pub time_to_first_token_ms: Option<f64>,
    /// The retries, fallbacks and guardrail hits at this span.
    pub events: Vec<EventKind>,
    /// This and the figures below are of the calls at and beneath the span, each counted once.
    pub model_calls: u64,
    pub tokens: u64,
    pub calls_without_usage: u64,
    pub cost_usd: Money,
    pub unpriced_calls: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SpanTree {
    pub paging: Paging,
    /// The time that the trace, or the zoomed span, covers.
    pub start_time: Timestamp,
    pub duration_ms: f64,
    /// The earliest failed span that has no failure beneath it.
    pub first_error: Option<SpanId>,
    pub rows: Vec<TreeRow>,
}

/// `trace` holds one trace, and `spans` are its spans in order of start.
pub async fn span_tree(
    reader: &Reader,
    trace: &Session,
    spans: &[Span],
    query: &TreeQuery,
) -> Result<SpanTree> {
    let matches = match query.find.as_deref().map(str::trim).filter(|phrase| !phrase.is_empty()) {
        Some(phrase) => Some(matching_spans(reader, trace, spans, phrase).await?),
        None => None,
    };
    Ok(lay_out(trace, spans, query, matches.as_ref()))
}

async fn matching_spans(
    reader: &Reader,
    trace: &Session,
    spans: &[Span],
    phrase: &str,
) -> Result<HashSet<SpanId>> {
    let compiled = compile(phrase).await?;
    let search = search_compiled(reader, trace, &compiled).await?;
    let hashes: HashSet<ContentHash> = spans.iter().flat_map(Span::text_hashes).collect();
    let texts = find_in_texts(reader, &trace.project, Vec::from_iter(hashes), &compiled).await?.excerpts;
    let lower_phrase = phrase.to_lowercase();
    let is_match = |span: &&Span| {
        let (id, error) = (span.span_id.to_string(), span.failure.as_ref().map(|failure| &failure.message));
        let mut labels = [Some(&span.name), Some(&id), model_of(span), error].into_iter().flatten();
        labels.any(|label| label.to_lowercase().contains(&lower_phrase))
            || span.text_hashes().any(|hash| texts.contains_key(&hash))
    };
    let carriers =
        search.carried_by.iter().flat_map(|run| &trace.calls[run.first - 1..run.last]).map(|call| call.id);
    Ok(spans.iter().filter(is_match).map(|span| span.span_id).chain(carriers).collect())
}

fn model_of(span: &Span) -> Option<&String> {
    span.model.as_ref().and_then(|facts| facts.response_model.as_ref().or(facts.request_model.as_ref()))
}

fn lay_out(
    trace: &Session,
    spans: &[Span],
    query: &TreeQuery,
    matches: Option<&HashSet<SpanId>>,
) -> SpanTree {
    let nodes = outline(spans);
    let rows_by_id: HashMap<SpanId, usize> =
        nodes.iter().map(|node| spans[node.span].span_id).zip(0..).collect();
    let row_of = |span_id: Option<SpanId>| rows_by_id.get(&span_id?).copied();
    let totals = totals_beneath(trace, &nodes, &rows_by_id);
    let scope = row_of(query.zoom).map_or(0..nodes.len(), |row| row..nodes[row].end);
    let selected = row_of(query.span);
    let closed = query.closed.iter().flat_map(|ids| ids.split('.')).filter_map(|id| row_of(id.parse().ok()));
    let hides_selection =
        |row: &usize| selected.is_some_and(|selected| (row + 1..nodes[*row].end).contains(&selected));
    let closed: HashSet<usize> = closed.filter(|row| matches.is_none() && !hides_selection(row)).collect();

    let (mut listed, mut depths_below) = (Vec::new(), vec![0; nodes.len()]);
    let mut row = scope.start;
    while row < scope.end {
        let span = &spans[nodes[row].span];
        let is_about_models = span.kind != SpanKind::Other || span.failure.is_some() || span.model.is_some();
        let is_listed =
            (is_about_models || !query.hide_other) && matches.is_none_or(|ids| ids.contains(&span.span_id));
        let depth = nodes[row].parent.map_or(0, |parent| depths_below[parent]);
        depths_below[row] = depth + usize::from(is_listed);
        listed.extend(is_listed.then_some((row, depth)));
        row = if is_listed && closed.contains(&row) { nodes[row].end } else { row + 1 };
    }

    let selected_page =
        listed.iter().position(|(row, _)| Some(*row) == selected).map(|place| place / ROWS_PER_PAGE + 1);
    let paging = Paging::new(listed.len(), ROWS_PER_PAGE, query.page.or(selected_page));
    let events = events_by_span(trace);
    let describe = |&(row, depth): &(usize, usize)| {
        let (span, totals) = (&spans[nodes[row].span], totals[row]);
        TreeRow {
            span: span.into(),
            depth,
            descendants: nodes[row].end - row - 1,
            is_closed: closed.contains(&row),
            model: model_of(span).cloned(),
            time_to_first_token_ms: span.model.as_ref().and_then(|facts| facts.time_to_first_token_ms),
            events: events.get(&span.span_id).cloned().unwrap_or_default(),
            model_calls: totals.model_calls,
            tokens: totals.input_tokens + totals.output_tokens,
            calls_without_usage: totals.calls_without_usage,
            cost_usd: totals.cost,
            unpriced_calls: totals.unpriced_calls,
        }
    };
    let in_scope = || nodes[scope.clone()].iter().map(|node| &spans[node.span]);
    let start_time = in_scope().map(|span| span.start).min().unwrap_or_default();
    let end = in_scope().map(|span| span.end).max().unwrap_or_default();
    SpanTree {
        paging,
        start_time,
        duration_ms: wire::milliseconds(end.since(start_time)),
        first_error: first_error(spans, &nodes),
        rows: listed[paging.range()].iter().map(describe).collect(),
    }
}

fn totals_beneath(trace: &Session, nodes: &[Node], rows_by_id: &HashMap<SpanId, usize>) -> Vec<Totals> {
    let mut totals = vec![Totals::default(); nodes.len()];
    for call in &trace.calls {
        // The last in depth-first order, so that a wrapper and the span within it both show the call.
        if let Some(row) = call.span_ids.iter().filter_map(|span_id| rows_by_id.get(span_id)).max() {
            totals[*row] += Totals::of_call(call);
        }
    }
    for (row, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            let beneath = totals[row];
            totals[parent] += beneath;
        }
    }
    totals
}

fn events_by_span(trace: &Session) -> HashMap<SpanId, Vec<EventKind>> {
    let mut kinds: HashMap<SpanId, Vec<EventKind>> = HashMap::default();
    for event in
        trace.events.iter().filter(|event| !matches!(event.kind, EventKind::ToolCall | EventKind::Error))
    {
        let Some(span_id) = event.span_ids.first() else { continue };
        let of_span = kinds.entry(*span_id).or_default();
        of_span.extend((!of_span.contains(&event.kind)).then_some(event.kind));
    }
    kinds
}

fn first_error(spans: &[Span], nodes: &[Node]) -> Option<SpanId> {
    let failed: Vec<usize> =
        (0..nodes.len()).filter(|row| spans[nodes[*row].span].failure.is_some()).collect();
    let is_cause =
        |(place, row): &(usize, &usize)| failed.get(place + 1).is_none_or(|next| *next >= nodes[**row].end);
    failed
        .iter()
        .enumerate()
        .filter(is_cause)
        .map(|(_, row)| nodes[*row].span)
        .min()
        .map(|span| spans[span].span_id)
}

impl Session {
    /// The spans of all its traces in order of start, without prompts and attributes.
    pub async fn load_spans(&self, reader: &Reader) -> Result<Vec<Span>> {
        let trace_ids: Vec<TraceId> = self.traces.iter().map(|trace| trace.trace_id).collect();
        let mut spans = reader.store.spans.thin(&self.project, &trace_ids).await?;
        spans.retain(|span| span.origin != Origin::LogDetail);
        Ok(spans)
    }
}
