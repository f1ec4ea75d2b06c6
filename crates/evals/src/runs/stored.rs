//! Runs as stored, apart from the types that the API sends. A field may be added as an `Option`, but never renamed.

use serde::{Deserialize, Serialize};
use spanledger_model::{Money, RunScore, ScoreId, Timestamp};

use super::{Gate, PassRates, Run, RunSummary, ScoreMean};
use crate::{Estimate, GraderSpec};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredRun {
    id: String,
    name: String,
    dataset: String,
    dataset_version: u32,
    trials: u32,
    graders: Vec<GraderSpec>,
    created_at: Timestamp,
    synthetic: bool,
    summary: Option<StoredRunSummary>,
    is_experiment: Option<bool>,
    experiment_id: Option<String>,
    gate: Option<Gate>,
    /// Of the items and scores that an experiment's summary was made from.
    pub digest: Option<u64>,
}

impl StoredRun {
    pub fn is_experiment(&self) -> bool {
        self.is_experiment == Some(true)
    }
}

impl From<Run> for StoredRun {
    fn from(run: Run) -> Self {
        Self {
            id: run.id,
            name: run.name,
            dataset: run.dataset,
            dataset_version: run.dataset_version,
            trials: run.trials,
            graders: run.graders,
            created_at: run.created_at,
            synthetic: run.synthetic,
            summary: run.summary.map(Into::into),
            is_experiment: Some(run.is_experiment),
            experiment_id: run.experiment_id,
            gate: run.gate,
            digest: None,
        }
    }
}

impl From<StoredRun> for Run {
    fn from(stored: StoredRun) -> Self {
        Self {
            is_experiment: stored.is_experiment(),
            id: stored.id,
            name: stored.name,
            dataset: stored.dataset,
            dataset_version: stored.dataset_version,
            trials: stored.trials,
            graders: stored.graders,
            created_at: stored.created_at,
            synthetic: stored.synthetic,
            summary: stored.summary.map(Into::into),
            experiment_id: stored.experiment_id,
            gate: stored.gate,
            pinned: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredRunSummary {
    cases: u64,
    trials: u64,
    app_errors: u64,
    ungraded: u64,
    pass_rate: StoredEstimate,
    by_k: Vec<StoredPassRates>,
    cost_usd: Option<Money>,
    trials_without_cost: u64,
    judge_cost_usd: Money,
    latency_p50_ms: Option<f64>,
    latency_p95_ms: Option<f64>,
    scores: Option<Vec<(String, StoredEstimate)>>,
    /// The names of the scores that are shares.
    shares: Option<Vec<String>>,
}

impl From<RunSummary> for StoredRunSummary {
    fn from(summary: RunSummary) -> Self {
        Self {
            cases: summary.cases,
            trials: summary.trials,
            app_errors: summary.app_errors,
            ungraded: summary.ungraded,
            pass_rate: summary.pass_rate.into(),
            by_k: summary.by_k.into_iter().map(Into::into).collect(),
            cost_usd: summary.cost_usd,
            trials_without_cost: summary.trials_without_cost,
            judge_cost_usd: summary.judge_cost_usd,
            latency_p50_ms: summary.latency_p50_ms,
            latency_p95_ms: summary.latency_p95_ms,
            shares: Some(
                summary
                    .scores
                    .iter()
                    .filter(|score| score.is_share)
                    .map(|score| score.name.clone())
                    .collect(),
            ),
            scores: Some(
                summary.scores.into_iter().map(|score| (score.name, score.estimate.into())).collect(),
            ),
        }
    }
}

impl From<StoredRunSummary> for RunSummary {
    fn from(stored: StoredRunSummary) -> Self {
        Self {
            cases: stored.cases,
            trials: stored.trials,
            app_errors: stored.app_errors,
            ungraded: stored.ungraded,
            pass_rate: stored.pass_rate.into(),
            by_k: stored.by_k.into_iter().map(Into::into).collect(),
            cost_usd: stored.cost_usd,
            trials_without_cost: stored.trials_without_cost,
            judge_cost_usd: stored.judge_cost_usd,
            latency_p50_ms: stored.latency_p50_ms,
            latency_p95_ms: stored.latency_p95_ms,
            scores: stored
                .scores
                .into_iter()
                .flatten()
                .map(|(name, mean)| ScoreMean {
                    is_share: stored.shares.iter().flatten().any(|share| *share == name),
                    name,
                    estimate: mean.into(),
                })
                .collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredPassRates {
    k: u32,
    cases: u64,
    pass_at_k: f64,
    pass_all_k: f64,
}

impl From<PassRates> for StoredPassRates {
    fn from(rates: PassRates) -> Self {
        Self { k: rates.k, cases: rates.cases, pass_at_k: rates.pass_at_k, pass_all_k: rates.pass_all_k }
    }
}

impl From<StoredPassRates> for PassRates {
    fn from(stored: StoredPassRates) -> Self {
        Self { k: stored.k, cases: stored.cases, pass_at_k: stored.pass_at_k, pass_all_k: stored.pass_all_k }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredEstimate {
    samples: u64,
    mean: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
}

impl From<Estimate> for StoredEstimate {
    fn from(estimate: Estimate) -> Self {
        Self { samples: estimate.samples, mean: estimate.mean, low: estimate.low, high: estimate.high }
    }
}

impl From<StoredEstimate> for Estimate {
    fn from(stored: StoredEstimate) -> Self {
        Self { samples: stored.samples, mean: stored.mean, low: stored.low, high: stored.high }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredRunScore {
    pub id: ScoreId,
    name: String,
    value: Option<f64>,
    label: Option<String>,
    explanation: Option<String>,
}

impl StoredRunScore {
    pub fn of(id: ScoreId, score: RunScore) -> Self {
        Self { id, name: score.name, value: score.value, label: score.label, explanation: score.explanation }
    }
}

impl From<StoredRunScore> for RunScore {
    fn from(stored: StoredRunScore) -> Self {
        Self { name: stored.name, value: stored.value, label: stored.label, explanation: stored.explanation }
    }
}
