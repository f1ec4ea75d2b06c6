//! The scores of one run, and what its figures leave out.

use std::collections::BTreeSet;

use leptos::prelude::*;
use spanledger_evals::{Run, RunReport, RunSummary};
use spanledger_model::RunScore;

use super::parts::{between, card, hint, number, table, text};
use crate::format;

pub const OF_RUN: &str = "The whole run";

/// A score's category or text, or else its number.
pub fn shown(score: &RunScore) -> String {
    score.label.as_ref().map_or_else(|| number(score.value), |label| format::excerpt(label, 60))
}

/// The trials that its pass rate says nothing about.
pub fn gaps(run: &Run, summary: &RunSummary) -> Option<String> {
    let planned = if run.is_experiment { summary.trials } else { summary.cases * u64::from(run.trials) };
    let has_no_verdicts = run.is_experiment && summary.pass_rate.mean.is_none();
    let ungraded = if has_no_verdicts { 0 } else { summary.ungraded };
    let gaps = [(planned.saturating_sub(summary.trials), "not run"), (ungraded, "not graded")];
    let gaps = gaps.iter().filter(|(count, _)| *count > 0);
    let gaps = Vec::from_iter(gaps.map(|(count, what)| {
        format!("{} of {} trials {what}", format::count(*count), format::count(planned))
    }));
    (!gaps.is_empty()).then(|| gaps.join(", "))
}

/// What the figures of a run rest on, and what they leave out.
pub fn caveats(report: &RunReport) -> AnyView {
    let mut notes = Vec::from_iter(
        gaps(&report.run, &report.summary)
            .map(|gaps| format!("{}: {gaps}, which the figures leave out.", report.run.name)),
    );
    if report.cases_left_out > 0 {
        let cases = format::plural(report.cases_left_out, "case", "cases");
        notes.push(format!("The figures leave out {cases} of the dataset, with no trace in this run. Older SDKs send none for a task that crashed."));
    }
    let grades = report.cases.iter().flat_map(|case| &case.trials).flat_map(|trial| &trial.grades);
    let deciding =
        BTreeSet::from_iter(grades.filter(|grade| grade.passed.is_some()).map(|grade| &*grade.name));
    if report.run.is_experiment && !deciding.is_empty() {
        let names = Vec::from_iter(deciding).join("`, `");
        notes.push(format!(
            "The pass rate is decided by `{names}`, where 1 is a pass. If 0 is good for a score, give it the metadata `{{\"lower_is_better\": true}}`."
        ));
    }
    (!notes.is_empty()).then(|| hint(&notes.join(" "))).into_any()
}

pub fn scores(report: &RunReport) -> AnyView {
    let means = report.run.telling(&report.summary.scores).iter().map(|score| {
        let write = |value| {
            if score.is_share && !report.run.is_experiment {
                format::percent(Some(value))
            } else {
                number(Some(value))
            }
        };
        let cases = format::plural(score.estimate.samples, "case", "cases");
        vec![
            text(&score.name),
            text(format!("The mean of {cases}")),
            text(score.estimate.mean.map_or("–".into(), write)),
            text(between(&score.estimate, write)),
        ]
    });
    let own = report.scores.iter().map(|score| {
        let about =
            score.explanation.as_ref().map_or(OF_RUN.to_owned(), |reason| format!("{OF_RUN}: {reason}"));
        vec![text(&score.name), text(about), text(shown(score)), text("")]
    });
    let rows: Vec<_> = means.chain(own).collect();
    (!rows.is_empty())
        .then(|| card("Scores", Vec::new(), table(&["~Score", "~Of", "#Value", "#95% interval"], rows)))
        .into_any()
}
