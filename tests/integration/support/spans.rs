//! Builds OTLP/JSON.

use serde_json::{Value, json};

/// 2026-03-01T23:30:00Z
const EPOCH_MS: u64 = 1_772_407_800_000;

pub fn trace_id(number: u128) -> String {
    format!("{number:032x}")
}

#[derive(Clone)]
pub struct SpanBuilder {
    pub json: Value,
    scope: String,
}

/// It begins `id` seconds after a fixed instant, and takes half a second.
pub fn span(trace: u128, id: u64) -> SpanBuilder {
    let json =
        json!({"traceId": trace_id(trace), "spanId": format!("{id:016x}"), "name": "work", "attributes": []});
    SpanBuilder { json, scope: "test".into() }.at(id * 1000, 500)
}

/// A model span in the GenAI conventions.
pub fn chat(trace: u128, id: u64, model: &str, input_tokens: u64, output_tokens: u64) -> SpanBuilder {
    span(trace, id)
        .named("chat")
        .with("gen_ai.operation.name", "chat")
        .with("gen_ai.request.model", model)
        .with("gen_ai.usage.input_tokens", input_tokens)
        .with("gen_ai.usage.output_tokens", output_tokens)
}

impl SpanBuilder {
    pub fn named(mut self, name: &str) -> Self {
        self.json["name"] = name.into();
        self
    }

    pub fn under(mut self, parent: u64) -> Self {
        self.json["parentSpanId"] = format!("{parent:016x}").into();
        self
    }

    pub fn scope(mut self, scope: &str) -> Self {
        self.scope = scope.into();
        self
    }

    /// `offset_ms` counts from a fixed instant.
    pub fn at(self, offset_ms: u64, duration_ms: u64) -> Self {
        self.at_unix_ms(EPOCH_MS + offset_ms, duration_ms)
    }

    pub fn at_unix_ms(mut self, start_ms: u64, duration_ms: u64) -> Self {
        self.json["startTimeUnixNano"] = (start_ms * 1_000_000).to_string().into();
        self.json["endTimeUnixNano"] = ((start_ms + duration_ms) * 1_000_000).to_string().into();
        self
    }

    pub fn failed(mut self, message: &str) -> Self {
        self.json["status"] = json!({"code": 2, "message": message});
        self
    }

    /// An array or object is sent as JSON text.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        let value = match value.into() {
            Value::String(text) => json!({"stringValue": text}),
            Value::Bool(flag) => json!({"boolValue": flag}),
            Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
            Value::Number(number) => json!({"intValue": number}),
            structured => json!({"stringValue": structured.to_string()}),
        };
        self.json["attributes"].as_array_mut().unwrap().push(json!({"key": key, "value": value}));
        self
    }
}

pub fn request(spans: &[SpanBuilder]) -> Value {
    let scopes: Vec<Value> = spans
        .chunk_by(|left, right| left.scope == right.scope)
        .map(|spans| json!({"scope": {"name": spans[0].scope}, "spans": spans.iter().map(|span| &span.json).collect::<Vec<_>>()}))
        .collect();
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": "test-app"}}]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": scopes}]})
}
