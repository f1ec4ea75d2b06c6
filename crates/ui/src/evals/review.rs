//! The review queue: one transcript at a time, scored by keyboard.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiResult, AppState, QueryParams};
use spanledger_evals::{ReviewPool, TargetRef, Transcript, Turn};
use spanledger_model::{BlockKind, Role, ScoreSource, ScoreTarget};
use spanledger_query::scores::{ScoreFilter, score_summaries};
use spanledger_query::{Selection, SelectionParams};

use super::forms::{self, Fields, button, hidden};
use super::inspector::target_fields;
use super::parts::{block, card, hint, listing, padded, source_name, text, transcript, verbatim};
use super::{Tab, render};
use crate::widgets::{self, span};
use crate::{Link, Page, format};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    pool: ReviewPool,
    skip: usize,
}

pub async fn page(
    State(state): State<AppState>,
    page: Page,
    QueryParams(wanted): QueryParams<SelectionParams>,
    QueryParams(place): QueryParams<Place>,
) -> ApiResult<Response> {
    let selection = wanted.selection(&page.project)?;
    let Some(name) = page.parameter("name") else { return queues(&state, &page, selection).await };
    let queue = state.evals.review_queue(selection, name, place.pool, place.skip).await?;
    let calibration = widgets::link("button", &page.link("/evals/calibration").segment(name), "Calibration");
    let waiting = view! { <span class="muted" id="waiting">{format!("{} waiting", format::count(queue.waiting))}</span> }.into_any();
    let content = match queue.next {
        Some(target) => {
            let (target, read) = state.evals.transcript(&page.project, &TargetRef::from(&target)).await?;
            block(
                "review",
                vec![conversation(&page, &target, &read), verdict_form(&page, name, &target, place.skip)],
            )
        }
        None if place.skip > 0 => {
            let again =
                widgets::link("button", &page.here().without("skip"), "Go back to those that you skipped");
            block("card empty", vec![view! { <h2>"That was the last one"</h2> }.into_any(), again])
        }
        None => block(
            "card",
            vec![widgets::empty("Nothing is waiting", "A person has scored everything that matches.")],
        ),
    };
    Ok(render(&page, Tab::Review, &format!("Review {name}"), vec![waiting, calibration], vec![content]))
}

async fn queues(state: &AppState, page: &Page, selection: Selection) -> ApiResult<Response> {
    let summaries = score_summaries(&state.reader, &ScoreFilter::default().query(selection), None).await?;
    let graded =
        summaries.iter().filter(|summary| matches!(summary.source, ScoreSource::Judge | ScoreSource::Code));
    let row = |summary: &spanledger_query::scores::ScoreSummary| {
        let reviewed =
            summaries.iter().find(|other| other.name == summary.name && other.source == ScoreSource::Human);
        vec![
            widgets::link("", &page.here().with("name", &summary.name), summary.name.clone()),
            span("muted", source_name(summary.source, summary.synthetic)),
            text(format::count(summary.scores - summary.errors)),
            text(format::count(reviewed.map_or(0, |reviewed| reviewed.scores))),
            widgets::link("", &page.link("/evals/calibration").segment(&summary.name), "Compare"),
        ]
    };
    let advice = "Once a rule has graded some traffic, review a part of it here to learn how far its grader can be trusted.";
    let list = listing(
        &["Score", "Graded by", "#Graded", "#Reviewed", "#Calibration"],
        graded.map(row).collect(),
        ("No grader to check", advice),
    );
    let fields = Fields::of([("name", "quality".into())]);
    let own = vec![
        fields.input("Score", "name", ""),
        fields.input("Filter", "q", "has:error"),
        button("button primary", "", "Start"),
    ];
    let own =
        forms::get("card-body row bottom grow", &page.link("/evals/review").with("pool", "traces"), own);
    Ok(render(
        page,
        Tab::Review,
        "Review",
        Vec::new(),
        vec![list, card("Review any traces", Vec::new(), own)],
    ))
}

fn conversation(page: &Page, target: &ScoreTarget, read: &Transcript) -> AnyView {
    let mut turns: Vec<AnyView> = read.turns.iter().map(turn).collect();
    if turns.is_empty() {
        let ends = [("Input", &read.input), ("Output", &read.output)];
        turns.extend(
            ends.into_iter().filter_map(|(name, words)| Some(said("turn", name.into(), words.clone()?))),
        );
    }
    if turns.is_empty() {
        turns.push(hint("No text was recorded here."));
    }
    let facts = read.activity.as_ref().map(|activity| {
        let (calls, cost) = (
            format::plural(activity.model_calls, "call", "calls"),
            format::total_cost(activity.cost_usd, activity.unpriced_calls),
        );
        span("muted", format!("{calls} · {} · {cost}", format::milliseconds(activity.duration_ms)))
    });
    let tools = vec![facts.into_any(), keyed_link("o", "Open the replay", &transcript(page, target))];
    card(format::label(target.kind), tools, padded(turns))
}

fn said(class: &'static str, speaker: String, words: String) -> AnyView {
    block(class, vec![span("eyebrow", speaker), verbatim(words)])
}

fn turn(turn: &Turn) -> AnyView {
    let tool = turn.tool.clone().unwrap_or_default();
    let title = match (turn.kind, turn.role) {
        (BlockKind::ToolCall, _) => format!("Calls {tool}"),
        (BlockKind::ToolResult, _) => format!("Result {tool}"),
        (_, Role::User) => return said("turn from-user", "User".into(), turn.text.clone()),
        (_, Role::Assistant) => return said("turn from-model", "Model".into(), turn.text.clone()),
        (_, role) => format::label(role),
    };
    let summary = vec![span("eyebrow nowrap", title), span("clip muted", format::excerpt(&turn.text, 200))];
    view! { <details class="turn"><summary class="row">{summary}</summary>{verbatim(turn.text.clone())}</details> }.into_any()
}

fn keyed_link(key: &'static str, label: &'static str, target: &Link) -> AnyView {
    view! { <a class="button" href=target.href() data-key=key data-key-help=label>{label}<kbd>{key}</kbd></a> }.into_any()
}

fn verdict_form(page: &Page, name: &str, target: &ScoreTarget, skip: usize) -> AnyView {
    let verdict = |key: &'static str, action: &'static str, label: &'static str, class: &'static str| {
        view! { <button class=class name="action" value=action data-key=key data-key-help=label>{label}<kbd>{key}</kbd></button> }.into_any()
    };
    let note =
        view! { <textarea name="explanation" rows="4" data-key="n" data-key-help="Write a note"></textarea> }
            .into_any();
    let controls = vec![
        target_fields(page, target),
        hidden("name", name),
        block(
            "row halves",
            vec![
                verdict("p", "pass", "Pass", "button good toned"),
                verdict("f", "fail", "Fail", "button bad toned"),
            ],
        ),
        forms::field("Note", note),
        hint(
            "`n` writes a note, and `Esc` leaves it. The grader's verdict is hidden until you have given yours.",
        ),
        block(
            "row halves",
            vec![
                (skip > 0).then(|| keyed_link("b", "Back", &page.here().with("skip", skip - 1))).into_any(),
                keyed_link("s", "Skip", &page.here().with("skip", skip.saturating_add(1))),
            ],
        ),
    ];
    card("Your verdict", Vec::new(), forms::post("card-body stack", &page.link("/evals/scores"), controls))
}
