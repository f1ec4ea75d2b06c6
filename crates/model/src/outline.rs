//! What it takes to divide a large trace into parts, without reading its spans.

use crate::{ContentHash, Origin, Project, Span, SpanId, SpanKind, Timestamp};

/// So many blocks of a prompt, or bytes of attributes, take about as much memory as the rest of a span.
const BLOCKS_PER_WEIGHT: usize = 16;
const BYTES_PER_WEIGHT: usize = 2048;

/// The order of a trace's spans. A call or an event has the position of its first span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub start: Timestamp,
    pub span_id: SpanId,
}

impl Position {
    pub const MIN: Self = Self { start: Timestamp(i64::MIN), span_id: SpanId([0; 8]) };
    pub const MAX: Self = Self { start: Timestamp(i64::MAX), span_id: SpanId([0; 8]) };
}

/// A run of a large trace's spans that is settled by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TracePart {
    /// Of its first span.
    pub first: Position,
    /// The parts of a trace cover every position, so each stored row belongs to exactly one.
    pub positions: std::ops::Range<Position>,
    /// Changes when any span that bears on the part does.
    pub digest: u64,
}

/// A set of flags. The values are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits(pub u16);

impl Traits {
    pub const MODEL: Self = Self(1);
    pub const USAGE: Self = Self(1 << 1);
    pub const TOOL: Self = Self(1 << 2);
    pub const FAILED: Self = Self(1 << 3);
    pub const GUARDRAIL_HIT: Self = Self(1 << 4);
    pub const RETRIEVAL: Self = Self(1 << 5);
    pub const SESSION: Self = Self(1 << 6);
    pub const USER: Self = Self(1 << 7);
    pub const LOG_DETAIL: Self = Self(1 << 8);
    pub const REQUEST: Self = Self(Self::MODEL.0 | Self::USAGE.0);

    pub fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpanOutline {
    pub position: Position,
    pub parent_span_id: Option<SpanId>,
    pub end: Timestamp,
    pub received_at: Timestamp,
    /// The version of the dialects that read it.
    pub revision: u16,
    pub weight: u32,
    pub traits: Traits,
    /// What two descriptions of one request would share, and who wrote this one. Zero is none.
    pub response_key: u32,
    pub usage_key: u32,
    pub source_key: u32,
}

impl Span {
    /// The memory that settling it takes. A span with a short prompt weighs one.
    pub fn weight(&self) -> u32 {
        let attribute_bytes: usize = self.attributes.iter().map(|(key, value)| key.len() + value.len()).sum();
        let blocks = self.prompt.len() + self.reply.len() + self.documents.len();
        (1 + blocks / BLOCKS_PER_WEIGHT + attribute_bytes / BYTES_PER_WEIGHT) as u32
    }
}

impl SpanOutline {
    pub fn of(project: &Project, span: &Span, revision: u16) -> Self {
        let key = |text: &str| u128::from_le_bytes(ContentHash::of(project, text.as_bytes()).0) as u32 | 1;
        let facts = span.model.as_deref();
        let usage = facts.map(|facts| facts.usage).unwrap_or_default();
        let tokens = usage.input_tokens.filter(|input| *input > 0).or(usage.output_tokens).unwrap_or(0);
        let flags = [
            (Traits::MODEL, matches!(span.kind, SpanKind::Model | SpanKind::Embedding)),
            (Traits::USAGE, tokens > 0),
            (Traits::TOOL, span.kind == SpanKind::Tool),
            (Traits::FAILED, span.failure.is_some()),
            (Traits::GUARDRAIL_HIT, span.guardrails.iter().any(|check| check.hit)),
            (Traits::RETRIEVAL, span.kind == SpanKind::Retrieval || !span.documents.is_empty()),
            (Traits::SESSION, span.context.session_id.is_some()),
            (Traits::USER, span.context.user_id.is_some()),
            (Traits::LOG_DETAIL, span.origin == Origin::LogDetail),
        ];
        Self {
            position: span.position(),
            parent_span_id: span.parent_span_id,
            end: span.end,
            received_at: span.received_at,
            revision,
            weight: span.weight(),
            traits: Traits(flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.0).sum()),
            response_key: facts.and_then(|facts| facts.response_id.as_deref()).map_or(0, key),
            usage_key: tokens as u32,
            source_key: facts.map_or(0, |_| key(&span.scope).wrapping_add(span.origin as u32)),
        }
    }
}
