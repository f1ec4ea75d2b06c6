//! The review queue: one transcript at a time, scored by keyboard.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiResult, AppState, Person, QueryParams};
use spanledger_evals::{Answers, EvalError, NewScore, ReviewPool, TargetRef, Transcript, Turn};
use spanledger_model::{BlockKind, Role, Score, ScoreSource, ScoreTarget, TargetKind};
use spanledger_query::scores::{ScoreFilter, ScoreSummary, score_summaries};
use spanledger_query::{Selection, SelectionParams};

use super::answers::answer_controls;
use super::inspector::{answers, person_score, target_fields};
use super::parts::{block, card, hint, listing, origin, padded, text, transcript, verbatim, verdict};
use super::{Tab, in_place, render};
use crate::forms::{self, Fields, button, hidden, shown};
use crate::widgets::{self, span};
use crate::{Link, Page, format};

const DEFAULT_SCORE: &str = "quality";
const SKIPPED: &str = "-";
const MAX_STEPS_BACK: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    pool: ReviewPool,
    skip: usize,
    /// A line for each of the last steps: the [`reference`] of a target that was scored, or [`SKIPPED`].
    last: Option<String>,
    /// That of the one to show in place of the queue's next.
    again: Option<String>,
}

impl Place {
    /// `last`, once this step is taken.
    fn after(&self, step: &str) -> String {
        let steps = Vec::from_iter(self.last.iter().flat_map(|steps| steps.lines()).chain([step]));
        steps[steps.len().saturating_sub(MAX_STEPS_BACK)..].join("\n")
    }
}

fn reference(target: &ScoreTarget) -> String {
    let TargetRef { trace_id, span_id, session_id } = target.into();
    [shown(trace_id), shown(span_id), shown(session_id)].join(":")
}

fn referred(reference: &str) -> TargetRef {
    let mut parts = reference.splitn(3, ':');
    TargetRef {
        trace_id: parts.next().and_then(|id| id.parse().ok()),
        span_id: parts.next().and_then(|id| id.parse().ok()),
        session_id: parts.next().filter(|id| !id.is_empty()).map(str::to_owned),
    }
}

fn skip_link(page: &Page, place: &Place) -> AnyView {
    let target = match &place.again {
        Some(again) => page.here().without("again").with("last", place.after(again)),
        None => page.here().with("skip", place.skip.saturating_add(1)).with("last", place.after(SKIPPED)),
    };
    keyed_link("s", "Skip", &target)
}

fn back_link(page: &Page, place: &Place) -> Option<AnyView> {
    let steps = place.last.as_deref().unwrap_or(SKIPPED);
    let (before, step) = steps.rsplit_once('\n').unwrap_or(("", steps));
    let target = match step {
        SKIPPED => page.here().without("again").with("skip", place.skip.checked_sub(1)?),
        scored => page.here().with("again", scored),
    };
    Some(keyed_link("b", "Back", &target.with("last", before)))
}

pub async fn page(
    State(state): State<AppState>,
    page: Page,
    QueryParams(wanted): QueryParams<SelectionParams>,
    QueryParams(place): QueryParams<Place>,
    Person(person): Person,
) -> ApiResult<Response> {
    in_place(&page, Tab::Review, "Review", queue(&state, &page, &wanted, &place, &person).await)
}

async fn queue(
    state: &AppState,
    page: &Page,
    wanted: &SelectionParams,
    place: &Place,
    person: &str,
) -> ApiResult<Response> {
    let selection = wanted.selection(&page.project)?;
    let unnamed = (place.pool == ReviewPool::Traces).then_some(DEFAULT_SCORE);
    let Some(name) = page.parameter("name").or(unnamed) else { return queues(state, page, selection).await };
    let rule = page.parameter("rule");
    let queue =
        state.evals.review_queue(selection, name, rule.map(str::to_owned), place.pool, place.skip).await?;
    let answers = answers(state, page, name, rule, page.parameter("answers")).await?;
    let calibration = page.link("/evals/calibration").segment(name).with_some("rule", rule);
    let calibration = widgets::link("button", &calibration, "Calibration");
    let waiting = view! { <span class="muted" id="waiting">{format!("{} waiting", format::count(queue.waiting))}</span> }.into_any();
    let content = match place.again.as_deref().map(referred).or(queue.next.as_ref().map(TargetRef::from)) {
        Some(target) => match state.evals.transcript(&page.project, &target).await {
            Ok((target, read)) => {
                let given = match place.again {
                    Some(_) => given_answer(state, page, person, &target, person_score(name, rule)).await?,
                    None => None,
                };
                let form = verdict_form(page, name, &answers, &target, place, given.as_ref());
                block("review", vec![conversation(page, &target, &read), form])
            }
            Err(EvalError::NotFound(_)) => {
                let gone = view! { <h2>"This transcript is no longer kept"</h2> }.into_any();
                block("card empty", vec![gone, skip_link(page, place)])
            }
            Err(error) => return Err(error.into()),
        },
        None if place.skip > 0 => {
            let again = widgets::link(
                "button",
                &page.here().without_all(&["skip", "last"]),
                "Go back to those that you skipped",
            );
            block("card empty", vec![view! { <h2>"That was the last one"</h2> }.into_any(), again])
        }
        None => block(
            "card",
            vec![widgets::empty("Nothing is waiting", "A person has scored everything that matches.")],
        ),
    };
    let is_done = queue.next.is_none() && place.last.is_some();
    let tools = vec![waiting, back_link(page, place).filter(|_| is_done).into_any(), calibration];
    Ok(render(page, Tab::Review, &format!("Review {name}"), tools, vec![content]))
}

