//! Decides which spans describe the same request to a provider.
//!
//! 1. A model span and the only call beneath it, with no tool or guardrail between them. Over several calls it is a
//!    wrapper.
//! 2. Spans with one response id that overlap in time, or lie within a second. A short id needs the same usage too.
//! 3. Spans of different scopes or services with one response id and the same usage, whose clocks may be minutes apart.
//! 4. Spans of different scopes that overlap in time and agree in model and usage, one to one, unless their ids, sessions
//!    and prompts show two requests.
//!
//! A span of another kind counts as a model span when it has usage and nothing below it has any.

mod duplicates;

use std::cmp::Reverse;

use spanledger_model::{Coverage, Failure, ModelFacts, Span, SpanKind, Usage};

use super::forest::{Forest, Node};
use super::merge::has_tokens;
use super::model_names::may_be_same_model;
use super::pairing::{Extent, is_usage_log};
use super::sets::Sets;

/// One request, billed or not.
pub(super) struct ProviderRequest<'a> {
    /// The earliest first, once merging is done.
    pub spans: Vec<Node>,
    pub extent: Extent<'a>,
    pub is_embedding: bool,
    pub failed: bool,
    usage: Usage,
    trust: Trust,
    request_model: Option<&'a str>,
    response_model: Option<&'a str>,
    response_id: Option<&'a str>,
    only_parts: bool,
    /// The provider had begun to answer, or a cost was reported.
    was_answered: bool,
}

/// Whose usage wins: a coding agent's log record, the provider's SDK, the deepest span, the last to start.
pub(super) type Trust = (bool, bool, bool, usize, Node);

pub(super) fn trust(forest: &Forest, node: Node) -> Trust {
    let span = &forest[node];
    let from_provider_sdk = span.model.as_ref().is_some_and(|facts| facts.from_provider_sdk);
    (has_tokens(usage_of(span)), is_usage_log(span), from_provider_sdk, forest.depth(node), node)
}

fn usage_of(span: &Span) -> Usage {
    span.model.as_ref().map(|facts| facts.usage).unwrap_or_default()
}

/// Libraries also record an error's text as the output, so a reply counts only on a stream or after a cancellation.
fn was_answered(span: &Span) -> bool {
    let (Some(facts), Some(failure)) = (span.model.as_deref(), &span.failure) else { return false };
    let cause =
        format!("{} {}", failure.error_type.as_deref().unwrap_or_default(), failure.message).to_lowercase();
    let was_cancelled = cause.contains("abort") || cause.contains("cancel");
    let has_reply = span.reply.iter().any(|block| block.text.bytes > 0);
    let had_begun = facts.time_to_first_token_ms.is_some_and(|wait| wait > 0.0 || was_cancelled)
        || (has_reply && (was_cancelled || facts.streamed == Some(true)));
    (had_begun && failure.http_status.is_none()) || facts.billing.reported_cost.is_some()
}

impl<'a> ProviderRequest<'a> {
    fn of(forest: &'a Forest, node: Node) -> Self {
        let span = &forest[node];
        let fact = |read: fn(&ModelFacts) -> &Option<String>| read(span.model.as_deref()?).as_deref();
        Self {
            spans: vec![node],
            extent: Extent::of(span, forest.trace_of(node)),
            is_embedding: span.kind == SpanKind::Embedding,
            failed: span.failure.is_some(),
            usage: usage_of(span),
            trust: trust(forest, node),
            request_model: fact(|facts| &facts.request_model),
            response_model: fact(|facts| &facts.response_model),
            response_id: fact(|facts| &facts.response_id),
            only_parts: span.model.as_ref().is_some_and(|facts| facts.coverage == Coverage::Part),
            was_answered: was_answered(span),
        }
    }

    fn absorb(&mut self, mut other: Self) {
        self.spans.append(&mut other.spans);
        self.extent.include(&other.extent);
        self.is_embedding |= other.is_embedding;
        self.failed |= other.failed;
        self.was_answered |= other.was_answered;
        self.only_parts &= other.only_parts;
        let other_wins = other.trust > self.trust;
        let choose =
            |own: Option<&'a str>, theirs| if other_wins { Option::or(theirs, own) } else { own.or(theirs) };
        self.request_model = choose(self.request_model, other.request_model);
        self.response_model = choose(self.response_model, other.response_model);
        self.response_id = choose(self.response_id, other.response_id);
        if other_wins {
            (self.usage, self.trust) = (other.usage, other.trust);
        }
    }

    pub fn first(&self) -> Node {
        self.spans[0]
    }

