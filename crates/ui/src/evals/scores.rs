//! All scores, and one score by time, model and prompt version.

use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_model::ScoreSource;
use spanledger_query::scores::{ScoreFilter, ScoreSummary, SummaryBy, score_summaries};
use spanledger_query::{ScoreQuery, SelectionParams};

use super::parts::{
    amount, block, card, interval, interval_bar, listing, score_table, source_name, table, text,
};
use super::{Tab, chart, in_place, render, selection_controls};
use crate::time_picker::at_any_time;
use crate::widgets::{self, Tone, span};
use crate::{Link, Page, format};

const HOUR: Duration = Duration::from_secs(3600);
const FIGURES: [&str; 5] = ["#Mean", "Spread", "#95% interval", "#Sample", "#Errors"];
const NARROWINGS: [&str; 6] = ["source", "rule", "model", "prompt_version", "release", "label"];

/// A link that keeps the filter and the time.
fn within_selection(page: &Page, link: Link) -> Link {
    ["q", "from", "to", "range"]
        .into_iter()
        .fold(link, |link, name| link.with_some(name, page.parameter(name)))
}

fn figures(ScoreSummary { estimate, binary, errors, .. }: &ScoreSummary) -> [AnyView; 5] {
    [
        view! { <strong>{amount(estimate.mean, *binary)}</strong> }.into_any(),
        binary.then(|| interval_bar(estimate)).into_any(),
        span("muted", interval(estimate, *binary)),
        text(format::count(estimate.samples)),
        if *errors > 0 { widgets::badge(Tone::Warn, format::count(*errors)) } else { span("muted", "0") },
    ]
}

pub async fn overview(
    State(state): State<AppState>,
    page: Page,
    QueryParams(wanted): QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    in_place(&page, Tab::Scores, "Scores", all_scores(&state, &page, &wanted).await)
}

async fn all_scores(state: &AppState, page: &Page, wanted: &SelectionParams) -> ApiResult<Response> {
    let query = ScoreFilter::default().query(wanted.selection(&page.project)?);
    let row = |summary: &ScoreSummary| {
        let name = widgets::link(
            "",
            &within_selection(page, page.link("/evals/scores").segment(&summary.name)),
            summary.name.clone(),
        );
        let source = span("muted", source_name(summary.source, summary.synthetic));
        [name, source, text(format::count(summary.scores))].into_iter().chain(figures(summary)).collect()
    };
    let rows = score_summaries(&state.reader, &query, None).await?.iter().map(row).collect();
    let advice = "Add a rule to grade a sample of the traffic, review some yourself, or send scores to `POST /api/v1/scores`.";
    let list = listing(
        &[&["Score", "Given by", "#Scores"][..], &FIGURES].concat(),
        rows,
        ("No scores here", advice),
    );
    let new_rule = widgets::link("button primary", &page.link("/evals/rule"), "New rule");
    Ok(render(
        page,
        Tab::Scores,
        "Scores",
        vec![page.for_writers(new_rule)],
        vec![selection_controls(page), list],
    ))
}

pub async fn detail(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    QueryParams(wanted): QueryParams<SelectionParams>,
    QueryParams(filter): QueryParams<ScoreFilter>,
) -> ApiResult<Response> {
    in_place(&page, Tab::Scores, &name, one_score(&state, &page, &name, &wanted, filter).await)
}

