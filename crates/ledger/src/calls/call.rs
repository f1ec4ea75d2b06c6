//! Builds a call from the spans of a billed request.

use std::cmp::Reverse;

use spanledger_model::{
    Block, BlockKind, Call, Context, Coverage, ModelFacts, Notice, Origin, Span, SpanKind,
};

use super::context::Inheritance;
use super::forest::{Forest, Node};
use super::merge::{fill_facts, fullest, fullest_prompt, has_tokens};
use super::requests::{ProviderRequest, trust};

/// No provider caches a shorter prompt of a current model by default, so its cache counts are not missed.
const MIN_CACHED_PROMPT_TOKENS: u64 = 1024;
const MAX_SIBLINGS_SEARCHED: usize = 16;

pub(super) fn build(
    forest: &Forest,
    request: &ProviderRequest,
    inheritance: &Inheritance,
    trace: &Context,
) -> Call {
    let first = request.first();
    let mut by_trust = request.spans.clone();
    by_trust.sort_by_key(|node| Reverse(trust(forest, *node)));
    let spans: Vec<&Span> = by_trust.iter().map(|node| &forest[*node]).collect();
    let mut facts = merged_facts(&spans);
    if request.is_embedding && facts.usage.input_tokens.is_some() {
        facts.usage.output_tokens.get_or_insert(0);
    }

    let mut witnesses: Vec<&Span> =
        prompt_lender(forest, first).into_iter().chain(spans.iter().copied()).collect();
    witnesses.sort_by_key(|span| !shows_cache_breakpoints(span));
    let agent = inheritance.agent(first).filter(|_| !request.is_embedding);
    let prompts: Vec<&[Block]> =
        witnesses.iter().copied().chain(agent).map(|span| &span.prompt[..]).collect();
    let prompt = fullest_prompt(&prompts);
    facts.shows_cache_breakpoints =
        witnesses.iter().any(|span| shows_cache_breakpoints(span) && span.prompt.last() == prompt.last());
    let step = forest.parent(first).map(|parent| &forest[parent]).filter(|span| span.kind == SpanKind::Other);
    let reply = fullest(spans.iter().copied().chain(step).map(|span| &span.reply[..])).to_vec();

    let mut scopes: Vec<String> = spans.iter().map(|span| span.scope.clone()).collect();
    scopes.sort_unstable();
    scopes.dedup();
    let mut call = Call {
        trace_id: forest[first].trace_id,
        id: forest[first].span_id,
        start: request.extent.start,
        end: request.extent.end,
        attributes: inheritance.attributes(&request.spans),
        prompt,
        span_ids: request.spans.iter().map(|node| drawn_as(&forest[*node])).collect(),
        scopes,
        agent_span_id: inheritance.agent(first).map(|agent| agent.span_id),
        is_embedding: request.is_embedding,
        context: inheritance.context(&request.spans, trace),
        provider: facts.provider.clone(),
        model: facts.response_model.clone().or_else(|| facts.request_model.clone()),
        usage: facts.usage,
        facts,
        reply,
        failed: request.failed,
        ..Call::default()
    };
    call.notices = notices(&call, &spans);
    call
}

/// A log detail is shown on the span that it points at.
fn drawn_as(span: &Span) -> spanledger_model::SpanId {
    span.parent_span_id.filter(|_| span.origin == Origin::LogDetail).unwrap_or(span.span_id)
}

fn shows_cache_breakpoints(span: &Span) -> bool {
    span.model.as_ref().is_some_and(|facts| facts.shows_cache_breakpoints)
}

fn merged_facts(by_trust: &[&Span]) -> ModelFacts {
    let mut accounts = by_trust.iter().filter_map(|span| span.model.as_deref());
    let mut facts = accounts.next().cloned().unwrap_or_default();
    let usage = facts.usage;
    for other in accounts {
        fill_facts(&mut facts, other);
    }
    if (facts.usage.input_tokens, facts.usage.output_tokens) != (usage.input_tokens, usage.output_tokens) {
        facts.billing.unexplained_tokens = None;
    }
    facts.coverage = Coverage::Whole;
    facts
}

/// Some frameworks record the prompt on the step that prepares it, just before the model span.
fn prompt_lender<'a>(forest: &'a Forest, node: Node) -> Option<&'a Span> {
    let siblings = forest.earlier_siblings(node).iter().rev().take(MAX_SIBLINGS_SEARCHED);
    siblings
        .map(|sibling| &forest[*sibling])
        .find(|span| span.kind == SpanKind::Other && !span.prompt.is_empty())
}

fn notices(call: &Call, spans: &[&Span]) -> Vec<Notice> {
    let has_messages = call.prompt.iter().any(|block| block.kind != BlockKind::ToolDefinition);
    let usage_missing = !call.usage.is_known();
    let streamed = call.facts.streamed == Some(true);
    let could_be_cached = !call.is_embedding && call.usage.input_tokens >= Some(MIN_CACHED_PROMPT_TOKENS);
    let mut reporters = spans
        .iter()
        .filter(|span| {
            span.origin == Origin::Span && span.model.as_ref().is_some_and(|facts| has_tokens(facts.usage))
        })
        .map(|span| &span.scope);
    let reported_twice = reporters.next().is_some_and(|first| reporters.any(|other| other != first));
    [
        (Notice::ContentNotCaptured, !has_messages && !call.is_embedding),
        (Notice::ContentCut, call.prompt.iter().chain(&call.reply).any(|block| block.cut)),
        (Notice::AttributesDropped, spans.iter().any(|span| span.dropped_attributes > 0)),
        (Notice::UsageMissing, usage_missing && !streamed),
        (Notice::StreamUsageMissing, usage_missing && streamed),
        (Notice::InputUsageMissing, call.usage.output_tokens > Some(0) && call.usage.input_tokens <= Some(0)),
        (Notice::CacheUsageMissing, could_be_cached && !call.usage.reports_cache()),
        (Notice::UnexplainedTokens, call.facts.billing.unexplained_tokens > Some(0)),
        (Notice::ReportedTwice, reported_twice),
        (Notice::ContextChangedByProvider, call.facts.context_edit.is_some()),
    ]
    .into_iter()
    .filter_map(|(notice, applies)| applies.then_some(notice))
    .collect()
}
