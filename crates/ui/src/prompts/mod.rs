//! `/prompts` lists prompt versions, and `/prompts/compare` sets two side by side.

mod compare;
mod diff;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, QueryParams};
use spanledger_model::Money;
use spanledger_query::prompts::{self, PromptVersion};
use spanledger_query::{Measure, SelectionParams, Source, Unit};

use crate::dashboards::frame::{Frame, same_selection};
use crate::dashboards::table::number;
use crate::lists::drill_down;
use crate::{Link, Page, charts, format, widgets};

const TITLE: &str = "Prompt versions";
const DESCRIPTION: &str = "Named by the app, or detected from the system prompt.";
const MAX_VERSIONS: usize = 1000;
const HEADINGS: [&str; 11] = [
    "Prompt",
    "Version",
    "#First seen",
    "#Last seen",
    "#Calls",
    "#Cost",
    "#Cost per call",
    "#Input per call",
    "#Cache hit rate",
    "#Latency p50",
    "#Compare",
];

pub(crate) fn routes() -> Router<AppState> {
    Router::new().route("/prompts", get(list)).route("/prompts/compare", get(compare::show))
}

async fn list(
    State(state): State<AppState>,
    page: Page,
    QueryParams(mut wanted): QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    let frame = Frame::new(&state, &page, None, &mut wanted).await?;
    let versions =
        async { prompts::list(&state.reader, &wanted.selection(&page.project)?, Some(MAX_VERSIONS)).await };
    let mut versions = match versions.await {
        Ok(versions) => versions,
        Err(error) => return frame.refuse(TITLE, error.into()),
    };
    if versions.items.is_empty() {
        let advice = "A version is detected from each system prompt. Turn on content capture, or widen the filter and the time.";
        return Ok(frame.render(TITLE, Some(DESCRIPTION), widgets::empty("No prompt versions here", advice)));
    }
    // The sort is stable, so each prompt's newest version stays first.
    versions.items.sort_by(|left, right| family(left).cmp(family(right)));
    let row = |(position, version): (usize, &PromptVersion)| {
        row(
            &page,
            version,
            versions.items.get(position + 1).filter(|earlier| family(earlier) == family(version)),
        )
    };
    let table = widgets::table(&HEADINGS, versions.items.iter().enumerate().map(row).collect());
    let more =
        versions.has_more.then(|| format!("The newest {MAX_VERSIONS} are shown. Filter to see others."));
    let body = view! { <div class="card panel versions">{table}</div> <p class="muted">{more}</p> };
    Ok(frame.render(TITLE, Some(DESCRIPTION), body.into_any()))
}

/// What the versions of one prompt have in common.
fn family(version: &PromptVersion) -> &str {
    version.name.as_deref().or(version.used_by.as_deref()).unwrap_or("(unnamed)")
}

fn sessions(page: &Page, version: &PromptVersion) -> Link {
    same_selection(page, drill_down::link(page, "", Source::Calls, Measure::ModelCalls, None))
        .with("q", &version.q)
}

/// `side` is `a` or `b`.
fn with_side(link: Link, side: &str, version: &PromptVersion) -> Link {
    link.with(side, &version.version).with_some(&format!("{side}_name"), version.name.as_ref())
}

/// Any two can be compared: the first choice is kept in the URL until the second is made.
fn actions(page: &Page, version: &PromptVersion, earlier: Option<&PromptVersion>) -> AnyView {
    let comparison = with_side(same_selection(page, page.link("/prompts/compare")), "b", version);
    let button = |target: &Link, words: &str| widgets::link("button small", target, words);
    match (page.parameter("a"), page.parameter("a_name")) {
        (Some(chosen), name) if chosen == version.version && name == version.name.as_deref() => {
            button(&page.here().without("a").without("a_name"), "Cancel")
        }
        (Some(chosen), name) => {
            button(&comparison.with("a", chosen).with_some("a_name", name), &format!("With {chosen}"))
        }
        (None, _) => {
            let with_earlier =
                earlier.map(|earlier| button(&with_side(comparison, "a", earlier), "With previous"));
            (with_earlier, " ", button(&with_side(page.here(), "a", version), "With…")).into_any()
        }
    }
}

fn row(page: &Page, version: &PromptVersion, earlier: Option<&PromptVersion>) -> AnyView {
    let figure = |unit, value| charts::value(unit, value).into_any();
    let cells = [
        widgets::time_ago(version.first_seen),
        widgets::time_ago(version.last_seen),
        format::count(version.model_calls).into_any(),
        widgets::total_cost(version.cost_usd, version.unpriced_calls),
        figure(Unit::Usd, version.cost_per_call_usd.map(Money::usd)),
        figure(Unit::Tokens, version.input_tokens_per_call),
        figure(Unit::Ratio, version.cache_hit_rate),
        figure(Unit::Milliseconds, version.latency_p50_ms),
        actions(page, version, earlier),
    ];
    view! {
        <tr data-row="">
            <td class="clip">{family(version).to_owned()}</td>
            <td class="clip">{widgets::link("mono", &sessions(page, version), version.version.clone())}</td>
            {Vec::from(cells.map(number))}
        </tr>
    }
    .into_any()
}