/// The person's own score, which a new answer would replace.
async fn given_answer(
    state: &AppState,
    page: &Page,
    person: &str,
    target: &ScoreTarget,
    named: NewScore,
) -> ApiResult<Option<Score>> {
    let TargetRef { trace_id, span_id, session_id } = target.into();
    let span_id = span_id.filter(|_| target.kind == TargetKind::Call);
    // Any result will do, since it is no part of a score's id.
    let answer = NewScore { trace_id, span_id, session_id, passed: Some(true), ..named };
    Ok(state.evals.score_replaced_by(&page.project, person, answer).await?)
}

async fn queues(state: &AppState, page: &Page, selection: Selection) -> ApiResult<Response> {
    let summaries = score_summaries(&state.reader, &ScoreFilter::default().query(selection), None).await?;
    let graded =
        summaries.iter().filter(|summary| matches!(summary.source, ScoreSource::Judge | ScoreSource::Code));
    let row = |summary: &ScoreSummary| {
        let answers_it = |other: &&ScoreSummary| {
            other.name == summary.name
                && other.source == ScoreSource::Human
                && (other.rule.is_none() || other.rule == summary.rule)
        };
        let of_rule = |link: Link| link.with_some("rule", summary.rule.as_ref());
        vec![
            widgets::link("", &of_rule(page.here().with("name", &summary.name)), summary.name.clone()),
            span("muted", origin(summary, &summaries)),
            text(format::count(summary.scores - summary.errors)),
            text(format::count(summaries.iter().filter(answers_it).map(|reviewed| reviewed.scores).sum())),
            widgets::link("", &of_rule(page.link("/evals/calibration").segment(&summary.name)), "Compare"),
        ]
    };
    let advice = "Once a rule has graded some traffic, review a part of it here to learn how far its grader can be trusted.";
    let list = listing(
        &["Score", "Graded by", "#Graded", "#Reviewed", "#Calibration"],
        graded.map(row).collect(),
        ("No grader to check", advice),
    );
    let fields = Fields::of([("name", DEFAULT_SCORE.into())]);
    let own = vec![
        fields.input("Score", "name", ""),
        fields.input("Answers, if not pass or fail", "answers", "1-5, or: polite, rude"),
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
        vec![list, page.for_writers(card("Review any traces", Vec::new(), own))],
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

fn verdict_form(
    page: &Page,
    name: &str,
    answers: &Answers,
    target: &ScoreTarget,
    place: &Place,
    given: Option<&Score>,
) -> AnyView {
    let queue = page.here().without_all(&["last", "again"]);
    let note = given.and_then(|score| score.explanation.clone()).unwrap_or_default();
    let note = widgets::text_area("explanation", 4, &note)
        .attr("data-key", "n")
        .attr("data-key-help", "Write a note")
        .into_any();
    let controls = vec![
        target_fields(page, target),
        hidden("name", name),
        hidden("rule", shown(page.parameter("rule"))),
        hidden("answers", shown(page.parameter("answers"))),
        hidden("next", queue.with("last", place.after(&reference(target))).href()),
        // The note stands in the form, so saving replaces nothing unseen.
        given
            .map(|score| {
                block("row", vec![span("muted", "You answered"), verdict(score), hidden("confirmed", "true")])
            })
            .into_any(),
        answer_controls(answers),
        forms::field("Note", note),
        hint(
            "`n` writes a note, and `Esc` leaves it. The grader's verdict is hidden until you have given yours.",
        ),
        block("row halves", vec![back_link(page, place).into_any(), skip_link(page, place)]),
    ];
    page.for_writers(card(
        "Your verdict",
        Vec::new(),
        forms::post(page, "card-body stack", &page.link("/evals/scores"), controls),
    ))
}
