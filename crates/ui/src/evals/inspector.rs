//! Scores and notes beside a transcript, and the forms that add them.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState, Person};
use spanledger_evals::{Answers, GraderSpec, NewScore};
use spanledger_model::{Score, ScoreSource, ScoreTarget, TargetKind};

use super::parts::{author, block, reason, target_link, verdict};
use crate::Page;
use crate::forms::{self, Fields, button, hidden, options, shown};
use crate::widgets::{self, span};

/// What a form needs to name its target and to come back here.
pub fn target_fields(page: &Page, target: &ScoreTarget) -> AnyView {
    let of_trace = target.kind != TargetKind::Session;
    vec![
        hidden("trace_id", shown(of_trace.then_some(target.trace_id))),
        hidden("span_id", shown(target.span_id.filter(|_| target.kind == TargetKind::Call))),
        hidden("session_id", shown(target.session_id.as_ref())),
        hidden("back", page.here().href()),
    ]
    .into_any()
}

/// `scores` are those of the whole session, and `selected` is the call or trace at which the replay stands.
pub fn score_panel(page: &Page, selected: &ScoreTarget, scores: &[Score]) -> AnyView {
    let bears_on_selected = |score: &&Score| match score.target.kind {
        TargetKind::Session => true,
        TargetKind::Trace => score.target.trace_id == selected.trace_id,
        TargetKind::Call => score.target.key() == selected.key(),
    };
    let (here, elsewhere): (Vec<&Score>, Vec<&Score>) = scores.iter().partition(bears_on_selected);
    let list = |title: &'static str, scores: Vec<&Score>| {
        let items = scores.iter().map(|score| item(page, score));
        (!scores.is_empty())
            .then(|| block("stack", [span("eyebrow", title)].into_iter().chain(items).collect()))
            .into_any()
    };
    let nothing = (scores.is_empty() && !page.may_write)
        .then(|| widgets::empty("No scores", "This session has not been scored."));
    block(
        "stack score-panel",
        vec![
            nothing.into_any(),
            list("Here", here),
            score_form(page, selected, scores),
            list("Elsewhere in the session", elsewhere),
        ],
    )
}

fn item(page: &Page, score: &Score) -> AnyView {
    let fields = vec![hidden("id", score.id.to_string()), hidden("back", page.here().href())];
    let delete = (score.source == ScoreSource::Human).then(|| {
        forms::destructive(
            page,
            "Delete",
            &page.link("/evals/delete-score"),
            format!("Delete this {}?", score.name),
            fields,
        )
    });
    let head = vec![
        widgets::link("", &page.link("/evals/scores").segment(&score.name), score.name.clone()),
        verdict(score),
        span("muted clip", author(score)),
        block("push", vec![target_link(page, &score.target)]),
        delete.into_any(),
    ];
    block("score", vec![block("row", head), span("score-reason", reason(score))])
}

fn score_form(page: &Page, selected: &ScoreTarget, scores: &[Score]) -> AnyView {
    let mut names: Vec<String> =
        scores.iter().map(|score| score.name.clone()).filter(|name| name != Score::NOTE).collect();
    names.sort();
    names.dedup();
    let fields = Fields::of([("name", "quality".into()), ("about", "trace".into())]);
    let subjects = options(&[("call", "This call"), ("trace", "This trace"), ("session", "The session")]);
    let subjects = subjects.into_iter().skip(usize::from(selected.kind != TargetKind::Call));
    let verdict = |class: &'static str, answer: &'static str, label: &'static str| {
        view! { <button class=class name="answer" value=answer>{label}</button> }.into_any()
    };
    let buttons = vec![
        verdict("button good toned", Score::PASS, "Pass"),
        verdict("button bad toned", Score::FAIL, "Fail"),
        button("button", "note", "Only the note"),
    ];
    // Enter in a field presses the form's first button, which must not be Pass.
    let typed =
        vec![fields.input("A number or a label", "typed", "4, or polite"), button("button", "typed", "Save")];
    let controls = vec![
        target_fields(page, selected),
        block(
            "row",
            vec![fields.suggesting("Your score", "name", names), fields.select("About", "about", subjects)],
        ),
        fields.area("Note", "explanation", 2),
        block("row typed-score", typed),
        block("row", buttons),
    ];
    forms::post(page, "stack code", &page.link("/evals/scores"), controls)
}

