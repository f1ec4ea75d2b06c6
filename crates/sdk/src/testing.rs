//! Collects what the tests' spans export. They share the global provider, so each reads only its own trace.

use std::sync::{Mutex, Once};
use std::time::Duration;

use opentelemetry::trace::{TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, global};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, Span, SpanData, SpanProcessor};
use serde_json::Value;

static FINISHED: Mutex<Vec<SpanData>> = Mutex::new(Vec::new());

#[derive(Debug)]
struct Collector;

impl SpanProcessor for Collector {
    fn on_start(&self, _span: &mut Span, _parent: &Context) {}

    fn on_end(&self, span: SpanData) {
        FINISHED.lock().unwrap().push(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _timeout: Duration) -> OTelSdkResult {
        Ok(())
    }
}

/// The spans that `work` ends, in that order.
pub fn record(work: impl FnOnce()) -> Vec<SpanData> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        global::set_tracer_provider(SdkTracerProvider::builder().with_span_processor(Collector).build())
    });
    let root = Context::new().with_span(global::tracer("test").start("root"));
    let _entered = root.clone().attach();
    work();
    let trace_id = root.span().span_context().trace_id();
    FINISHED.lock().unwrap().extract_if(.., |span| span.span_context.trace_id() == trace_id).collect()
}

/// As an object, with JSON text parsed. Fails on a key that is set twice.
pub fn attributes(list: &[KeyValue]) -> Value {
    use opentelemetry::Value as Attribute;
    let mut object = serde_json::Map::new();
    for KeyValue { key, value, .. } in list {
        let value = match value {
            Attribute::Bool(flag) => (*flag).into(),
            Attribute::I64(number) => (*number).into(),
            Attribute::F64(number) => (*number).into(),
            Attribute::Array(Array::String(texts)) => texts.iter().map(|text| text.as_str()).collect(),
            text if text.as_str().starts_with(['[', '{']) => serde_json::from_str(&text.as_str()).unwrap(),
            text => text.as_str().into(),
        };
        assert!(object.insert(key.to_string(), value).is_none(), "{key} is set twice");
    }
    object.into()
}

/// Checks the attributes that `expected` names. `null` means absent.
#[track_caller]
pub fn check(span: &SpanData, expected: Value) {
    let actual = attributes(&span.attributes);
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[key], value, "{key} of {}", span.name);
    }
}
