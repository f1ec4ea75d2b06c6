//! Writes what the dialects and the ledger make of some spans as text for a person to proofread.
//!
//! `?` is a value that is unknown. Ids and texts are shortened.

use std::collections::BTreeMap;
use std::fmt::Display;

use spanledger_model::{
    Block, Call, Context, Event, Finding, Money, Origin, Segment, SegmentKind, Span, TextRef, TraceLedger,
};

use super::Normalised;

const MAX_EXCERPT_CHARS: usize = 40;

pub(super) fn render(outcome: &Normalised) -> String {
    let mut snapshot = Snapshot { outcome, text: String::new(), previous_prompt: &[] };
    for ledger in &outcome.ledgers {
        snapshot.trace(ledger);
    }
    snapshot.text
}

struct Snapshot<'a> {
    outcome: &'a Normalised,
    text: String,
    previous_prompt: &'a [Block],
}

impl<'a> Snapshot<'a> {
    fn line(&mut self, depth: usize, line: impl Display) {
        self.text += &format!("{}{line}\n", "  ".repeat(depth));
    }

    fn trace(&mut self, ledger: &'a TraceLedger) {
        let trace = &ledger.trace;
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(0, format!("trace {} {:?}", short_id(trace.trace_id), trace.name));
        self.line(1, format!("context:{}", context(&trace.context)));
        for (name, text) in [("question", trace.question), ("answer", trace.answer)] {
            if let Some(text) = text {
                self.line(1, format!("{name}: {}", self.excerpt(text)));
            }
        }
        self.span_tree(ledger);
        for call in &ledger.calls {
            self.call(call);
        }
        for event in &ledger.events {
            self.event(event);
        }
        for finding in &ledger.findings {
            self.finding(finding);
        }
    }

    fn span_tree(&mut self, ledger: &TraceLedger) {
        let (mut details, mut spans) = (0, Vec::new());
        for span in self.outcome.spans.iter().filter(|span| span.trace_id == ledger.trace.trace_id) {
            match span.origin {
                Origin::LogDetail => details += 1,
                Origin::Span | Origin::LogEvent => spans.push(span),
            }
        }
        spans.sort_by_key(|span| (span.start, span.span_id));
        self.line(1, "spans:");
        for span in &spans {
            if !spans.iter().any(|parent| Some(parent.span_id) == span.parent_span_id) {
                self.span(span, &spans, 2);
            }
        }
        if details > 0 {
            self.line(2, format!("and {details} log records"));
        }
    }

    fn span(&mut self, span: &Span, spans: &[&Span], depth: usize) {
        let mut line = format!("{} {} {:?}", short_id(span.span_id), span.kind, span.name);
        if !span.documents.is_empty() {
            line += &format!(" documents={}", span.documents.len());
        }
        if span.failure.is_some() {
            line += " failed";
        }
        self.line(depth, line);
        for child in spans.iter().filter(|child| child.parent_span_id == Some(span.span_id)) {
            self.span(child, spans, depth + 1);
        }
    }

    fn call(&mut self, call: &'a Call) {
        let kind = if call.is_embedding { "embedding" } else { "call" };
        let (provider, model) = (or_unknown(call.provider.as_ref()), or_unknown(call.model.as_ref()));
        let mut heading = format!("{kind} {}: {provider} {model}", short_ids(&call.span_ids));
        heading += &field("agent", call.context.agent.as_ref());
        heading += &field("prompt", call.context.prompt_name.as_ref());
        heading += &field("version", call.context.prompt_version.as_ref());
        heading += &field("finish", call.facts.finish_reason.as_ref());
        heading += &field("streamed", call.facts.streamed);
        self.line(1, heading);

        let usage = call.usage;
        let usage = format!(
            "usage: input={} cache_read={} cache_write={} output={} reasoning={}",
            or_unknown(usage.input_tokens),
            or_unknown(usage.cache_read_tokens),
            or_unknown(usage.cache_write_tokens),
            or_unknown(usage.output_tokens),
            or_unknown(usage.reasoning_tokens),
        );
        self.line(2, usage);
        let mut cost = format!("cost: {} output={}", dollars(call.cost), dollars(call.output_cost));
        cost += &field("source", call.cost_source);
        if call.avoidable != Money::ZERO {
            cost += &format!(" avoidable={}", dollars(Some(call.avoidable)));
        }
        self.line(2, cost);

        self.messages(call);
        self.segments(call);
        self.cache(call);
        for notice in &call.notices {
            self.line(2, format!("notice: {notice}"));
        }
    }

