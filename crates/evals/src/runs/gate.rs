//! Whether a run passes. The result is stored with the run, since only one that passed can be a baseline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Scale};
use utoipa::ToSchema;

use super::report::score_names;
use super::{Comparison, Run, RunReport, RunSummary};
use crate::error::require;
use crate::text::listed;
use crate::{Evals, Result};

/// Pass rates are quotients, so a drop of exactly the threshold can come out a little above it.
const ROUNDING: f64 = 1e-9;

/// Rates and increases are shares: 0.05 is five points of pass rate, or 5% of cost or latency.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub min_pass_rate: Option<f64>,
    /// With a baseline, 0 if left out.
    pub max_regression: Option<f64>,
    pub max_cost_increase: Option<f64>,
    pub max_latency_increase: Option<f64>,
    /// By a grader's name for its mean, or by `NAME:LABEL` for the share of a label.
    pub min_scores: BTreeMap<String, f64>,
    pub max_scores: BTreeMap<String, f64>,
    /// How far each may fall from the baseline's.
    pub max_score_drops: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FinishRun {
    /// A run's id, its name or `latest`.
    pub baseline: Option<String>,
    pub thresholds: Thresholds,
}

/// It is stored as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Gate {
    pub passed: bool,
    /// One sentence for each threshold that is exceeded, or that cannot be checked.
    pub breaches: Vec<String>,
    /// Why the run's figures cannot be trusted. It does not pass then.
    pub problem: Option<String>,
    pub baseline_id: Option<String>,
    /// Without any, it passed only in that all its trials were graded.
    pub had_thresholds: bool,
}

impl Evals {
    /// A run is checked once. Finishing it again changes nothing.
    pub async fn finish_run(&self, project: &Project, run_id: &str, finish: FinishRun) -> Result<RunReport> {
        let mut report = self.report(project, run_id).await?;
        if report.run.summary.is_some() {
            return Ok(report);
        }
        finish.thresholds.check(&report.run, finish.baseline.is_some())?;
        let mut comparison = None;
        if let Some(wanted) = &finish.baseline {
            let baseline = self.baseline(project, &report.run.dataset, wanted).await?;
            comparison = Some(Comparison::new(&report, &self.report(project, &baseline.run.id).await?));
        }
        let (breaches, problem) =
            (finish.thresholds.breaches(&report, comparison.as_ref()), problem(&report));
        let baseline_id = comparison.map(|comparison| comparison.baseline.id);
        let had_thresholds = baseline_id.is_some() || finish.thresholds != Thresholds::default();
        report.run.gate = Some(Gate {
            passed: breaches.is_empty() && problem.is_none(),
            breaches,
            problem,
            baseline_id,
            had_thresholds,
        });
        report.run.summary = Some(report.summary.clone());
        self.put_run(project, &report.run).await?;
        Ok(report)
    }
}

fn problem(RunReport { run, summary, .. }: &RunReport) -> Option<String> {
    let (planned, RunSummary { trials, ungraded, .. }) = (summary.cases * u64::from(run.trials), summary);
    match () {
        () if *trials < planned => Some(format!("Only {trials} of {planned} trials were run.")),
        () if summary.app_errors == *trials => Some("The app failed in every trial.".into()),
        () if *ungraded > 0 => Some(format!("{ungraded} of {trials} trials could not be graded.")),
        () => None,
    }
}

