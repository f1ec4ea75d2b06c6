//! All scores, and one score by time, model and prompt version.

use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, PathParams, Person, QueryParams};
use spanledger_model::ScoreSource;
use spanledger_query::scores::{
    LabelCount, ScoreFilter, ScoreKind, ScoreSummary, SummaryBy, score_summaries,
};
use spanledger_query::{ScoreQuery, SelectionParams};

use super::case_forms::saved;
use super::parts::{
    amount, block, card, hint, interval, interval_bar, listing, origin, score_table, table, text,
};
use super::{Tab, chart, in_place, render, selection_controls};
use crate::forms::{self, Fields, button};
use crate::time_picker::at_any_time;
use crate::widgets::{self, Tone, span};
use crate::{Link, Page, format};

const HOUR: Duration = Duration::from_secs(3600);
const FIGURES: [&str; 5] = ["#Result", "Spread", "#95% interval", "#Sample", "#Errors"];
const LABELS_IN_A_ROW: usize = 3;
const LABELS_IN_A_TABLE: usize = 20;
const MAX_ADDED: usize = 1000;
const NARROWINGS: [&str; 7] =
    ["source", "rule", "grader_version", "model", "prompt_version", "release", "label"];

/// A link that keeps the filter and the time.
fn within_selection(page: &Page, link: Link) -> Link {
    ["q", "from", "to", "range"]
        .into_iter()
        .fold(link, |link, name| link.with_some(name, page.parameter(name)))
}

fn label_counts(summary: &ScoreSummary) -> String {
    let counts = summary.labels.iter().take(LABELS_IN_A_ROW);
    let counts =
        counts.map(|label| format!("{} {}", format::excerpt(&label.label, 24), format::count(label.count)));
    Vec::from_iter(counts.chain((summary.labels.len() > LABELS_IN_A_ROW).then(|| "…".to_owned()))).join(" · ")
}

fn headline(summary: &ScoreSummary) -> String {
    let mean = amount(summary.figure().mean, summary.kind != ScoreKind::Scale);
    match (summary.kind, summary.scale) {
        (ScoreKind::Label, _) => label_counts(summary),
        (_, Some(scale)) => format!("{mean} of {}", scale.max()),
        (_, None) => mean,
    }
}

fn sample_size(summary: &ScoreSummary) -> u64 {
    summary
        .labels
        .first()
        .filter(|_| summary.kind == ScoreKind::Label)
        .map_or(summary.figure(), |label| label.share)
        .samples
}

