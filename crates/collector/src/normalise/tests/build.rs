//! Spans and log records in a few words.

use std::sync::Arc;

use serde_json::json;
use spanledger_model::{
    Attributes, Call, RawEvent, RawSource, RawSpan, SpanId, Timestamp, TraceId, Usage, Value,
};

use super::{Normalised, settle};

/// 2026-09-21.
const EPOCH_MS: i64 = 1_790_000_000_000;

pub(super) fn value(json: &serde_json::Value) -> Value {
    match json {
        serde_json::Value::Null => Value::Empty,
        serde_json::Value::Bool(flag) => Value::Bool(*flag),
        serde_json::Value::Number(number) => {
            number.as_i64().map_or(Value::Double(number.as_f64().unwrap()), Value::Int)
        }
        serde_json::Value::String(text) => Value::String(text.clone()),
        serde_json::Value::Array(items) => Value::Array(items.iter().map(value).collect()),
        serde_json::Value::Object(_) => Value::Map(attributes(json)),
    }
}

/// `u.` stands for `gen_ai.usage.`, and `g.` for `gen_ai.`.
fn attributes(json: &serde_json::Value) -> Attributes {
    let expand = |key: &str| match key.split_once('.') {
        Some(("u", rest)) => format!("gen_ai.usage.{rest}"),
        Some(("g", rest)) => format!("gen_ai.{rest}"),
        _ => key.to_owned(),
    };
    json.as_object().unwrap().iter().map(|(key, json)| (expand(key), value(json))).collect()
}

pub(super) fn at(milliseconds: i64) -> Timestamp {
    Timestamp((EPOCH_MS + milliseconds) * 1_000_000)
}

pub(super) fn id(number: u64) -> SpanId {
    SpanId(number.to_be_bytes())
}

#[derive(Clone)]
pub(super) struct Raw(pub RawSpan);

/// Unless told otherwise, a span begins after that with the number before has ended.
pub(super) fn span(number: u64, fields: serde_json::Value) -> Raw {
    let raw = RawSpan {
        trace_id: TraceId([1; 16]),
        span_id: id(number),
        name: "span".into(),
        ..RawSpan::default()
    };
    Raw(raw).with(fields).during(number as i64 * 100, number as i64 * 100 + 50)
}

pub(super) fn chat(number: u64, fields: serde_json::Value) -> Raw {
    span(number, json!({"g.operation.name": "chat", "g.request.model": "gpt-4o"})).with(fields)
}

pub(super) fn billed(number: u64, input: u64) -> Raw {
    chat(number, json!({"u.input_tokens": input, "u.output_tokens": 10}))
}

pub(super) fn tool(number: u64, name: &str) -> Raw {
    span(number, json!({"g.operation.name": "execute_tool", "g.tool.name": name}))
}

/// A log record outside any trace.
pub(super) fn log(milliseconds: i64, name: &str, fields: serde_json::Value) -> Raw {
    let raw = RawSpan { name: name.into(), log_body: Some(Value::Empty), ..RawSpan::default() };
    Raw(raw).with(fields).during(milliseconds, milliseconds)
}

impl Raw {
    pub fn with(mut self, fields: serde_json::Value) -> Self {
        self.0.attributes.extend(attributes(&fields));
        self
    }

    pub fn named(mut self, name: &str) -> Self {
        self.0.name = name.into();
        self
    }

    pub fn under(mut self, parent: u64) -> Self {
        self.0.parent_span_id = Some(id(parent));
        self
    }

    pub fn in_trace(mut self, trace: u8) -> Self {
        self.0.trace_id = TraceId([trace; 16]);
        self
    }

    pub fn pointing_at(mut self, span: u64) -> Self {
        self.0.span_id = id(span);
        self.in_trace(1)
    }

    pub fn during(mut self, start: i64, end: i64) -> Self {
        (self.0.start, self.0.end) = (at(start), at(end));
        self
    }

    pub fn by(mut self, scope: &str) -> Self {
        self.0.source = Arc::new(RawSource { scope_name: scope.into(), ..RawSource::default() });
        self
    }

    pub fn failing(mut self, message: &str) -> Self {
        (self.0.status_code, self.0.status_message) = (2, message.into());
        self
    }

    pub fn event(mut self, name: &str, fields: serde_json::Value) -> Self {
        self.0.events.push(RawEvent {
            time: self.0.start,
            name: name.into(),
            attributes: attributes(&fields),
        });
        self
    }

    pub fn body(mut self, body: serde_json::Value) -> Self {
        self.0.log_body = Some(value(&body));
        self
    }
}

pub(super) fn run(raws: impl IntoIterator<Item = Raw>) -> Normalised {
    settle([raws.into_iter().map(|raw| raw.0).collect()])
}

impl Normalised {
    #[track_caller]
    pub(super) fn only_call(&self) -> &Call {
        assert_eq!(self.calls().len(), 1);
        self.calls()[0]
    }

    /// The number of calls and their input.
    pub(super) fn bill(&self) -> (u64, u64) {
        (self.totals().model_calls, self.totals().input_tokens)
    }
}

/// Input, cache reads, cache writes, output and reasoning, with zero for what is unknown.
#[track_caller]
pub(super) fn counts(raws: impl IntoIterator<Item = Raw>) -> [u64; 5] {
    let Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens } =
        run(raws).only_call().usage;
    [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens]
        .map(Option::unwrap_or_default)
}
