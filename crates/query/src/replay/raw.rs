//! Spans and log records as they were received.

use serde::Serialize;
use serde_json::Value;
use spanledger_model::{Attributes, Project, RawSpan, SpanId, Timestamp, TraceId};
use utoipa::ToSchema;

use crate::{QueryError, Reader, Result, wire};

/// Attributes are lists, in the order received, since a key may repeat.
#[derive(Debug, Serialize, ToSchema)]
pub struct RecordAttribute {
    pub key: String,
    pub value: Value,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RecordEvent {
    pub time: Timestamp,
    pub name: String,
    pub attributes: Vec<RecordAttribute>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RecordLink {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    pub attributes: Vec<RecordAttribute>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SpanRecord {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    pub parent_span_id: Option<SpanId>,
    pub name: String,
    pub start_time: Timestamp,
    pub duration_ms: f64,
    pub status: wire::Status,
    pub status_message: String,
    pub scope: String,
    pub scope_version: String,
    pub attributes: Vec<RecordAttribute>,
    pub resource: Vec<RecordAttribute>,
    pub events: Vec<RecordEvent>,
    pub links: Vec<RecordLink>,
    /// What the exporter left out.
    pub dropped_attributes: u32,
    /// The body, where this is a log record.
    pub log_body: Option<Value>,
}

fn listed(attributes: &Attributes) -> Vec<RecordAttribute> {
    attributes
        .iter()
        .map(|(key, value)| RecordAttribute { key: key.clone(), value: value.to_json() })
        .collect()
}

impl From<RawSpan> for SpanRecord {
    fn from(raw: RawSpan) -> Self {
        let events = raw.events.into_iter();
        Self {
            trace_id: raw.trace_id,
            span_id: raw.span_id,
            parent_span_id: raw.parent_span_id,
            name: raw.name,
            start_time: raw.start,
            duration_ms: wire::milliseconds(raw.end.since(raw.start)),
            status: wire::Status::of(raw.status_code == 2),
            status_message: raw.status_message,
            scope: raw.source.scope_name.clone(),
            scope_version: raw.source.scope_version.clone(),
            attributes: listed(&raw.attributes),
            resource: listed(&raw.source.resource),
            events: events
                .map(|event| RecordEvent {
                    time: event.time,
                    attributes: listed(&event.attributes),
                    name: event.name,
                })
                .collect(),
            links: (raw.links.iter())
                .map(|link| RecordLink {
                    trace_id: link.trace_id,
                    span_id: link.span_id,
                    attributes: listed(&link.attributes),
                })
                .collect(),
            dropped_attributes: raw.dropped_attributes,
            log_body: raw.log_body.map(|body| body.to_json()),
        }
    }
}

pub async fn span_records(
    reader: &Reader,
    project: &Project,
    trace_ids: &[TraceId],
    span_ids: &[SpanId],
) -> Result<Vec<SpanRecord>> {
    Ok(reader
        .store
        .spans
        .raw(project, trace_ids, Some(span_ids))
        .await?
        .into_iter()
        .map(Into::into)
        .collect())
}

pub async fn span_record(
    reader: &Reader,
    project: &Project,
    trace_id: TraceId,
    span_id: SpanId,
) -> Result<SpanRecord> {
    let record = span_records(reader, project, &[trace_id], &[span_id]).await?.pop();
    let missing = || {
        QueryError::not_found(format!(
            "Project `{project}` has no span `{span_id}` in trace `{trace_id}`, or retention has removed its attributes."
        ))
    };
    record.ok_or_else(missing)
}