fn figures(summary: &ScoreSummary) -> [AnyView; 5] {
    let (figure, is_rate, errors) = (summary.figure(), summary.kind == ScoreKind::PassFail, summary.errors);
    [
        view! { <strong>{headline(summary)}</strong> }.into_any(),
        is_rate.then(|| interval_bar(&figure)).into_any(),
        span("muted", interval(&figure, is_rate)),
        text(format::count(sample_size(summary))),
        if errors > 0 { widgets::badge(Tone::Warn, format::count(errors)) } else { span("muted", "0") },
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
    let all = score_summaries(&state.reader, &query, None).await?;
    let row = |summary: &ScoreSummary| {
        let is_of_other_rule = |other: &ScoreSummary| {
            other.name == summary.name && other.rule.is_some() && other.rule != summary.rule
        };
        let rule = summary.rule.as_ref().filter(|_| all.iter().any(is_of_other_rule));
        let target =
            within_selection(page, page.link("/evals/scores").segment(&summary.name)).with_some("rule", rule);
        let name = widgets::link("", &target, summary.name.clone());
        [name, span("muted", origin(summary, &all)), text(format::count(summary.scores))]
            .into_iter()
            .chain(figures(summary))
            .collect()
    };
    let rows = all.iter().map(row).collect();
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
    let is_short = days.chunk_by(|left, right| left.has_origin_of(right)).all(|days| days.len() <= 2);
    let (steps, step) = if is_short { (by(Some(SummaryBy::Hour)).await?, HOUR) } else { (days, 24 * HOUR) };
    let charts = chart::over_time(&totals, &steps, step, &at_any_time(page.here()));
    let chart = (!charts.is_empty()).then(|| card("Over time", Vec::new(), charts.into_any()));
    let labelled = totals.iter().filter(|total| total.kind == ScoreKind::Label);
    let mut breakdowns: Vec<AnyView> = labelled.map(|total| labels(page, total, &totals)).collect();
    breakdowns.push(breakdown(page, "By model", "model", &models));
    breakdowns.push(breakdown(page, "By prompt version", "prompt_version", &prompts));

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
    let add = add_form(state, page, !list.items.is_empty(), &totals).await?;
    let rows = if list.items.is_empty() {
        widgets::empty("No such scores", "Widen the filter or the time.")
    } else {
        score_table(page, &list.items)
    };
    let content = vec![
        selection_controls(page),
        block("stats", totals.iter().map(|one| total(one, &totals)).collect()),
        chart.into_any(),
        block("pair", breakdowns),
        card("Latest", vec![widgets::choices("switch", "Result", outcomes), older.into_any()], rows),
    ];
    let is_graded = totals.iter().any(|total| matches!(total.source, ScoreSource::Judge | ScoreSource::Code));
    Ok(render(page, Tab::Scores, name, tools(page, name, is_graded, add), content))
}

/// Under an outcome or a label, it adds the rows that are listed. Otherwise it adds the failures among them.
async fn add_form(
    state: &AppState,
    page: &Page,
    has_rows: bool,
    totals: &[ScoreSummary],
) -> ApiResult<Option<AnyView>> {
    let has_failures = totals.iter().any(|total| total.pass_rate.mean.is_some_and(|rate| rate < 1.0));
    let (title, target) = match (page.parameter("outcome"), page.parameter("label")) {
        _ if !page.may_write || !has_rows => return Ok(None),
        (None, None) | (Some("fail"), _) if has_failures => {
            ("Add failures to a dataset", page.here().with("outcome", "fail"))
        }
        (None, None) => return Ok(None),
        _ => ("Add the listed ones to a dataset", page.here()),
    };
    let names = state.evals.dataset_names(&page.project).await?;
    let controls = vec![
        Fields::default().suggesting("Dataset, new or existing", "dataset", names),
        hint("It takes the scores of everyone under “Latest”, within this page's filter and period."),
        button("button primary", "", "Add"),
    ];
    let form = forms::post(page, "menu-body stack menu-form", &target, controls);
    Ok(Some(
        view! { <details class="menu right"><summary class="button">{title}</summary>{form}</details> }
            .into_any(),
    ))
}

pub async fn add_to_dataset(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    QueryParams(wanted): QueryParams<SelectionParams>,
    QueryParams(filter): QueryParams<ScoreFilter>,
    fields: Fields,
) -> ApiResult<Response> {
    let query = ScoreFilter { name: Some(name), ..filter }.query(wanted.selection(&page.project)?);
    let dataset = fields.text("dataset");
    Ok(saved(&page, dataset, &state.evals.add_scored(&query, dataset, &person, MAX_ADDED).await?))
}

fn tools(page: &Page, name: &str, is_graded: bool, add: Option<AnyView>) -> Vec<AnyView> {
    let undo = |key| {
        Some(widgets::link(
            "badge accent",
            &page.here().without(key).without("cursor"),
            format!("{}: {} ✕", format::label(key), page.parameter(key)?),
        ))
    };
    let mut tools: Vec<AnyView> = NARROWINGS.into_iter().filter_map(undo).collect();
    tools.extend(add);
    let within = |link| within_selection(page, link).with_some("rule", page.parameter("rule"));
    if is_graded {
        tools.push(widgets::link(
            "button",
            &within(page.link("/evals/calibration").segment(name)),
            "Calibration",
        ));
    }
    if is_graded && page.may_write {
        tools.push(widgets::link(
            "button primary",
            &within(page.link("/evals/review")).with("name", name),
            "Review",
        ));
    }
    tools
}

fn total(summary: &ScoreSummary, all: &[ScoreSummary]) -> AnyView {
    let (figure, kind) = (summary.figure(), summary.kind);
    let mut notes = Vec::from_iter(
        (kind != ScoreKind::Label)
            .then(|| format!("95% interval {}", interval(&figure, kind == ScoreKind::PassFail))),
    );
    notes.push(format!("n = {}", format::count(sample_size(summary))));
    if kind != ScoreKind::PassFail && summary.rule.is_some() && summary.pass_rate.mean.is_some() {
        notes.push(format!("{} pass", format::percent(summary.pass_rate.mean)));
    }
    notes.extend(
        (summary.errors > 0)
            .then(|| format!("leaving out {}", format::plural(summary.errors, "error", "errors"))),
    );
    let (what, value) = match (kind, summary.labels.first()) {
        (ScoreKind::Label, Some(top)) => (
            "most frequent",
            format!("{} {}", format::excerpt(&top.label, 24), format::percent(top.share.mean)),
        ),
        (ScoreKind::Scale, _) => ("mean", headline(summary)),
        _ => ("pass rate", headline(summary)),
    };
    widgets::stat(format!("{}: {what}", origin(summary, all)), value, Some(text(notes.join(", "))))
}

fn labels(page: &Page, summary: &ScoreSummary, all: &[ScoreSummary]) -> AnyView {
    let row = |LabelCount { label, count, share }: &LabelCount| {
        vec![
            widgets::link("", &page.here().without("cursor").with("label", label), label.clone()),
            text(format::count(*count)),
            text(format::percent(share.mean)),
            interval_bar(share),
            span("muted", interval(share, true)),
        ]
    };
    let rows = table(
        &["Label", "#Count", "#Share", "Spread", "#95% interval"],
        summary.labels.iter().take(LABELS_IN_A_TABLE).map(row),
    );
    card("Labels", vec![span("muted", origin(summary, all))], rows)
}

fn breakdown(page: &Page, title: &'static str, parameter: &str, summaries: &[ScoreSummary]) -> AnyView {
    let has_several_sources = summaries.iter().any(|summary| !summary.has_origin_of(&summaries[0]));
    let row = |summary: &ScoreSummary| {
        let link = |key: &String| {
            widgets::link("", &page.here().without("cursor").with(parameter, key), key.clone())
        };
        let key = summary.key.as_ref().map_or_else(|| span("muted", "None"), link);
        let source =
            has_several_sources.then(|| span("muted", format!("\u{a0}· {}", origin(summary, summaries))));
        [(key, source).into_any()].into_iter().chain(figures(summary)).collect()
    };
    card(
        title,
        Vec::new(),
        table(&[&[format::label(parameter).as_str()][..], &FIGURES[..4]].concat(), summaries.iter().map(row)),
    )
}
