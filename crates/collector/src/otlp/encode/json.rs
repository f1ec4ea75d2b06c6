//! OTLP/JSON as the specification has it: hex ids, numbered enums and 64-bit integers in quotes.

use serde_json::{Value as Json, json};
use spanledger_model::{Attributes, RawEvent, RawLink, RawSpan, Value};

use super::{SourceSpans, id_bytes};

pub(super) fn traces(groups: &[SourceSpans]) -> Vec<u8> {
    request(groups, ["resourceSpans", "scopeSpans", "spans"], span)
}

pub(super) fn logs(groups: &[SourceSpans]) -> Vec<u8> {
    request(groups, ["resourceLogs", "scopeLogs", "logRecords"], log_record)
}

fn request(
    groups: &[SourceSpans],
    [resources, scopes, records]: [&str; 3],
    record: fn(&RawSpan) -> Json,
) -> Vec<u8> {
    let groups = groups.iter().map(|(source, spans)| {
        let scope = object([
            ("name", json!(source.scope_name)),
            ("version", json!(source.scope_version)),
            ("attributes", key_values(&source.scope_attributes)),
        ]);
        let scope = object([
            ("scope", scope),
            ("schemaUrl", json!(source.scope_schema_url)),
            (records, spans.iter().copied().map(record).collect()),
        ]);
        object([
            ("resource", object([("attributes", key_values(&source.resource))])),
            ("schemaUrl", json!(source.resource_schema_url)),
            (scopes, Json::Array(vec![scope])),
        ])
    });
    object([(resources, groups.collect())]).to_string().into_bytes()
}

/// Leaves out the fields that hold their default, as protobuf does.
fn object<const COUNT: usize>(fields: [(&str, Json); COUNT]) -> Json {
    let is_default =
        |value: &Json| *value == "" || *value == 0 || value.as_array().is_some_and(Vec::is_empty);
    fields.into_iter().filter(|(_, value)| !is_default(value)).collect()
}

fn id(bytes: &[u8]) -> Json {
    const_hex::encode(id_bytes(bytes)).into()
}

fn span(span: &RawSpan) -> Json {
    object([
        ("traceId", id(&span.trace_id.0)),
        ("spanId", id(&span.span_id.0)),
        ("parentSpanId", id(&span.parent_span_id.unwrap_or_default().0)),
        ("traceState", json!(span.trace_state)),
        ("flags", json!(span.flags)),
        ("name", json!(span.name)),
        ("kind", json!(span.kind)),
        ("startTimeUnixNano", span.start.0.to_string().into()),
        ("endTimeUnixNano", span.end.0.to_string().into()),
        ("attributes", key_values(&span.attributes)),
        ("events", span.events.iter().map(event).collect()),
        ("links", span.links.iter().map(link).collect()),
        ("droppedAttributesCount", json!(span.dropped_attributes)),
        ("droppedEventsCount", json!(span.dropped_events)),
        ("droppedLinksCount", json!(span.dropped_links)),
        ("status", object([("code", json!(span.status_code)), ("message", json!(span.status_message))])),
    ])
}

fn event(event: &RawEvent) -> Json {
    object([
        ("timeUnixNano", event.time.0.to_string().into()),
        ("name", json!(event.name)),
        ("attributes", key_values(&event.attributes)),
    ])
}

fn link(link: &RawLink) -> Json {
    object([
        ("traceId", id(&link.trace_id.0)),
        ("spanId", id(&link.span_id.0)),
        ("traceState", json!(link.trace_state)),
        ("attributes", key_values(&link.attributes)),
    ])
}

fn log_record(record: &RawSpan) -> Json {
    object([
        ("timeUnixNano", record.start.0.to_string().into()),
        ("observedTimeUnixNano", record.end.0.to_string().into()),
        ("severityNumber", json!(record.kind)),
        ("severityText", json!(record.status_message)),
        ("eventName", json!(record.name)),
        ("body", any_value(record.log_body.as_ref().unwrap_or(&Value::Empty))),
        ("attributes", key_values(&record.attributes)),
        ("droppedAttributesCount", json!(record.dropped_attributes)),
        ("flags", json!(record.flags)),
        ("traceId", id(&record.trace_id.0)),
        ("spanId", id(&record.span_id.0)),
    ])
}

fn key_values(attributes: &Attributes) -> Json {
    attributes.iter().map(|(key, value)| object([("key", json!(key)), ("value", any_value(value))])).collect()
}

fn any_value(value: &Value) -> Json {
    let field = match value {
        Value::Empty => return json!({}),
        Value::String(_) => ("stringValue", value.to_json()),
        Value::Bool(_) => ("boolValue", value.to_json()),
        Value::Int(number) => ("intValue", number.to_string().into()),
        Value::Double(_) => ("doubleValue", value.to_json()),
        Value::Bytes(_) => ("bytesValue", value.to_json()),
        Value::Array(items) => ("arrayValue", object([("values", items.iter().map(any_value).collect())])),
        Value::Map(entries) => ("kvlistValue", object([("values", key_values(entries))])),
    };
    Json::from_iter([field])
}
