//! The runs, and one run.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, PathParams};
use spanledger_evals::{PassRates, Run, RunSummary};
use spanledger_model::Money;

use super::parts::{block, card, hint, interval, interval_bar, listing, paged, table, text};
use super::trials::{case_list, single_case};
use super::{Tab, comparison, datasets, render, run_plot, run_scores};
use crate::forms::{self, Fields, button, go_to};
use crate::shell::Flash;
use crate::widgets::{self, Tone, badge, span};
use crate::{Link, Page, format};

fn link(page: &Page, run: &Run) -> Link {
    page.link("/evals/runs").segment(&run.id)
}

fn cost(summary: &RunSummary) -> String {
    summary.cost_usd.map_or("Unknown".into(), |cost| format::total_cost(cost, summary.trials_without_cost))
}

fn latency(milliseconds: Option<f64>) -> String {
    milliseconds.map_or("–".into(), format::milliseconds)
}

fn marks(run: &Run) -> AnyView {
    (
        run.synthetic.then(|| badge(Tone::Neutral, "Synthetic")),
        run.is_experiment.then(|| badge(Tone::Neutral, "Experiment")),
        run.summary.is_none().then(|| badge(Tone::Warn, "Unfinished")),
        run.gate.as_ref().filter(|gate| !gate.breaches.is_empty()).map(|_| badge(Tone::Bad, "Failed")),
        run.pinned.then(|| badge(Tone::Accent, "Pinned")),
    )
        .into_any()
}

fn dataset(page: &Page, run: &Run) -> AnyView {
    if run.dataset.is_empty() {
        return span("muted", "In the app's code");
    }
    let target = datasets::link(page, &run.dataset)
        .with_some("version", Some(run.dataset_version).filter(|number| *number > 0));
    (widgets::link("", &target, run.dataset.clone()), " ", span("muted", format!("v{}", run.dataset_version)))
        .into_any()
}

pub async fn list(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let runs = state.evals.runs(&page.project, page.parameter("dataset")).await?;
    let row = |run: &Run| {
        let summary = run.summary.clone().unwrap_or_default();
        let before = runs.iter().find(|other| {
            !run.dataset.is_empty()
                && other.dataset == run.dataset
                && other.created_at < run.created_at
                && other.summary.is_some()
        });
        vec![
            block("row", vec![widgets::link("", &link(&page, run), run.name.clone()), marks(run)]),
            dataset(&page, run),
            text(
                run.summary
                    .as_ref()
                    .map_or("–".into(), |_| format!("{} × {}", format::count(summary.cases), run.trials)),
            ),
            (
                run_scores::gaps(run, &summary)
                    .map(|gaps| view! { <span data-tip=gaps>{badge(Tone::Warn, "partial")}" "</span> }),
                format::percent(summary.pass_rate.mean),
            )
                .into_any(),
            interval_bar(&summary.pass_rate),
            text(cost(&summary)),
            text(latency(summary.latency_p50_ms)),
            widgets::time_ago(run.created_at),
            before
                .map(|before| {
                    widgets::link("", &link(&page, run).with("baseline", &before.id), "With the previous run")
                })
                .into_any(),
        ]
    };
    let (shown, mut tools) = paged(&page, &runs);
    let new = page.link("/evals/experiment").with_some("dataset", page.parameter("dataset"));
    tools.push(page.for_writers(widgets::link("button primary", &new, "New experiment")));
    let headings = [
        "Run",
        "Dataset",
        "#Cases × trials",
        "#Pass rate",
        "95% interval",
        "#Cost",
        "#p50 latency",
        "#Started",
        "#Compare",
    ];
    let advice = "Make a dataset, then run `spanledger eval run --dataset NAME -- ./your-app`.";
    Ok(render(
        &page,
        Tab::Runs,
        "Runs",
        tools,
        vec![
            run_plot::score_against_cost(&page, &runs).into_any(),
            listing(&headings, shown.iter().map(row).collect(), ("No runs yet", advice)),
        ],
    ))
}

pub async fn detail(
    State(state): State<AppState>,
    page: Page,
    PathParams(id): PathParams<String>,
) -> ApiResult<Response> {
    let (evals, project) = (&state.evals, &page.project);
    let report = evals.report(project, &id).await?;
    let others = evals.runs(project, Some(&report.run.dataset)).await?;
    let delete = forms::destructive(
        &page,
        "Delete",
        &link(&page, &report.run),
        "Delete this run? Its traces stay.".into(),
        Vec::new(),
    );
    let (action, label) = if report.run.pinned { ("unpin", "Unpin") } else { ("pin", "Pin as the baseline") };
    let can_be_baseline = report.run.summary.is_some() && !report.run.dataset.is_empty();
    let pin = can_be_baseline
        .then(|| forms::post(&page, "", &link(&page, &report.run), vec![button("button", action, label)]));
    let experiment = report.run.experiment_id.as_ref();
    let experiment = experiment
        .map(|id| widgets::link("button", &page.link("/evals/experiments").segment(id), "Its experiment"));
    let tools = vec![
        marks(&report.run),
        delete,
        pin.into_any(),
        experiment.into_any(),
        baseline_picker(&page, &report.run, &others),
    ];
    let Run { name, dataset, dataset_version, .. } = &report.run;
    let title =
        if dataset.is_empty() { name.clone() } else { format!("{name} on {dataset} v{dataset_version}") };
    let mut content = match page.parameter("baseline") {
        Some(baseline) => {
            let baseline = evals.report(project, baseline).await?;
            comparison::side_by_side(&page, [&baseline, &report])
        }
        None => {
            let mut cases: Vec<_> = report.cases.iter().collect();
            cases.sort_by_key(|case| case.fault().is_none());
            let (shown, paging) = paged(&page, &cases);
            let cases = case_list(
                &["Case", "Input", "Trials"],
                shown.iter().map(|case| single_case(&page, case)).collect(),
            );
            vec![
                stats(&report.summary),
                run_scores::caveats(&report),
                run_scores::scores(&report),
                cases_and_rates(card("Cases", paging, cases), &[&report.summary]),
            ]
        }
    };
    content.insert(0, gate(&page, &report.run));
    Ok(render(&page, Tab::Runs, &title, tools, content))
}

