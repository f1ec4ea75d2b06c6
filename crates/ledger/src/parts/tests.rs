use foldhash::HashMap;
use spanledger_model::{
    Failure, ModelFacts, Project, Span, SpanId, SpanKind, Timestamp, ToolFacts, TraceId, TraceLedger, Usage,
};

use super::*;
use crate::find_calls;

const MILLISECOND: i64 = 1_000_000;

struct Builder {
    random: fastrand::Rng,
    spans: Vec<Span>,
}

impl Builder {
    fn add(&mut self, parent: Option<SpanId>, kind: SpanKind, start: i64, length: i64) -> &mut Span {
        self.spans.push(Span {
            trace_id: TraceId([1; 16]),
            span_id: SpanId(self.random.u64(1..).to_be_bytes()),
            parent_span_id: parent,
            start: Timestamp(start * MILLISECOND),
            end: Timestamp((start + length) * MILLISECOND),
            kind,
            scope: "client".into(),
            ..Span::default()
        });
        self.spans.last_mut().unwrap()
    }

    fn call(&mut self, parent: SpanId, start: i64, length: i64, tokens: u64) -> &mut Span {
        let span = self.add(Some(parent), SpanKind::Model, start, length);
        span.model = facts(tokens);
        span
    }
}

fn facts(tokens: u64) -> Option<Box<ModelFacts>> {
    let usage = Usage { input_tokens: (tokens > 0).then_some(tokens), ..Usage::default() };
    Some(Box::new(ModelFacts { request_model: Some("gpt-4o".into()), usage, ..ModelFacts::default() }))
}

/// Agents that repeat their calls' usage, calls described twice, retries and long stretches of other spans. With a
/// `step` of zero, everything happens at once.
fn trace(seed: u64, step: i64) -> Vec<Span> {
    let mut builder = Builder { random: fastrand::Rng::with_seed(seed), spans: Vec::new() };
    let root = builder.add(None, SpanKind::Agent, 0, 10_000_000);
    root.model = facts(9_999_999);
    let root = root.span_id;
    let mut agent = root;
    for number in 1..600 {
        let (now, tokens) = (number * step, 100 + number as u64);
        match builder.random.u8(..20) {
            0 => {
                let span = builder.add(Some(root), SpanKind::Agent, now, 60_000);
                span.model = facts(50_000 + tokens);
                agent = span.span_id;
            }
            1 => {
                for other in 0..200 {
                    builder.add(Some(agent), SpanKind::Other, now + other.min(step), 1);
                }
            }
            2..=4 => {
                let outer = builder.call(agent, now, 900, tokens).span_id;
                builder.call(outer, now + 400.min(step), 400, tokens).scope = "sdk".into();
            }
            5..=7 => {
                builder.call(agent, now, 900, tokens);
                builder.call(agent, now + 10.min(step), 800, tokens).scope = "framework".into();
            }
            8 if step > 0 => {
                builder.call(agent, now, 100, 0).failure = Some(Failure::default());
                builder.call(agent, now + 200, 500, tokens);
            }
            9..=12 => {
                let tool = ToolFacts { name: format!("tool {number}"), ..ToolFacts::default() };
                builder.add(Some(agent), SpanKind::Tool, now, 100).tool = Some(tool);
            }
            13 => {
                builder.call(agent, now, 900, tokens).context.session_id = Some(format!("session {number}"))
            }
            _ => {
                builder.call(agent, now, 900, tokens);
            }
        }
    }
    builder.spans
}

fn divide(spans: &[Span]) -> Division {
    let mut outlines: Vec<_> =
        spans.iter().map(|span| SpanOutline::of(&Project::default(), span, 1)).collect();
    outlines.sort_by_key(|outline| outline.position);
    Division::new(outlines)
}

fn settle_by_parts(spans: &[Span]) -> Vec<TraceLedger> {
    let division = divide(spans);
    let by_id: HashMap<SpanId, &Span> = spans.iter().map(|span| (span.span_id, span)).collect();
    let settle = |(index, part)| {
        let needed = division.needed_spans([index]);
        assert!(needed.len() < spans.len() / 3, "a part needs {} of {} spans", needed.len(), spans.len());
        let needed: Vec<Span> =
            needed.iter().map(|outline| by_id[&outline.position.span_id].clone()).collect();
        take_part(&mut find_calls(&needed).remove(0), part, &needed, &[])
    };
    division.parts().iter().enumerate().map(settle).collect()
}

#[test]
fn the_parts_hold_the_calls_and_events_of_the_whole() {
    for (seed, step) in [(1, 1000), (2, 1000), (3, 1000), (4, 0), (5, 0)] {
        let spans = trace(seed, step);
        let (whole, parts) = (find_calls(&spans).remove(0), settle_by_parts(&spans));
        let calls: Vec<_> = parts.iter().flat_map(|part| part.calls.clone()).collect();
        assert_eq!(calls.len(), whole.calls.len(), "seed {seed}");
        for (found, expected) in calls.iter().zip(&whole.calls) {
            assert_eq!(found, expected, "seed {seed}");
        }
        let events: Vec<_> = parts.iter().flat_map(|part| part.events.clone()).collect();
        assert!(events == whole.events, "seed {seed}");
        assert_eq!(
            parts.iter().map(|part| part.trace.totals).sum::<spanledger_model::Totals>(),
            whole.trace.totals
        );
        assert!(parts.iter().all(|part| part.trace.context == whole.trace.context), "seed {seed}");
    }
}

#[test]
fn a_part_whose_digest_stays_needs_no_settling() {
    let mut spans = trace(6, 1000);
    let after = settle_by_parts(&spans);
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..8 {
        spans.swap_remove(random.usize(1..spans.len()));
    }
    let mut unchanged = 0;
    for earlier in settle_by_parts(&spans) {
        if let Some(later) = after.iter().find(|later| later.part == earlier.part) {
            assert!((&later.calls, &later.events) == (&earlier.calls, &earlier.events));
            unchanged += 1;
        }
    }
    assert!(unchanged > 0);
}

#[test]
fn one_more_span_changes_few_parts() {
    let (mut spans, day) = (trace(7, 1000), std::time::Duration::from_secs(86_400));
    spans.extend(trace(8, 1000).into_iter().map(|span| Span {
        start: span.start + day,
        end: span.end + day,
        ..span
    }));
    spans.sort_by_key(Span::position);
    let (before, after) = (divide(&spans[..spans.len() - 1]), divide(&spans));
    let changed = after.parts().iter().filter(|part| !before.parts().contains(part)).count();
    assert!(after.parts().len() > 50 && (1..=4).contains(&changed), "{changed} of {}", after.parts().len());
}
