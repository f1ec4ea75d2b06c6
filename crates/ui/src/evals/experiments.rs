//! The scores that an experiment's own evaluators gave.

use std::collections::BTreeSet;

use leptos::prelude::*;
use spanledger_evals::{Comparison, Estimate, RunReport};
use spanledger_model::RunScore;

use super::parts::{card, hint, table, text};
use crate::format;

const OF_RUN: &str = "The whole run";

fn number(value: Option<f64>) -> String {
    // Adding zero takes the sign off a negative zero.
    value.map_or("–".to_owned(), |value| ((value * 1000.0).round() / 1000.0 + 0.0).to_string())
}

fn interval(estimate: &Estimate) -> String {
    estimate
        .low
        .map_or("–".to_owned(), |_| format!("{} to {}", number(estimate.low), number(estimate.high)))
}

/// A score's category or text, or else its number.
pub fn shown(score: &RunScore) -> String {
    score.label.as_ref().map_or_else(|| number(score.value), |label| format::excerpt(label, 60))
}

/// What the figures of an experiment rest on, and what they leave out.
pub fn caveats(report: &RunReport) -> AnyView {
    let mut notes = Vec::new();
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
    let means = report.summary.scores.iter().map(|score| {
        let cases = format::plural(score.estimate.samples, "case", "cases");
        vec![
            text(&score.name),
            text(format!("The mean of {cases}")),
            text(number(score.estimate.mean)),
            text(interval(&score.estimate)),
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

pub fn compared_scores(comparison: &Comparison, reports: [&RunReport; 2]) -> AnyView {
    let mut rows = Vec::new();
    for name in
        BTreeSet::from_iter(reports.iter().flat_map(|report| &report.summary.scores).map(|score| &score.name))
    {
        let (mut shared_before, mut shared_now) = (Vec::new(), Vec::new());
        for case in &comparison.cases {
            let [before, now] = [&case.baseline, &case.run].map(|side| side.as_ref()?.mean_score(name));
            if let Some((before, now)) = before.zip(now) {
                shared_before.push(before);
                shared_now.push(now);
            }
        }
        let change = comparison
            .score_changes
            .iter()
            .find(|score| score.name == *name)
            .map(|score| score.estimate)
            .unwrap_or_default();
        let [before, now] =
            [shared_before, shared_now].map(|values| text(number(Estimate::of_values(&values).mean)));
        let shared = format::plural(change.samples, "shared case", "shared cases");
        rows.push(vec![
            text(name),
            text(shared),
            before,
            now,
            text(number(change.mean)),
            text(interval(&change)),
        ]);
    }
    for name in BTreeSet::from_iter(reports.iter().flat_map(|report| &report.scores).map(|score| &score.name))
    {
        let [before, now] = reports.map(|report| report.scores.iter().rfind(|score| score.name == *name));
        let change = before
            .and_then(|score| score.value)
            .zip(now.and_then(|score| score.value))
            .map(|(before, now)| now - before);
        let [before, now] = [before, now].map(|score| text(score.map_or("–".to_owned(), shown)));
        rows.push(vec![text(name), text(OF_RUN), before, now, text(number(change)), text("")]);
    }
    let headings = ["~Score", "Of", "#Baseline", "#This run", "#Change", "#95% interval"];
    (!rows.is_empty()).then(|| card("Scores", Vec::new(), table(&headings, rows))).into_any()
}
