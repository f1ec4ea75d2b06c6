//! `/metrics`, in Prometheus's text format. No metric has labels, so their number is fixed and none names a project.

use std::fmt::Write;
use std::time::Duration;

use axum::Router;
use axum::http::header;
use axum::routing::get;
use spanledger_collector::Collector;
use spanledger_model::Timestamp;
use spanledger_store::{Leadership, Store};

/// A scrape must not hang on a frozen engine.
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);

pub fn router(collector: Collector, store: Store, leadership: Leadership) -> Router {
    let scrape = async move || {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], render(&collector, &store, &leadership).await)
    };
    Router::new().route("/metrics", get(scrape))
}

async fn render(collector: &Collector, store: &Store, leadership: &Leadership) -> String {
    let mut text = String::new();
    let mut put = |name: &str, help: &str, value: f64| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(
            text,
            "# HELP spanledger_{name} {help}\n# TYPE spanledger_{name} {kind}\nspanledger_{name} {value}"
        );
    };
    let counters = collector.counters();
    for (name, help, value) in [
        (
            "ingest_accepted_requests_total",
            "OTLP requests that were acknowledged.",
            counters.accepted_requests,
        ),
        (
            "ingest_deferred_requests_total",
            "OTLP requests that were refused with a retryable status.",
            counters.deferred_requests,
        ),
        (
            "ingest_refused_requests_total",
            "OTLP requests that were refused permanently.",
            counters.refused_requests,
        ),
        ("ingest_received_bytes_total", "Bytes of OTLP, as sent.", counters.received_bytes),
        ("ingest_stored_spans_total", "Spans that were stored.", counters.stored_spans),
        ("ingest_stored_log_records_total", "Log records that were stored.", counters.stored_log_records),
        (
            "ingest_rejected_spans_total",
            "Spans that were left out of acknowledged requests.",
            counters.rejected_spans,
        ),
        ("ingest_redacted_values_total", "Values in which something was redacted.", counters.redacted_values),
        (
            "ingest_reserved_bytes",
            "The part of the ingest memory budget that is in use.",
            counters.reserved_bytes,
        ),
        ("leader", "Whether this server runs the background work.", leadership.is_leader().into()),
    ] {
        put(name, help, value as f64);
    }
    let oldest =
        tokio::time::timeout(QUERY_TIMEOUT, store.changes.oldest_waiting()).await.ok().and_then(Result::ok);
    put("database_up", "Whether the database answered this scrape.", u8::from(oldest.is_some()).into());
    if let Some(oldest) = oldest {
        let lag = oldest.map_or(0.0, |queued| Timestamp::now().since(queued).as_secs_f64());
        put("settle_lag_seconds", "How long the oldest unsettled spans have waited.", lag);
    }
    text
}
