//! One trace of Jaeger's JSON. Jaeger keeps OTLP's kind, status and scope as tags, and events as logs.

use std::sync::Arc;
use std::time::Duration;

use spanledger_model::{Attributes, RawEvent, RawSource, RawSpan, Value};

use super::values::{self, STATUS_ERROR, STATUS_OK, span_id, time, trace_id};
use crate::Decoded;
use crate::dialects::{Json, Object};

pub(super) fn read(trace: &Object) -> Option<Decoded> {
    let spans =
        trace.get("spans").filter(|spans| spans.first().is_some_and(|span| span.get("spanID").is_some()))?;
    let processes = trace.get("processes").map(Json::object).unwrap_or_default();
    Some(values::decoded(spans.items().map(|span| read_span(&span.object(), &processes))))
}

fn read_span(span: &Object, processes: &Object) -> Option<RawSpan> {
    let process = span.get("process").or_else(|| processes.get(&span.string(&["processID"])?));
    let process = process.map(Json::object).unwrap_or_default();
    let mut resource = tags(process.get("tags"));
    resource.extend(process.get("serviceName").map(|name| ("service.name".to_owned(), values::value(name))));

    let mut attributes = tags(span.get("tags"));
    let has_failed = attributes.iter().any(|(key, value)| key == "error" && *value == Value::Bool(true));
    let mut take = |keys: &[&str]| take_text(&mut attributes, keys);
    let source = RawSource {
        resource,
        scope_name: take(&["otel.scope.name", "otel.library.name"]),
        scope_version: take(&["otel.scope.version", "otel.library.version"]),
        ..RawSource::default()
    };
    let status_code = match take(&["otel.status_code"]).as_str() {
        "OK" => STATUS_OK,
        code if code == "ERROR" || has_failed => STATUS_ERROR,
        _ => 0,
    };
    let (trace, start) = (trace_id(span.get("traceID"))?, time(span.get("startTime"))?);
    let microseconds = span.get("duration").and_then(Json::number).unwrap_or(0.0);
    let mut references = span.get("references").into_iter().flat_map(Json::items);
    let parent = references.find(|reference| trace_id(reference.get("traceID")) == Some(trace));
    Some(RawSpan {
        source: Arc::new(source),
        trace_id: trace,
        span_id: span_id(span.get("spanID"))?,
        parent_span_id: span_id(parent.and_then(|parent| parent.get("spanID")).or(span.get("parentSpanID"))),
        name: span.string(&["operationName"]).unwrap_or_default().into(),
        kind: values::span_kind(&take(&["span.kind"])),
        start,
        end: start + Duration::from_micros(microseconds as u64),
        status_code,
        status_message: take(&["otel.status_description"]),
        events: span.get("logs").into_iter().flat_map(Json::items).filter_map(read_event).collect(),
        attributes,
        ..RawSpan::default()
    })
}

fn read_event(log: Json) -> Option<RawEvent> {
    let mut attributes = tags(log.get("fields"));
    let name = take_text(&mut attributes, &["event"]);
    Some(RawEvent { time: time(log.get("timestamp"))?, name, attributes })
}

fn tags(list: Option<Json>) -> Attributes {
    let tags = list.into_iter().flat_map(Json::items).map(Json::object);
    tags.filter_map(|tag| Some((tag.string(&["key"])?.into(), values::value(tag.get("value")?)))).collect()
}

fn take_text(attributes: &mut Attributes, keys: &[&str]) -> String {
    let taken: Attributes = attributes.extract_if(.., |(key, _)| keys.contains(&key.as_str())).collect();
    taken.first().and_then(|(_, value)| value.as_str()).unwrap_or_default().to_owned()
}
