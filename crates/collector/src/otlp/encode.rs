//! Spans and log records back to OTLP. The JSON has no line breaks, so it can be a line of a JSON Lines file.

use opentelemetry_proto::tonic::common::v1 as common;
use opentelemetry_proto::tonic::logs::v1 as logs;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use prost::Message;
use spanledger_model::{Attributes, RawSource, RawSpan, Value};

use super::Encoding;

mod json;

/// Log records among `spans` are left out.
pub fn encode_traces(spans: &[RawSpan], encoding: Encoding) -> Vec<u8> {
    let groups = group_by_source(spans.iter().filter(|span| span.log_body.is_none()));
    if encoding == Encoding::Json {
        return json::traces(&groups);
    }
    let resource_spans = groups.iter().map(|(source, spans)| trace::ResourceSpans {
        resource: Some(resource(source)),
        schema_url: source.resource_schema_url.clone(),
        scope_spans: vec![trace::ScopeSpans {
            scope: Some(scope(source)),
            schema_url: source.scope_schema_url.clone(),
            spans: spans.iter().copied().map(span).collect(),
        }],
    });
    trace::TracesData { resource_spans: resource_spans.collect() }.encode_to_vec()
}

/// Spans among `records` are left out.
pub fn encode_logs(records: &[RawSpan], encoding: Encoding) -> Vec<u8> {
    let groups = group_by_source(records.iter().filter(|record| record.log_body.is_some()));
    if encoding == Encoding::Json {
        return json::logs(&groups);
    }
    let resource_logs = groups.iter().map(|(source, records)| logs::ResourceLogs {
        resource: Some(resource(source)),
        schema_url: source.resource_schema_url.clone(),
        scope_logs: vec![logs::ScopeLogs {
            scope: Some(scope(source)),
            schema_url: source.scope_schema_url.clone(),
            log_records: records.iter().copied().map(log_record).collect(),
        }],
    });
    logs::LogsData { resource_logs: resource_logs.collect() }.encode_to_vec()
}

type SourceSpans<'a> = (&'a RawSource, Vec<&'a RawSpan>);

/// Groups neighbours only, which keeps the order.
fn group_by_source<'a>(spans: impl Iterator<Item = &'a RawSpan>) -> Vec<SourceSpans<'a>> {
    let mut groups: Vec<SourceSpans> = Vec::new();
    for span in spans {
        match groups.last_mut() {
            Some((source, members)) if std::ptr::eq(*source, &*span.source) || **source == *span.source => {
                members.push(span);
            }
            _ => groups.push((&span.source, vec![span])),
        }
    }
    groups
}

/// OTLP writes an absent id as empty.
fn id_bytes(id: &[u8]) -> &[u8] {
    if id.iter().all(|byte| *byte == 0) { &[] } else { id }
}

fn resource(source: &RawSource) -> Resource {
    Resource { attributes: key_values(&source.resource), ..Resource::default() }
}

fn scope(source: &RawSource) -> common::InstrumentationScope {
    common::InstrumentationScope {
        name: source.scope_name.clone(),
        version: source.scope_version.clone(),
        attributes: key_values(&source.scope_attributes),
        dropped_attributes_count: 0,
    }
}

fn span(span: &RawSpan) -> trace::Span {
    let events = span.events.iter().map(|event| trace::span::Event {
        time_unix_nano: event.time.0.cast_unsigned(),
        name: event.name.clone(),
        attributes: key_values(&event.attributes),
        dropped_attributes_count: 0,
    });
    let links = span.links.iter().map(|link| trace::span::Link {
        trace_id: link.trace_id.0.to_vec(),
        span_id: link.span_id.0.to_vec(),
        trace_state: link.trace_state.clone(),
        attributes: key_values(&link.attributes),
        ..Default::default()
    });
    trace::Span {
        trace_id: span.trace_id.0.to_vec(),
        span_id: span.span_id.0.to_vec(),
        trace_state: span.trace_state.clone(),
        parent_span_id: id_bytes(&span.parent_span_id.unwrap_or_default().0).to_vec(),
        flags: span.flags,
        name: span.name.clone(),
        kind: span.kind,
        start_time_unix_nano: span.start.0.cast_unsigned(),
        end_time_unix_nano: span.end.0.cast_unsigned(),
        attributes: key_values(&span.attributes),
        dropped_attributes_count: span.dropped_attributes,
        events: events.collect(),
        dropped_events_count: span.dropped_events,
        links: links.collect(),
        dropped_links_count: span.dropped_links,
        status: Some(trace::Status { message: span.status_message.clone(), code: span.status_code }),
    }
}

fn log_record(record: &RawSpan) -> logs::LogRecord {
    logs::LogRecord {
        time_unix_nano: record.start.0.cast_unsigned(),
        observed_time_unix_nano: record.end.0.cast_unsigned(),
        severity_number: record.kind,
        severity_text: record.status_message.clone(),
        body: record.log_body.as_ref().map(any_value),
        attributes: key_values(&record.attributes),
        dropped_attributes_count: record.dropped_attributes,
        flags: record.flags,
        trace_id: id_bytes(&record.trace_id.0).to_vec(),
        span_id: id_bytes(&record.span_id.0).to_vec(),
        event_name: record.name.clone(),
    }
}

fn key_values(attributes: &Attributes) -> Vec<common::KeyValue> {
    let key_value = |(key, value): &(String, Value)| common::KeyValue {
        key: key.clone(),
        value: Some(any_value(value)),
        ..Default::default()
    };
    attributes.iter().map(key_value).collect()
}

fn any_value(value: &Value) -> common::AnyValue {
    use common::any_value::Value as Wire;
    let value = match value {
        Value::Empty => return common::AnyValue::default(),
        Value::String(text) => Wire::StringValue(text.clone()),
        Value::Bool(flag) => Wire::BoolValue(*flag),
        Value::Int(number) => Wire::IntValue(*number),
        Value::Double(number) => Wire::DoubleValue(*number),
        Value::Bytes(bytes) => Wire::BytesValue(bytes.clone()),
        Value::Array(items) => {
            Wire::ArrayValue(common::ArrayValue { values: items.iter().map(any_value).collect() })
        }
        Value::Map(entries) => Wire::KvlistValue(common::KeyValueList { values: key_values(entries) }),
    };
    common::AnyValue { value: Some(value) }
}
