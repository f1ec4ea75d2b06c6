//! The items of experiments that came with the telemetry.

use spanledger_model::Span;
use spanledger_store::RunItem;

/// They are written at every pass, which tells a reader that the figures of their run may have changed.
pub(super) fn run_items(spans: &[Span]) -> Vec<RunItem> {
    let item_of = |span: &Span| {
        let item = span.experiment.as_deref()?.clone();
        Some(RunItem {
            run_id: item.run_id,
            run_name: item.run_name,
            dataset_id: item.dataset_id,
            dataset_as_of: item.dataset_as_of,
            item_id: item.item_id,
            trace_id: span.trace_id,
            span_id: Some(span.span_id),
            start: span.start,
            received_at: span.received_at,
            is_linked: false,
        })
    };
    spans.iter().filter_map(item_of).collect()
}
