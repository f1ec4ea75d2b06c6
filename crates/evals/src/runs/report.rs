//! What a run's trials add up to. A trial that could not be graded is left out of every rate, and counted apart.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use spanledger_model::{Case, Money, RunScore, Trial};
use spanledger_query::statistics::{mean, pass_all_k, pass_at_k, percentile};
use utoipa::ToSchema;

use super::Run;
use crate::Estimate;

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
    pub name: String,
    pub estimate: Estimate,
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
    /// Of an experiment's scores that have numbers, in order of name.
    pub scores: Vec<ScoreMean>,
}

impl CaseResult {
    pub fn pass_rate(&self) -> Option<f64> {
        (self.graded > 0).then(|| f64::from(self.passes) / f64::from(self.graded))
    }

    /// Of a trial.
    pub fn mean_cost_usd(&self) -> Option<f64> {
        mean(self.trials.iter().filter_map(|trial| Some(trial.cost_usd?.usd())))
    }

    pub fn mean_score(&self, name: &str) -> Option<f64> {
        let scores = self.trials.iter().flat_map(|trial| &trial.scores);
        mean(scores.filter(|score| score.name == name).filter_map(|score| score.value))
    }

    pub fn mean_latency_ms(&self) -> Option<f64> {
        mean(self.trials.iter().map(|trial| trial.duration_ms))
    }

    /// The first trial that failed, else the first that could not be graded, else the first.
    pub fn telling_trial(&self) -> Option<&Trial> {
        let with = |outcome| self.trials.iter().find(|trial| trial.passed() == outcome);
        with(Some(false)).or_else(|| with(None)).or(self.trials.first())
    }

    /// Why that trial did not pass.
    pub fn fault(&self) -> Option<String> {
        let trial = self.telling_trial()?;
        let deciding =
            trial.grades.iter().find(|grade| grade.passed == trial.passed() && grade.passed != Some(true));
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
        Self { summary: summarise(&cases, run.trials), run, cases, scores: Vec::new(), cases_left_out: 0 }
    }
}

fn summarise(cases: &[CaseResult], trials_per_case: u32) -> RunSummary {
    let trials = || cases.iter().flat_map(|case| &case.trials);
    let count = |is_counted: fn(&Trial) -> bool| trials().filter(|trial| is_counted(trial)).count() as u64;
    let mut latencies: Vec<f64> = trials().map(|trial| trial.duration_ms).collect();
    latencies.sort_by(f64::total_cmp);
    let rates: Vec<f64> = cases.iter().filter_map(CaseResult::pass_rate).collect();
    RunSummary {
        cases: cases.len() as u64,
        trials: latencies.len() as u64,
        app_errors: count(|trial| trial.error.is_some()),
        ungraded: count(|trial| trial.passed().is_none()),
        pass_rate: Estimate::of_share(mean(rates.iter().copied()).unwrap_or(0.0), rates.len() as u64),
        by_k: (1..=trials_per_case).filter_map(|k| pass_rates(cases, k)).collect(),
        cost_usd: trials().filter_map(|trial| trial.cost_usd).reduce(|sum, cost| sum + cost),
        trials_without_cost: count(|trial| trial.cost_usd.is_none()),
        judge_cost_usd: trials().flat_map(|trial| &trial.grades).filter_map(|grade| grade.cost_usd).sum(),
        latency_p50_ms: percentile(&latencies, 0.5),
        latency_p95_ms: percentile(&latencies, 0.95),
        scores: score_means(cases),
    }
}

fn score_means(cases: &[CaseResult]) -> Vec<ScoreMean> {
    let scores = cases.iter().flat_map(|case| &case.trials).flat_map(|trial| &trial.scores);
    let names: BTreeSet<&String> =
        scores.clone().filter(|score| score.value.is_some()).map(|score| &score.name).collect();
    let mean_of = |name: &String| {
        let values: Vec<f64> = cases.iter().filter_map(|case| case.mean_score(name)).collect();
        let is_binary =
            scores.clone().all(|score| score.name != *name || matches!(score.value, None | Some(0.0 | 1.0)));
        let estimate = match mean(values.iter().copied()) {
            Some(share) if is_binary => Estimate::of_share(share, values.len() as u64),
            _ => Estimate::of_values(&values),
        };
        ScoreMean { name: name.clone(), estimate }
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
