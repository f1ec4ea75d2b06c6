//! Retries and fallbacks: the attempts that failed before another.

use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{Block, Event, EventKind, Failure, SpanKind, TextRef, Timestamp};

use super::FoundEvent;
use super::failures::cause;
use super::forest::{Forest, Node};
use super::requests::ProviderRequest;
use super::tools::ToolExecution;
use super::traces::Links;

/// How many neighbouring requests are weighed as the next attempt. It keeps the work linear.
const SEARCH_WIDTH: usize = 64;
/// The longest wait before an attempt in another trace.
const MAX_RETRY_DELAY_ACROSS_TRACES: Duration = Duration::from_secs(60);
/// JavaScript's clocks tick in milliseconds, so the next attempt may seem to begin before the last has ended.
pub(super) const CLOCK_TICK: Duration = Duration::from_millis(2);
/// A larger resend count is a bad value.
const MAX_RESENDS: usize = 100;

pub(super) fn of_models(forest: &Forest, requests: &[ProviderRequest], links: &mut Links) -> Vec<FoundEvent> {
    let sequence = Sequence::new(forest, requests);
    let mut found = Vec::new();
    let mut seen_inside = vec![0; requests.len()];
    for (index, request) in requests.iter().enumerate().filter(|(_, request)| request.failed) {
        let Some((next, began)) = sequence.next_attempt(index) else { continue };
        let successor = &requests[next];
        links.connect(&[request.first(), successor.first()]);
        seen_inside[next] += usize::from(successor.extent.start <= request.extent.start);
        let mut event = retry(request.model(), request.failure(forest), request.extent.start, began);
        if !request.may_have_same_model(successor) {
            (event.kind, event.next_model) = (EventKind::Fallback, successor.model().map(str::to_owned));
        }
        found.push(FoundEvent { nodes: request.spans.clone(), event });
    }
    for (index, node, began) in sequence.failed_http_requests() {
        seen_inside[index] += 1;
        let event = retry(requests[index].model(), forest[node].failure.as_ref(), forest[node].start, began);
        found.push(FoundEvent { nodes: vec![node], event });
    }
    for (request, seen) in requests.iter().zip(seen_inside) {
        found.extend(resends(forest, request, seen));
    }
    found
}

fn retry(name: Option<&str>, failure: Option<&Failure>, start: Timestamp, next: Timestamp) -> Event {
    Event {
        start,
        end: next.max(start),
        kind: EventKind::Retry,
        name: name.unwrap_or("unknown model").to_owned(),
        message: failure.and_then(cause),
        failed: true,
        ..Event::default()
    }
}

/// The attempts that only a count shows. Their cause and their time are unknown.
fn resends(forest: &Forest, request: &ProviderRequest, seen: usize) -> impl Iterator<Item = FoundEvent> {
    let count_on = |node: &Node| forest[*node].model.as_ref()?.resend_count;
    let http_spans = request.spans.iter().flat_map(|node| forest.children(*node));
    let http_spans = http_spans.filter(|child| forest[**child].kind == SpanKind::Other);
    let count = request.spans.iter().chain(http_spans).filter_map(count_on).max().unwrap_or(0) as usize;
    let start = request.extent.start;
    (seen..count.min(MAX_RESENDS)).map(move |_| {
        let message = Some("Sent again by the client library, which does not record why".to_owned());
        let event = Event { message, failed: false, ..retry(request.model(), None, start, start) };
        FoundEvent { nodes: vec![request.first()], event }
    })
}

/// The spans of the requests in order of start, to look for what came after a failure.
struct Sequence<'a> {
    forest: &'a Forest<'a>,
    requests: &'a [ProviderRequest<'a>],
    request_of: Vec<Option<usize>>,
    by_trace: Vec<Vec<Node>>,
    hosts: Vec<Option<Node>>,
}

