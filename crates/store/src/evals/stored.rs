//! Scores, cases and trials as they are stored, in JSON. They stand apart from the types that the API sends, so that a
//! change there cannot change what old rows mean. A field may be added as an `Option`, but never renamed.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use spanledger_model::{
    Case, Grade, Money, Scale, Score, ScoreId, ScoreSource, ScoreTarget, ScoreType, SpanId, TargetKind,
    Timestamp, TraceId, Trial,
};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredScore {
    id: ScoreId,
    name: String,
    target: StoredScoreTarget,
    value: Option<f64>,
    label: Option<String>,
    explanation: Option<String>,
    error: Option<String>,
    source: ScoreSource,
    author: Option<String>,
    synthetic: bool,
    rule: Option<String>,
    cost_usd: Option<Money>,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_type: Option<ScoreType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<Scale>,
    #[serde(skip_serializing_if = "Option::is_none")]
    passed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grader_version: Option<String>,
}

impl From<Score> for StoredScore {
    fn from(score: Score) -> Self {
        Self {
            id: score.id,
            name: score.name,
            target: score.target.into(),
            value: score.value,
            label: score.label,
            explanation: score.explanation,
            error: score.error,
            source: score.source,
            author: score.author,
            synthetic: score.synthetic,
            rule: score.rule,
            cost_usd: score.cost_usd,
            created_at: score.created_at,
            data_type: score.data_type,
            text: score.text,
            external_id: score.external_id,
            metadata: score.metadata,
            scale: score.scale,
            passed: score.passed,
            grader_version: score.grader_version,
        }
    }
}

impl From<StoredScore> for Score {
    fn from(stored: StoredScore) -> Self {
        Self {
            id: stored.id,
            name: stored.name,
            target: stored.target.into(),
            value: stored.value,
            label: stored.label,
            explanation: stored.explanation,
            error: stored.error,
            source: stored.source,
            author: stored.author,
            synthetic: stored.synthetic,
            rule: stored.rule,
            cost_usd: stored.cost_usd,
            created_at: stored.created_at,
            data_type: stored.data_type,
            text: stored.text,
            external_id: stored.external_id,
            scale: stored.scale,
            passed: stored.passed,
            grader_version: stored.grader_version,
            metadata: stored.metadata,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredScoreTarget {
    kind: TargetKind,
    trace_id: TraceId,
    span_id: Option<SpanId>,
    session_id: Option<String>,
    start_time: Timestamp,
    model: Option<String>,
    prompt_version: Option<String>,
    release: Option<String>,
}

impl From<ScoreTarget> for StoredScoreTarget {
    fn from(target: ScoreTarget) -> Self {
        Self {
            kind: target.kind,
            trace_id: target.trace_id,
            span_id: target.span_id,
            session_id: target.session_id,
            start_time: target.start_time,
            model: target.model,
            prompt_version: target.prompt_version,
            release: target.release,
        }
    }
}

impl From<StoredScoreTarget> for ScoreTarget {
    fn from(stored: StoredScoreTarget) -> Self {
        Self {
            kind: stored.kind,
            trace_id: stored.trace_id,
            span_id: stored.span_id,
            session_id: stored.session_id,
            start_time: stored.start_time,
            model: stored.model,
            prompt_version: stored.prompt_version,
            release: stored.release,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredCase {
    id: String,
    input: Value,
    expected: Option<Value>,
    metadata: Map<String, Value>,
    trace_id: Option<TraceId>,
}

impl From<Case> for StoredCase {
    fn from(case: Case) -> Self {
        Self {
            id: case.id,
            input: case.input,
            expected: case.expected,
            metadata: case.metadata,
            trace_id: case.trace_id,
        }
    }
}

impl From<StoredCase> for Case {
    fn from(stored: StoredCase) -> Self {
        Self {
            id: stored.id,
            input: stored.input,
            expected: stored.expected,
            metadata: stored.metadata,
            trace_id: stored.trace_id,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredTrial {
    case_id: String,
    number: u32,
    trace_id: TraceId,
    start_time: Timestamp,
    duration_ms: f64,
    output: String,
    error: Option<String>,
    cost_usd: Option<Money>,
    grades: Vec<StoredGrade>,
}

impl From<Trial> for StoredTrial {
    fn from(trial: Trial) -> Self {
        Self {
            case_id: trial.case_id,
            number: trial.number,
            trace_id: trial.trace_id,
            start_time: trial.start_time,
            duration_ms: trial.duration_ms,
            output: trial.output,
            error: trial.error,
            cost_usd: trial.cost_usd,
            grades: trial.grades.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<StoredTrial> for Trial {
    fn from(stored: StoredTrial) -> Self {
        Self {
            case_id: stored.case_id,
            number: stored.number,
            trace_id: stored.trace_id,
            start_time: stored.start_time,
            duration_ms: stored.duration_ms,
            output: stored.output,
            error: stored.error,
            cost_usd: stored.cost_usd,
            grades: stored.grades.into_iter().map(Into::into).collect(),
            scores: Vec::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredGrade {
    name: String,
    passed: Option<bool>,
    reason: String,
    judge: Option<String>,
    value: Option<f64>,
    label: Option<String>,
    cost_usd: Option<Money>,
}

impl From<Grade> for StoredGrade {
    fn from(grade: Grade) -> Self {
        Self {
            name: grade.name,
            passed: grade.passed,
            reason: grade.reason,
            judge: grade.judge,
            value: grade.value,
            label: grade.label,
            cost_usd: grade.cost_usd,
        }
    }
}

impl From<StoredGrade> for Grade {
    fn from(stored: StoredGrade) -> Self {
        Self {
            name: stored.name,
            passed: stored.passed,
            reason: stored.reason,
            judge: stored.judge,
            value: stored.value,
            label: stored.label,
            cost_usd: stored.cost_usd,
        }
    }
}
