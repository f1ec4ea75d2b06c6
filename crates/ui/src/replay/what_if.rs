//! The session's calls as they were, and as they would be after a change.

use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult};
use spanledger_query::what_if::{CallBothWays, Changes, Side, WhatIf, what_if_for_session};

use super::Replay;
use crate::evals::parts::{hint, paged};
use crate::finance::{changes, what_if};
use crate::widgets::{self, Tone, div};
use crate::{format, forms};

pub(super) async fn pane(replay: &Replay<'_>) -> ApiResult<AnyView> {
    let answer = async {
        let changes = changes::of_address(replay.page)?;
        Ok::<_, ApiError>((
            what_if_for_session(&replay.state.reader, replay.session, &changes).await?,
            changes,
        ))
    };
    let body = match answer.await {
        Ok((_, changes)) if changes == Changes::default() => {
            hint("Change something, and see each call both ways.")
        }
        Ok((answer, changes)) => {
            (what_if::figures(&answer), what_if::notes(&answer, &changes), calls(replay, &answer)).into_any()
        }
        Err(error) if error.status.is_client_error() => forms::reason(&error),
        Err(error) => return Err(error),
    };
    Ok(div("stack padded both-ways", [changes::form(replay.page), body]))
}

fn calls(replay: &Replay, answer: &WhatIf) -> AnyView {
    let sides = answer.each_call.iter().flat_map(|call| call.scenario.into_iter().chain([call.replayed]));
    let longest = sides.map(|side| side.input_tokens).max().unwrap_or(0);
    let (shown, pager) = paged(replay.page, &answer.each_call);
    let rows = shown.iter().filter_map(|call| row(replay, call, longest)).collect();
    let key = [("read", "Read from the cache"), ("written", "Written to it"), ("uncached", "Uncached")];
    let legend = div("legend", key.map(|(class, name)| widgets::span(format!("swatch {class}"), name)));
    let table = widgets::table(&["Call", "Input unchanged", "#Cost", "With the changes", "#Cost"], rows);
    (legend, table, div("row", pager)).into_any()
}

fn row(replay: &Replay, call: &CallBothWays, longest: u64) -> Option<AnyView> {
    let index =
        replay.session.calls.binary_search_by_key(&call.call, spanledger_model::Call::reference).ok()?;
    let cells = |side: Side| {
        view! { <td class="bar">{bar(side, longest)}</td><td class="number">{format::money(side.cost_usd)}</td> }.into_any()
    };
    let left_out = |reason: &'static str| {
        view! { <td colspan="2" class="muted" data-tip=reason>"Left out"</td> }.into_any()
    };
    let summary = call.is_compacted.then(|| (" ", widgets::badge(Tone::Accent, "summary")));
    let name = view! { <td class="nowrap">{replay.selection.call_anchor(index)}{summary}</td> }.into_any();
    Some(
        view! { <tr>{name}{cells(call.replayed)}{call.scenario.map_or_else(left_out, cells)}</tr> }
            .into_any(),
    )
}

fn bar(side: Side, longest: u64) -> AnyView {
    let Side { input_tokens: input, cache_read_tokens: read, cache_write_tokens: written, .. } = side;
    let width = |tokens: u64| format!("{:.2}%", tokens as f64 / longest.max(1) as f64 * 100.0);
    let tip = format!(
        "{} tokens: {} read, {} written",
        format::count(input),
        format::count(read),
        format::count(written)
    );
    view! {
        <svg class="meter" role="img" aria-label=tip.clone() data-tip=tip.clone()>
            <rect class="uncached" width=width(input) height="100%"/>
            <rect class="written" width=width(read + written) height="100%"/>
            <rect class="read" width=width(read) height="100%"/>
        </svg>
    }
    .into_any()
}
