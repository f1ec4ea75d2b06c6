//! The table of a session's tool calls.

use leptos::prelude::*;
use spanledger_api::ApiResult;
use spanledger_query::replay::{ToolUse, tool_uses};
use spanledger_query::wire;

use super::Replay;
use super::selection::key;
use crate::widgets::{self, Tone, div, span};
use crate::{content, format};

pub(super) async fn table(replay: &Replay<'_>) -> ApiResult<AnyView> {
    let uses = tool_uses(&replay.state.reader, replay.session, replay.query.tool_page).await?;
    if uses.items.is_empty() {
        return Ok(widgets::empty(
            "No tool calls",
            "No span or reply of this session shows a tool being called.",
        ));
    }
    let rows = uses.items.iter().map(|tool| row(replay, tool)).collect();
    let table = widgets::table(&["Tool", "Arguments", "#Result", "#Duration", "#Time"], rows);
    Ok(div(
        "tool-table",
        [table].into_iter().chain(super::pane_pager(replay, uses.paging, "tool calls", "tool_page")),
    ))
}

fn row(replay: &Replay, tool: &ToolUse) -> AnyView {
    let arguments = content::summary(tool.arguments.as_ref());
    let tokens = tool.result.as_ref().and_then(|result| result.tokens);
    let result = match (tool.status, tokens) {
        (Some(wire::Status::Error), _) => widgets::badge(Tone::Bad, "failed"),
        (_, Some(tokens)) => span("", format!("{} tok", format::count(tokens.into()))),
        (None, None) => span("muted", "not traced"),
        (Some(wire::Status::Ok), None) => span("muted", format::UNKNOWN),
    };
    let tip = tool.error.clone().unwrap_or_else(|| content::summary(tool.result.as_ref()));
    view! {
        <tr data-step=key(tool.step)>
            <td>{replay.selection.tool_anchor(tool)}</td>
            <td class="arguments">{arguments}</td>
            <td class="number" data-tip=tip>{result}</td>
            <td class="number">{tool.duration_ms.map(format::milliseconds)}</td>
            <td class="number muted">{widgets::clock(tool.start_time)}</td>
        </tr>
    }
    .into_any()
}
