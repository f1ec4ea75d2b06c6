//! The traces that cannot be settled.

use leptos::prelude::*;
use spanledger_query::settling::SetAsideTrace;

use super::forms;
use crate::widgets;

const MAX_LISTED: usize = 100;

pub(super) fn card(traces: &[SetAsideTrace]) -> AnyView {
    let mut explanation = "Their spans are stored, but their newest calls and costs are in no figure. Each is tried again \
                           at the time below, and at every restart. The server's log has the details. To remove one, erase it by its id."
        .to_owned();
    if traces.len() > MAX_LISTED {
        explanation += &format!(" The first {MAX_LISTED} are shown.");
    }
    let rows = traces.iter().take(MAX_LISTED).map(row).collect();
    forms::card(
        "Traces that cannot be settled",
        &explanation,
        vec![widgets::table(&["Trace", "Cause", "Next attempt"], rows)],
    )
}

fn row(trace: &SetAsideTrace) -> AnyView {
    view! {
        <tr>
            <td class="mono">{trace.trace_id.to_string()}</td>
            <td>{trace.cause}</td>
            <td>{widgets::time(trace.next_attempt_at)}</td>
        </tr>
    }
    .into_any()
}
