//! What the typed spans share. The OpenTelemetry SDK keeps both values of an attribute that is set twice, so whatever
//! can change during a span is written when it ends.

use std::fmt::Display;
use std::sync::LazyLock;
use std::thread;

use opentelemetry::baggage::BaggageExt;
use opentelemetry::global::{self, BoxedTracer};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, InstrumentationScope, Key, KeyValue};
use serde::Serialize;
use serde_json::Value;

use crate::scope::{SESSION_ID, USER_ID, with_baggage_entry};
use crate::score::SCORE_EVENT;
use crate::{Content, ContextBuilder, Score};

/// Looked up for each span, because the app may set its provider at any time.
pub(crate) fn tracer() -> BoxedTracer {
    static SCOPE: LazyLock<InstrumentationScope> = LazyLock::new(|| {
        InstrumentationScope::builder(env!("CARGO_PKG_NAME")).with_version(env!("CARGO_PKG_VERSION")).build()
    });
    global::tracer_with_scope(SCOPE.clone())
}

#[derive(Debug)]
pub(super) struct ActiveSpan {
    context: Context,
    content: Content,
    outcome: SpanOutcome,
}

#[derive(Debug)]
enum SpanOutcome {
    Undecided,
    Succeeded,
    Failed { error_type: String, message: String },
}

impl ActiveSpan {
    /// Starts a span beneath the current one, named `operation subject`, with the subject under `subject_key` too.
    pub fn start(operation: &'static str, subject_key: &'static str, subject: String) -> Self {
        let span = Self::start_under(&Context::current(), operation, &subject, SpanKind::Internal);
        span.set(subject_key, subject);
        span
    }

    pub fn start_under(parent: &Context, operation: &'static str, subject: &str, kind: SpanKind) -> Self {
        let builder = SpanBuilder::from_name(span_name(operation, subject))
            .with_kind(kind)
            .with_attributes([KeyValue::new("gen_ai.operation.name", operation)]);
        let context = parent.with_span(builder.start_with_context(&tracer(), parent));
        // Nobody reads the content of an unsampled span, so it is not worth converting.
        let content = if context.span().is_recording() { Content::of(parent) } else { Content::off() };
        Self { context, content, outcome: SpanOutcome::Undecided }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    pub fn rename(&self, operation: &str, subject: &str) {
        self.context.span().update_name(span_name(operation, subject));
    }

    pub fn set(&self, key: impl Into<Key>, value: impl Into<opentelemetry::Value>) {
        self.context.span().set_attribute(KeyValue::new(key, value));
    }

    pub fn set_all(&self, attributes: impl IntoIterator<Item = KeyValue>) {
        self.context.span().set_attributes(attributes);
    }

    pub fn set_json(&self, key: impl Into<Key>, value: &Value) {
        match (value, value.as_i64(), value.as_f64()) {
            (Value::Null, ..) => {}
            (Value::Bool(flag), ..) => self.set(key, *flag),
            (Value::String(text), ..) => self.set(key, text.clone()),
            (_, Some(integer), _) => self.set(key, integer),
            (_, _, Some(float)) if value.is_f64() => self.set(key, float),
            _ => self.set(key, value.to_string()),
        }
    }

    pub fn set_text(&self, key: &'static str, text: &str) {
        if let Some(text) = self.content.text(text).filter(|text| !text.is_empty()) {
            self.set(key, text);
        }
    }

    /// What the content policy lets through: a string as it is, and anything else as JSON.
    pub fn capture(&self, value: &(impl Serialize + ?Sized)) -> Option<String> {
        if !self.content.is_captured() {
            return None;
        }
        let mut value = serde_json::to_value(value).ok().filter(|value| !value.is_null())?;
        self.content.redact_value(&mut value);
        Some(if let Value::String(text) = value { text } else { value.to_string() })
    }

    pub fn segments(&self, context: &ContextBuilder) -> KeyValue {
        KeyValue::new("spanledger.segments", context.to_json(&self.content))
    }

    pub fn set_baggage(&mut self, key: &'static str, value: String) {
        self.context = with_baggage_entry(&self.context, key, value);
    }

    pub fn score(&self, score: Score) {
        self.context.span().add_event(SCORE_EVENT, score.into_attributes(&self.content));
    }

    /// A failure that was seen earlier, such as an error event in a stream, stands.
    pub fn succeed(&mut self) {
        if matches!(self.outcome, SpanOutcome::Undecided) {
            self.outcome = SpanOutcome::Succeeded;
        }
    }

    pub fn fail(&mut self, error_type: &str, message: &dyn Display) {
        // Error messages often quote the input.
        let message = self.content.text(&message.to_string()).unwrap_or_else(|| error_type.to_owned());
        self.outcome = SpanOutcome::Failed { error_type: error_type.to_owned(), message };
    }

    fn record_failure(&self, error_type: String, message: String) {
        if let Ok(status @ 400..600) = error_type.parse::<i64>() {
            self.set("http.response.status_code", status);
        }
        self.set("error.type", error_type);
        self.context.span().set_status(Status::error(message));
    }
}

impl Drop for ActiveSpan {
    fn drop(&mut self) {
        let baggage = self.context.baggage();
        for (key, source) in
            [("gen_ai.conversation.id", SESSION_ID), (SESSION_ID, SESSION_ID), (USER_ID, USER_ID)]
        {
            if let Some(id) = baggage.get(source) {
                self.set(key, id.clone());
            }
        }
        match std::mem::replace(&mut self.outcome, SpanOutcome::Succeeded) {
            SpanOutcome::Succeeded => {}
            SpanOutcome::Failed { error_type, message } => self.record_failure(error_type, message),
            SpanOutcome::Undecided if thread::panicking() => {
                self.record_failure("panic".into(), "the code panicked before the span was ended".into());
            }
            SpanOutcome::Undecided => self.record_failure(
                "cancelled".into(),
                "the span was dropped before it was ended: a cancelled future or an early return".into(),
            ),
        }
        self.context.span().end();
    }
}

fn span_name(operation: &str, subject: &str) -> String {
    if subject.is_empty() { operation.to_owned() } else { format!("{operation} {subject}") }
}