async fn one_score(
    state: &AppState,
    page: &Page,
    name: &str,
    wanted: &SelectionParams,
    filter: ScoreFilter,
) -> ApiResult<Response> {
    let listed =
        ScoreFilter { name: Some(name.to_owned()), ..filter }.query(wanted.selection(&page.project)?);
    let query = ScoreQuery { outcome: None, ..listed.clone() };
    let by = |grouping| score_summaries(&state.reader, &query, grouping);
    let (totals, days, models, prompts, list) = tokio::try_join!(
        by(None),
        by(Some(SummaryBy::Day)),
        by(Some(SummaryBy::Model)),
        by(Some(SummaryBy::PromptVersion)),
        spanledger_query::scores::scores(&state.reader, &listed, page.parameter("cursor"), None),
    )?;
    let is_short = days.chunk_by(|left, right| left.source == right.source).all(|days| days.len() <= 2);
    let (steps, step) = if is_short { (by(Some(SummaryBy::Hour)).await?, HOUR) } else { (days, 24 * HOUR) };
    let chart = chart::over_time(&steps, step, &at_any_time(page.here()))
        .map(|chart| card("Over time", Vec::new(), chart));
    let breakdowns = vec![
        breakdown(page, "By model", "model", &models),
        breakdown(page, "By prompt version", "prompt_version", &prompts),
    ];

    let here = page.here().without("cursor");
    let outcomes =
        [("All", ""), ("Passed", "pass"), ("Failed", "fail"), ("Errors", "error")].map(|(label, outcome)| {
            (
                label.to_owned(),
                here.clone().with("outcome", outcome),
                page.parameter("outcome").unwrap_or_default() == outcome,
            )
        });
    let older = list
        .next_cursor
        .map(|cursor| widgets::link("button small", &here.clone().with("cursor", cursor), "Older"));
    let rows = if list.items.is_empty() {
        widgets::empty("No such scores", "Widen the filter or the time.")
    } else {
        score_table(page, &list.items)
    };
    let content = vec![
        selection_controls(page),
        block("stats", totals.iter().map(total).collect()),
        chart.into_any(),
        block("pair", breakdowns),
        card("Latest", vec![widgets::choices("switch", "Result", outcomes), older.into_any()], rows),
    ];
    let is_graded = totals.iter().any(|total| matches!(total.source, ScoreSource::Judge | ScoreSource::Code));
    Ok(render(page, Tab::Scores, name, tools(page, name, is_graded), content))
}

fn tools(page: &Page, name: &str, is_graded: bool) -> Vec<AnyView> {
    let undo = |key| {
        Some(widgets::link(
            "badge accent",
            &page.here().without(key).without("cursor"),
            format!("{}: {} ✕", format::label(key), page.parameter(key)?),
        ))
    };
    let mut tools: Vec<AnyView> = NARROWINGS.into_iter().filter_map(undo).collect();
    let failures = format!("{} score.{name}<0.5", page.parameter("q").unwrap_or_default());
    if page.may_write && failures.parse::<spanledger_model::Filter>().is_ok() {
        tools.push(widgets::link(
            "button",
            &page.link("/evals/datasets").with("q", failures.trim()),
            "Add failures to a dataset",
        ));
    }
    if is_graded {
        tools.push(widgets::link("button", &page.link("/evals/calibration").segment(name), "Calibration"));
    }
    if is_graded && page.may_write {
        tools.push(widgets::link(
            "button primary",
            &within_selection(page, page.link("/evals/review")).with("name", name),
            "Review",
        ));
    }
    tools
}

fn total(ScoreSummary { estimate, binary, source, synthetic, errors, .. }: &ScoreSummary) -> AnyView {
    let errors = if *errors > 0 {
        format!(", leaving out {}", format::plural(*errors, "error", "errors"))
    } else {
        String::new()
    };
    let note = format!(
        "95% interval {}, n = {}{errors}",
        interval(estimate, *binary),
        format::count(estimate.samples)
    );
    let label =
        format!("{}: {}", source_name(*source, *synthetic), if *binary { "pass rate" } else { "mean" });
    widgets::stat(label, amount(estimate.mean, *binary), Some(text(note)))
}

fn breakdown(page: &Page, title: &'static str, parameter: &str, summaries: &[ScoreSummary]) -> AnyView {
    let has_several_sources = summaries.iter().any(|summary| summary.source != summaries[0].source);
    let row = |summary: &ScoreSummary| {
        let link = |key: &String| {
            widgets::link("", &page.here().without("cursor").with(parameter, key), key.clone())
        };
        let key = summary.key.as_ref().map_or_else(|| span("muted", "None"), link);
        let source = has_several_sources
            .then(|| span("muted", format!(" · {}", source_name(summary.source, summary.synthetic))));
        [(key, source).into_any()].into_iter().chain(figures(summary)).collect()
    };
    card(
        title,
        Vec::new(),
        table(&[&[format::label(parameter).as_str()][..], &FIGURES[..4]].concat(), summaries.iter().map(row)),
    )
}
