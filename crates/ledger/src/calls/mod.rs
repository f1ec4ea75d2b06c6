//! From spans to calls and events.
//!
//! The result depends on the set of spans alone, never on their order. Parent links may form any graph, so nothing
//! here recurses, and the work is close to linear in the number of spans.

mod attempts;
mod call;
mod context;
mod details;
mod failures;
mod forest;
mod guardrails;
mod libraries;
mod merge;
mod model_names;
mod pairing;
mod requests;
mod sets;
mod tools;
mod traces;

use spanledger_model::{Span, TraceLedger};

use self::context::Inheritance;
use self::forest::Forest;
use self::traces::Links;
pub(crate) use self::traces::only_carries_scores;

/// Finds the calls and events among distinct spans of one project, from any number of traces.
///
/// Returns a ledger for each trace that has a span other than a log detail, in order of start. Costs, segments, cache
/// diagnoses and findings are left empty.
pub fn find_calls(spans: &[Span]) -> Vec<TraceLedger> {
    let forest = Forest::new(details::join(spans));
    let requests = requests::find(&forest);
    let mut links = Links::new(&forest);
    for request in &requests {
        links.connect(&request.spans);
    }
    let mut attempts = attempts::of_models(&forest, &requests, &mut links);
    let tool_calls = tools::find(&forest, &mut links);
    attempts.extend(attempts::of_tools(&forest, &tool_calls));
    let hits = guardrails::hits(&forest, &requests);
    let errors = failures::errors(&forest, &requests, &tool_calls, &attempts, &hits);

    let mut ledgers = traces::open_ledgers(&forest, spans, &links);
    libraries::report(&forest, &requests, &mut ledgers);
    let inheritance = Inheritance::new(&forest, &requests);
    let billed = || requests.iter().filter(|request| request.is_billed());
    // A call is large, so no list of them grows.
    let mut call_counts = vec![0; ledgers.len()];
    for request in billed() {
        call_counts[forest.trace_of(request.first())] += 1;
    }
    for (ledger, count) in ledgers.iter_mut().zip(call_counts) {
        ledger.calls.reserve_exact(count);
    }
    for request in billed() {
        let ledger = &mut ledgers[forest.trace_of(request.first())];
        ledger.calls.push(call::build(&forest, request, &inheritance, &ledger.trace.context));
    }
    let tool_events = tool_calls.into_iter().map(|tool_call| tool_call.into_found());
    for found in tool_events.chain(attempts).chain(hits).chain(errors) {
        ledgers[forest.trace_of(found.nodes[0])].events.push(inheritance.place(found));
    }
    for ledger in &mut ledgers {
        traces::close_ledger(ledger);
    }
    ledgers.sort_by_cached_key(|ledger| (ledger.trace.start, ledger.trace.trace_id));
    ledgers
}

/// An event, with the spans that describe it. The first decides its trace.
struct FoundEvent {
    nodes: Vec<forest::Node>,
    event: spanledger_model::Event,
}
