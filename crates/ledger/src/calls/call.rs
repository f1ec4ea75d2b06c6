//! Builds a call from the spans of a billed request.

use std::cmp::Reverse;
use std::time::Duration;

use spanledger_model::{
    Block, BlockKind, Call, Context, Coverage, ModelFacts, Notice, Origin, Span, SpanKind, Timestamp, Usage,
};

use super::context::Inheritance;
use super::forest::{Forest, Node};
use super::merge::{fill_facts, fullest, fullest_prompt, has_tokens};
use super::requests::{ProviderRequest, trust};

/// No provider caches a shorter prompt of a current model by default, so its cache counts are not missed.
const MIN_CACHED_PROMPT_TOKENS: u64 = 1024;
const MAX_GAP_ON_ONE_CLOCK: Duration = Duration::from_secs(1);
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
    // No request is answered with no tokens at all. Libraries write zeros where a stream ended before its counts came.
    if !has_tokens(facts.usage) {
        facts.usage = Usage::default();
    }
    facts.billing.counts_are_partial = are_counts_partial(&facts, &spans, request.is_embedding);
    facts.is_untimed = spans.iter().all(|span| span.known_duration().is_none());
    facts.billing.may_be_cumulative &= could_include_earlier_call(forest, first);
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
        end: if facts.is_untimed { request.extent.start } else { end_by_first_clock(forest, request) },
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
    let unread = || spans.iter().filter_map(|span| span.unread.as_deref());
    let unread_usage: Vec<&String> =
        unread().flat_map(|unread| &unread.usage).filter(|_| !call.usage.is_known()).collect();
    let unread_messages: Vec<&String> =
        unread().flat_map(|unread| &unread.messages).filter(|_| !has_messages(&call)).collect();
    call.notices = notices(&call, &spans, !unread_usage.is_empty(), !unread_messages.is_empty());
    call.unread_keys = unread_usage.into_iter().chain(unread_messages).cloned().collect();
    call
}

/// An agent's span adds up calls that we don't see, which may have used the cache and other models.
fn are_counts_partial(facts: &ModelFacts, spans: &[&Span], is_embedding: bool) -> bool {
    let is_sum = spans.iter().all(|span| !matches!(span.kind, SpanKind::Model | SpanKind::Embedding));
    let Usage { input_tokens, output_tokens, .. } = facts.usage;
    let lacks_a_side = input_tokens <= Some(0) || (output_tokens.is_none() && !is_embedding);
    is_sum || (facts.usage.is_known() && lacks_a_side) || facts.billing.unexplained_tokens > Some(0)
}

/// Whether the call before it asked for a tool, and its own counts are large enough to hold that call's too.
fn could_include_earlier_call(forest: &Forest, node: Node) -> bool {
    let siblings = forest.earlier_siblings(node).iter().rev().take(MAX_SIBLINGS_SEARCHED);
    let earlier = siblings.filter_map(|sibling| forest[*sibling].model.as_deref()).next();
    earlier.zip(forest[node].model.as_deref()).is_some_and(|(earlier, own)| {
        earlier.finish_reason.as_deref() == Some("tool_call")
            && own.usage.input_tokens > earlier.usage.input_tokens
            && own.usage.output_tokens > earlier.usage.output_tokens
    })
}

/// A span from a machine whose clock is ahead doesn't make the call longer.
fn end_by_first_clock(forest: &Forest, request: &ProviderRequest) -> Timestamp {
    let (own_trace, mut end) = (forest.trace_of(request.first()), request.extent.start);
    for node in &request.spans {
        if forest.trace_of(*node) == own_trace || forest[*node].start <= end + MAX_GAP_ON_ONE_CLOCK {
            end = end.max(forest[*node].end);
        }
    }
    end
}

fn has_messages(call: &Call) -> bool {
    call.prompt.iter().any(|block| block.kind != BlockKind::ToolDefinition)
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

fn notices(call: &Call, spans: &[&Span], has_unread_usage: bool, has_unread_messages: bool) -> Vec<Notice> {
    let lacks_messages = !has_messages(call) && !call.is_embedding;
    let lacks_usage = !call.usage.is_known() && call.facts.billing.audio_seconds.is_none();
    let usage_missing = lacks_usage && !has_unread_usage && !call.failed;
    let streamed = call.facts.streamed == Some(true) || call.facts.time_to_first_token_ms.is_some();
    // Anthropic counts a token or two of output when a stream starts, and the rest when it ends.
    let replied: u64 = call.reply.iter().map(|block| u64::from(block.text.tokens)).sum();
    let lacks_final_count =
        call.usage.output_tokens.is_none_or(|counted| counted.saturating_mul(2) < replied);
    let could_be_cached = !call.is_embedding && call.usage.input_tokens >= Some(MIN_CACHED_PROMPT_TOKENS);
    let mut reporters = spans
        .iter()
        .filter(|span| {
            span.origin == Origin::Span && span.model.as_ref().is_some_and(|facts| has_tokens(facts.usage))
        })
        .map(|span| &span.scope);
    let reported_twice = reporters.next().is_some_and(|first| reporters.any(|other| other != first));
    [
        (Notice::ContentNotCaptured, lacks_messages && !has_unread_messages),
        (Notice::ContentNotRead, lacks_messages && has_unread_messages),
        (Notice::UsageNotRead, lacks_usage && has_unread_usage),
        (Notice::StreamInterrupted, call.failed && (lacks_usage || (replied > 0 && lacks_final_count))),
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
