//! `/metrics`, in Prometheus's text format. Labels come from fixed sets, and none names a project.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use prometheus::{
    Gauge, HistogramVec, IntCounterVec, Registry, TextEncoder, register_histogram_vec,
    register_int_counter_vec,
};
use spanledger_collector::Collector;
use spanledger_model::Timestamp;
use spanledger_store::{Leadership, Store};

/// A scrape must not hang on a frozen engine.
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
const VALID: &str = "the name and the labels are constants";

static REQUEST_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    register_histogram_vec!(
        "spanledger_http_request_seconds",
        "How long requests took until their answer began.",
        &["route"]
    )
    .expect(VALID)
});

static REQUEST_ERRORS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "spanledger_http_errors_total",
        "Requests that were answered with an error.",
        &["route", "status"]
    )
    .expect(VALID)
});

pub async fn observe(request: Request, next: Next) -> Response {
    let (path, began) = (request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let response = next.run(request).await;
    let (route, status) = (path.as_ref().map_or("other", MatchedPath::as_str), response.status());
    REQUEST_SECONDS.with_label_values(&[route]).observe(began.elapsed().as_secs_f64());
    if status.is_client_error() || status.is_server_error() {
        REQUEST_ERRORS.with_label_values(&[route, status.as_str()]).inc();
    }
    response
}

pub fn router(collector: Collector, store: Store, leadership: Leadership) -> prometheus::Result<Router> {
    for metric in collector.metrics() {
        prometheus::register(metric)?;
    }
    let scrape = async move || {
        let text = render(&collector, &store, &leadership).await.map_err(spanledger_api::ApiError::internal);
        text.map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
    };
    Ok(Router::new().route("/metrics", get(scrape)))
}

async fn render(collector: &Collector, store: &Store, leadership: &Leadership) -> prometheus::Result<String> {
    // Made for each scrape, so that a figure which the database did not give is absent.
    let gauges = Registry::new();
    let put = |name: &str, help: &str, value: f64| {
        let gauge = Gauge::new(format!("spanledger_{name}"), help)?;
        gauge.set(value);
        gauges.register(Box::new(gauge))
    };
    put(
        "ingest_reserved_bytes",
        "The part of the ingest memory budget that is in use.",
        collector.counters().reserved_bytes as f64,
    )?;
    put(
        "leader",
        "Whether this server grades, alerts and applies retention.",
        leadership.is_leader().into(),
    )?;
    let slots = leadership.tenure().map_or(0, |tenure| tenure.share.slots());
    put("settle_slots", "How many of the 64 slots of projects this server settles.", slots.into())?;

    let asked = async {
        tokio::try_join!(store.changes.state(), store.history.rework(), store.removal.unfinished_erasures())
    };
    let answer = tokio::time::timeout(QUERY_TIMEOUT, asked).await.ok().and_then(Result::ok);
    put("database_up", "Whether the database answered this scrape.", answer.is_some().into())?;
    if let Some((queue, rework, erasures)) = answer {
        let lag = queue.oldest_waiting.map_or(0.0, |queued| Timestamp::now().since(queued).as_secs_f64());
        put("settle_lag_seconds", "How long the oldest unsettled new spans have waited.", lag)?;
        put("settle_backlog_traces", "Traces that wait behind new traffic.", queue.backlog_traces as f64)?;
        put("settle_set_aside_traces", "Traces that cannot be settled.", queue.set_aside_traces as f64)?;
        put("erasures_unfinished", "Erasures whose data has not left the disk yet.", erasures.len() as f64)?;
        let remaining: u64 = rework.iter().map(|(_, rework)| rework.total.saturating_sub(rework.done)).sum();
        put("history_remaining_items", "Calls to settle again, and spans to read again.", remaining as f64)?;
    }
    TextEncoder::new().encode_to_string(&[prometheus::gather(), gauges.gather()].concat())
}
