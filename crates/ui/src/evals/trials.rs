//! The cases of a run, each of which unfolds to its trials.

use leptos::prelude::*;
use spanledger_evals::{CaseChangeKind, CaseComparison, CaseResult, Message, value_text};
use spanledger_model::{Case, Grade, RunScore, Trial};

use super::parts::{block, input_excerpt, outcome, verbatim};
use crate::widgets::{self, Tone, badge, span};
use crate::{Page, format};

const SHOWN_CHARACTERS: usize = 4000;

pub fn case_list(headings: &[&str], cases: Vec<AnyView>) -> AnyView {
    let headings =
        block("case-columns muted", headings.iter().map(|heading| span("clip", *heading)).collect());
    (headings, cases).into_any()
}

fn fold(is_open: bool, summary: Vec<AnyView>, body: Vec<AnyView>) -> AnyView {
    view! {
        <details class="case" open=is_open>
            <summary class="case-columns" data-row="">{summary}</summary>
            {block("case-columns", body)}
        </details>
    }
    .into_any()
}

pub fn single_case(page: &Page, result: &CaseResult) -> AnyView {
    let input = block("clip", vec![input_excerpt(&result.case.input, 200)]);
    let summary = vec![span("mono clip", result.case.id.clone()), input, tally(Some(result))];
    fold(false, summary, vec![block("", Vec::new()), question(&result.case), trials(page, Some(result))])
}

pub fn compared_case(page: &Page, compared: &CaseComparison) -> AnyView {
    let CaseComparison { case_id, change, run, baseline } = compared;
    let tone = match change {
        CaseChangeKind::Regressed => Tone::Bad,
        CaseChangeKind::Improved => Tone::Good,
        _ => Tone::Neutral,
    };
    // Where neither run has a pass or a fail for a case, it is not missing from this one.
    let has_only_scores = [run, baseline].iter().all(|result| result.as_ref().is_some_and(has_only_scores));
    let name = block(
        "row",
        vec![
            span("mono clip", case_id.clone()),
            (*change != CaseChangeKind::Unchanged && !has_only_scores)
                .then(|| badge(tone, change.to_string()))
                .into_any(),
        ],
    );
    let case = run.as_ref().or(baseline.as_ref()).map(|result| question(&result.case)).into_any();
    let (before, now) = (baseline.as_ref(), run.as_ref());
    fold(
        *change == CaseChangeKind::Regressed,
        vec![name, tally(before), tally(now)],
        vec![case, trials(page, before), trials(page, now)],
    )
}

fn lacks_verdict(trial: &Trial) -> bool {
    trial.grades.contains(&Grade::no_verdict())
}

fn has_only_scores(result: &CaseResult) -> bool {
    result.graded == 0 && result.trials.iter().any(lacks_verdict)
}

fn score_line(trial: &Trial) -> String {
    Vec::from_iter(
        trial.scores.iter().map(|score| format!("{} {}", score.name, super::experiments::shown(score))),
    )
    .join(" · ")
}

fn tally(result: Option<&CaseResult>) -> AnyView {
    let Some(result) = result else { return span("muted", "Not in this run") };
    let tone = match (result.passes, result.graded) {
        (_, 0) => Tone::Neutral,
        (0, _) => Tone::Bad,
        (passes, graded) if passes < graded => Tone::Warn,
        _ => Tone::Good,
    };
    let answer = result
        .telling_trial()
        .map(|trial| format::excerpt(trial.error.as_ref().unwrap_or(&trial.output), 200));
    block(
        "row",
        vec![
            match result.telling_trial().filter(|_| has_only_scores(result)) {
                Some(trial) => span("clip", score_line(trial)),
                None => badge(tone, format!("{} of {}", result.passes, result.graded)),
            },
            span("clip muted", answer.unwrap_or_default()),
        ],
    )
}

/// The whole text is in the trial's trace, and in the dataset.
fn shortened(words: &str) -> AnyView {
    let cut = words.char_indices().nth(SHOWN_CHARACTERS).map(|(end, _)| end);
    verbatim(cut.map_or(words.to_owned(), |end| {
        format!("{}\n[and {} more]", &words[..end], format::bytes((words.len() - end) as u64))
    }))
}

fn question(case: &Case) -> AnyView {
    let part = |name: &str, words: &str| block("side", vec![span("eyebrow", name), shortened(words)]);
    let mut parts = match Message::list(&case.input) {
        Some(messages) => messages.iter().map(|message| part(&message.role, &message.content)).collect(),
        None => vec![part("Input", &value_text(&case.input))],
    };
    parts.extend(case.expected.as_ref().map(|expected| part("Expected", &value_text(expected))));
    block("stack", parts)
}

fn trials(page: &Page, result: Option<&CaseResult>) -> AnyView {
    block("stack", result.iter().flat_map(|result| &result.trials).map(|shown| trial(page, shown)).collect())
}

fn trial(page: &Page, trial: &Trial) -> AnyView {
    let cost = trial.cost_usd.map(|cost| format!(" · {}", format::money(cost))).unwrap_or_default();
    let head = vec![
        (!lacks_verdict(trial)).then(|| outcome(trial.passed())).into_any(),
        widgets::link("", &page.trace(trial.trace_id), format!("Trial {}", trial.number)),
        span("muted", format!("{}{cost}", format::milliseconds(trial.duration_ms))),
    ];
    let line = |grade: &Grade| {
        let by = grade.judge.as_ref().map(|model| format!(" (model judge: {model})")).unwrap_or_default();
        span(
            if grade.passed == Some(true) { "muted" } else { "bad toned" },
            format!("{}{by}: {}", grade.name, grade.reason),
        )
    };
    let is_told_by_a_score =
        |grade: &Grade| lacks_verdict(trial) || trial.scores.iter().any(|score| score.name == grade.name);
    let is_telling =
        |grade: &&Grade| (grade.passed != Some(true) || grade.judge.is_some()) && !is_told_by_a_score(grade);
    let score = |score: &RunScore| {
        let has_failed =
            trial.grades.iter().any(|grade| grade.name == score.name && grade.passed == Some(false));
        let reason = score.explanation.as_ref().map(|reason| format!(": {}", format::excerpt(reason, 600)));
        let words =
            format!("{} {}{}", score.name, super::experiments::shown(score), reason.unwrap_or_default());
        span(if has_failed { "bad toned" } else { "muted" }, words)
    };
    let grades = trial.grades.iter().filter(is_telling).map(line).chain(trial.scores.iter().map(score));
    let error = trial.error.iter().map(|error| span("bad toned", error.clone()));
    block(
        "side",
        [block("row", head), shortened(&trial.output)].into_iter().chain(error).chain(grades).collect(),
    )
}
