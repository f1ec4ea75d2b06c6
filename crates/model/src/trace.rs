use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Call, Context, Event, EventKind, Finding, Position, TextRef, Timestamp, Totals, TraceId, TracePart,
};

const QUIET_WITH_ROOT: Duration = Duration::from_secs(10);
const QUIET_WITHOUT_ROOT: Duration = Duration::from_secs(600);

/// What lists show of a trace.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trace {
    // The skipped fields are stored in columns of their own.
    #[serde(skip)]
    pub trace_id: TraceId,
    #[serde(skip)]
    pub start: Timestamp,
    #[serde(skip)]
    pub end: Timestamp,
    /// When its latest span was received.
    #[serde(skip)]
    pub received_at: Timestamp,
    /// Of its root, or of its earliest span until the root comes.
    pub name: String,
    pub has_root: bool,
    pub context: Context,
    /// The latest user message of its first call, else the root's input.
    pub question: Option<TextRef>,
    /// The last reply in words, else the root's output.
    pub answer: Option<TextRef>,
    pub totals: Totals,
    /// The traces that hold other spans of the same calls. They are always settled together.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub linked_traces: Vec<TraceId>,
}

impl Trace {
    /// A trace with no session id is a session of its own.
    pub fn session_key(&self) -> String {
        self.context.session_id.clone().unwrap_or_else(|| self.trace_id.to_string())
    }

    /// When it counts as complete, unless another span comes first.
    pub fn complete_at(&self) -> Timestamp {
        self.received_at + if self.has_root { QUIET_WITH_ROOT } else { QUIET_WITHOUT_ROOT }
    }

    /// A trace whose root ended long before it came, as in an import, never shows as running.
    pub fn running_until(&self) -> Timestamp {
        let is_history = self.has_root && self.end + QUIET_WITHOUT_ROOT < self.received_at;
        if is_history { self.received_at } else { self.complete_at() }
    }
}

/// All that is derived from the spans of one trace. Each list is in order of start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceLedger {
    pub trace: Trace,
    /// Set while a large trace is being settled: everything here is then of this part alone.
    pub part: Option<TracePart>,
    pub calls: Vec<Call>,
    pub events: Vec<Event>,
    pub findings: Vec<Finding>,
}

impl TraceLedger {
    /// Whether a span or a row of this trace belongs to this ledger.
    pub fn holds(&self, position: Position) -> bool {
        self.part.as_ref().is_none_or(|part| part.positions.contains(&position))
    }

    /// Brings the totals in line with the calls and events. The count of spans stays.
    pub fn add_up(&mut self) {
        let mut totals: Totals = self.calls.iter().map(Totals::of_call).sum();
        totals += self.events.iter().map(Event::totals).sum();
        totals.spans = self.trace.totals.spans;
        self.trace.totals = totals;
    }
}

impl Event {
    pub fn position(&self) -> Position {
        Position { start: self.start, span_id: self.span_ids.first().copied().unwrap_or_default() }
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        match self.kind {
            EventKind::ToolCall => totals.tool_calls = 1,
            EventKind::Retry | EventKind::Fallback => totals.retries = 1,
            EventKind::GuardrailHit => totals.guardrail_hits = 1,
            EventKind::Error => totals.errors = 1,
        }
        totals
    }
}
