//! The cases of a run, each of which unfolds to its trials.

use leptos::prelude::*;
use spanledger_evals::{CaseChangeKind, CaseComparison, CaseResult, Message, value_text};
use spanledger_model::{Case, Grade, RunScore, Trial};

use super::parts::{block, input_excerpt, number, outcome, verbatim};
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
    let word = if *change == CaseChangeKind::Missing && run.is_some() {
        "not graded".into()
    } else {
        change.to_string()
    };
    let name = block(
        "row",
        vec![
            span("mono clip", case_id.clone()),
            (*change != CaseChangeKind::Unchanged).then(|| badge(tone, word)).into_any(),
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
    trial.grades.contains(&Grade::no_verdict()) || (trial.passed().is_none() && !trial.is_ungraded())
}

/// `None` for a grade that is only a pass or a failure.
fn measured(grade: &Grade) -> Option<String> {
    let value = grade.value.filter(|value| grade.passed.map(f64::from) != Some(*value));
    grade.label.clone().or(value.map(|value| number(Some(value))))
}

fn score_line(trial: &Trial) -> String {
    let scores =
        trial.scores.iter().map(|score| format!("{} {}", score.name, super::run_scores::shown(score)));
    let grades = trial.grades.iter().filter_map(|grade| Some(format!("{} {}", grade.name, measured(grade)?)));
    Vec::from_iter(scores.chain(grades)).join(" · ")
}

fn tally(result: Option<&CaseResult>) -> AnyView {
    let Some(result) = result else { return span("muted", "Not in this run") };
    let tone = match (result.passes, result.graded) {
        (_, 0) => Tone::Neutral,
        (0, _) => Tone::Bad,
        (passes, graded) if passes < graded => Tone::Warn,
        _ => Tone::Good,
    };
    let ungraded = result.trials.iter().filter(|trial| trial.is_ungraded() && !lacks_verdict(trial)).count();
    let answer = result
        .telling_trial()
        .map(|trial| format::excerpt(trial.error.as_ref().unwrap_or(&trial.output), 200));
    block(
        "row",
        vec![
            match result.telling_trial().filter(|_| result.is_only_measured()) {
                Some(trial) => span("clip", score_line(trial)),
                None if result.trials.is_empty() => span("muted", "Not run"),
                None => (result.graded > 0)
                    .then(|| badge(tone, format!("{} of {}", result.passes, result.graded)))
                    .into_any(),
            },
            (ungraded > 0).then(|| badge(Tone::Warn, format!("{ungraded} not graded"))).into_any(),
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
            if grade.passed == Some(false) || grade.is_error() { "bad toned" } else { "muted" },
            format!(
                "{}{}{by}: {}",
                grade.name,
                measured(grade).map(|value| format!(" {value}")).unwrap_or_default(),
                grade.reason
            ),
        )
    };
    let is_told_by_a_score = |grade: &Grade| {
        *grade == Grade::no_verdict() || trial.scores.iter().any(|score| score.name == grade.name)
    };
    let is_telling = |grade: &&Grade| {
        (grade.passed != Some(true) || grade.judge.is_some() || measured(grade).is_some())
            && !is_told_by_a_score(grade)
    };
    let score = |score: &RunScore| {
        let has_failed =
            trial.grades.iter().any(|grade| grade.name == score.name && grade.passed == Some(false));
        let reason = score.explanation.as_ref().map(|reason| format!(": {}", format::excerpt(reason, 600)));
        let words =
            format!("{} {}{}", score.name, super::run_scores::shown(score), reason.unwrap_or_default());
        span(if has_failed { "bad toned" } else { "muted" }, words)
    };
    let grades = trial.grades.iter().filter(is_telling).map(line).chain(trial.scores.iter().map(score));
    let error = trial.error.iter().map(|error| span("bad toned", error.clone()));
    block(
        "side",
        [block("row", head), shortened(&trial.output)].into_iter().chain(error).chain(grades).collect(),
    )
}
