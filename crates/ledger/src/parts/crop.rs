//! Takes one part's share out of the ledger that its spans and their context gave.

use foldhash::HashSet;
use spanledger_model::{Origin, Span, SpanId, Trace, TraceId, TraceLedger, TracePart};

use crate::calls::only_carries_scores;

/// `found` is what `find_calls` made of a large trace. `spans` are all that it was given, and `others` the other
/// ledgers that it returned.
pub fn take_part(
    found: &mut TraceLedger,
    part: &TracePart,
    spans: &[Span],
    others: &[TraceLedger],
) -> TraceLedger {
    let of_trace = || spans.iter().filter(|span| span.trace_id == found.trace.trace_id);
    let own: Vec<&Span> = of_trace().filter(|span| part.positions.contains(&span.position())).collect();
    let drawn = || own.iter().filter(|span| span.origin != Origin::LogDetail);
    let timed = || drawn().filter(|span| !only_carries_scores(span));
    let mut trace = Trace {
        start: timed().map(|span| span.start).min().unwrap_or(found.trace.start),
        end: timed().map(|span| span.end.max(span.start)).max().unwrap_or(found.trace.start),
        received_at: own.iter().map(|span| span.received_at).max().unwrap_or_default(),
        ..found.trace.clone()
    };
    trace.turns.retain(|turn| drawn().any(|span| span.starts_turn && span.start == turn.start));
    trace.totals.spans = drawn().count() as u64;
    // A linked trace would lend its session to some parts and not to others.
    let names_session = of_trace().any(|span| span.context.session_id.is_some());
    if !names_session {
        trace.context.session_id = None;
    }
    let mut ledger = TraceLedger {
        trace,
        part: Some(part.clone()),
        calls: found.calls.extract_if(.., |call| part.positions.contains(&call.position())).collect(),
        events: found.events.extract_if(.., |event| part.positions.contains(&event.position())).collect(),
        findings: Vec::new(),
    };
    for call in &mut ledger.calls {
        call.context.session_id.clone_from(&ledger.trace.context.session_id);
    }
    if !ledger.trace.linked_traces.is_empty() {
        let linked = own_links(&ledger, &own, spans, others);
        ledger.trace.linked_traces.retain(|trace_id| linked.contains(trace_id));
    }
    ledger.add_up();
    ledger
}

/// The traces that share a call with the part's own spans.
fn own_links(part: &TraceLedger, own: &[&Span], spans: &[Span], others: &[TraceLedger]) -> HashSet<TraceId> {
    let in_own_calls: HashSet<SpanId> = part.calls.iter().flat_map(|call| &call.span_ids).copied().collect();
    let own: HashSet<SpanId> = own.iter().map(|span| span.span_id).collect();
    let lenders = spans.iter().filter(|span| in_own_calls.contains(&span.span_id)).map(|span| span.trace_id);
    let other_calls = others.iter().flat_map(|ledger| &ledger.calls);
    let borrowers = other_calls.filter(|call| call.span_ids.iter().any(|span_id| own.contains(span_id)));
    lenders.chain(borrowers.map(|call| call.trace_id)).collect()
}
