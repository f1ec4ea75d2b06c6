//! Session and user live in W3C baggage, so an app's own propagator carries them as well as [`Scope::headers`] does.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::baggage::{Baggage, BaggageExt};
use opentelemetry::context::FutureExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::task::JoinHandle;

use crate::{Content, SpanRef};

pub(crate) const SESSION_ID: &str = "session.id";
pub(crate) const USER_ID: &str = "user.id";

const BAGGAGE_ESCAPES: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'%').add(b'+').add(b',').add(b';').add(b'=').add(b'\\');

/// What a new span inherits: its parent, session, user and content policy.
///
/// A span takes the scope that is current when it is started, so start it inside the future that you run.
///
/// ```
/// use spanledger_sdk::{Scope, ToolSpan};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let headers = Scope::current().session("chat-7").user("user-42").headers();
///
/// // In the service that receives those headers:
/// Scope::from_headers(headers).run(async { ToolSpan::start("lookup").end() }).await;
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a scope applies only to what it runs"]
pub struct Scope(pub(crate) Context);

impl Scope {
    /// Returns the current scope.
    pub fn current() -> Self {
        Self(Context::current())
    }

    /// Continues a caller's trace, session and user from its W3C `traceparent`, `tracestate` and `baggage` headers.
    /// Other and malformed headers are ignored. A `&http::HeaderMap` can be passed directly.
    ///
    /// The caller chooses these values, so on a public endpoint set [`user`](Self::user) yourself.
    pub fn from_headers(headers: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Self {
        let mut carrier = HashMap::<String, String>::new();
        for (name, value) in headers {
            let Ok(value) = str::from_utf8(value.as_ref()) else { continue };
            // A list header may come in several lines.
            let joined = carrier.entry(name.as_ref().to_ascii_lowercase()).or_default();
            joined.extend([if joined.is_empty() { "" } else { "," }, value]);
        }
        let context = TraceContextPropagator::new().extract(&carrier);
        Self(BaggagePropagator::new().extract_with_context(&context, &carrier))
    }

    /// The W3C headers that carry this scope to another service, or into an MCP request's `_meta`.
    /// The content policy is not propagated.
    pub fn headers(&self) -> Vec<(String, String)> {
        let mut carrier = HashMap::<String, String>::new();
        TraceContextPropagator::new().inject_context(&self.0, &mut carrier);
        // `BaggagePropagator` leaves `%` unescaped, which would change an id that holds one.
        let entries = self.0.baggage().iter().map(|(key, (value, metadata))| {
            let separator = if metadata.as_str().is_empty() { "" } else { ";" };
            format!("{key}={}{separator}{metadata}", utf8_percent_encode(value.as_str(), BAGGAGE_ESCAPES))
        });
        carrier.insert("baggage".into(), entries.collect::<Vec<_>>().join(","));
        carrier.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Sets the session: the conversation that the spans belong to.
    pub fn session(self, id: impl Into<String>) -> Self {
        Self(with_baggage_entry(&self.0, SESSION_ID, id.into()))
    }

    /// Sets the end user.
    pub fn user(self, id: impl Into<String>) -> Self {
        Self(with_baggage_entry(&self.0, USER_ID, id.into()))
    }

    /// Overrides the process's content policy, say for a customer who has opted out.
    pub fn content(self, policy: Content) -> Self {
        Self(self.0.with_value(policy))
    }

    /// Makes this scope current whenever `future` is polled, on any runtime.
    pub fn run<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        future.with_context(self.0.clone())
    }

    /// Makes this scope current while `work` runs: for synchronous code and other threads.
    pub fn run_sync<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.0.clone().attach();
        work()
    }

    /// Returns the span that would be the parent of new spans, if there is one.
    pub fn reference(&self) -> Option<SpanRef> {
        SpanRef::new(self.0.span().span_context())
    }
}

/// `tokio::spawn`, with the task in the current [`Scope`]. A task started by `tokio::spawn` itself inherits nothing.
///
/// # Panics
///
/// Outside a Tokio runtime, as `tokio::spawn` does.
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    tokio::spawn(Scope::current().run(future))
}

pub(crate) fn with_baggage_entry(context: &Context, key: &'static str, value: String) -> Context {
    let mut baggage: Baggage =
        context.baggage().iter().map(|(key, entry)| (key.clone(), entry.clone())).collect();
    baggage.insert(key, value);
    context.with_baggage(baggage)
}
