//! Joins log records to the spans that they add to.

use foldhash::HashMap;
use spanledger_model::{Block, MaybeBoxed, Origin, Role, Span, SpanId, SpanKind, TraceId};

use super::merge::{fill_context, fill_facts, fullest, fullest_prompt, has_tokens};

/// The spans with their details joined. A detail that reports a request which no span describes stays, as a child of
/// the span that it points at.
pub(super) fn join(all: &[Span]) -> Vec<MaybeBoxed<'_, Span>> {
    let (mut details, mut spans): (Vec<&Span>, Vec<&Span>) =
        all.iter().partition(|span| span.origin == Origin::LogDetail);
    if details.is_empty() {
        return spans.into_iter().map(MaybeBoxed::Borrowed).collect();
    }
    spans.sort_by_key(|span| (span.start, span.trace_id, span.span_id));
    details.sort_by_key(|detail| {
        (detail.start, detail.end, detail.received_at, detail.message_order, detail.span_id)
    });
    let targets = Targets::new(&spans, &details);
    let mut joined: Vec<Vec<&Span>> = vec![Vec::new(); spans.len()];
    let mut alone = Vec::new();
    for detail in details {
        match targets.find(detail) {
            Some(target) => joined[target].push(detail),
            None if reports_usage(detail) && targets.has_trace(detail.trace_id) => {
                alone.push(MaybeBoxed::Borrowed(detail))
            }
            None => {}
        }
    }
    spans.iter().zip(joined).map(|(span, details)| with_details(span, &details)).chain(alone).collect()
}

fn reports_usage(span: &Span) -> bool {
    span.model.as_ref().is_some_and(|facts| has_tokens(facts.usage))
}

fn is_model(span: &Span) -> bool {
    matches!(span.kind, SpanKind::Model | SpanKind::Embedding)
}

/// The ways in which a record can name its span.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Span(SpanId),
    Response(&'a str),
    Tokens(&'a str, Option<u64>, Option<u64>),
    Trace,
}

struct Targets<'a> {
    spans: &'a [&'a Span],
    by_key: HashMap<(TraceId, Key<'a>), usize>,
    /// The record of a request's body is written before there is a response id. That of the response has both.
    response_by_body: HashMap<&'a str, &'a str>,
}

impl<'a> Targets<'a> {
    fn new(spans: &'a [&'a Span], details: &[&'a Span]) -> Self {
        let mut by_key = HashMap::default();
        for (index, span) in spans.iter().enumerate() {
            let request_keys = is_model(span).then(|| request_keys(span)).into_iter().flatten();
            for key in [Key::Span(span.span_id), Key::Trace].into_iter().chain(request_keys) {
                by_key.entry((span.trace_id, key)).or_insert(index);
            }
        }
        let facts = details.iter().filter_map(|detail| detail.model.as_deref());
        let response_by_body = facts
            .filter_map(|facts| facts.request_body_id.as_deref().zip(facts.response_id.as_deref()))
            .collect();
        Self { spans, by_key, response_by_body }
    }

    fn has_trace(&self, trace_id: TraceId) -> bool {
        self.by_key.contains_key(&(trace_id, Key::Trace))
    }

    /// A record written after a stream has ended points at the model span's parent, so its content finds the span.
    fn find(&self, detail: &'a Span) -> Option<usize> {
        let lookup = |key| self.by_key.get(&(detail.trace_id, key)).copied();
        let named = detail.parent_span_id.and_then(|span_id| lookup(Key::Span(span_id)));
        let body_id = detail.model.as_ref().and_then(|facts| facts.request_body_id.as_deref());
        named
            .filter(|index| is_model(self.spans[*index]))
            .or_else(|| lookup(Key::Response(self.response_by_body.get(body_id?)?)))
            .or_else(|| request_keys(detail).find_map(lookup))
            .or(named.filter(|_| !reports_usage(detail)))
    }
}

fn request_keys(span: &Span) -> impl Iterator<Item = Key<'_>> {
    let facts = span.model.as_deref();
    let response = facts.and_then(|facts| facts.response_id.as_deref()).map(Key::Response);
    let usage = facts.map(|facts| facts.usage).filter(|usage| has_tokens(*usage));
    response
        .into_iter()
        .chain(usage.map(|usage| Key::Tokens(&span.scope, usage.input_tokens, usage.output_tokens)))
}

fn with_details<'a>(span: &'a Span, details: &[&Span]) -> MaybeBoxed<'a, Span> {
    if details.is_empty() {
        return MaybeBoxed::Borrowed(span);
    }
    let mut joined = span.clone();
    for detail in details {
        fill_context(&mut joined.context, &detail.context);
        joined.guardrails.extend(detail.guardrails.iter().cloned());
    }
    if !is_model(span) {
        return MaybeBoxed::Boxed(joined.into());
    }
    for facts in details.iter().filter_map(|detail| detail.model.as_deref()) {
        fill_facts(joined.model.get_or_insert_default(), facts);
    }
    let (messages, wholes): (Vec<&Span>, Vec<&Span>) =
        details.iter().partition(|detail| detail.message_order.is_some());
    let mut prompt: Vec<Block> = messages.iter().flat_map(|message| message.prompt.iter().cloned()).collect();
    move_system_first_on_ties(&mut prompt, &messages);
    let reply: Vec<Block> = messages.iter().flat_map(|message| message.reply.iter().cloned()).collect();
    let accounts = || [span].into_iter().chain(wholes.iter().copied());
    let prompts: Vec<&[Block]> = accounts().map(|account| &account.prompt[..]).chain([&prompt[..]]).collect();
    joined.prompt = fullest_prompt(&prompts);
    joined.reply = fullest(accounts().map(|account| &account.reply[..]).chain([&reply[..]])).to_vec();
    MaybeBoxed::Boxed(joined.into())
}

/// Records with one timestamp that came in separate requests have no order of their own.
fn move_system_first_on_ties(prompt: &mut [Block], messages: &[&Span]) {
    let first_time = messages.first().map(|message| message.start);
    let tied = messages.iter().take_while(|message| Some(message.start) == first_time);
    let tied_blocks: usize = tied.map(|message| message.prompt.len()).sum();
    if prompt.first().is_some_and(|block| block.role != Role::System) {
        prompt[..tied_blocks].sort_by_key(|block| block.role != Role::System);
    }
}
