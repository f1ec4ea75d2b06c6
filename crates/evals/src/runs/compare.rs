//! Two runs, case by case. Every overall change is over the cases that both runs graded, so that adding easy cases
//! hides no regression.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CaseResult, Run, RunReport, RunSummary, ScoreMean};
use crate::Estimate;

/// Pass rates are quotients, so a drop of exactly the threshold can come out a little above it.
const ROUNDING: f64 = 1e-9;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CaseChangeKind {
    Regressed,
    Improved,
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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub run: Run,
    pub baseline: Run,
    /// The mean of the cases' changes in pass rate. Below zero is worse.
    pub pass_rate_change: Estimate,
    /// 0.1 is a tenth more.
    pub cost_change: Option<f64>,
    pub latency_change: Option<f64>,
    /// For each score of an experiment, the mean of the cases' changes.
    #[serde(default)]
    pub score_changes: Vec<ScoreMean>,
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

        let pairs = |measure: fn(&CaseResult) -> Option<f64>| {
            cases.iter().filter_map(move |case| {
                case.run.as_ref().and_then(measure).zip(case.baseline.as_ref().and_then(measure))
            })
        };
        let growth = |measure| {
            let (now, before) =
                pairs(measure).fold((0.0, 0.0), |sums, (now, before)| (sums.0 + now, sums.1 + before));
            (before > 0.0).then(|| now / before - 1.0)
        };
        let changes: Vec<f64> = pairs(CaseResult::pass_rate).map(|(now, before)| now - before).collect();
        let change = Estimate::of_values(&changes);
        let score_change = |ScoreMean { name, .. }: &ScoreMean| {
            let change = |case: &CaseComparison| {
                Some(case.run.as_ref()?.mean_score(name)? - case.baseline.as_ref()?.mean_score(name)?)
            };
            ScoreMean {
                name: name.clone(),
                estimate: Estimate::of_values(&Vec::from_iter(cases.iter().filter_map(change))),
            }
        };
        Self {
            score_changes: run.summary.scores.iter().map(score_change).collect(),
            run: run.run.clone(),
            baseline: baseline.run.clone(),
            pass_rate_change: Estimate {
                low: change.low.map(|low| low.max(-1.0)),
                high: change.high.map(|high| high.min(1.0)),
                ..change
            },
            cost_change: growth(CaseResult::mean_cost_usd),
            latency_change: growth(CaseResult::mean_latency_ms),
            cases,
        }
    }

    pub fn count(&self, change: CaseChangeKind) -> usize {
        self.cases.iter().filter(|case| case.change == change).count()
    }
}

fn compare(case_id: &str, run: Option<&CaseResult>, baseline: Option<&CaseResult>) -> CaseComparison {
    let change = match (run.and_then(CaseResult::pass_rate), baseline.and_then(CaseResult::pass_rate)) {
        (None, _) => CaseChangeKind::Missing,
        (_, None) => CaseChangeKind::New,
        (Some(now), Some(before)) if now < before => CaseChangeKind::Regressed,
        (Some(now), Some(before)) if now > before => CaseChangeKind::Improved,
        _ => CaseChangeKind::Unchanged,
    };
    CaseComparison { case_id: case_id.to_owned(), change, run: run.cloned(), baseline: baseline.cloned() }
}

/// When a run fails. All are shares: 0.05 is five points of pass rate, or 5% of cost or latency.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thresholds {
    pub min_pass_rate: Option<f64>,
    pub max_regression: f64,
    pub max_cost_increase: Option<f64>,
    pub max_latency_increase: Option<f64>,
}

impl Thresholds {
    /// One sentence for each threshold that is passed, or that cannot be checked.
    pub fn breaches(&self, summary: &RunSummary, comparison: Option<&Comparison>) -> Vec<String> {
        let mut breaches = Vec::new();
        if let Some((rate, least)) =
            summary.pass_rate.mean.zip(self.min_pass_rate).filter(|(rate, least)| rate + ROUNDING < *least)
        {
            breaches.push(format!("The pass rate is {:.1}%, below {:.1}%.", rate * 100.0, least * 100.0));
        }
        let Some(comparison) = comparison else { return breaches };
        let drop = comparison.pass_rate_change.mean.map(|change| -change);
        for (measure, verb, unit, change, limit) in [
            ("pass rate", "fell", " points", drop, Some(self.max_regression)),
            ("cost", "rose", "%", comparison.cost_change, self.max_cost_increase),
            ("latency", "rose", "%", comparison.latency_change, self.max_latency_increase),
        ] {
            match (change, limit) {
                (None, Some(_)) => breaches
                    .push(format!("No case has a known {measure} in both runs, so they cannot be compared.")),
                (Some(change), Some(limit)) if change > limit + ROUNDING => breaches.push(format!(
                    "The {measure} {verb} by {:.1}{unit}; the limit is {:.1}{unit}.",
                    change * 100.0,
                    limit * 100.0
                )),
                _ => {}
            }
        }
        breaches
    }
}
