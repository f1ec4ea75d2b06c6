use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Call, Context, Event, EventKind, Excerpt, Finding, LibraryReport, Position, Signal, TextRef, Timestamp,
    Totals, TraceId, TracePart, is_default,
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
    /// The text that holds the question of its first call, else the root's input. See [`Trace::question`].
    pub question: Option<TextRef>,
    pub question_bytes: Option<(u32, u32)>,
    /// The last reply in words, else the root's output.
    pub answer: Option<TextRef>,
    pub totals: Totals,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: TraceLabels,
    /// In order of name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub libraries: Vec<LibraryReport>,
    /// The traces that hold other spans of the same calls. They are always settled together.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub linked_traces: Vec<TraceId>,
    /// In order of start, and only where the sender marks its turns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<TurnStart>,
}

/// A person's prompt. A coding agent may put many into one trace, or spread the work on one over many traces.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TurnStart {
    pub start: Timestamp,
    pub question: Option<TextRef>,
    /// Who reported it. A span, a log record and a transcript may each report the same turn.
    pub scope: String,
}

/// What an app says about a trace, under one name whichever library sent it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TraceLabels {
    pub tags: BTreeSet<String>,
    /// The ids of the retrieved documents.
    pub documents: BTreeSet<String>,
    pub metadata: BTreeMap<String, String>,
}

impl TraceLabels {
    /// Of the tags, and of the documents.
    pub const MAX_VALUES: usize = 256;
    /// This is a limit of the facets. A filter finds any metadata.
    pub const MAX_METADATA_KEYS: usize = 16;

    pub fn extend(&mut self, other: Self) {
        for (own, theirs) in [(&mut self.tags, other.tags), (&mut self.documents, other.documents)] {
            own.extend(theirs.into_iter().take(Self::MAX_VALUES.saturating_sub(own.len())));
        }
        for (key, value) in other.metadata {
            if self.metadata.len() < Self::MAX_METADATA_KEYS {
                self.metadata.entry(key).or_insert(value);
            }
        }
    }
}

impl Trace {
    /// What the user asked, without what was retrieved or injected around it.
    pub fn question(&self) -> Option<Excerpt> {
        self.question.map(|text| Excerpt { text, bytes: self.question_bytes })
    }

    pub fn has_unread_calls(&self) -> bool {
        self.libraries.iter().any(|library| library.gave(Signal::UnreadCall))
    }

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
