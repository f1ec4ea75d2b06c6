use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{Money, SpanId, TextRef, Timestamp, TraceId, is_default};

named_enum! {
    pub enum EventKind {
        #[default]
        ToolCall,
        /// A failed attempt that was retried with the same model or tool.
        Retry,
        /// A failed attempt that was retried with a different model. It counts as a retry too.
        Fallback,
        GuardrailHit,
        /// A failure that no retry recovered from. It is reported on the deepest span that shows it.
        Error,
    }
}

/// Something besides a call that happened in a trace, listed once however many spans describe it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Event {
    #[serde(skip)]
    pub trace_id: TraceId,
    #[serde(skip)]
    pub start: Timestamp,
    /// For a retry, when the next attempt began, so that the wait counts as its time.
    #[serde(skip)]
    pub end: Timestamp,
    pub kind: EventKind,
    /// The main span first.
    pub span_ids: Vec<SpanId>,
    /// The tool, the model that failed, the guardrail, or the span that failed.
    pub name: String,
    /// The cause of a failure, or a guardrail's reason.
    pub message: Option<String>,
    pub verdict: Option<String>,
    pub mcp_server: Option<String>,
    pub tool_call_id: Option<String>,
    /// For a fallback, the model that took over.
    pub next_model: Option<String>,
    pub agent: Option<String>,
    pub agent_span_id: Option<SpanId>,
    pub input: Option<TextRef>,
    pub output: Option<TextRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    /// For a guardrail, the model calls that it made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub model_span_ids: Vec<SpanId>,
    /// What a failed attempt or a guardrail was billed. Its calls hold this cost already.
    pub cost: Option<Money>,
}
