//! What evals need of the rest of the server.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use spanledger_model::{Money, Project, RawSource, RawSpan, SpanId, Timestamp, TraceId, Usage, Value};

pub type Recorded<'a> = Pin<Box<dyn Future<Output = Result<(), String>> + Send + 'a>>;

pub trait Host: Send + Sync {
    /// Takes spans in as if an exporter had sent them.
    fn record(&self, project: Project, spans: Vec<RawSpan>) -> Recorded<'_>;

    /// What the ledger charges for such a call today.
    fn price(&self, provider: Option<&str>, model: &str, usage: Usage) -> Option<Money>;
}

/// The root of a new trace. Attributes without a value are left out.
pub(crate) fn own_span(
    name: &str,
    start: Timestamp,
    duration: Duration,
    texts: &[(&str, Option<&str>)],
    counts: &[(&str, Option<u64>)],
) -> RawSpan {
    let texts =
        texts.iter().filter_map(|(key, text)| Some((key.to_string(), Value::String((*text)?.to_owned()))));
    let counts =
        counts.iter().filter_map(|(key, count)| Some((key.to_string(), Value::Int((*count)? as i64))));
    RawSpan {
        source: Arc::new(RawSource { scope_name: "spanledger.evals".into(), ..RawSource::default() }),
        trace_id: TraceId(fastrand::u128(1..).to_be_bytes()),
        span_id: SpanId(fastrand::u64(1..).to_be_bytes()),
        name: name.to_owned(),
        start,
        end: start + duration,
        attributes: texts.chain(counts).collect(),
        ..RawSpan::default()
    }
}