    pub fn model(&self) -> Option<&'a str> {
        self.response_model.or(self.request_model)
    }

    /// A request is billed unless it failed before the provider began to answer.
    pub fn is_billed(&self) -> bool {
        !self.failed || has_tokens(self.usage) || self.was_answered
    }

    /// A deployment's own name for a model may be all that one side knows.
    pub fn may_have_same_model(&self, other: &Self) -> bool {
        let share = |first: Option<&str>, second: Option<&str>| first.is_some() && first == second;
        let both_answered = self.response_model.is_some() && other.response_model.is_some();
        may_be_same_model(self.model(), other.model())
            || (!both_answered && share(self.request_model, other.request_model))
    }

    /// The failure that says the most.
    pub fn failure<'f>(&self, forest: &'f Forest) -> Option<&'f Failure> {
        let failures = self.spans.iter().filter_map(|node| forest[*node].failure.as_ref());
        failures.min_by_key(|failure| Reverse(failure.message.len()))
    }
}

/// Requests while they are being merged. Each is kept under the leader of its spans.
struct Merger<'a> {
    forest: &'a Forest<'a>,
    sets: Sets,
    requests: Vec<Option<ProviderRequest<'a>>>,
}

impl<'a> Merger<'a> {
    fn get(&self, node: Node) -> Option<&ProviderRequest<'a>> {
        self.requests[self.sets.leader(node)].as_ref()
    }

    fn join(&mut self, first: Node, second: Node) {
        if let Some((kept, gone)) = self.sets.join(first, second)
            && let Some(absorbed) = self.requests[gone].take()
            && let Some(request) = &mut self.requests[kept]
        {
            request.absorb(absorbed);
        }
    }

    /// One node for each of the requests that `nodes` belong to.
    fn distinct(&self, nodes: &[Node]) -> Vec<Node> {
        let leaders = nodes.iter().map(|node| self.sets.leader(*node));
        let mut leaders: Vec<Node> = leaders.filter(|leader| self.requests[*leader].is_some()).collect();
        leaders.sort_unstable();
        leaders.dedup();
        leaders
    }

    /// Applies the first rule to `node`, and returns whether it is a wrapper over several calls.
    fn merge_downwards(&mut self, node: Node, beneath: &[Node], usage_below: bool) -> bool {
        if beneath.len() > 1 {
            self.merge_duplicates(beneath);
        }
        let (calls, failures): (Vec<Node>, Vec<Node>) = self
            .distinct(beneath)
            .into_iter()
            .partition(|other| self.get(*other).is_some_and(ProviderRequest::is_billed));
        // Where only the outer span has usage, the calls beneath can't be billed one by one.
        let holds_the_usage = !usage_below && has_tokens(usage_of(&self.forest[node]));
        if calls.len() == 1 || holds_the_usage {
            for call in &calls {
                self.join(node, *call);
            }
            return false;
        }
        let only_repeats_failures = calls.is_empty() && self.forest[node].failure.is_some();
        match failures[..] {
            [failure] if only_repeats_failures => self.join(node, failure),
            [_, _, ..] if only_repeats_failures => self.requests[node] = None,
            _ => {}
        }
        calls.len() > 1
    }
}

/// In order of start.
pub(super) fn find<'a>(forest: &'a Forest<'a>) -> Vec<ProviderRequest<'a>> {
    let usage_below = forest.any_below(|node| has_tokens(usage_of(&forest[node])));
    let is_request = |node: Node| {
        let span = &forest[node];
        matches!(span.kind, SpanKind::Model | SpanKind::Embedding)
            || (has_tokens(usage_of(span)) && !usage_below[node])
    };
    let is_embedding = |node: Node| forest[node].kind == SpanKind::Embedding;
    let hosts = forest.nearest_above(|node| {
        is_request(node) || matches!(forest[node].kind, SpanKind::Tool | SpanKind::Guardrail)
    });
    let requests =
        forest.nodes().map(|node| is_request(node).then(|| ProviderRequest::of(forest, node))).collect();
    let mut merger = Merger { forest, sets: Sets::new(forest.nodes().len()), requests };

    let mut beneath: Vec<Vec<Node>> = vec![Vec::new(); forest.nodes().len()];
    let mut is_wrapper = vec![false; forest.nodes().len()];
    for node in forest.top_down().rev().filter(|node| is_request(*node)) {
        if is_wrapper[node] || merger.merge_downwards(node, &beneath[node], usage_below[node]) {
            is_wrapper[node] = true;
            merger.requests[node] = None;
        }
        if let Some(host) =
            hosts[node].filter(|host| is_request(*host) && is_embedding(*host) == is_embedding(node))
        {
            let holds_the_usage = !usage_below[host] && has_tokens(usage_of(&forest[host]));
            if is_wrapper[node] && holds_the_usage {
                let calls = std::mem::take(&mut beneath[node]);
                beneath[host].extend(calls);
            } else {
                is_wrapper[host] |= is_wrapper[node];
                beneath[host].push(node);
            }
        }
    }
    let all: Vec<Node> = forest.nodes().filter(|node| is_request(*node)).collect();
    merger.merge_duplicates(&all);
    merger.merge_endings(&all);

    let mut requests: Vec<ProviderRequest> = merger.requests.into_iter().flatten().collect();
    requests.retain(|request| !request.only_parts || request.failed || has_tokens(request.usage));
    for request in &mut requests {
        forest.sort_by_start(&mut request.spans);
    }
    requests.sort_by_key(ProviderRequest::first);
    requests
}
