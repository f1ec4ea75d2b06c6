//! `/libraries`: what each instrumentation library gave, and the setting that gives more.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, QueryParams};
use spanledger_model::Signal;
use spanledger_query::SelectionParams;
use spanledger_query::libraries::{Advice, Library, list_libraries};

use super::frame::Frame;
use super::notices::{library_name, snippet, unread_keys};
use crate::widgets::{self, Tone, div, span};
use crate::{Page, format};

const TITLE: &str = "Libraries";
const SIGNALS: [(Signal, &str); 9] = [
    (Signal::Calls, "Model calls"),
    (Signal::Usage, "Usage"),
    (Signal::CacheUsage, "Cached tokens"),
    (Signal::Prompts, "Prompts"),
    (Signal::Replies, "Replies"),
    (Signal::ToolDefinitions, "Tool definitions"),
    (Signal::ToolCalls, "Tool calls"),
    (Signal::Retrievals, "Retrievals"),
    (Signal::Session, "Session id"),
];

pub(super) async fn show(
    State(state): State<AppState>,
    page: Page,
    QueryParams(mut wanted): QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    let frame = Frame::new(&state, &page, Some(""), &mut wanted).await?;
    let libraries =
        match async { list_libraries(&state.reader, &wanted.selection(&page.project)?).await }.await {
            Ok(libraries) => libraries,
            Err(error) => return frame.refuse(TITLE, error.into()),
        };
    let items: Vec<AnyView> = libraries.items.iter().map(|library| item(&page, &wanted, library)).collect();
    let body = match items.is_empty() {
        true => widgets::empty("No spans in this selection", "Choose a longer period, or clear the filter."),
        false => view! { <ul class="card padded notices">{items}</ul> }.into_any(),
    };
    Ok(frame.render(
        TITLE,
        Some("What each instrumentation library gave us, and the setting that gives more."),
        body,
    ))
}

fn item(page: &Page, wanted: &SelectionParams, library: &Library) -> AnyView {
    let list = page.link("/traces").with("q", &library.q);
    let list = list
        .with_some("range", wanted.range.as_ref())
        .with_some("from", wanted.from.as_ref())
        .with_some("to", wanted.to.as_ref());
    let traces = widgets::link("", &list, format::plural(library.traces, "trace", "traces"));
    let services = (!library.services.is_empty()).then(|| format!(" in {}", library.services.join(", ")));
    let mut gave = Vec::new();
    for (signal, name) in SIGNALS {
        match library.traces_with(signal) {
            0 => {}
            all if all == library.traces => gave.push(widgets::badge(Tone::Good, name)),
            some => gave.push(widgets::badge(Tone::Neutral, format!("{name} in {}", format::count(some)))),
        }
    }
    if gave.is_empty() {
        gave.push(span("muted", "Only spans of other kinds."));
    }
    let unread = (!library.unread_keys.is_empty()).then(|| unread_keys(page, library));
    let words = view! {
        <div class="stack">
            <h3>{library_name(&library.name)}</h3>
            <p class="muted">{traces}{services}", last " {widgets::time_ago(library.last_seen)}</p>
            {div("row wrap", gave)} {unread}
        </div>
    };
    view! { <li>{words.into_any()}{div("stack", library.advice.iter().map(advice))}</li> }.into_any()
}

fn advice(advice: &Advice) -> AnyView {
    let words = view! { <p>{widgets::strong(format!("For {}: ", advice.lacks.to_lowercase()))}{widgets::prose(advice.fix)}</p> };
    div("stack", [words.into_any()].into_iter().chain(advice.setting.map(snippet)))
}
