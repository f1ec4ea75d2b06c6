use serde::Serialize;
use spanledger_model::{Money, Timestamp, TraceId};
use spanledger_store::{self as store, ListedSpan, Selection};
use utoipa::ToSchema;

use super::{Listed, PageParams};
use crate::{Reader, Result, wire};

/// What a trace and a session have in common.
#[derive(Serialize, ToSchema)]
pub struct Summary {
    /// Of the root span; for a session, in its first trace.
    pub name: String,
    pub service: Option<String>,
    pub user_id: Option<String>,
    pub start_time: Timestamp,
    pub duration_ms: f64,
    pub status: wire::Status,
    /// More spans may come.
    pub running: bool,
    pub models: Vec<String>,
    pub finding_kinds: Vec<String>,
    /// The first 240 characters of the first question.
    pub question: Option<String>,
    /// The first 240 characters of the answer to it.
    pub answer: Option<String>,
    /// The text around the first word or phrase that `q` searches for.
    pub excerpt: Option<String>,
    pub totals: wire::Totals,
}

#[derive(Serialize, ToSchema)]
pub struct SessionRow {
    /// The trace id, for a trace with no session id.
    pub session_id: String,
    pub traces: usize,
    pub last_trace_time: Timestamp,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize, ToSchema)]
pub struct TraceRow {
    pub trace_id: TraceId,
    pub session_id: Option<String>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize, ToSchema)]
pub struct SpanRow {
    pub trace_id: TraceId,
    #[serde(flatten)]
    pub span: wire::Span,
    pub model: Option<String>,
    pub tool: Option<String>,
    /// The first 240 characters.
    pub input: Option<String>,
    /// The first 240 characters.
    pub output: Option<String>,
    /// On the first span of a call, and null on any other.
    pub usage: Option<wire::Usage>,
    pub cache_hit_rate: Option<f64>,
    pub cost_usd: Option<Money>,
}

impl From<store::Summary> for Summary {
    fn from(row: store::Summary) -> Self {
        Self {
            name: row.first_trace.name,
            service: row.first_trace.context.service,
            user_id: row.user_id,
            start_time: row.start,
            duration_ms: wire::milliseconds(row.end.since(row.start)),
            status: wire::Status::of(row.totals.errors > 0),
            running: row.running_until > Timestamp::now(),
            models: row.models,
            finding_kinds: row.finding_kinds,
            question: row.question.as_deref().map(str::to_owned),
            answer: row.answer.as_deref().map(str::to_owned),
            excerpt: row.excerpt,
            totals: row.totals.into(),
        }
    }
}

impl From<store::Summary> for SessionRow {
    fn from(row: store::Summary) -> Self {
        let (session_id, traces) = (row.first_trace.session_key(), row.traces);
        Self { session_id, traces, last_trace_time: row.latest_trace_start, summary: row.into() }
    }
}

impl From<store::Summary> for TraceRow {
    fn from(row: store::Summary) -> Self {
        Self {
            trace_id: row.first_trace.trace_id,
            session_id: row.first_trace.context.session_id.clone(),
            summary: row.into(),
        }
    }
}

impl From<ListedSpan> for SpanRow {
    fn from(ListedSpan { span, call, input, output }: ListedSpan) -> Self {
        Self {
            trace_id: span.trace_id,
            span: (&span).into(),
            model: span.model.and_then(|facts| facts.response_model.or(facts.request_model)),
            tool: span.tool.map(|tool| tool.name),
            input: input.as_deref().map(str::to_owned),
            output: output.as_deref().map(str::to_owned),
            usage: call.as_ref().map(|call| call.usage.into()),
            cache_hit_rate: call.as_ref().and_then(|call| call.usage.cache_hit_rate()),
            cost_usd: call.and_then(|call| call.cost),
        }
    }
}

pub async fn sessions(
    reader: &Reader,
    selection: &Selection,
    paging: &PageParams,
) -> Result<Listed<SessionRow>> {
    Listed::of(reader.store.lists.sessions(selection, &paging.request()?).await?)
}

pub async fn traces(reader: &Reader, selection: &Selection, paging: &PageParams) -> Result<Listed<TraceRow>> {
    Listed::of(reader.store.lists.traces(selection, &paging.request()?).await?)
}

pub async fn spans(reader: &Reader, selection: &Selection, paging: &PageParams) -> Result<Listed<SpanRow>> {
    Listed::of(reader.store.lists.spans(selection, &paging.request()?).await?)
}
