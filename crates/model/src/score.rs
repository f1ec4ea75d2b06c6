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

/// The lowest and the highest number that a score may have, such as `[1, 5]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Scale(pub [f64; 2]);

impl Scale {
    const MAX_STEPS: f64 = 10.0;

    pub fn min(self) -> f64 {
        self.0[0]
    }

    pub fn max(self) -> f64 {
        self.0[1]
    }

    pub fn is_valid(self) -> bool {
        -Score::MAX_VALUE <= self.min() && self.min() < self.max() && self.max() <= Score::MAX_VALUE
    }

    pub fn contains(self, value: f64) -> bool {
        (self.min()..=self.max()).contains(&value)
    }

    /// The whole numbers of a short scale, such as 1 to 5. `None` for a continuous one, such as 0 to 1.
    pub fn steps(self) -> Option<Vec<i64>> {
        let is_short = (2.0..=Self::MAX_STEPS).contains(&(self.max() - self.min()));
        (is_short && self.0.iter().all(|end| end.fract() == 0.0))
            .then(|| (self.min() as i64..=self.max() as i64).collect())
    }
}

impl std::fmt::Display for Scale {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} to {}", self.min(), self.max())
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
    /// 1 for a pass, 0 for a failure, or a number on a scale. Null for an error, a note or a label-only score.
    pub value: Option<f64>,
    pub label: Option<String>,
    pub scale: Option<Scale>,
    /// Whether it passes, where its grader or its sender says so.
    pub passed: Option<bool>,
    pub explanation: Option<String>,
    /// Why grading failed. A score with an error is left out of averages.
    pub error: Option<String>,
    pub source: ScoreSource,
    /// The reviewer's name, or the model of the LLM judge.
    pub author: Option<String>,
    /// Whether the score is generated demo data.
    pub synthetic: bool,
    pub rule: Option<String>,
    /// It changes when the grader is edited.
    pub grader_version: Option<String>,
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

    pub fn verdict_label(passed: bool) -> &'static str {
        if passed { Self::PASS } else { Self::FAIL }
    }

    /// `None` for any label but `pass` and `fail`.
    pub fn verdict_of_label(label: &str) -> Option<bool> {
        [true, false].into_iter().find(|passed| label.eq_ignore_ascii_case(Self::verdict_label(*passed)))
    }

    /// A bare number from 0 to 1 passes from one half. `None` where it is neither a pass nor a failure.
    pub fn verdict(&self) -> Option<bool> {
        let is_bare = self.scale.is_none() && self.data_type != Some(ScoreType::Numeric);
        let is_inverted = self.metadata.as_ref().is_some_and(|metadata| metadata["lower_is_better"] == true);
        self.passed.or_else(|| match &self.label {
            Some(label) => Self::verdict_of_label(label),
            None => {
                let share = self.value.filter(|value| is_bare && (0.0..=1.0).contains(value))?;
                Some((share >= 0.5) != is_inverted)
            }
        })
    }
}
