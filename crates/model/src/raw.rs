//! A span or log record as it was received, free of any wire format.

use std::sync::Arc;

use crate::{SpanId, Timestamp, TraceId};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Empty,
    String(String),
    Bool(bool),
    Int(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Array(Vec<Value>),
    Map(Attributes),
}

/// In the order received. A key may repeat.
pub type Attributes = Vec<(String, Value)>;

impl Value {
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// Bytes become base64, and numbers that JSON lacks become their names, as in OTLP/JSON.
    pub fn to_json(&self) -> serde_json::Value {
        use base64::Engine;
        match self {
            Self::Empty => serde_json::Value::Null,
            Self::String(text) => text.as_str().into(),
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            Self::Double(number) if number.is_nan() => "NaN".into(),
            Self::Double(f64::INFINITY) => "Infinity".into(),
            Self::Double(f64::NEG_INFINITY) => "-Infinity".into(),
            Self::Double(number) => (*number).into(),
            Self::Bytes(bytes) => base64::prelude::BASE64_STANDARD.encode(bytes).into(),
            Self::Array(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }
}

/// The resource and instrumentation scope, which the spans of one export share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawSource {
    pub resource: Attributes,
    pub resource_schema_url: String,
    pub scope_name: String,
    pub scope_version: String,
    pub scope_attributes: Attributes,
    pub scope_schema_url: String,
}

/// A log record takes this shape too: see [`RawSpan::log_body`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawSpan {
    pub source: Arc<RawSource>,
    /// All zero on a log record outside any trace.
    pub trace_id: TraceId,
    /// On a log record, the span that it points at, or all zero.
    pub span_id: SpanId,
    pub parent_span_id: Option<SpanId>,
    pub trace_state: String,
    pub flags: u32,
    /// On a log record, its event name.
    pub name: String,
    /// OTLP's span kind, or a log record's severity number.
    pub kind: i32,
    pub start: Timestamp,
    pub end: Timestamp,
    /// OTLP's status code: 0 unset, 1 ok, 2 error.
    pub status_code: i32,
    /// On a log record, its severity text.
    pub status_message: String,
    pub attributes: Attributes,
    pub events: Vec<RawEvent>,
    pub links: Vec<RawLink>,
    pub dropped_attributes: u32,
    pub dropped_events: u32,
    pub dropped_links: u32,
    /// `Some` on every log record, and on nothing else.
    pub log_body: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawEvent {
    pub time: Timestamp,
    pub name: String,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawLink {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    pub trace_state: String,
    pub attributes: Attributes,
}
