//! The cases of a run, each of which unfolds to its trials.

use leptos::prelude::*;
use spanledger_evals::{CaseChangeKind, CaseComparison, CaseResult, value_text};
use spanledger_model::{Case, Grade, Trial};

use super::parts::{block, outcome, verbatim};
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
    let input = span("clip", format::excerpt(&value_text(&result.case.input), 200));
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
    let name = block(
        "row",
        vec![
            span("mono clip", case_id.clone()),
            (*change != CaseChangeKind::Unchanged).then(|| badge(tone, change.to_string())).into_any(),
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
            badge(tone, format!("{} of {}", result.passes, result.graded)),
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
    let parts = [("Input", Some(&case.input)), ("Expected", case.expected.as_ref())];
    let part = |(name, value): (&str, Option<_>)| {
        Some(block("side", vec![span("eyebrow", name), shortened(&value_text(value?))]))
    };
    block("stack", parts.into_iter().filter_map(part).collect())
}

fn trials(page: &Page, result: Option<&CaseResult>) -> AnyView {
    block("stack", result.iter().flat_map(|result| &result.trials).map(|shown| trial(page, shown)).collect())
}

fn trial(page: &Page, trial: &Trial) -> AnyView {
    let cost = trial.cost_usd.map(|cost| format!(" · {}", format::money(cost))).unwrap_or_default();
    let head = vec![
        outcome(trial.passed()),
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
    let grades =
        trial.grades.iter().filter(|grade| grade.passed != Some(true) || grade.judge.is_some()).map(line);
    let error = trial.error.iter().map(|error| span("bad toned", error.clone()));
    block(
        "side",
        [block("row", head), shortened(&trial.output)].into_iter().chain(error).chain(grades).collect(),
    )
}
