//! What a run's trials add up to. A trial that could not be graded is left out of every rate, and counted apart.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use spanledger_model::{Case, Grade, Money, RunScore, Trial};
use spanledger_query::statistics::{mean, pass_all_k, pass_at_k, percentile};
use utoipa::ToSchema;

use super::Run;
use crate::{Estimate, GraderSpec};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunReport {
    pub run: Run,
    pub summary: RunSummary,
    pub cases: Vec<CaseResult>,
    /// What an experiment's run evaluators gave to the run as a whole.
    #[serde(default)]
    pub scores: Vec<RunScore>,
    /// The cases of an experiment's dataset that it has no trace for. They are in no figure.
    #[serde(default)]
    pub cases_left_out: u64,
}

/// A mean over cases, each of which counts with the mean of its trials.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ScoreMean {
    /// `NAME:LABEL` for the share of a label.
    pub name: String,
    /// Each trial has it or not, so the mean is from 0 to 1.
    #[serde(default)]
    pub is_share: bool,
    pub estimate: Estimate,
}

impl ScoreMean {
    pub fn written(&self, value: f64) -> String {
        if self.is_share { format!("{:.1}%", value * 100.0) } else { format!("{value:.2}") }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CaseResult {
    pub case: Case,
    pub graded: u32,
    pub passes: u32,
    pub trials: Vec<Trial>,
}

/// Means over the cases that have at least `k` graded trials.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct PassRates {
    pub k: u32,
    pub cases: u64,
    /// pass@k: the chance that some trial of k passes.
    pub pass_at_k: f64,
    /// pass^k: the chance that all k pass.
    pub pass_all_k: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct RunSummary {
    pub cases: u64,
    pub trials: u64,
    /// Trials in which the app crashed or timed out. They count as failures.
    pub app_errors: u64,
    /// Trials on which a grader could not decide.
    pub ungraded: u64,
    /// The mean of the cases' pass rates. Its sample is the cases, since trials of one case are not independent.
    pub pass_rate: Estimate,
    pub by_k: Vec<PassRates>,
    /// Of the trials whose cost is known.
    pub cost_usd: Option<Money>,
    pub trials_without_cost: u64,
    pub judge_cost_usd: Money,
    pub latency_p50_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
    /// Of each grader, or of an experiment's scores that have numbers. In order of name.
    pub scores: Vec<ScoreMean>,
}

impl RunSummary {
    pub fn score(&self, name: &str) -> Option<&ScoreMean> {
        self.scores.iter().find(|score| score.name == name)
    }

    /// Of the trials whose cost is known.
    pub fn mean_cost_usd(&self) -> Option<f64> {
        Some(
            self.cost_usd?.usd()
                / self.trials.checked_sub(self.trials_without_cost).filter(|priced| *priced > 0)? as f64,
        )
    }
}

impl CaseResult {
    /// It has numbers or labels, and no pass or failure.
    pub fn is_only_measured(&self) -> bool {
        let is_measured = |trial: &Trial| !trial.is_ungraded() || trial.grades.contains(&Grade::no_verdict());
        self.graded == 0 && self.trials.iter().any(is_measured)
    }

    pub fn pass_rate(&self) -> Option<f64> {
        (self.graded > 0).then(|| f64::from(self.passes) / f64::from(self.graded))
    }

    /// Of a trial.
    pub fn mean_cost_usd(&self) -> Option<f64> {
        mean(self.trials.iter().filter_map(|trial| Some(trial.cost_usd?.usd())))
    }

    pub fn mean_score(&self, name: &str) -> Option<f64> {
        mean(self.trials.iter().flat_map(|trial| values_of(trial, name)))
    }

    pub fn mean_latency_ms(&self) -> Option<f64> {
        mean(self.trials.iter().map(|trial| trial.duration_ms))
    }

    /// The first trial that failed, else the first that could not be graded, else the first.
    pub fn telling_trial(&self) -> Option<&Trial> {
        let failed = self.trials.iter().find(|trial| trial.passed() == Some(false));
        failed.or_else(|| self.trials.iter().find(|trial| trial.is_ungraded())).or(self.trials.first())
    }

    /// Why that trial did not pass.
    pub fn fault(&self) -> Option<String> {
        let trial = self.telling_trial()?;
        let failed = trial.grades.iter().find(|grade| grade.passed == Some(false));
        let deciding = failed.or_else(|| trial.grades.iter().find(|grade| grade.is_error()));
        trial.error.clone().or(deciding.map(|grade| format!("{}: {}", grade.name, grade.reason)))
    }
}

impl RunReport {
    pub(super) fn new(run: Run, cases: Vec<Case>, trials: Vec<Trial>) -> Self {
        let mut by_case: HashMap<String, Vec<Trial>> = HashMap::new();
        for trial in trials {
            by_case.entry(trial.case_id.clone()).or_default().push(trial);
        }
        let result = |case: Case| {
            let trials = by_case.remove(&case.id).unwrap_or_default();
            let outcomes: Vec<bool> = trials.iter().filter_map(Trial::passed).collect();
            CaseResult {
                case,
                graded: outcomes.len() as u32,
                passes: outcomes.into_iter().map(u32::from).sum(),
                trials,
            }
        };
        let cases: Vec<CaseResult> = cases.into_iter().map(result).collect();
        Self { summary: summarise(&cases, &run), run, cases, scores: Vec::new(), cases_left_out: 0 }
    }
}

fn summarise(cases: &[CaseResult], run: &Run) -> RunSummary {
    let trials = || cases.iter().flat_map(|case| &case.trials);
    let count = |is_counted: fn(&Trial) -> bool| trials().filter(|trial| is_counted(trial)).count() as u64;
    let mut latencies: Vec<f64> = trials().map(|trial| trial.duration_ms).collect();
    latencies.sort_by(f64::total_cmp);
    // Where the graders only measure, crashes alone would make a pass rate of zero.
    let decided = if run.has_verdicts() { cases } else { &[] };
    let rates: Vec<f64> = decided.iter().filter_map(CaseResult::pass_rate).collect();
    RunSummary {
        cases: cases.len() as u64,
        trials: latencies.len() as u64,
        app_errors: count(|trial| trial.error.is_some()),
        ungraded: count(Trial::is_ungraded),
        pass_rate: Estimate::of_share(mean(rates.iter().copied()).unwrap_or(0.0), rates.len() as u64),
        by_k: (1..=run.trials).filter_map(|k| pass_rates(decided, k)).collect(),
        cost_usd: trials().filter_map(|trial| trial.cost_usd).reduce(|sum, cost| sum + cost),
        trials_without_cost: count(|trial| trial.cost_usd.is_none()),
        judge_cost_usd: trials().flat_map(|trial| &trial.grades).filter_map(|grade| grade.cost_usd).sum(),
        latency_p50_ms: percentile(&latencies, 0.5),
        latency_p95_ms: percentile(&latencies, 0.95),
        scores: score_means(cases, run),
    }
}

/// A grader of labels has one for each label, and one for its pass rate if it has one.
pub(super) fn score_names(graders: &[GraderSpec]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for grader in graders {
        let (name, marking) = (grader.name(), &grader.marking);
        names.extend(marking.labels.iter().flatten().map(|label| format!("{name}:{label}")));
        names.extend((marking.labels.is_none() || marking.decides()).then(|| name.to_owned()));
    }
    names
}

/// An experiment's trial has scores, and grades that only repeat them.
fn values_of(trial: &Trial, name: &str) -> Vec<f64> {
    if !trial.scores.is_empty() {
        return trial
            .scores
            .iter()
            .filter(|score| score.name == name)
            .filter_map(|score| score.value)
            .collect();
    }
    let value = |grade: &Grade| match name.strip_prefix(&grade.name)? {
        "" => grade.value.or(grade.passed.map(f64::from)),
        rest => Some(f64::from(rest.strip_prefix(':')? == grade.label.as_deref()?)),
    };
    trial.grades.iter().filter_map(value).collect()
}

fn score_means(cases: &[CaseResult], run: &Run) -> Vec<ScoreMean> {
    let trials = || cases.iter().flat_map(|case| &case.trials);
    let mut names = score_names(&run.graders);
    names.extend(
        trials()
            .flat_map(|trial| &trial.scores)
            .filter(|score| score.value.is_some())
            .map(|score| score.name.clone()),
    );
    let mean_of = |name: String| {
        let values: Vec<f64> = cases.iter().filter_map(|case| case.mean_score(&name)).collect();
        let scale = run.scale_of(&name);
        let is_share = scale.is_none()
            && trials().flat_map(|trial| values_of(trial, &name)).all(|value| matches!(value, 0.0 | 1.0));
        let estimate = match mean(values.iter().copied()) {
            Some(share) if is_share => Estimate::of_share(share, values.len() as u64),
            _ => Estimate::of_values(&values).within(scale),
        };
        ScoreMean { name, is_share, estimate }
    };
    names.into_iter().map(mean_of).collect()
}

fn pass_rates(cases: &[CaseResult], k: u32) -> Option<PassRates> {
    Some(PassRates {
        k,
        cases: cases.iter().filter(|case| case.graded >= k).count() as u64,
        pass_at_k: mean(cases.iter().filter_map(|case| pass_at_k(case.graded, case.passes, k)))?,
        pass_all_k: mean(cases.iter().filter_map(|case| pass_all_k(case.graded, case.passes, k)))?,
    })
}
