//! The prompt registry, joined with the versions seen in traffic.

mod compare;
mod detail;
mod diff;
mod editor;
mod list;
mod promotion;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::Redirect;
use axum::routing::get;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, MAX_UPLOAD_BYTES, QueryParams};
use spanledger_evals::{LATEST, PRODUCTION};
use spanledger_query::prompts::{PromptVersion, SeenVersion, example_call};
use spanledger_query::{Measure, Source};

use crate::dashboards::frame::same_selection;
use crate::lists::drill_down;
use crate::widgets::{self, Tone};
use crate::{Link, Page, format};

const MAX_VERSIONS: usize = 1000;
const SHOWN_SCORES: usize = 2;

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/prompts/edit", get(editor::show).post(editor::save))
        .layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES))
        .route("/prompts", get(list::show))
        .route("/prompts/compare", get(compare::show))
        .route("/prompts/try", get(open_playground))
        .route("/prompts/registry/{name}", get(detail::show).post(promotion::act))
}

/// A prompt of the registry.
pub(crate) fn link(page: &Page, name: &str) -> Link {
    page.link("/prompts/registry").segment(name)
}

#[derive(serde::Deserialize)]
struct SeenParams {
    seen: String,
    seen_name: Option<String>,
}

/// A version in traffic is tried on one of its calls.
async fn open_playground(
    State(state): State<AppState>,
    page: Page,
    QueryParams(params): QueryParams<SeenParams>,
) -> ApiResult<Redirect> {
    let seen = SeenVersion { name: params.seen_name, version: params.seen };
    let call = example_call(&state.reader, &page.project, &seen).await?;
    Ok(Redirect::to(&crate::playground::link(&page, call.trace_id, call.id).href()))
}

/// What the versions of one prompt have in common.
fn family(version: &PromptVersion) -> &str {
    version.name.as_deref().or(version.used_by.as_deref()).unwrap_or("(unnamed)")
}

fn sessions(page: &Page, version: &PromptVersion) -> Link {
    same_selection(page, drill_down::link(page, "", Source::Calls, Measure::ModelCalls, None))
        .with("q", &version.q)
}

/// Names a version in traffic by the parameters `side` and `side_name`.
fn with_side(link: Link, side: &str, version: &PromptVersion) -> Link {
    link.with(side, &version.version).with_some(&format!("{side}_name"), version.name.as_ref())
}

fn label_badge(label: &str, words: String) -> AnyView {
    let tone = match label {
        PRODUCTION => Tone::Good,
        LATEST => Tone::Neutral,
        _ => Tone::Accent,
    };
    widgets::badge(tone, format::excerpt(&words, 40))
}

/// The first few means, and all of them in a tooltip.
fn score_means(version: &PromptVersion) -> AnyView {
    let short =
        version.scores.iter().take(SHOWN_SCORES).map(|score| format!("{:.2} {}", score.mean, score.name));
    let long = version.scores.iter().map(|score| {
        format!(
            "{}: {:.2}, the mean of {}",
            score.name,
            score.mean,
            format::plural(score.scores, "score", "scores")
        )
    });
    let tip = (!version.scores.is_empty()).then(|| Vec::from_iter(long).join("\n"));
    let more = version
        .scores
        .len()
        .checked_sub(SHOWN_SCORES)
        .filter(|more| *more > 0)
        .map(|more| format!("+{more}"));
    view! { <span data-tip=tip>{Vec::from_iter(short.chain(more)).join(", ")}</span> }.into_any()
}