impl<'a> Sequence<'a> {
    fn new(forest: &'a Forest<'a>, requests: &'a [ProviderRequest<'a>]) -> Self {
        let mut request_of = vec![None; forest.nodes().len()];
        for (index, request) in requests.iter().enumerate() {
            for node in &request.spans {
                request_of[*node] = Some(index);
            }
        }
        let mut by_trace = vec![Vec::new(); forest.trace_ids().len()];
        for node in forest.nodes().filter(|node| request_of[*node].is_some()) {
            by_trace[forest.trace_of(node)].push(node);
        }
        let hosts =
            forest.nearest_above(|node| request_of[node].is_some() || forest[node].kind == SpanKind::Tool);
        Self { forest, requests, request_of, by_trace, hosts }
    }

    /// The request that made another attempt, and when that began.
    fn next_attempt(&self, index: usize) -> Option<(usize, Timestamp)> {
        let failed = &self.requests[index];
        let later = self.later_in_trace(index);
        // An outer span that made its own further attempts comes before any request that began after it ended.
        let host =
            self.hosts[failed.first()].and_then(|host| self.request_of[host]).or_else(|| self.around(index));
        let host =
            host.filter(|host| *host != index && self.requests[*host].is_embedding == failed.is_embedding);
        match (host, later) {
            (Some(host), Some((_, began))) if began < self.requests[host].extent.end => later,
            (Some(host), _) if !failed.is_billed() => Some((host, self.resumed_at(host, failed))),
            (_, Some(_)) => later,
            _ => self.repeated_in_other_trace(index),
        }
    }

    fn resumed_at(&self, host: usize, failed: &ProviderRequest) -> Timestamp {
        let starts = self.requests[host].spans.iter().take(SEARCH_WIDTH).map(|node| self.forest[*node].start);
        starts.filter(|start| *start >= failed.extent.end).min().unwrap_or(failed.extent.end)
    }

    /// Prefers the same last message, then the same parent, then the earliest.
    fn later_in_trace(&self, index: usize) -> Option<(usize, Timestamp)> {
        let (forest, failed) = (self.forest, &self.requests[index]);
        let nodes = &self.by_trace[forest.trace_of(failed.first())];
        let earliest = failed.extent.end - CLOCK_TICK.min(failed.extent.end.since(failed.extent.start) / 4);
        let from = nodes.partition_point(|node| *node <= failed.first() || forest[*node].start < earliest);
        let later =
            nodes[from..].iter().take(SEARCH_WIDTH).filter_map(|node| Some((self.request_of[*node]?, *node)));
        let own_message = self.last_message(failed);
        later
            .filter(|(next, _)| *next != index && self.requests[*next].is_embedding == failed.is_embedding)
            .min_by_key(|(next, node)| {
                let same_message =
                    own_message.is_some() && self.last_message(&self.requests[*next]) == own_message;
                (!same_message, forest.parent(*node) != forest.parent(failed.first()))
            })
            .map(|(next, node)| (next, forest[node].start))
    }

    /// The request of another library, in any trace, in whose time the failed one lies.
    fn around(&self, index: usize) -> Option<usize> {
        let failed = &self.requests[index];
        let is_own_trace = self.forest[failed.first()].parent_span_id.is_none();
        let earlier = (index.saturating_sub(SEARCH_WIDTH)..index).rev();
        earlier.into_iter().find(|host| {
            let host = &self.requests[*host];
            let by_other_library = self.forest[host.first()].scope != self.forest[failed.first()].scope;
            (is_own_trace || host.extent.trace == failed.extent.trace)
                && host.is_billed()
                && by_other_library
                && host.extent.contains(&failed.extent)
                && host.may_have_same_model(failed)
        })
    }

    /// Where each request is a trace of its own, the next attempt is the one that sends the same prompt soon after.
    fn repeated_in_other_trace(&self, index: usize) -> Option<(usize, Timestamp)> {
        let failed = &self.requests[index];
        let span = &self.forest[failed.first()];
        if span.parent_span_id.is_some() || span.prompt.is_empty() {
            return None;
        }
        let texts = |prompt: &'a [Block]| prompt.iter().map(|block| block.text);
        let later = self.requests.iter().enumerate().skip(index + 1).take(SEARCH_WIDTH * SEARCH_WIDTH);
        later
            .take_while(|(_, next)| next.extent.start <= failed.extent.end + MAX_RETRY_DELAY_ACROSS_TRACES)
            .find(|(_, next)| {
                let other = &self.forest[next.first()];
                next.extent.start >= failed.extent.end
                    && (&other.scope, &other.context) == (&span.scope, &span.context)
                    && texts(&other.prompt).rev().eq(texts(&span.prompt).rev())
            })
            .map(|(next, request)| (next, request.extent.start))
    }

    fn last_message(&self, request: &ProviderRequest) -> Option<TextRef> {
        let mut spans = request.spans.iter().take(SEARCH_WIDTH);
        spans.find_map(|node| self.forest[*node].prompt.last()).map(|block| block.text)
    }

    /// The HTTP requests that failed beneath a model span before another was sent, with when that began.
    fn failed_http_requests(&self) -> Vec<(usize, Node, Timestamp)> {
        let forest = self.forest;
        let mut failed = Vec::new();
        for (host, index) in forest.nodes().filter_map(|node| Some((node, self.request_of[node]?))) {
            if forest[host].kind != SpanKind::Model && forest[host].kind != SpanKind::Embedding {
                continue;
            }
            for pair in forest.children(host).windows(2) {
                let (span, next) = (&forest[pair[0]], &forest[pair[1]]);
                let is_http = span.failure.as_ref().is_some_and(|failure| failure.http_status.is_some());
                if is_http && span.kind == SpanKind::Other && next.name == span.name {
                    failed.push((index, pair[0], next.start));
                }
            }
        }
        failed
    }
}

/// A tool is retried when it is called again with the same arguments after it failed.
pub(super) fn of_tools(forest: &Forest, tool_calls: &[ToolExecution]) -> Vec<FoundEvent> {
    let mut unresolved: HashMap<(usize, &str, Option<TextRef>), &ToolExecution> = HashMap::default();
    let mut found = Vec::new();
    for call in tool_calls {
        let key = (forest.trace_of(call.spans[0]), call.event.name.as_str(), call.event.input);
        if let Some(failed) =
            unresolved.get(&key).filter(|failed| failed.event.end <= call.event.start + CLOCK_TICK)
        {
            let event = Event { kind: EventKind::Retry, end: call.event.start, ..failed.event.clone() };
            found.push(FoundEvent { nodes: failed.spans.clone(), event });
            unresolved.remove(&key);
        }
        if call.event.failed {
            unresolved.insert(key, call);
        }
    }
    found
}
