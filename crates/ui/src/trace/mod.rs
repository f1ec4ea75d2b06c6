//! A trace as a tree with a waterfall, beside the selected span.

mod inspector;
mod waterfall;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_model::{Score, TraceId};
use spanledger_query::replay::{Session, SpanTree, TreeQuery, session_scores, span_tree};

use crate::replay::findings::unread_calls;
use crate::replay::{at_first_match, figures, scores_badge, seconds_between_refreshes, version};
use crate::widgets::{self, Tone, div, span};
use crate::{Page, Section, format};

const MAX_TAGS_SHOWN: usize = 6;

pub(crate) fn routes() -> Router<AppState> {
    Router::new().route("/traces/{trace_id}", get(trace_page))
}

async fn trace_page(
    State(state): State<AppState>,
    page: Page,
    PathParams(trace_id): PathParams<TraceId>,
    QueryParams(query): QueryParams<TreeQuery>,
) -> ApiResult<Response> {
    let trace = Session::of_trace(&state.reader, &page.project, trace_id).await?;
    let link_to = |step| page.here().with_some("span", trace.spans_of(step).first());
    if let Some(target) = at_first_match(&state, &page, &trace, link_to).await? {
        return Ok(target);
    }
    let mut tree = None;
    if page.wants("pane") || (page.wants("inspector") && query.span.is_none()) {
        tree = Some(span_tree(&state.reader, &trace, &trace.load_spans(&state.reader).await?, &query).await?);
    }
    let selected = query.span.or_else(|| Some(tree.as_ref()?.rows.first()?.span.span_id));
    let mut inspector = None;
    if page.wants("inspector") {
        inspector = Some(inspector::inspector(&state, &page, &trace, selected).await?);
    }
    let mut scores = Vec::new();
    if page.wants("trace-head") {
        scores = session_scores(&state.reader, &trace).await?;
    }
    let pane = tree.map(|tree| {
        let body = waterfall::waterfall(&page, &tree, &query, selected);
        view! { <section id="pane" class="card panel" aria-label="Spans">{toolbar(&page, &tree, &query)}{body}</section> }.into_any()
    });
    let body = div(
        "workbench trace",
        [
            Some(head(&page, &trace, &scores)),
            unread_calls(&page, &trace.traces[0]),
            Some(div("split", pane.into_iter().chain(inspector))),
        ]
        .into_iter()
        .flatten(),
    );
    let title = format!("Trace {}", format::excerpt(&trace.traces[0].name, 40));
    Ok(page.render(Section::Traces, &title, &["content.css", "workbench.css", "trace.css", "trace.js"], body))
}

fn head(page: &Page, session: &Session, scores: &[Score]) -> AnyView {
    let trace = &session.traces[0];
    let in_replay = page.session(&session.id).with("trace", trace.trace_id);
    let scores_tab = in_replay.clone().with("tab", "scores");
    let title = [
        Some(view! { <h1 class="clip">{span("muted", "Trace ")}{trace.name.clone()}</h1> }.into_any()),
        session.is_running().then(|| widgets::badge(Tone::Good, "running")),
        (!trace.has_root).then(|| widgets::badge(Tone::Warn, "no root span")),
        (trace.totals.errors > 0)
            .then(|| widgets::badge(Tone::Bad, format::plural(trace.totals.errors, "error", "errors"))),
        scores_badge(scores).map(|badge| view! { <a href=scores_tab.href()>{badge}</a> }.into_any()),
        Some(widgets::copy_button("Copy id", trace.trace_id.to_string())),
    ];
    let tags = trace.labels.tags.iter().take(MAX_TAGS_SHOWN).map(|tag| widgets::badge(Tone::Neutral, tag));
    let names =
        [&trace.context.user_id, &trace.context.service].into_iter().flatten().map(|name| span("clip", name));
    let extent = [
        widgets::time(trace.start),
        span("", format::duration(trace.end.since(trace.start))),
        span("", format::plural(trace.totals.spans, "span", "spans")),
        span("mono clip", trace.trace_id.to_string()),
    ];
    let identity = div(
        "identity",
        [div("row", title.into_iter().flatten().chain(tags)), div("dotted", names.chain(extent))],
    );
    let replay = widgets::link("button primary", &in_replay, "Replay the session");
    view! {
        <header id="trace-head" class="workbench-head" data-live=seconds_between_refreshes(session) data-version=version(session)>
            {identity}{figures(session)}{replay}
        </header>
    }
    .into_any()
}

fn toolbar(page: &Page, tree: &SpanTree, query: &TreeQuery) -> AnyView {
    let here = page.here().without("page");
    let kinds = [(false, "All spans", ""), (true, "Models and tools", "true")];
    let kinds = kinds.map(|(hides, label, value)| {
        (label.to_owned(), here.clone().with("hide_other", value), hides == query.hide_other)
    });
    let first_error = tree.first_error.map(|span_id| {
        let target = here.clone().without("zoom").without("find").with("span", span_id);
        view! {
            <a class="button small danger" href=target.href() data-swap="pane inspector" data-sets="span zoom find page" data-key="e" data-key-help="Go to the first error">
                "First error"
            </a>
        }
        .into_any()
    });
    let zoom_out = query.zoom.map(|_| {
        view! { <a class="button small" href=here.clone().without("zoom").href() data-swap="pane" data-sets="zoom page" data-key="Z" data-key-help="Zoom out">"Zoom out"</a> }
            .into_any()
    });
    let form = widgets::find_form(
        &here.clone().without("find"),
        "Find in this trace",
        query.find.as_deref().unwrap_or_default(),
    );
    view! {
        <div class="panel-head" data-swap="pane" data-sets="hide_other page">
            {widgets::choices("switch", "Spans to show", kinds)} {first_error} {zoom_out} {form}
        </div>
    }
    .into_any()
}
