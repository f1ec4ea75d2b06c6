use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanContext, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::Content;
use crate::spans::tracer;

pub(crate) const SCORE_EVENT: &str = "gen_ai.evaluation.result";

/// An evaluation of a span, such as a check's result, a grader's score or a user's feedback.
///
/// ```
/// use spanledger_sdk::{AgentSpan, Score};
///
/// let turn = AgentSpan::start("support");
/// turn.score(Score::number("grounded", 0.9).explanation("One claim has no source."));
/// turn.end();
/// ```
#[derive(Clone, Debug)]
#[must_use = "a score is recorded by a span or a `SpanRef`"]
pub struct Score {
    name: String,
    value: Option<f64>,
    label: Option<String>,
    explanation: Option<String>,
    source: Option<String>,
}

impl Score {
    /// Creates a numeric score. A value that is NaN or infinite is left out.
    pub fn number(name: impl Into<String>, value: f64) -> Self {
        let value = Some(value).filter(|value| value.is_finite());
        Self { name: name.into(), value, label: None, explanation: None, source: None }
    }

    /// Creates a categorical score, such as `pass`.
    pub fn category(name: impl Into<String>, label: impl Into<String>) -> Self {
        Self { name: name.into(), value: None, label: Some(label.into()), explanation: None, source: None }
    }

    /// An end user's thumbs up (1) or down (0), under the name `user_feedback`.
    pub fn feedback(positive: bool) -> Self {
        Self::number("user_feedback", u8::from(positive).into()).source("user")
    }

    /// Sets the reason for the score, or the user's comment.
    pub fn explanation(self, text: impl Into<String>) -> Self {
        Self { explanation: Some(text.into()), ..self }
    }

    /// Sets the source of the score. `user` marks an end user's feedback.
    pub fn source(self, source: impl Into<String>) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    pub(crate) fn into_attributes(self, content: &Content) -> Vec<KeyValue> {
        let texts = [
            ("gen_ai.evaluation.name", Some(self.name)),
            ("gen_ai.evaluation.score.label", self.label),
            ("gen_ai.evaluation.explanation", self.explanation.and_then(|text| content.text(&text))),
            ("spanledger.score.source", self.source),
        ];
        let value = self.value.map(|value| KeyValue::new("gen_ai.evaluation.score.value", value));
        texts.into_iter().filter_map(|(key, text)| Some(KeyValue::new(key, text?))).chain(value).collect()
    }
}

/// Refers to a span so that it can be scored later, by any process. Its text is a W3C `traceparent`: store it with the
/// answer, and parse it when the feedback comes.
///
/// ```
/// use spanledger_sdk::{Score, SpanRef};
///
/// let answer: SpanRef = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".parse()?;
/// answer.score(Score::feedback(false).explanation("That is last month's invoice."));
/// assert_eq!(answer.trace_id(), "0af7651916cd43dd8448eb211c80319c");
/// # Ok::<(), spanledger_sdk::ParseSpanRefError>(())
/// ```
#[derive(Clone, Debug)]
pub struct SpanRef(SpanContext);

impl SpanRef {
    pub(crate) fn new(span: &SpanContext) -> Option<Self> {
        span.is_valid().then(|| Self(span.clone()))
    }

    /// The trace's id, in hex.
    pub fn trace_id(&self) -> String {
        self.0.trace_id().to_string()
    }

    /// Sends a score for the span, which may have ended long ago.
    pub fn score(&self, score: Score) {
        let now = SystemTime::now();
        let judged = Context::new().with_remote_span_context(self.0.clone());
        let builder = SpanBuilder::from_name(format!("score {}", score.name)).with_start_time(now);
        let mut carrier = builder.start_with_context(&tracer(), &judged);
        carrier.add_event_with_timestamp(
            SCORE_EVENT,
            now,
            score.into_attributes(&Content::of(&Context::current())),
        );
        carrier.end_with_timestamp(now);
    }
}

impl fmt::Display for SpanRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "00-{}-{}-{:02x}",
            self.0.trace_id(),
            self.0.span_id(),
            u8::from(self.0.is_sampled())
        )
    }
}

impl FromStr for SpanRef {
    type Err = ParseSpanRefError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let carrier = HashMap::from([("traceparent".to_owned(), text.to_owned())]);
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
        Self::new(context.span().span_context()).ok_or(ParseSpanRefError)
    }
}

/// The text was not a [`SpanRef`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParseSpanRefError;

impl fmt::Display for ParseSpanRefError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("not a span reference: expected 00-<32 hex digits>-<16 hex digits>-01")
    }
}

impl Error for ParseSpanRefError {}