impl Thresholds {
    /// Finds the mistakes that can be found before any trial is run.
    pub fn check(&self, run: &Run, has_baseline: bool) -> Result<()> {
        let known = score_names(&run.graders);
        for name in self.min_scores.keys().chain(self.max_scores.keys()).chain(self.max_score_drops.keys()) {
            require!(known.contains(name), "This run has no score `{name}`. It has: {}.", listed(&known));
        }
        for (name, limit) in self.min_scores.iter().chain(&self.max_scores) {
            let scale = run.scale_of(name).unwrap_or(Scale([0.0, 1.0]));
            require!(
                scale.contains(*limit),
                "The score `{name}` is from {scale}, so {limit} is no limit for it."
            );
        }
        let rates = [self.min_pass_rate, self.max_regression];
        require!(
            rates.iter().flatten().all(|rate| (0.0..=1.0).contains(rate)),
            "A pass rate is from 0 to 1. Write 5% as 0.05."
        );
        require!(
            run.has_verdicts() || rates == [None; 2],
            "The graders only measure, so there is no pass rate. Give one `pass_min`, `pass_max` or `pass_labels`."
        );
        let changes = [self.max_regression, self.max_cost_increase, self.max_latency_increase];
        require!(
            has_baseline || (changes == [None; 3] && self.max_score_drops.is_empty()),
            "A limit on a change needs a `baseline`."
        );
        require!(
            !has_baseline || run.has_verdicts() || changes != [None; 3] || !self.max_score_drops.is_empty(),
            "The graders only measure, so nothing would be compared with the baseline. Set how far a score may drop."
        );
        Ok(())
    }

    pub fn breaches(&self, report: &RunReport, comparison: Option<&Comparison>) -> Vec<String> {
        let mut breaches = self.score_breaches(&report.summary, comparison);
        if let Some((rate, least)) = report
            .summary
            .pass_rate
            .mean
            .zip(self.min_pass_rate)
            .filter(|(rate, least)| rate + ROUNDING < *least)
        {
            breaches.push(format!("The pass rate is {:.1}%, below {:.1}%.", rate * 100.0, least * 100.0));
        }
        let Some(comparison) = comparison else { return breaches };
        let drop = comparison.pass_rate_change.mean.map(|change| -change);
        let max_regression = self.max_regression.or(report.run.has_verdicts().then_some(0.0));
        for (measure, verb, unit, change, limit) in [
            ("pass rate", "fell", " points", drop, max_regression),
            ("cost", "rose", "%", comparison.cost_change, self.max_cost_increase),
            ("latency", "rose", "%", comparison.latency_change, self.max_latency_increase),
        ] {
            match (change, limit) {
                (None, Some(_)) => breaches.push(cannot_compare(measure)),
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

    fn score_breaches(&self, summary: &RunSummary, comparison: Option<&Comparison>) -> Vec<String> {
        let mut breaches = Vec::new();
        for (limits, side, sign) in [(&self.min_scores, "below", -1.0), (&self.max_scores, "above", 1.0)] {
            for (name, limit) in limits {
                match summary.score(name).and_then(|score| Some((score, score.estimate.mean?))) {
                    None => breaches
                        .push(format!("No trial has the score {name}, so its limit cannot be checked.")),
                    Some((score, mean)) if (mean - limit) * sign > ROUNDING => {
                        breaches.push(format!(
                            "The score {name} is {}, {side} {}.",
                            score.written(mean),
                            score.written(*limit)
                        ));
                    }
                    Some(_) => {}
                }
            }
        }
        for (name, limit) in &self.max_score_drops {
            let change = comparison
                .and_then(|comparison| comparison.score_changes.iter().find(|score| score.name == *name));
            match change.and_then(|score| Some((score, -score.estimate.mean?))) {
                None => breaches.push(cannot_compare(name)),
                Some((score, drop)) if drop > limit + ROUNDING => {
                    breaches.push(format!(
                        "The score {name} fell by {}; the limit is {}.",
                        score.written(drop),
                        score.written(*limit)
                    ));
                }
                Some(_) => {}
            }
        }
        let has_limits = [&self.min_scores, &self.max_scores, &self.max_score_drops]
            .iter()
            .any(|limits| !limits.is_empty());
        // An app that crashes on the hard cases would otherwise score better for it.
        if has_limits && summary.app_errors > 0 {
            breaches.push(format!(
                "The app failed in {} of {} trials, which the scores leave out.",
                summary.app_errors, summary.trials
            ));
        }
        breaches
    }
}

fn cannot_compare(measure: &str) -> String {
    format!("No case has a known {measure} in both runs, so they cannot be compared.")
}