    /// Most of a prompt repeats the one before, so only the blocks from the first difference on are written.
    fn messages(&mut self, call: &'a Call) {
        let pairs = call.prompt.iter().zip(self.previous_prompt);
        let repeated = pairs.take_while(|(block, previous)| block == previous).count();
        if repeated > 0 {
            self.line(2, format!("> the first {repeated} blocks of the previous prompt"));
        }
        for block in &call.prompt[repeated..] {
            self.line(2, format!("> {}", self.block(block)));
        }
        for block in &call.reply {
            self.line(2, format!("< {}", self.block(block)));
        }
        if !call.is_embedding {
            self.previous_prompt = &call.prompt;
        }
    }

    fn block(&self, block: &Block) -> String {
        let mut line = format!("{} {}", block.role, block.kind);
        line += &field("name", block.name.as_ref());
        if block.cache_breakpoint {
            line += " breakpoint";
        }
        if block.cut {
            line += " truncated";
        }
        format!("{line}: {}", self.excerpt(block.text))
    }

    /// One line for each kind, with the tokens of each label in brackets.
    fn segments(&mut self, call: &Call) {
        let mut by_kind: BTreeMap<SegmentKind, Vec<&Segment>> = BTreeMap::new();
        for segment in &call.segments {
            by_kind.entry(segment.kind).or_default().push(segment);
        }
        for (kind, segments) in by_kind {
            let tokens: u64 = segments.iter().map(|segment| segment.tokens).sum();
            let cost: Option<Money> = segments.iter().map(|segment| segment.cost).sum();
            let mut line = format!("segment {kind}: {tokens} tokens {}", dollars(cost));
            for segment in segments {
                if let Some(label) = &segment.label {
                    line += &format!(" [{label}: {}]", segment.tokens);
                }
            }
            self.line(2, line);
        }
    }

    fn cache(&mut self, call: &Call) {
        let cache = &call.cache;
        let mut line = format!("cache: {}", cache.outcome);
        line += &field("compared_with", cache.compared_with.map(|earlier| short_id(earlier.id)));
        if let Some(tokens) = cache.lost_tokens.filter(|tokens| *tokens > 0) {
            line += &format!(" lost={tokens} tokens {}", dollars(cache.lost));
        }
        if let Some(change) = &cache.change {
            line += &format!(" change={} in {}, block {}", change.culprit, change.segment, change.block);
        }
        self.line(2, line);
        if let Some(explanation) = &cache.explanation {
            self.line(3, explanation);
        }
    }

    fn event(&mut self, event: &Event) {
        let mut line = format!("{} {}: {}", event.kind, short_ids(&event.span_ids), event.name);
        line += &field("verdict", event.verdict.as_ref());
        line += &field("next_model", event.next_model.as_ref());
        line += &field("message", event.message.as_deref().map(excerpt));
        self.line(1, line);
        for (name, text) in [("input", event.input), ("output", event.output)] {
            if let Some(text) = text {
                self.line(2, format!("{name}: {}", self.excerpt(text)));
            }
        }
    }

    fn finding(&mut self, finding: &Finding) {
        let (spans, wasted) = (short_ids(&finding.span_ids), dollars(finding.wasted));
        self.line(1, format!("finding {} {spans}: {:?} wasted={wasted}", finding.kind, finding.subject));
        self.line(2, &finding.message);
    }

    fn excerpt(&self, text: TextRef) -> String {
        excerpt(self.outcome.text(text))
    }
}

fn context(context: &Context) -> String {
    [
        field("service", context.service.as_ref()),
        field("release", context.release.as_ref()),
        field("environment", context.environment.as_ref()),
        field("session", context.session_id.as_ref()),
        field("user", context.user_id.as_ref()),
    ]
    .concat()
}

/// The length shows most changes to the part that is left out.
fn excerpt(text: &str) -> String {
    let start: String = text.chars().take(MAX_EXCERPT_CHARS).collect();
    let rest = if start.len() < text.len() { format!("… ({} bytes)", text.len()) } else { String::new() };
    format!("`{}`{rest}", start.replace('\n', "⏎"))
}

fn field(name: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!(" {name}={value}")).unwrap_or_default()
}

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "?".to_owned(), |value| value.to_string())
}

fn dollars(amount: Option<Money>) -> String {
    or_unknown(amount.map(|amount| format!("${}", amount.usd())))
}

fn short_id(id: impl Display) -> String {
    id.to_string()[..6].to_owned()
}

fn short_ids(ids: &[impl Display]) -> String {
    ids.iter().map(short_id).collect::<Vec<_>>().join("+")
}
