//! Storms of retries.

use std::time::Duration;

use foldhash::HashSet;
use spanledger_model::{Event, EventKind, Finding, FindingKind, SpanId};

use super::report::TraceFindings;
use crate::timeline::TimelineEntry;
use crate::wording::{rough_duration, shortened};

/// Client libraries try twice more by default, so a third retry of one request is beyond the usual.
const RETRIES_OF_ONE_REQUEST: usize = 3;
const RETRIES_IN_A_BURST: usize = 5;
const BURST: Duration = Duration::from_secs(60);

/// A tool that fails again and again is an error loop instead.
pub(super) fn find_storms(events: &[Event], entries: &[&TimelineEntry], report: &mut TraceFindings) {
    let tool_calls = events.iter().filter(|event| event.kind == EventKind::ToolCall);
    let tool_spans: HashSet<&SpanId> = tool_calls.flat_map(|event| &event.span_ids).collect();
    let retries: Vec<&Event> = (events.iter())
        .filter(|event| matches!(event.kind, EventKind::Retry | EventKind::Fallback))
        .filter(|event| !event.span_ids.iter().any(|span_id| tool_spans.contains(span_id)))
        .collect();
    for close in retries.chunk_by(|earlier, later| later.start.since(earlier.end) <= BURST) {
        if is_storm(close) {
            report_storm(close, entries, report);
        }
    }
}

fn is_storm(retries: &[&Event]) -> bool {
    // A retry ends where the next attempt begins, so the retries of one request form a chain.
    let mut chain_ending_at = foldhash::HashMap::default();
    for retry in retries {
        let length = chain_ending_at.remove(&retry.start).unwrap_or(0) + 1;
        if length >= RETRIES_OF_ONE_REQUEST {
            return true;
        }
        chain_ending_at.insert(retry.end, length);
    }
    retries
        .windows(RETRIES_IN_A_BURST)
        .any(|burst| burst[burst.len() - 1].start.since(burst[0].start) <= BURST)
}

fn report_storm(retries: &[&Event], entries: &[&TimelineEntry], report: &mut TraceFindings) {
    let first = retries[0];
    let end = retries.iter().map(|retry| retry.end).fold(first.start, Ord::max);
    let took = if end > first.start {
        format!(" in {}", rough_duration(end.since(first.start)))
    } else {
        String::new()
    };
    let cause = first.message.as_deref().map_or_else(String::new, |cause| format!(": {}", shortened(cause)));
    let span_ids: Vec<SpanId> = retries.iter().filter_map(|retry| retry.span_ids.first().copied()).collect();
    let failed_spans: HashSet<SpanId> = span_ids.iter().copied().collect();
    let finding = Finding {
        kind: FindingKind::RetryStorm,
        subject: first.name.clone(),
        message: format!("Requests to {} were retried {} times{took}{cause}.", first.name, retries.len()),
        fix: "Use exponential backoff, honour `Retry-After`, and retry in one layer only.".to_owned(),
        wasted: Some(retries.iter().filter_map(|retry| retry.cost).sum()),
        span_ids,
        ..Finding::default()
    };
    if report.add(first.start, first.agent.as_deref(), finding) {
        let calls = entries.iter().map(|entry| entry.call);
        for call in calls
            .filter(|call| call.failed && call.span_ids.iter().any(|span_id| failed_spans.contains(span_id)))
        {
            report.waste_of(call).is_all_needless = true;
        }
    }
}
