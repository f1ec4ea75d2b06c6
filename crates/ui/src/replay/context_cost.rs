//! The table of what each thing in a session's context cost.

use leptos::prelude::*;
use spanledger_api::ApiResult;
use spanledger_model::{Money, SegmentKind};
use spanledger_query::replay::{ContextItem, context_cost};

use super::Replay;
use crate::format;
use crate::widgets::{self, div, span};

pub(super) async fn table(replay: &Replay<'_>) -> ApiResult<AnyView> {
    let costs = context_cost(&replay.state.reader, replay.session, replay.query.cost_page).await?;
    if costs.items.is_empty() {
        return Ok(widgets::empty(
            "No input to split",
            "No call of this session has a count of input tokens.",
        ));
    }
    let unpriced = replay.session.totals.unpriced_calls;
    let lead = format!(
        "Input cost {} and output {}. A text is billed again in every call that carries it. The shares are estimates.",
        format::total_cost(costs.input_cost_usd, unpriced),
        format::total_cost(costs.output_cost_usd, unpriced)
    );
    let rows = costs.items.iter().map(|item| row(replay, item, costs.input_cost_usd)).collect();
    let table = widgets::table(&["Kind", "What", "#Calls", "#Tokens", "#Cost", "#Of input"], rows);
    let pager = super::pane_pager(replay, costs.paging, "items", "cost_page");
    Ok(div("tool-table context-cost", [span("muted lead", lead), table].into_iter().chain(pager)))
}

fn row(replay: &Replay, item: &ContextItem, whole: Money) -> AnyView {
    let of_server = item.mcp_server.as_ref().map(|server| format!("MCP server {server}"));
    let name = item.label.clone().or(of_server).unwrap_or_else(|| unnamed(item.kind).to_owned());
    let share = item.cost_usd.filter(|_| whole > Money::ZERO).map(|cost| cost.usd() / whole.usd());
    view! {
        <tr>
            <td class="nowrap">{widgets::segment_name(item.kind)}</td>
            <td class="arguments">{replay.selection.anchor(item.step, "", name)}" "{item.subject.clone()}</td>
            <td class="number">{format::count(item.calls)}</td>
            <td class="number">{format::compact(item.tokens)}</td>
            <td class="number">{format::cost(item.cost_usd)}</td>
            <td class="number muted">{format::percent(share)}</td>
        </tr>
    }
    .into_any()
}

fn unnamed(kind: SegmentKind) -> &'static str {
    match kind {
        SegmentKind::System => "The system prompt",
        SegmentKind::History => "Earlier messages",
        SegmentKind::UserInput => "The latest message",
        SegmentKind::Unattributed => "Billed, but not recorded",
        _ => "Unnamed",
    }
}
