//! The pages under `/evals`. A form that is refused comes back with what was typed into it.

pub(crate) mod alerts;
mod answers;
mod calibration;
mod case_forms;
mod chart;
mod comparison;
mod datasets;
pub(crate) mod experiments;
mod inspector;
pub(crate) mod parts;
mod review;
mod rule_form;
mod rules;
mod run_plot;
mod run_scores;
mod runs;
mod scores;
mod trials;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

pub(crate) use inspector::score_panel;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, MAX_UPLOAD_BYTES};

use crate::filter_box::{filter_box, refusal};
use crate::time_picker::time_picker;
use crate::{Page, Section, widgets};

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/evals/case", get(case_forms::page).post(case_forms::save))
        .layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES))
        .route("/evals", get(scores::overview))
        .route("/evals/scores", post(inspector::add_score))
        .route("/evals/scores/{name}", get(scores::detail).post(scores::add_to_dataset))
        .route("/evals/delete-score", post(inspector::delete_score))
        .route("/evals/rules", get(rules::list).post(rules::act))
        .route("/evals/rule", get(rule_form::page).post(rule_form::submit))
        .route("/evals/review", get(review::page))
        .route("/evals/calibration/{name}", get(calibration::page))
        .route("/evals/datasets", get(datasets::list).post(case_forms::add_traces))
        .route("/evals/datasets/{name}", get(datasets::detail).post(datasets::act))
        .route("/evals/runs", get(runs::list))
        .route("/evals/runs/{id}", get(runs::detail).post(runs::act))
        .route("/evals/experiment", get(experiments::form_page).post(experiments::submit))
        .route("/evals/experiments/{id}", get(experiments::detail).post(experiments::stop))
        .route("/evals/alerts", get(alerts::list).post(alerts::delete))
        .route("/evals/alert", get(alerts::form_page).post(alerts::save))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Scores,
    Rules,
    Review,
    Datasets,
    Runs,
    Alerts,
}

const TABS: [(Tab, &str, &str); 5] = [
    (Tab::Scores, "Scores", "/evals"),
    (Tab::Rules, "Rules", "/evals/rules"),
    (Tab::Review, "Review", "/evals/review"),
    (Tab::Datasets, "Datasets", "/evals/datasets"),
    (Tab::Runs, "Runs", "/evals/runs"),
];

/// `tools` stand at the right of the title.
fn render(page: &Page, current: Tab, title: &str, tools: Vec<AnyView>, content: Vec<AnyView>) -> Response {
    let tabs = TABS.map(|(tab, label, path)| (label.to_owned(), page.link(path), tab == current));
    // Alerts have a place of their own in the navigation.
    let is_alerts = current == Tab::Alerts;
    let body = view! {
        <div class="evals stack">
            {(!is_alerts).then(|| widgets::choices("tabs", "Evals", tabs))}
            {parts::head(title, tools)}
            {content}
        </div>
    };
    page.render(
        if is_alerts { Section::Alerts } else { Section::Evals },
        title,
        &["evals.css", "evals.js"],
        body.into_any(),
    )
}

fn selection_controls(page: &Page) -> AnyView {
    parts::block("row evals-controls", vec![filter_box(page), time_picker(page, "all")])
}

/// Shows a mistake in the filter or the time under the controls that can fix it. Other errors stay errors.
fn in_place(page: &Page, tab: Tab, title: &str, outcome: ApiResult<Response>) -> ApiResult<Response> {
    match outcome {
        Err(error) if error.status.is_client_error() => {
            let content = vec![selection_controls(page), refusal(page, &error)];
            Ok((error.status, render(page, tab, title, Vec::new(), content)).into_response())
        }
        outcome => outcome,
    }
}