fn baseline_picker(page: &Page, run: &Run, others: &[Run]) -> AnyView {
    let choice = |other: &Run| {
        let target = link(page, run).with("baseline", &other.id);
        view! { <a class="button quiet" href=target.href()>{other.name.clone()} {widgets::time_ago(other.created_at)}</a> }.into_any()
    };
    let mut choices: Vec<AnyView> =
        others.iter().filter(|other| other.id != run.id).take(50).map(choice).collect();
    choices.push(widgets::link("button quiet", &link(page, run), "No other run"));
    view! { <details class="menu right"><summary class="button">"Compare with"</summary>{block("menu-body choices", choices)}</details> }.into_any()
}

fn stats(summary: &RunSummary) -> AnyView {
    let note = |words: String| Some(text(words));
    let judges = (summary.judge_cost_usd > Money::ZERO)
        .then(|| text(format!("and {} for judges", format::money(summary.judge_cost_usd))));
    block(
        "stats",
        vec![
            widgets::stat(
                if summary.ungraded > 0 && summary.pass_rate.mean.is_some() {
                    "Pass rate, of the graded trials only"
                } else {
                    "Pass rate"
                },
                format::percent(summary.pass_rate.mean),
                note(match summary.pass_rate.mean {
                    Some(_) => format!("95% interval {}", interval(&summary.pass_rate, true)),
                    None => "No trial has a pass or a fail".to_owned(),
                }),
            ),
            widgets::stat(
                "Trials",
                format::count(summary.trials),
                note(format!("{} crashed, {} not graded", summary.app_errors, summary.ungraded)),
            ),
            widgets::stat("Cost", cost(summary), judges),
            widgets::stat(
                "p50 latency",
                latency(summary.latency_p50_ms),
                note(format!("p95 {}", latency(summary.latency_p95_ms))),
            ),
        ],
    )
}

pub fn cases_and_rates(cases: AnyView, summaries: &[&RunSummary]) -> AnyView {
    if summaries.iter().all(|summary| summary.by_k.len() < 2) {
        return cases;
    }
    block("review", vec![cases, by_k(summaries)])
}

/// With two summaries, a cell goes from the first to the second.
fn by_k(summaries: &[&RunSummary]) -> AnyView {
    let most = summaries.iter().map(|summary| summary.by_k.len()).max().unwrap_or(0);
    let cell = |k: usize, rate: fn(&PassRates) -> f64| {
        text(
            summaries
                .iter()
                .map(|summary| format::percent(summary.by_k.get(k - 1).map(rate)))
                .collect::<Vec<_>>()
                .join(" → "),
        )
    };
    let row = |k: usize| {
        vec![text(k.to_string()), cell(k, |rates| rates.pass_at_k), cell(k, |rates| rates.pass_all_k)]
    };
    let rows = table(&["k", "#pass@k", "#pass^k"], (1..=most).filter(|k| *k <= 10 || *k == most).map(row));
    let meaning = block(
        "card-body",
        vec![hint("pass@k is the chance that one of k trials passes, and pass^k that all do.")],
    );
    card("Over k trials", Vec::new(), (rows, meaning).into_any())
}

/// Whether it passed, and what it was checked against.
fn gate(page: &Page, run: &Run) -> AnyView {
    let Some(gate) = run.gate.as_ref().filter(|gate| !gate.breaches.is_empty()) else { return ().into_any() };
    let baseline = gate.baseline_id.as_ref().filter(|id| page.parameter("baseline") != Some(id));
    let compare = baseline
        .map(|id| widgets::link("", &link(page, run).with("baseline", id), "Compare it with its baseline"));
    let words = format!("This run failed its gate. {} ", gate.breaches.join(" "));
    widgets::callout(Tone::Bad, view! { <p>{words}{compare}</p> }.into_any())
}

pub async fn act(
    State(state): State<AppState>,
    page: Page,
    PathParams(id): PathParams<String>,
    fields: Fields,
) -> ApiResult<Response> {
    if fields.text("action") == "delete" {
        state.evals.delete_run(&page.project, &id).await?;
        return Ok(go_to(&page.link("/evals/runs")));
    }
    let run = state.evals.pin_run(&page.project, &id, fields.text("action") == "pin").await?;
    let which = if run.pinned { "this run" } else { "the latest run of that name that passed" };
    Ok(Flash::new(format!("The baseline “{}” is now {which}.", run.name)).shown_at(&link(&page, &run)))
}
