//! What lists show of each trace, and the links between traces that describe the same things.

use std::collections::BTreeSet;
use std::time::Duration;

use spanledger_model::{Call, Context, Origin, Span, SpanKind, Trace, TraceLabels, TraceLedger, TurnStart};

use super::forest::{Forest, Node};
use super::merge::fill_context;
use super::sets::Sets;
use crate::segments::take_question;

/// A span that lies further from the rest of its trace has a wrong clock.
const MAX_TRACE_DURATION: Duration = Duration::from_hours(366 * 24);
const METADATA: &str = "metadata.";
const FRAMEWORK_METADATA: [&str; 8] =
    ["ls_", "lc_", "langgraph_", "langchain_", "checkpoint_", "openrouter", "user_api_key", "scope."];

pub(super) struct Links<'a> {
    forest: &'a Forest<'a>,
    pairs: BTreeSet<(usize, usize)>,
    families: Sets,
}

impl<'a> Links<'a> {
    pub fn new(forest: &'a Forest<'a>) -> Self {
        Self { forest, pairs: BTreeSet::new(), families: Sets::new(forest.trace_ids().len()) }
    }

    /// Links the trace of the first node with those of the others.
    pub fn connect(&mut self, nodes: &[Node]) {
        let mut traces = nodes.iter().map(|node| self.forest.trace_of(*node));
        let Some(first) = traces.next() else { return };
        for other in traces.filter(|other| *other != first) {
            self.pairs.extend([(first, other), (other, first)]);
            self.families.join(first, other);
        }
    }

    /// The same for all traces that are linked, directly or not.
    pub fn family(&self, node: Node) -> usize {
        self.families.leader(self.forest.trace_of(node))
    }
}

/// One ledger for each of the forest's traces, with no calls or events yet.
pub(super) fn open_ledgers(forest: &Forest, all: &[Span], links: &Links) -> Vec<TraceLedger> {
    let mut members: Vec<Vec<Node>> = vec![Vec::new(); forest.trace_ids().len()];
    for node in forest.nodes().filter(|node| forest[*node].origin != Origin::LogDetail) {
        members[forest.trace_of(node)].push(node);
    }
    let mut traces: Vec<Trace> = members.iter_mut().map(|nodes| describe(forest, nodes)).collect();
    for span in all {
        if let Ok(index) = forest.trace_ids().binary_search(&span.trace_id) {
            traces[index].received_at = traces[index].received_at.max(span.received_at);
        }
    }
    for (trace, other) in &links.pairs {
        traces[*trace].linked_traces.push(forest.trace_ids()[*other]);
    }
    share_identity(&mut traces, links);
    traces.into_iter().map(|trace| TraceLedger { trace, ..TraceLedger::default() }).collect()
}

/// Where spans disagree, the root wins, then the shallowest, then the earliest.
fn describe(forest: &Forest, nodes: &mut [Node]) -> Trace {
    let is_late_score = |node: Node| only_carries_scores(&forest[node]) && forest.children(node).is_empty();
    nodes.sort_by_key(|node| {
        (is_late_score(*node), forest[*node].parent_span_id.is_some(), forest.depth(*node), *node)
    });
    let Some(top) = nodes.first().map(|node| &forest[*node]) else { return Trace::default() };
    let spans = nodes.iter().map(|node| &forest[*node]);
    let trusted = spans.min_by_key(|span| span.start.0.abs_diff(span.received_at.0)).unwrap_or(top).start;
    let has_right_clock =
        |span: &Span| span.start.since(trusted).max(trusted.since(span.start)) <= MAX_TRACE_DURATION;
    let mut trace = Trace {
        trace_id: top.trace_id,
        start: if has_right_clock(top) { top.start } else { trusted },
        end: if has_right_clock(top) { top.end.max(top.start) } else { trusted },
        name: nodes
            .iter()
            .find_map(|node| forest[*node].trace_name.clone())
            .unwrap_or_else(|| top.name.clone()),
        has_root: top.parent_span_id.is_none(),
        question: top.input,
        answer: top.output,
        ..Trace::default()
    };
    trace.totals.spans = nodes.len() as u64;
    for node in nodes.iter().copied() {
        let span = &forest[node];
        fill_context(&mut trace.context, &span.context);
        add_labels(&mut trace.labels, span);
        if !is_late_score(node) && has_right_clock(span) {
            trace.start = trace.start.min(span.start);
            trace.end = trace.end.max(span.end);
        }
        if span.starts_turn {
            trace.turns.push(TurnStart {
                start: span.start,
                question: span.input,
                scope: span.scope.clone(),
            });
        }
    }
    trace.turns.sort_by_key(|turn| turn.start);
    trace
}

fn add_labels(labels: &mut TraceLabels, span: &Span) {
    let documents = span.documents.iter().filter_map(|document| document.id.as_ref());
    for (set, values) in
        [(&mut labels.tags, Vec::from_iter(&span.tags)), (&mut labels.documents, documents.collect())]
    {
        for value in values {
            if set.len() < TraceLabels::MAX_VALUES && !set.contains(value) {
                set.insert(value.clone());
            }
        }
    }
    let from = span.attributes.partition_point(|(key, _)| key.as_str() < METADATA);
    for (key, value) in &span.attributes[from..] {
        let Some(key) = key.strip_prefix(METADATA) else { break };
        let is_apps_own = !FRAMEWORK_METADATA.iter().any(|prefix| key.starts_with(prefix));
        if is_apps_own
            && labels.metadata.len() < TraceLabels::MAX_METADATA_KEYS
            && !labels.metadata.contains_key(key)
        {
            labels.metadata.insert(key.to_owned(), value.clone());
        }
    }
}

pub(crate) fn only_carries_scores(span: &Span) -> bool {
    !span.scores.is_empty() && span.kind == SpanKind::Other && span.model.is_none()
}

/// A trace with no session or user takes those of the earliest trace that it is linked with.
fn share_identity(traces: &mut [Trace], links: &Links) {
    let mut linked: Vec<usize> = links.pairs.iter().map(|(trace, _)| *trace).collect();
    linked.dedup();
    linked.sort_by_key(|trace| traces[*trace].start);
    let mut identities: Vec<Context> = vec![Context::default(); traces.len()];
    for trace in &linked {
        fill_context(&mut identities[links.families.leader(*trace)], &traces[*trace].context);
    }
    for trace in linked {
        let Context { session_id, user_id, .. } = identities[links.families.leader(trace)].clone();
        fill_context(&mut traces[trace].context, &Context { session_id, user_id, ..Context::default() });
    }
}

pub(super) fn close_ledger(ledger: &mut TraceLedger) {
    ledger.calls.sort_by_key(Call::reference);
    ledger.events.sort_by_key(|event| (event.start, event.kind, event.span_ids.first().copied()));
    let chats = ledger.calls.iter().filter(|call| !call.is_embedding);
    ledger.trace.answer = chats.rev().find_map(Call::answer).or(ledger.trace.answer);
    take_question(ledger);
    ledger.add_up();
}
