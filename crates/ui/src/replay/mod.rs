//! The replay of a session: its figures, a chart of its context, a pane that lists what happened, and an inspector.
//!
//! Selecting a step swaps only the inspector, so each panel is built only when the request wants it.

mod chart;
mod context_cost;
pub(crate) mod findings;
mod head;
mod inspector;
mod search;
mod selection;
mod tools;
mod transcript;
mod what_if;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use chart::ChartUnit;
use head::Figure;
use spanledger_query::QueryError;

pub(crate) use chart::comparison_chart;
pub(crate) use head::{figures, scores_badge, seconds_between_refreshes, version};
use leptos::prelude::*;
use selection::Selection;
use serde::Deserialize;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_model::{Score, SegmentKind, SpanId, TraceId};
use spanledger_query::replay::{
    FirstMatch, Session, SessionSearch, Step, first_match, search_session, session_scores,
};

use crate::content::Style;
use crate::widgets::{self, div};
use crate::{Link, Page, Section, format};

pub(crate) fn routes() -> Router<AppState> {
    Router::new().route("/sessions/{session_id}", get(replay_page))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Pane {
    #[default]
    Transcript,
    Tools,
    Cost,
    Findings,
    WhatIf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ReplayQuery {
    span: Option<SpanId>,
    trace: Option<TraceId>,
    /// Counted from one. It tells apart events that share a span.
    event: Option<usize>,
    /// Selects the latest call.
    follow: bool,
    unit: ChartUnit,
    view: Pane,
    find: String,
    page: Option<usize>,
    tool_page: Option<usize>,
    cost_page: Option<usize>,
    tab: inspector::Tab,
    /// Opens the text of one kind of segment, or with `label` of one segment.
    segment: Option<SegmentKind>,
    label: Option<String>,
    /// Opens the text of the whole prompt.
    whole: bool,
    part_page: Option<usize>,
    style: Option<Style>,
}

/// What every panel is drawn from.
struct Replay<'a> {
    state: &'a AppState,
    page: &'a Page,
    query: &'a ReplayQuery,
    session: &'a Session,
    selection: Selection<'a>,
    /// Empty unless a panel that is wanted shows them.
    scores: Vec<Score>,
}

async fn replay_page(
    State(state): State<AppState>,
    page: Page,
    PathParams(id): PathParams<String>,
    QueryParams(query): QueryParams<ReplayQuery>,
) -> ApiResult<Response> {
    let loaded = if page.wants("pane") {
        Session::load(&state.reader, &page.project, &id).await
    } else {
        Session::load_alone(&state.reader, &page.project, &id).await
    };
    let session = match (loaded, id.parse::<TraceId>()) {
        (Err(missing @ QueryError::NotFound(_)), Ok(trace_id)) => {
            let trace = Session::of_trace(&state.reader, &page.project, trace_id).await?;
            if trace.id == id {
                return Err(missing.into());
            }
            let target = page.here().with_path_of(page.session(&trace.id));
            // A span that is neither a call nor an event leads to its trace's first call.
            return Ok(Redirect::temporary(&target.with("trace", trace_id).href()).into_response());
        }
        (loaded, _) => loaded?,
    };
    let selection = Selection::new(&page, &session, &query);
    if let Some(target) = at_first_match(&state, &page, &session, |step| selection.link(step)).await? {
        return Ok(target);
    }
    let mut scores = Vec::new();
    let is_at_turn = matches!(selection.step, Step::Turn(_));
    if page.wants("session-head") || query.tab == inspector::Tab::Scores || is_at_turn {
        scores = session_scores(&state.reader, &session).await?;
    }
    let replay = Replay { state: &state, page: &page, query: &query, session: &session, selection, scores };
    let mut search = None;
    if !query.find.trim().is_empty() && (page.wants("pane") || page.wants("chart")) {
        search = Some(search_session(&state.reader, &session, &query.find).await?);
    }
    let (pane, inspector) = tokio::try_join!(pane(&replay, search.as_ref()), inspector::inspector(&replay))?;
    let chart = page.wants("chart").then(|| chart::chart(&replay, search.as_ref()));
    let panels = [Some(head::head(&replay)), chart, Some(div("split", pane.into_iter().chain(inspector)))];
    let title = format!("Session {}", format::excerpt(&session.id, 40));
    let assets = ["content.css", "evals.css", "finance.css", "workbench.css", "replay.css", "replay.js"];
    Ok(page.render(Section::Sessions, &title, &assets, div("workbench replay", panels.into_iter().flatten())))
}

/// A row of a list passes its filter as `match`, and its period's start as `at`. This redirects to what they found.
pub(crate) async fn at_first_match(
    state: &AppState,
    page: &Page,
    session: &Session,
    link_to: impl Fn(Step) -> Link,
) -> ApiResult<Option<Response>> {
    let (filter, from) = (page.parameter("match"), page.parameter("at"));
    if filter.or(from).is_none() {
        return Ok(None);
    }
    let (filter, from) = (filter.unwrap_or_default().parse()?, from.and_then(|instant| instant.parse().ok()));
    let target = match first_match(&state.reader, session, &filter, from).await? {
        Some(FirstMatch { step, phrase: Some((phrase, hash)) }) => {
            link_to(step).with("find", phrase).with("text", hash)
        }
        Some(FirstMatch { step, phrase: None }) => link_to(step),
        None => page.here(),
    };
    Ok(Some(Redirect::temporary(&target.without_all(&["match", "at"]).href()).into_response()))
}

async fn pane(replay: &Replay<'_>, search: Option<&SessionSearch>) -> ApiResult<Option<AnyView>> {
    if !replay.page.wants("pane") {
        return Ok(None);
    }
    let (name, body) = match (search, replay.query.view) {
        (Some(search), _) => ("search", search::results(replay, search)),
        (None, Pane::Transcript) => ("transcript", transcript::transcript(replay).await?),
        (None, Pane::Tools) => ("tools", tools::table(replay).await?),
        (None, Pane::Cost) => ("context-cost", context_cost::table(replay).await?),
        (None, Pane::Findings) => ("findings", findings::list(replay)),
        (None, Pane::WhatIf) => ("what-if", what_if::pane(replay).await?),
    };
    let pane = view! {
        <section id="pane" class="card panel" aria-label="Session">
            {pane_head(replay)}
            <div id=name class="panel-body" data-keep-scroll="">{body}</div>
        </section>
    };
    Ok(Some(pane.into_any()))
}

fn pane_head(replay: &Replay) -> AnyView {
    let (query, here) = (replay.query, replay.page.here().without("find"));
    let findings = match replay.session.findings.len() {
        0 => "Findings".to_owned(),
        count => format!("Findings ({count})"),
    };
    let views = [
        (Pane::Transcript, "Transcript".into(), ""),
        (Pane::Tools, "Tool calls".into(), "tools"),
        (Pane::Cost, "Context cost".into(), "cost"),
        (Pane::Findings, findings, "findings"),
        (Pane::WhatIf, "What if".into(), "what_if"),
    ];
    let tabs = views.map(|(view, label, value)| {
        (label, here.clone().with("view", value), view == query.view && query.find.trim().is_empty())
    });
    view! {
        <div class="panel-head" data-swap="pane chart" data-sets="view find">
            {widgets::choices("tabs", "Views", tabs)}
            {widgets::find_form(&here, "Did the model ever see…?", &query.find)}
        </div>
    }
    .into_any()
}

fn pane_pager(
    replay: &Replay,
    paging: spanledger_query::replay::Paging,
    noun: &str,
    parameter: &'static str,
) -> Option<AnyView> {
    let pager = widgets::pager(paging, noun, &replay.page.here(), parameter)?;
    Some(view! { <div data-swap="pane" data-sets=parameter>{pager}</div> }.into_any())
}
