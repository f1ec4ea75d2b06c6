//! What each instrumentation library gave in a trace, and which of its spans look like calls that we could not read.

use std::collections::BTreeMap;

use spanledger_model::{BlockKind, LibraryReport, Signal, Span, SpanKind, TraceLedger};

use super::forest::Forest;
use super::merge::has_tokens;
use super::requests::ProviderRequest;

const MAX_LIBRARIES: usize = 32;
const MAX_UNREAD_KEYS: usize = 12;

pub(super) fn report(forest: &Forest, requests: &[ProviderRequest], ledgers: &mut [TraceLedger]) {
    let mut is_request = vec![false; forest.nodes().len()];
    let mut has_requests = vec![false; ledgers.len()];
    for node in requests.iter().flat_map(|request| &request.spans) {
        is_request[*node] = true;
        has_requests[forest.trace_of(*node)] = true;
    }
    let (below, above) =
        (forest.any_below(|node| is_request[node]), forest.nearest_above(|node| is_request[node]));
    let mut reports: Vec<BTreeMap<&str, LibraryReport>> = vec![BTreeMap::new(); ledgers.len()];
    for node in forest.nodes() {
        let (span, trace) = (&forest[node], forest.trace_of(node));
        // A log record's scope has a word in brackets that tells it from the same library's spans.
        let name = span.scope.split(" (").next().unwrap_or_default();
        if reports[trace].len() >= MAX_LIBRARIES && !reports[trace].contains_key(name) {
            continue;
        }
        let report = reports[trace].entry(name).or_default();
        report.signals |= signals(span, is_request[node]);

        let is_apart =
            !is_request[node] && !below[node] && above[node].is_none() && span.kind == SpanKind::Other;
        let Some(unread) = span.unread.as_deref().filter(|_| is_apart) else { continue };
        // Beside real calls, a model's name or messages alone are a step that prepares one.
        let is_plain = !unread.usage.is_empty() || !(unread.model.is_empty() || unread.messages.is_empty());
        if is_plain || !has_requests[trace] {
            report.signals |= Signal::UnreadCall.bit();
            report.unread_span.get_or_insert(span.span_id);
            let room = MAX_UNREAD_KEYS.saturating_sub(report.unread_keys.len());
            report.unread_keys.extend(unread.keys().take(room).cloned());
        }
    }
    for (ledger, reports) in ledgers.iter_mut().zip(reports) {
        let named =
            reports.into_iter().map(|(name, report)| LibraryReport { name: name.to_owned(), ..report });
        ledger.trace.libraries = named.collect();
    }
}

fn signals(span: &Span, is_request: bool) -> u64 {
    let usage = span.model.as_ref().filter(|_| is_request).map(|facts| facts.usage).unwrap_or_default();
    let is_message = |block: &spanledger_model::Block| block.kind != BlockKind::ToolDefinition && !block.cut;
    let given = [
        (Signal::Calls, is_request),
        (Signal::Usage, has_tokens(usage)),
        (Signal::CacheUsage, usage.reports_cache()),
        (Signal::Prompts, span.prompt.iter().any(is_message)),
        (Signal::Replies, span.reply.iter().any(is_message)),
        (
            Signal::ToolDefinitions,
            span.prompt.first().is_some_and(|block| block.kind == BlockKind::ToolDefinition),
        ),
        (Signal::ToolCalls, span.kind == SpanKind::Tool),
        (Signal::Retrievals, span.kind == SpanKind::Retrieval),
        (Signal::Session, span.context.session_id.is_some()),
    ];
    given.into_iter().filter(|(_, is_given)| *is_given).map(|(signal, _)| signal.bit()).sum()
}
