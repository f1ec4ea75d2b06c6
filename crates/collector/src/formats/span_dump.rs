//! One span or log record as a JSON object with plain attributes: what the console exporter of OpenTelemetry's Python
//! SDK prints, and what scripts write that dump an in-memory exporter.

use std::sync::Arc;

use spanledger_model::{RawEvent, RawLink, RawSource, RawSpan, Value};

use super::values::{self, STATUS_ERROR, STATUS_OK, attributes, span_id, time, trace_id};
use crate::Decoded;
use crate::dialects::{Json, Object};

const TRACE_ID: &[&str] = &["context.trace_id", "trace_id", "traceId"];
const SPAN_ID: &[&str] = &["context.span_id", "span_id", "spanId"];
const PARENT_ID: &[&str] = &["parent_id", "parent_span_id", "parentSpanId", "parentId", "parent.span_id"];
const START: &[&str] = &["start_time", "startTime", "start_time_unix_nano"];
const END: &[&str] = &["end_time", "endTime", "end_time_unix_nano"];
const SCOPE: &[&str] = &["scope", "instrumentation_scope", "instrumentationScope"];

pub(super) fn read_span(span: &Object) -> Option<Decoded> {
    (span.any(SPAN_ID).is_some() && span.any(START).is_some()).then(|| values::decoded([raw_span(span)]))
}

fn raw_span(span: &Object) -> Option<RawSpan> {
    let start = time(span.any(START))?;
    let status = span.any(&["status.status_code", "status.code", "status_code", "status"]).map(Json::text);
    let status_code = match status.unwrap_or_default().to_ascii_uppercase() {
        code if code.ends_with("ERROR") || code == "2" => STATUS_ERROR,
        code if code.ends_with("OK") || code == "1" => STATUS_OK,
        _ => 0,
    };
    let list = |keys: &[&str]| span.any(keys).into_iter().flat_map(Json::items).map(Json::object);
    let event = |event: Object| RawEvent {
        time: time(event.any(&["timestamp", "time", "time_unix_nano"])).unwrap_or(start),
        name: event.string(&["name", "event_name"]).unwrap_or_default().into(),
        attributes: attributes(event.get("attributes")),
    };
    let link = |link: Object| {
        let (trace_id, span_id) = trace_id(link.any(TRACE_ID)).zip(span_id(link.any(SPAN_ID)))?;
        Some(RawLink {
            trace_id,
            span_id,
            attributes: attributes(link.get("attributes")),
            ..RawLink::default()
        })
    };
    Some(RawSpan {
        source: source(span),
        trace_id: trace_id(span.any(TRACE_ID))?,
        span_id: span_id(span.any(SPAN_ID))?,
        parent_span_id: span_id(span.any(PARENT_ID)),
        name: span.string(&["name"]).unwrap_or_default().into(),
        kind: values::span_kind(&span.string(&["kind"]).unwrap_or_default()),
        start,
        end: time(span.any(END)).unwrap_or(start),
        status_code,
        status_message: span
            .string(&["status.description", "status.message", "status_message"])
            .unwrap_or_default()
            .into(),
        attributes: attributes(span.get("attributes")),
        events: list(&["events", "span_events"]).map(event).collect(),
        links: list(&["links"]).filter_map(link).collect(),
        ..RawSpan::default()
    })
}

pub(super) fn read_log_record(record: &Object) -> Option<Decoded> {
    let observed = time(record.get("observed_timestamp")).filter(|_| record.get("resource").is_some())?;
    let record = RawSpan {
        source: source(record),
        trace_id: trace_id(record.any(TRACE_ID)).unwrap_or_default(),
        span_id: span_id(record.any(SPAN_ID)).unwrap_or_default(),
        name: record.string(&["event_name"]).unwrap_or_default().into(),
        start: time(record.get("timestamp")).unwrap_or(observed),
        end: observed,
        attributes: attributes(record.get("attributes")),
        log_body: Some(record.get("body").map_or(Value::Empty, values::value)),
        ..RawSpan::default()
    };
    Some(values::decoded([Some(record)]))
}

fn source(span: &Object) -> Arc<RawSource> {
    let scope = span.any(SCOPE).map(Json::object).unwrap_or_default();
    Arc::new(RawSource {
        resource: attributes(span.any(&["resource.attributes", "resource", "resource_attributes"])),
        scope_name: scope.string(&["name"]).unwrap_or_default().into(),
        scope_version: scope.string(&["version"]).unwrap_or_default().into(),
        ..RawSource::default()
    })
}