/// Only to a page of this server.
fn go_back(page: &Page, fields: &Fields) -> Response {
    let is_local = |path: &&str| {
        path.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']))
            && path.bytes().all(|byte| byte.is_ascii_graphic())
    };
    fields
        .raw("next")
        .or(fields.raw("back"))
        .filter(is_local)
        .map_or_else(|| forms::go_to(&page.link("/evals")), |path| Redirect::to(path).into_response())
}

/// Unless the name is only a type, the score holds for every rule's grader of that name.
pub fn person_score(name: &str, rule: Option<&str>) -> NewScore {
    let rule = rule.filter(|_| GraderSpec::is_type_name(name)).map(str::to_owned);
    NewScore { name: name.to_owned(), rule, source: ScoreSource::Human, ..NewScore::default() }
}

/// `chosen` is what a reviewer wrote in place of the score's usual answers.
pub async fn answers(
    state: &AppState,
    page: &Page,
    name: &str,
    rule: Option<&str>,
    chosen: Option<&str>,
) -> ApiResult<Answers> {
    Ok(match chosen {
        Some(chosen) => chosen.parse()?,
        None => state.evals.answers_for(&page.project, name, rule).await?,
    })
}

pub async fn add_score(
    State(state): State<AppState>,
    page: Page,
    Person(person): Person,
    fields: Fields,
) -> ApiResult<Response> {
    let about = fields.text("about");
    let mut score = NewScore {
        name: Score::NOTE.into(),
        trace_id: fields.parsed("trace_id")?.filter(|_| about != "session"),
        span_id: fields.parsed("span_id")?.filter(|_| about != "trace"),
        session_id: fields.raw("session_id").map(str::to_owned),
        explanation: fields.optional("explanation"),
        source: ScoreSource::Human,
        ..NewScore::default()
    };
    let is_typed = fields.text("action") == "typed";
    match fields.optional(if is_typed { "typed" } else { "answer" }) {
        Some(answer) => {
            let (name, rule) = (fields.text("name"), fields.optional("rule"));
            let answers =
                answers(&state, &page, name, rule.as_deref(), fields.optional("answers").as_deref()).await?;
            let Score { value, label, scale, .. } = answers.read(&answer)?;
            let NewScore { name, rule, .. } = person_score(name, rule.as_deref());
            score = NewScore { name, value, label, scale, rule, ..score };
        }
        None if is_typed => return Err(ApiError::bad_request("Type a number or a label first.")),
        None if score.explanation.is_none() => {
            return Err(ApiError::bad_request("The note is empty. Write one, or choose Pass or Fail."));
        }
        None => {}
    }
    if fields.optional("confirmed").is_none()
        && let Some(earlier) = state.evals.score_replaced_by(&page.project, &person, score.clone()).await?
        && let Some(note) = earlier.explanation.filter(|note| Some(note) != score.explanation.as_ref())
    {
        let note = crate::format::excerpt(&note, 200);
        return Err(forms::unconfirmed(format!(
            "Replace your earlier {}, and its note “{note}”?",
            earlier.name
        )));
    }
    state.evals.add_score(&page.project, &person, score).await?;
    Ok(go_back(&page, &fields))
}

pub async fn delete_score(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    let id = fields.parsed("id")?.ok_or_else(|| ApiError::bad_request("The form names no score."))?;
    state.evals.delete_score(&page.project, id).await?;
    Ok(go_back(&page, &fields))
}
