//! Judgements of calls, traces and sessions, whoever made them.

use serde::{Deserialize, Serialize};

use crate::ids::hex_id;
use crate::names::named_enum;
use crate::{Call, ContentHash, Money, Project, SpanId, Timestamp, TraceId, TraceLedger};

hex_id!(
    /// A score with the id of an earlier one replaces it.
    ScoreId,
    16
);

impl ScoreId {
    /// The same parts give the same id, in every version and on every server.
    pub fn of(project: &Project, parts: &[&str]) -> Self {
        let framed: String = parts.iter().map(|part| format!("{}:{part}", part.len())).collect();
        Self(ContentHash::of(project, framed.as_bytes()).0)
    }
}

named_enum! {
    pub enum TargetKind {
        Call,
        #[default]
        Trace,
        Session,
    }
}

named_enum! {
    pub enum ScoreSource {
        /// The app or a script, through telemetry or the API.
        #[default]
        App,
        /// An end user's feedback.
        User,
        Code,
        Judge,
        /// A human reviewer.
        Human,
    }
}

named_enum! {
    /// What kind of value a score holds, as Langfuse tells them apart.
    pub enum ScoreType {
        #[default]
        Numeric,
        Boolean,
        Categorical,
        Text,
        /// The answer as it should have been.
        Correction,
    }
}

/// The call, trace or session that a score applies to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct ScoreTarget {
    pub kind: TargetKind,
    /// The scored trace. For a session, this is its first trace.
    pub trace_id: TraceId,
    /// For a call, this is the call's id. For a trace, it is the scored span, if the score named one.
    pub span_id: Option<SpanId>,
    /// A trace with no session id uses its trace id here. Null until the trace has arrived.
    pub session_id: Option<String>,
    pub start_time: Timestamp,
    /// The call's model. For a trace or a session, this is the model of the last call.
    pub model: Option<String>,
    pub prompt_version: Option<String>,
    pub release: Option<String>,
}

impl ScoreTarget {
    /// The call that `span_id` describes, if there is one, and otherwise the trace.
    pub fn within(ledger: &TraceLedger, span_id: Option<SpanId>) -> Self {
        let described = |call: &&Call| span_id.is_some_and(|id| call.id == id || call.span_ids.contains(&id));
        let call = ledger.calls.iter().find(described);
        let answering = call.or_else(|| ledger.calls.iter().rfind(|call| !call.is_embedding));
        let context = answering.map_or(&ledger.trace.context, |call| &call.context);
        Self {
            kind: if call.is_some() { TargetKind::Call } else { TargetKind::Trace },
            trace_id: ledger.trace.trace_id,
            span_id: call.map(|call| call.id).or(span_id),
            session_id: Some(ledger.trace.session_key()),
            start_time: call.map_or(ledger.trace.start, |call| call.start),
            model: answering.and_then(|call| call.model.clone()),
            prompt_version: context.prompt_version.clone(),
            release: context.release.clone(),
        }
    }

    /// `ledgers` are the session's traces in order of start.
    pub fn session(ledgers: &[TraceLedger]) -> Option<Self> {
        let first = &ledgers.first()?.trace;
        let last = ledgers.iter().rfind(|ledger| !ledger.calls.is_empty()).or(ledgers.last())?;
        let (trace_id, start_time) = (first.trace_id, first.start);
        Some(Self { kind: TargetKind::Session, trace_id, start_time, ..Self::within(last, None) })
    }

    /// Equal for all the scores of one call, trace or session.
    pub fn key(&self) -> String {
        match (self.kind, self.span_id, &self.session_id) {
            (TargetKind::Call, Some(span_id), _) => format!("call:{}:{span_id}", self.trace_id),
            (TargetKind::Session, _, Some(session_id)) => format!("session:{session_id}"),
            _ => format!("trace:{}", self.trace_id),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Score {
    pub id: ScoreId,
    pub name: String,
    pub target: ScoreTarget,
    /// A grader gives 1 for a pass and 0 for a failure. Null for an error, a note or a label-only score.
    pub value: Option<f64>,
    pub label: Option<String>,
    pub explanation: Option<String>,
    /// Why grading failed. A score with an error is left out of averages.
    pub error: Option<String>,
    pub source: ScoreSource,
    /// The reviewer's name, or the model of the LLM judge.
    pub author: Option<String>,
    /// Whether the score is generated demo data.
    pub synthetic: bool,
    pub rule: Option<String>,
    /// The cost of the LLM judge's call.
    pub cost_usd: Option<Money>,
    pub created_at: Timestamp,
    /// This field and the next three are set only on a score that came through the Langfuse API.
    pub data_type: Option<ScoreType>,
    /// The value of a `text` or `correction` score.
    pub text: Option<String>,
    /// The id that its sender gave it.
    pub external_id: Option<String>,
    pub metadata: Option<serde_json::Value>,
}

impl Score {
    /// A larger value is refused, so that sums and variances stay finite.
    pub const MAX_VALUE: f64 = 1e15;
    pub const PASS: &str = "pass";
    pub const FAIL: &str = "fail";
    /// The name of a score that holds only a person's words.
    pub const NOTE: &str = "note";

    /// What two raters must share to agree: the label, or else on which side of one half a value from 0 to 1 lies.
    pub fn category(&self) -> Option<String> {
        let of_value = |value: f64| match value {
            0.5..=1.0 => Self::PASS.to_owned(),
            0.0..0.5 => Self::FAIL.to_owned(),
            _ => value.to_string(),
        };
        self.label.as_deref().map(str::to_lowercase).or(self.value.map(of_value))
    }
}
