//! Two runs, case by case. Every overall change is over the cases that both runs graded, so that adding easy cases
//! hides no regression.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CaseResult, Run, RunReport, ScoreMean};
use crate::Estimate;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CaseChangeKind {
    Regressed,
    Improved,
    /// It has no pass or failure, and its numbers or labels differ.
    Changed,
    /// Only the run graded it.
    New,
    /// The run did not grade it.
    Missing,
    Unchanged,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CaseComparison {
    pub case_id: String,
    pub change: CaseChangeKind,
    pub run: Option<CaseResult>,
    pub baseline: Option<CaseResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FigureUnit {
    /// From 0 to 1.
    Share,
    Number,
    /// For a trial, as is the next.
    Usd,
    Milliseconds,
}

/// A figure of both runs, over the cases that have it in both.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PairedFigure {
    /// `pass_rate`, `cost`, `latency`, or the name of a score.
    pub name: String,
    pub unit: FigureUnit,
    pub baseline: Estimate,
    pub run: Estimate,
    pub change: Estimate,
}

impl PairedFigure {
    fn new(
        name: &str,
        unit: FigureUnit,
        cases: &[CaseComparison],
        of_case: &dyn Fn(&CaseResult) -> Option<f64>,
    ) -> Self {
        let both = |case: &CaseComparison| of_case(case.baseline.as_ref()?).zip(of_case(case.run.as_ref()?));
        let (before, now): (Vec<f64>, Vec<f64>) = cases.iter().filter_map(both).unzip();
        let changes = Vec::from_iter(now.iter().zip(&before).map(|(now, before)| now - before));
        let estimate = |values: &[f64]| {
            let plain = Estimate::of_values(values);
            match unit {
                FigureUnit::Share => Estimate::of_share(plain.mean.unwrap_or_default(), plain.samples),
                FigureUnit::Number => plain,
                FigureUnit::Usd | FigureUnit::Milliseconds => {
                    Estimate { low: plain.low.map(|low| low.max(0.0)), ..plain }
                }
            }
        };
        let change = if unit == FigureUnit::Share {
            Estimate::of_changes_in_share(&changes)
        } else {
            Estimate::of_values(&changes)
        };
        Self { name: name.to_owned(), unit, baseline: estimate(&before), run: estimate(&now), change }
    }

    /// 0.1 is a tenth more.
    pub fn growth(&self) -> Option<f64> {
        Some(self.change.mean? / self.baseline.mean.filter(|before| *before > 0.0)?)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub run: Run,
    pub baseline: Run,
    /// The mean of the cases' changes in pass rate. Below zero is worse.
    pub pass_rate_change: Estimate,
    /// 0.1 is a tenth more.
    pub cost_change: Option<f64>,
    pub latency_change: Option<f64>,
    /// For each score, the mean of the cases' changes.
    #[serde(default)]
    pub score_changes: Vec<ScoreMean>,
    /// The pass rate, each score, the cost and the latency, in that order.
    #[serde(default)]
    pub figures: Vec<PairedFigure>,
    /// Why the two runs may not measure the same thing.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// The regressions come first.
    pub cases: Vec<CaseComparison>,
}

impl Comparison {
    pub fn new(run: &RunReport, baseline: &RunReport) -> Self {
        let mut earlier: HashMap<&str, &CaseResult> =
            baseline.cases.iter().map(|result| (result.case.id.as_str(), result)).collect();
        let mut cases: Vec<CaseComparison> = run
            .cases
            .iter()
            .map(|result| compare(&result.case.id, Some(result), earlier.remove(result.case.id.as_str())))
            .collect();
        let gone = baseline.cases.iter().filter(|result| earlier.contains_key(result.case.id.as_str()));
        cases.extend(gone.map(|result| compare(&result.case.id, None, Some(result))));
        cases.sort_by_key(|case| case.change);

        let pass_rate = PairedFigure::new("pass_rate", FigureUnit::Share, &cases, &CaseResult::pass_rate);
        let cost = PairedFigure::new("cost", FigureUnit::Usd, &cases, &CaseResult::mean_cost_usd);
        let latency =
            PairedFigure::new("latency", FigureUnit::Milliseconds, &cases, &CaseResult::mean_latency_ms);
        let (mut scores, mut score_changes) = (Vec::new(), Vec::new());
        for ScoreMean { name, is_share, .. } in &run.summary.scores {
            let is_share = *is_share && baseline.summary.score(name).is_none_or(|before| before.is_share);
            let unit = if is_share { FigureUnit::Share } else { FigureUnit::Number };
            let mut figure = PairedFigure::new(name, unit, &cases, &|case| case.mean_score(name));
            figure.baseline = figure.baseline.within(baseline.run.scale_of(name));
            figure.run = figure.run.within(run.run.scale_of(name));
            score_changes.push(ScoreMean { name: name.clone(), is_share, estimate: figure.change });
            scores.push(figure);
        }
        Self {
            run: run.run.clone(),
            baseline: baseline.run.clone(),
            pass_rate_change: pass_rate.change,
            cost_change: cost.growth(),
            latency_change: latency.growth(),
            score_changes,
            figures: [vec![pass_rate], scores, vec![cost, latency]].concat(),
            caveats: caveats(&run.run, &baseline.run, &cases),
            cases,
        }
    }

    pub fn count(&self, change: CaseChangeKind) -> usize {
        self.cases.iter().filter(|case| case.change == change).count()
    }
}

fn caveats(run: &Run, baseline: &Run, cases: &[CaseComparison]) -> Vec<String> {
    let mut caveats = Vec::new();
    if run.graders != baseline.graders {
        caveats.push("The two runs have different graders.".to_owned());
    }
    let both = cases.iter().filter_map(|case| case.run.as_ref().zip(case.baseline.as_ref()));
    let edited = both.filter(|(now, before)| {
        (&now.case.input, &now.case.expected) != (&before.case.input, &before.case.expected)
    });
    match edited.count() {
        0 => {}
        count => caveats
            .push(format!("Cases whose input or expected answer differs between the two runs: {count}.")),
    }
    caveats
}

/// The different numbers and labels that its trials got, each with its name.
fn measurements(result: &CaseResult) -> BTreeSet<(&str, Option<u64>, Option<&str>)> {
    let grades = result
        .trials
        .iter()
        .flat_map(|trial| &trial.grades)
        .map(|grade| (&grade.name, grade.value, &grade.label));
    let scores = result
        .trials
        .iter()
        .flat_map(|trial| &trial.scores)
        .map(|score| (&score.name, score.value, &score.label));
    grades
        .chain(scores)
        .map(|(name, value, label)| (name.as_str(), value.map(f64::to_bits), label.as_deref()))
        .collect()
}

fn compare(case_id: &str, run: Option<&CaseResult>, baseline: Option<&CaseResult>) -> CaseComparison {
    let measured =
        [run, baseline].map(|side| side.filter(|result| result.is_only_measured()).map(measurements));
    let change = match (run.and_then(CaseResult::pass_rate), baseline.and_then(CaseResult::pass_rate)) {
        (None, None) if measured[0].is_some() && measured[0] == measured[1] => CaseChangeKind::Unchanged,
        (None, None) if measured.iter().all(Option::is_some) => CaseChangeKind::Changed,
        (None, _) => CaseChangeKind::Missing,
        (_, None) => CaseChangeKind::New,
        (Some(now), Some(before)) if now < before => CaseChangeKind::Regressed,
        (Some(now), Some(before)) if now > before => CaseChangeKind::Improved,
        _ => CaseChangeKind::Unchanged,
    };
    CaseComparison { case_id: case_id.to_owned(), change, run: run.cloned(), baseline: baseline.cloned() }
}
