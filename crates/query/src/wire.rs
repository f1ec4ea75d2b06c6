//! The shapes that several routes share. A field may be added, but never renamed or removed.

use std::time::Duration;

use serde::Serialize;
use spanledger_model::{
    self as model, CacheOutcome, CostSource, Culprit, EventKind, FindingKind, Money, Notice, SegmentKind,
    SpanId, SpanKind, Timestamp, TraceId,
};
use utoipa::ToSchema;

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

/// Input includes cache reads and writes, and output includes reasoning. Null is unknown, not zero.
#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
}

impl From<model::Usage> for Usage {
    fn from(usage: model::Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct CallRef {
    pub start: Timestamp,
    pub trace_id: TraceId,
    pub id: SpanId,
}

impl From<model::CallRef> for CallRef {
    fn from(call: model::CallRef) -> Self {
        Self { start: call.start, trace_id: call.trace_id, id: call.id }
    }
}

/// Sums of the known values.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Totals {
    pub spans: u64,
    pub model_calls: u64,
    pub tool_calls: u64,
    pub retries: u64,
    pub guardrail_hits: u64,
    pub errors: u64,
    pub usage: Usage,
    /// Cache reads over input, among the calls that report their cache use.
    pub cache_hit_rate: Option<f64>,
    pub cost_usd: Money,
    pub avoidable_usd: Money,
    /// The calls that are missing from `cost_usd`.
    pub unpriced_calls: u64,
    /// The calls that are missing from `usage`.
    pub calls_without_usage: u64,
}

impl From<model::Totals> for Totals {
    fn from(totals: model::Totals) -> Self {
        Self {
            spans: totals.spans,
            model_calls: totals.model_calls,
            tool_calls: totals.tool_calls,
            retries: totals.retries,
            guardrail_hits: totals.guardrail_hits,
            errors: totals.errors,
            usage: Usage {
                input_tokens: Some(totals.input_tokens),
                cache_read_tokens: Some(totals.cache_read_tokens),
                cache_write_tokens: Some(totals.cache_write_tokens),
                output_tokens: Some(totals.output_tokens),
                reasoning_tokens: Some(totals.reasoning_tokens),
            },
            cache_hit_rate: totals.cache_hit_rate(),
            cost_usd: totals.cost,
            avoidable_usd: totals.avoidable,
            unpriced_calls: totals.unpriced_calls,
            calls_without_usage: totals.calls_without_usage,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Error,
}

impl Status {
    pub fn of(failed: bool) -> Self {
        if failed { Self::Error } else { Self::Ok }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Span {
    pub span_id: SpanId,
    pub parent_span_id: Option<SpanId>,
    pub name: String,
    pub kind: SpanKind,
    pub status: Status,
    pub error: Option<String>,
    pub start_time: Timestamp,
    /// Null for a record of a call that tells only when it ended.
    #[schema(required = true)]
    pub duration_ms: Option<f64>,
}

impl From<&model::Span> for Span {
    fn from(span: &model::Span) -> Self {
        Self {
            span_id: span.span_id,
            parent_span_id: span.parent_span_id,
            name: span.name.clone(),
            kind: span.kind,
            status: Status::of(span.failure.is_some()),
            error: span.failure.as_ref().map(|failure| failure.message.clone()),
            start_time: span.start,
            duration_ms: span.known_duration().map(milliseconds),
        }
    }
}

/// One billed request to a provider.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Call {
    /// The id of its earliest span.
    pub call_id: SpanId,
    pub trace_id: TraceId,
    pub span_ids: Vec<SpanId>,
    pub status: Status,
    pub start_time: Timestamp,
    /// Null where the telemetry tells only when it ended.
    #[schema(required = true)]
    pub duration_ms: Option<f64>,
    pub time_to_first_token_ms: Option<f64>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub agent: Option<String>,
    pub prompt_version: Option<String>,
    pub response_id: Option<String>,
    pub finish_reason: Option<String>,
    pub usage: Usage,
    /// Tokens in the reported total that no other count accounts for.
    pub unexplained_tokens: Option<u64>,
    pub cache_hit_rate: Option<f64>,
    pub cost_usd: Option<Money>,
    pub cost_source: Option<CostSource>,
    /// Where the cost came from, in a sentence.
    pub price_basis: Option<String>,
    /// Why the cost may be wrong.
    pub price_doubts: Vec<String>,
    /// What the usage costs at our prices, where `cost_usd` is the emitter's figure.
    pub computed_cost_usd: Option<Money>,
    /// The attributes that may hold the usage or the messages that could not be read.
    pub unread_keys: Vec<String>,
    /// Output tokens and fees. With the segments' costs, it adds up to `cost_usd`.
    pub output_cost_usd: Option<Money>,
    /// The cost according to the emitter.
    pub reported_cost_usd: Option<Money>,
    pub avoidable_usd: Money,
    pub segments: Vec<Segment>,
    pub cache: Cache,
    pub notices: Vec<Notice>,
}

impl From<&model::Call> for Call {
    fn from(call: &model::Call) -> Self {
        Self {
            call_id: call.id,
            trace_id: call.trace_id,
            span_ids: call.span_ids.clone(),
            status: Status::of(call.failed),
            start_time: call.start,
            duration_ms: call.known_duration().map(milliseconds),
            time_to_first_token_ms: call.facts.time_to_first_token_ms,
            provider: call.provider.clone(),
            model: call.model.clone(),
            agent: call.context.agent.clone(),
            prompt_version: call.context.prompt_version.clone(),
            response_id: call.facts.response_id.clone(),
            finish_reason: call.facts.finish_reason.clone(),
            usage: call.usage.into(),
            unexplained_tokens: call.facts.billing.unexplained_tokens,
            cache_hit_rate: call.usage.cache_hit_rate(),
            cost_usd: call.cost,
            cost_source: call.cost_source,
            price_basis: call.price_basis.clone(),
            price_doubts: call.price_doubts.clone(),
            computed_cost_usd: call.computed_cost,
            unread_keys: call.unread_keys.clone(),
            output_cost_usd: call.output_cost,
            reported_cost_usd: call.facts.billing.reported_cost,
            avoidable_usd: call.avoidable,
            segments: call.segments.iter().map(Into::into).collect(),
            cache: (&call.cache).into(),
            notices: call.notices.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Segment {
    pub kind: SegmentKind,
    pub label: Option<String>,
    pub mcp_server: Option<String>,
    pub tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub cost_usd: Option<Money>,
}

impl From<&model::Segment> for Segment {
    fn from(segment: &model::Segment) -> Self {
        Self {
            kind: segment.kind,
            label: segment.label.clone(),
            mcp_server: segment.mcp_server.clone(),
            tokens: segment.tokens,
            cache_read_tokens: segment.cache_read_tokens,
            cache_write_tokens: segment.cache_write_tokens,
            cost_usd: segment.cost,
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Cache {
    pub outcome: CacheOutcome,
    /// For `prefix_changed`, the kind of the first segment that differs.
    pub segment: Option<SegmentKind>,
    pub lost_tokens: Option<u64>,
    pub lost_usd: Option<Money>,
    pub explanation: Option<String>,
    pub compared_with: Option<CallRef>,
    pub change: Option<PrefixChange>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PrefixChange {
    pub culprit: Culprit,
    pub label: Option<String>,
    /// The block of the prompt, and the character within it, both counted from zero.
    pub block: u32,
    pub character: Option<u32>,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl From<&model::CacheDiagnosis> for Cache {
    fn from(cache: &model::CacheDiagnosis) -> Self {
        Self {
            outcome: cache.outcome,
            segment: cache
                .change
                .as_ref()
                .filter(|_| cache.outcome == CacheOutcome::PrefixChanged)
                .map(|change| change.segment),
            lost_tokens: cache.lost_tokens,
            lost_usd: cache.lost,
            explanation: cache.explanation.clone(),
            compared_with: cache.compared_with.map(Into::into),
            change: cache.change.clone().map(|change| PrefixChange {
                culprit: change.culprit,
                label: change.label,
                block: change.block,
                character: change.character,
                before: change.before,
                after: change.after,
            }),
        }
    }
}

/// A tool call, retry, fallback, guardrail hit or error.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Event {
    pub kind: EventKind,
    pub trace_id: TraceId,
    pub span_ids: Vec<SpanId>,
    pub name: String,
    pub status: Status,
    pub start_time: Timestamp,
    pub duration_ms: f64,
    pub message: Option<String>,
    pub verdict: Option<String>,
    pub mcp_server: Option<String>,
    pub next_model: Option<String>,
    pub agent: Option<String>,
    /// What a failed attempt was billed.
    pub cost_usd: Option<Money>,
}

impl From<&model::Event> for Event {
    fn from(event: &model::Event) -> Self {
        Self {
            kind: event.kind,
            trace_id: event.trace_id,
            span_ids: event.span_ids.clone(),
            name: event.name.clone(),
            status: Status::of(event.failed),
            start_time: event.start,
            duration_ms: milliseconds(event.end.since(event.start)),
            message: event.message.clone(),
            verdict: event.verdict.clone(),
            mcp_server: event.mcp_server.clone(),
            next_model: event.next_model.clone(),
            agent: event.agent.clone(),
            cost_usd: event.cost,
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub subject: String,
    pub message: String,
    pub fix: String,
    pub wasted_usd: Option<Money>,
    /// A guess stays out of `avoidable_usd`.
    pub is_guess: bool,
    /// It costs too little to be worth a reader's time. Pages fold such findings away.
    pub is_minor: bool,
    pub span_ids: Vec<SpanId>,
}

impl From<&model::Finding> for Finding {
    fn from(finding: &model::Finding) -> Self {
        Self {
            kind: finding.kind,
            subject: finding.subject.clone(),
            message: finding.message.clone(),
            fix: finding.fix.clone(),
            wasted_usd: finding.wasted,
            is_guess: finding.is_guess,
            is_minor: finding.kind.is_minor(finding.wasted, 1),
            span_ids: finding.span_ids.clone(),
        }
    }
}

/// A library's spans that look like model calls, and could not be read.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct UnreadCalls {
    pub notice: Notice,
    pub library: String,
    pub keys: Vec<String>,
    /// The first of them.
    pub span_id: Option<SpanId>,
}

impl UnreadCalls {
    pub fn of(trace: &model::Trace) -> impl Iterator<Item = Self> {
        trace.libraries.iter().filter(|library| library.gave(model::Signal::UnreadCall)).map(|library| Self {
            notice: Notice::UnreadModelCall,
            library: library.name.clone(),
            keys: library.unread_keys.iter().cloned().collect(),
            span_id: library.unread_span,
        })
    }
}
