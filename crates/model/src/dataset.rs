//! The cases of a dataset, and what a run made of them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Money, Score, Timestamp, TraceId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// Defaults to a hash of the input.
    #[serde(default)]
    pub id: String,
    /// Text, or any JSON value.
    pub input: Value,
    #[serde(default)]
    pub expected: Option<Value>,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
    /// The trace that the case was created from.
    #[serde(default)]
    pub trace_id: Option<TraceId>,
}

/// One grader's result for a trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Grade {
    pub name: String,
    /// Null when the grader could not decide, or only measures.
    pub passed: Option<bool>,
    /// From a grader that gives a number or a label.
    pub value: Option<f64>,
    pub label: Option<String>,
    /// Why the trial passed or failed, or why the grader could not decide.
    pub reason: String,
    /// The judge's model, if the grader is an LLM judge.
    pub judge: Option<String>,
    pub cost_usd: Option<Money>,
}

impl Grade {
    pub fn is_error(&self) -> bool {
        self.passed.is_none() && self.value.is_none() && self.label.is_none()
    }

    /// Its number, or else 1 for a pass and 0 for a failure. A label has none.
    pub fn number(&self) -> Option<f64> {
        self.value.or(self.passed.filter(|_| self.label.is_none()).map(f64::from))
    }

    /// The only grade of a trial whose run has numbers and categories, and no passes or fails.
    pub fn no_verdict() -> Self {
        Self {
            name: "verdict".into(),
            reason: "No score of this run is a pass or a fail.".into(),
            ..Self::default()
        }
    }
}

/// One attempt at one case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Trial {
    pub case_id: String,
    /// The trial's number within its case, starting at 1.
    pub number: u32,
    pub trace_id: TraceId,
    pub start_time: Timestamp,
    pub duration_ms: f64,
    pub output: String,
    /// Set if the app crashed or timed out, which fails the trial.
    pub error: Option<String>,
    /// The cost of the calls in the trial's trace. Null when no trace arrived, or a call has no price.
    pub cost_usd: Option<Money>,
    pub grades: Vec<Grade>,
    /// In a run that the app made by itself, the scores of the trial's trace.
    pub scores: Vec<RunScore>,
}

/// A score of a trial, or of a whole run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct RunScore {
    pub name: String,
    pub value: Option<f64>,
    /// A category, or a text.
    pub label: Option<String>,
    pub explanation: Option<String>,
}

impl From<Score> for RunScore {
    fn from(score: Score) -> Self {
        let Score { name, value, label, text, explanation, .. } = score;
        Self { name, value, label: label.or(text), explanation }
    }
}

impl Trial {
    /// `None` when nothing failed but a grader could not decide, or when its graders only measure.
    pub fn passed(&self) -> Option<bool> {
        if self.error.is_some() || self.grades.iter().any(|grade| grade.passed == Some(false)) {
            return Some(false);
        }
        let is_decided = self.grades.is_empty() || self.grades.iter().any(|grade| grade.passed.is_some());
        (is_decided && !self.grades.iter().any(Grade::is_error)).then_some(true)
    }

    pub fn is_ungraded(&self) -> bool {
        self.passed().is_none() && self.grades.iter().any(Grade::is_error)
    }
}

impl Case {
    /// See [`crate::long_numbers`].
    pub fn keep_long_numbers_as_text(&mut self) {
        for value in [&mut self.input].into_iter().chain(&mut self.expected).chain(self.metadata.values_mut())
        {
            crate::long_numbers::as_text_if_marked(value);
        }
    }
}
