use std::collections::BTreeSet;

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, QueryParams};
use spanledger_model::Money;
use spanledger_query::prompts::{
    self, ComparedVersion, ComparedVersions, PromptComparison, PromptVersion, SegmentPerCall,
};
use spanledger_query::{SelectionParams, Unit};

use super::{diff, family, sessions};
use crate::dashboards::frame::Frame;
use crate::dashboards::table::number;
use crate::widgets::{self, Tone};
use crate::{Page, charts, format};

type Figure = (&'static str, Unit, Tone, fn(&PromptVersion) -> Option<f64>);

const TITLE: &str = "Compare prompt versions";
const FIGURES: [Figure; 9] = [
    ("Cost per call", Unit::Usd, Tone::Bad, |version| version.cost_per_call_usd.map(Money::usd)),
    ("Input tokens per call", Unit::Tokens, Tone::Neutral, |version| version.input_tokens_per_call),
    ("Cache hit rate", Unit::Ratio, Tone::Good, |version| version.cache_hit_rate),
    ("Latency p50", Unit::Milliseconds, Tone::Bad, |version| version.latency_p50_ms),
    ("Latency p95", Unit::Milliseconds, Tone::Bad, |version| version.latency_p95_ms),
    ("First token p50", Unit::Milliseconds, Tone::Bad, |version| version.time_to_first_token_p50_ms),
    ("Error rate", Unit::Ratio, Tone::Bad, |version| version.error_rate),
    ("Calls", Unit::Count, Tone::Neutral, |version| Some(version.model_calls as f64)),
    ("Sessions", Unit::Count, Tone::Neutral, |version| Some(version.sessions as f64)),
];

pub(super) async fn show(
    State(state): State<AppState>,
    page: Page,
    QueryParams(mut wanted): QueryParams<SelectionParams>,
    QueryParams(versions): QueryParams<ComparedVersions>,
) -> ApiResult<Response> {
    let frame = Frame::new(&state, &page, None, &mut wanted).await?;
    let comparison =
        match async { prompts::compare(&state.reader, &wanted.selection(&page.project)?, &versions).await }
            .await
        {
            Ok(comparison) => comparison,
            Err(error) => return frame.refuse(TITLE, error.into()),
        };
    let (a, b) = (&comparison.a.summary, &comparison.b.summary);
    let figures =
        FIGURES.map(|(label, unit, rise, of)| change_row(label.into_any(), unit, rise, of(a), of(b)));
    let body = view! {
        <div class="panels">
            {side(&page, "A", &comparison.a)} {side(&page, "B", &comparison.b)}
            {table("Figure", figures.into_iter().chain(scores(a, b)).collect())} {table("Cost per call, by segment", segments(&comparison))}
            <section class="card panel width-12">
                <header class="card-head"><h2>"System prompt and tools"</h2><p class="muted">"Taken from a recent call of each version."</p></header>
                {diff::side_by_side(&comparison.diff)}
            </section>
        </div>
    };
    Ok(frame.render(TITLE, None, body.into_any()))
}

fn side(page: &Page, letter: &str, version: &ComparedVersion) -> AnyView {
    let summary = &version.summary;
    let example = version.example.map(|call| {
        widgets::link("button small", &page.session(call.trace_id).with("span", call.id), "Replay a call")
    });
    view! {
        <div class="card card-body row width-6">
            {widgets::badge(Tone::Accent, letter)}
            <div class="clip">
                <h2 class="clip">{format!("{} {}", family(summary), summary.version)}</h2>
                <p class="muted">{widgets::time(summary.first_seen)} " – " {widgets::time(summary.last_seen)}</p>
            </div>
            {widgets::link("button small push", &sessions(page, summary), "Sessions")} {example}
        </div>
    }
    .into_any()
}

fn table(heading: &str, rows: Vec<AnyView>) -> AnyView {
    view! { <div class="card panel width-6">{widgets::table(&[heading, "#A", "#B", "#Change"], rows)}</div> }
        .into_any()
}

pub(super) fn change_row(label: AnyView, unit: Unit, rise: Tone, a: Option<f64>, b: Option<f64>) -> AnyView {
    let cells = [
        charts::value(unit, a).into_any(),
        charts::value(unit, b).into_any(),
        charts::change(unit, a, b, rise).into_any(),
    ];
    view! { <tr><td>{label}</td>{Vec::from(cells.map(number))}</tr> }.into_any()
}

fn scores(a: &PromptVersion, b: &PromptVersion) -> Vec<AnyView> {
    let names: BTreeSet<&String> = a.scores.iter().chain(&b.scores).map(|score| &score.name).collect();
    let row = |name: &String| {
        let mean = |version: &PromptVersion| {
            let score = version.scores.iter().find(|score| score.name == *name);
            score.map_or("–".to_owned(), |score| {
                format!("{:.2} (n = {})", score.mean, format::count(score.scores))
            })
        };
        let cells = [mean(a), mean(b), String::new()].map(|words| number(words.into_any()));
        view! { <tr><td class="clip">{format!("Mean {name}")}</td>{Vec::from(cells)}</tr> }.into_any()
    };
    names.into_iter().map(row).collect()
}

fn segments(comparison: &PromptComparison) -> Vec<AnyView> {
    let (a, b) = (&comparison.a.segments, &comparison.b.segments);
    let only_in_a = a.iter().filter(|segment| b.iter().all(|other| other.kind != segment.kind));
    let cost = |segments: &[SegmentPerCall], kind: &str| match segments
        .iter()
        .find(|segment| segment.kind == kind)
    {
        Some(segment) => segment.cost_usd.map(Money::usd),
        None => Some(0.0),
    };
    let row = |SegmentPerCall { kind, .. }: &SegmentPerCall| {
        change_row(
            widgets::span(format!("swatch segment-{kind}"), format::label(kind)),
            Unit::Usd,
            Tone::Bad,
            cost(a, kind),
            cost(b, kind),
        )
    };
    b.iter().chain(only_in_a).map(row).collect()
}
