//! `/dashboards` and `/dashboards/{name}`.

mod changes;
mod findings;
pub(crate) mod frame;
mod libraries;
pub(crate) mod names;
pub(crate) mod notices;
pub(crate) mod panels;
pub(crate) mod table;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_model::Filter;
use spanledger_query::SelectionParams;
use spanledger_query::dashboards::{self, Dashboard, MarkKind};
use spanledger_query::settling::settling_report;

use self::frame::Frame;
use self::panels::Painter;
use crate::time_picker::at_any_time;
use crate::widgets::{self, Tone};
use crate::{Page, format};

const FIRST: &str = "overview";

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/dashboards", get(first))
        .route("/dashboards/{name}", get(show))
        .route("/libraries", get(libraries::show))
}

async fn first(
    state: State<AppState>,
    page: Page,
    wanted: QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    show(state, page, wanted, PathParams(FIRST.to_owned())).await
}

async fn show(
    State(mut state): State<AppState>,
    page: Page,
    QueryParams(mut wanted): QueryParams<SelectionParams>,
    PathParams(name): PathParams<String>,
) -> ApiResult<Response> {
    state.reader = state.reader.for_one_request();
    let frame = Frame::new(&state, &page, Some(&name), &mut wanted).await?;
    let summary = frame.dashboards.iter().find(|summary| summary.name == name);
    if let Some((summary, mistake)) = summary.and_then(|summary| Some((summary, summary.error.as_ref()?))) {
        let advice = widgets::empty(
            "This dashboard's file has a mistake",
            &format!("{mistake} Then reload this page."),
        );
        return Ok(
            (StatusCode::UNPROCESSABLE_ENTITY, frame.render(&summary.title, None, advice)).into_response()
        );
    }
    let dashboard =
        async { dashboards::render(&state.reader, &name, &wanted.selection(&page.project)?).await };
    let dashboard = match dashboard.await {
        Ok(dashboard) => dashboard,
        Err(error) => {
            return frame.refuse(summary.map_or("Dashboards", |summary| &summary.title), error.into());
        }
    };
    let banner = crate::settling::banner(&page, &settling_report(&state.reader, &page.project).await?);
    Ok(frame.render(
        &dashboard.title,
        dashboard.description.as_deref(),
        (banner, body(&page, &dashboard)).into_any(),
    ))
}

fn body(page: &Page, dashboard: &Dashboard) -> AnyView {
    if let Some(empty) = nothing_recorded(page, dashboard) {
        return (empty, notices::refusals_alone(dashboard)).into_any();
    }
    let mut painter = Painter::new(page, dashboard);
    let mut panels = Vec::from_iter(&dashboard.panels);
    panels.sort_by_key(|panel| !panel.is_pinned);
    let panels: Vec<AnyView> = panels.into_iter().map(|panel| painter.panel(panel)).collect();
    view! { {unpriced_warning(page, dashboard)} <div class="panels">{panels}</div> {footnote(page, dashboard)} }
        .into_any()
}

fn nothing_recorded(page: &Page, dashboard: &Dashboard) -> Option<AnyView> {
    let Some((first, last)) = dashboard.first_recorded.zip(dashboard.last_recorded) else {
        let guide = widgets::link("button primary", &page.link("/sessions"), "Send your first span");
        return Some(
            view! { <div class="card empty"><h2>"This project has no spans yet"</h2>{guide}</div> }
                .into_any(),
        );
    };
    (last < dashboard.from || first >= dashboard.to).then(|| {
        view! {
            <div class="card empty">
                <h2>"Nothing was recorded in this period"</h2>
                <p>"This project has traces from " {widgets::time(first)} " to " {widgets::time(last)} "."</p>
                {widgets::link("button primary", &at_any_time(page.here()).with("range", "all"), "Look at all time")}
            </div>
        }
        .into_any()
    })
}

fn unpriced_warning(page: &Page, dashboard: &Dashboard) -> Option<AnyView> {
    (dashboard.unpriced_calls > 0).then(|| {
        let target =
            format!("{}#notices", frame::same_selection(page, page.link("/dashboards").segment(FIRST)));
        let words = format!("Costs leave out {}. ", format::unpriced_calls(dashboard.unpriced_calls));
        widgets::callout(
            Tone::Warn,
            view! { <p>{words}<a href=target>"See why, and how to fix it"</a></p> }.into_any(),
        )
    })
}

/// Explains the marks, what is left out, and what the changes are measured against.
fn footnote(page: &Page, dashboard: &Dashboard) -> AnyView {
    let kinds = [MarkKind::Release, MarkKind::PromptVersion].into_iter();
    let shown = kinds.filter(|kind| dashboard.marks.iter().any(|mark| mark.kind == *kind)).map(names::mark);
    let marks: Vec<AnyView> =
        shown.map(|(class, name)| widgets::span(format!("mark-key {class}"), name)).collect();
    let comparison = match dashboard.previous_from.zip(dashboard.first_recorded) {
        None => "Nothing was recorded before this period.".into_any(),
        Some((from, first)) if first > from => {
            ("The previous period is incomplete: recording began on ", widgets::time(first), ".").into_any()
        }
        Some((from, _)) => {
            ("The previous period is ", widgets::time(from), " – ", widgets::time(dashboard.from), ".")
                .into_any()
        }
    };
    let filter: Filter = page.parameter("q").and_then(|text| text.parse().ok()).unwrap_or_default();
    let with_evals = widgets::link("", &page.here().with("q", filter.and("traffic:*")), "Include them");
    let evals =
        dashboard.leaves_out_evals.then(|| view! { <span>"Eval runs are left out. "{with_evals}</span> });
    view! { <p class="legend">{marks}{evals}<span class="push">{comparison}</span></p> }.into_any()
}
