//! The typed spans. Each ends exactly once: by a method that consumes it, or as an error when it is dropped.

mod active;
mod agent;
mod guardrail;
mod model;
mod retrieval;
#[cfg(test)]
mod tests;
mod tool;

pub(crate) use active::tracer;
pub use agent::AgentSpan;
pub use guardrail::{GuardrailSpan, Verdict};
pub use model::{ModelSpan, Retry};
pub use retrieval::{Document, RetrievalSpan};
pub use tool::ToolSpan;

/// The methods that all spans have, given a field `span: ActiveSpan`.
macro_rules! common_span_methods {
    () => {
        /// Sets the session of this span and its descendants.
        pub fn session(mut self, id: impl Into<String>) -> Self {
            self.span.set_baggage($crate::scope::SESSION_ID, id.into());
            self
        }

        /// Sets the end user of this span and its descendants.
        pub fn user(mut self, id: impl Into<String>) -> Self {
            self.span.set_baggage($crate::scope::USER_ID, id.into());
            self
        }

        /// Adds an attribute of your own, to filter and group by. The content policy does not apply to it.
        pub fn attribute(self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
            self.span.set_json(key.into(), &value.into());
            self
        }

        /// Returns a scope in which new spans become children of this span.
        pub fn scope(&self) -> $crate::Scope {
            $crate::Scope(self.span.context().clone())
        }

        /// Returns a reference for scoring this span later, or `None` if tracing is not set up.
        pub fn reference(&self) -> Option<$crate::SpanRef> {
            self.scope().reference()
        }

        /// Attaches a score.
        pub fn score(&self, score: $crate::Score) {
            self.span.score(score);
        }

        /// Ends the span.
        pub fn end(mut self) {
            self.span.succeed();
        }

        /// Ends the span as failed. `error_type` is a short class, such as `timeout`, or an HTTP status, such as `429`.
        pub fn fail(mut self, error_type: &str, message: impl std::fmt::Display) {
            self.span.fail(error_type, &message);
        }
    };
}

/// `run`, for the spans that have `end_with(&impl Serialize)`.
macro_rules! run_method {
    () => {
        /// Runs `work` beneath this span, then ends it with the output or the error. For an output that can't be
        /// serialised, use [`scope`](Self::scope) and [`end`](Self::end).
        pub async fn run<T, E>(self, work: impl Future<Output = Result<T, E>>) -> Result<T, E>
        where
            T: serde::Serialize,
            E: std::fmt::Display,
        {
            let result = self.scope().run(work).await;
            match &result {
                Ok(output) => self.end_with(output),
                Err(error) => self.fail(std::any::type_name::<E>(), error),
            }
            result
        }
    };
}

use {common_span_methods, run_method};
