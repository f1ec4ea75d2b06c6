//! The answers that depend on a store or a gate in trouble. The integration tests cover the rest.

use std::sync::Mutex;

use axum::http::{Request, StatusCode};
use axum::response::Response;
use serde_json::json;
use spanledger_model::{RawSource, SpanId, Timestamp, TraceId, Value};
use tonic::codegen::Service;
use tonic_types::StatusExt;

use super::*;
use crate::{BoxFuture, Denied, encode_traces};

/// Stores a batch for each permit, and fails once closed.
struct Turnstile {
    permits: Semaphore,
    projects: Mutex<Vec<String>>,
}

impl Sink for Turnstile {
    fn store(&self, batch: Batch) -> BoxFuture<'_, Result<(), Unavailable>> {
        Box::pin(async move {
            self.permits.acquire().await.map_err(|_| Unavailable("internal detail".into()))?.forget();
            self.projects.lock().unwrap().push(batch.texts.project().to_string());
            Ok(())
        })
    }
}

struct Keys;

impl Gate for Keys {
    fn admit<'a>(&'a self, authorization: Option<&'a str>) -> BoxFuture<'a, Result<Option<Project>, Denied>> {
        Box::pin(std::future::ready(match authorization {
            None => Ok(None),
            Some("ingest") => Ok("keyed".parse().ok()),
            Some("read") => Err(Denied::Forbidden),
            Some("unchecked") => Err(Denied::Unavailable(Unavailable("away".into()))),
            Some(_) => Err(Denied::Unauthenticated),
        }))
    }
}

fn collector(permits: usize, max_wait_seconds: u16) -> (Collector, Arc<Turnstile>) {
    let sink = Arc::new(Turnstile { permits: Semaphore::new(permits), projects: Mutex::default() });
    let config = json!({"memory_budget_mib": 1, "max_wait_seconds": max_wait_seconds});
    (Collector::new(serde_json::from_value(config).unwrap(), sink.clone(), Arc::new(Keys)), sink)
}

fn request(padding: usize) -> Vec<u8> {
    let resource = vec![("spanledger.project".into(), Value::String("resource".into()))];
    let span = RawSpan {
        trace_id: TraceId([1; 16]),
        span_id: SpanId([1; 8]),
        start: Timestamp(1),
        ..RawSpan::default()
    };
    let spans = [
        RawSpan { source: Arc::new(RawSource { resource, ..RawSource::default() }), ..span.clone() },
        RawSpan { trace_state: "x".repeat(padding), ..span },
    ];
    encode_traces(&spans, Encoding::Protobuf)
}

async fn post(collector: Collector, headers: &[(&str, &str)], body: Vec<u8>) -> Response {
    let request = Request::post("/v1/traces").header(header::CONTENT_TYPE, "application/x-protobuf");
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, value.as_bytes()));
    collector.http_router().call(request.body(Body::from(body)).unwrap()).await.unwrap()
}

#[tokio::test]
async fn the_key_decides_the_project_then_the_header_then_the_resource() {
    let (collector, sink) = collector(9, 60);
    let headers = [("authorization", "ingest"), (PROJECT_HEADER, "客服")];
    for skipped in 0..3 {
        assert_eq!(post(collector.clone(), &headers[skipped..], request(0)).await.status(), StatusCode::OK);
    }
    assert_eq!(*sink.projects.lock().unwrap(), ["keyed", "客服", "default", "resource"]);
    assert_eq!(collector.counters().stored_spans, 6);
}

#[tokio::test]
async fn a_key_that_cannot_be_checked_is_not_called_wrong() {
    let (collector, sink) = collector(9, 60);
    for (key, status) in [("wrong", 401), ("read", 403), ("unchecked", 503)] {
        assert_eq!(post(collector.clone(), &[("authorization", key)], request(0)).await.status(), status);
    }
    assert!(sink.projects.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_store_that_is_away_asks_for_a_retry_on_both_transports() {
    let (collector, sink) = collector(0, 60);
    sink.permits.close();
    let response = post(collector.clone(), &[], request(0)).await;
    assert_eq!((response.status().as_u16(), response.headers()["retry-after"].as_bytes()), (503, &b"1"[..]));

    let message = request(0);
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let call = Request::post("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        .header(header::CONTENT_TYPE, "application/grpc");
    let response = collector.grpc_routes().call(call.body(Body::from(framed)).unwrap()).await.unwrap();
    let status = tonic::Status::from_header_map(response.headers()).unwrap();
    assert_eq!(status.code(), tonic::Code::Unavailable);
    assert_eq!(status.get_details_retry_info().unwrap().retry_delay, Some(Duration::from_secs(1)));
    assert!(!status.message().contains("internal detail"));
    assert_eq!(collector.counters().deferred_requests, 2);
}

#[tokio::test]
async fn a_stalled_store_holds_a_bounded_number_of_requests_and_all_memory_returns() {
    let (collector, sink) = collector(0, 1);
    let requests: Vec<_> =
        (0..30).map(|_| tokio::spawn(post(collector.clone(), &[], request(200_000)))).collect();
    // Each takes 400 kB of the 768 kB for work, so one fits and one overdraws.
    let all_others_deferred = async {
        while collector.counters().deferred_requests < 28 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(25), all_others_deferred).await.unwrap();
    sink.permits.add_permits(100);
    futures_util::future::join_all(requests).await;
    let counters = collector.counters();
    assert_eq!(counters.accepted_requests + counters.deferred_requests, 30);
    assert_eq!((counters.stored_spans, counters.reserved_bytes), (2 * counters.accepted_requests, 0));
}

#[tokio::test]
async fn a_burst_beyond_the_budget_waits_its_turn() {
    let (collector, _) = collector(100, 60);
    let burst = (0..20).map(|_| post(collector.clone(), &[], request(500_000)));
    assert!(
        futures_util::future::join_all(burst)
            .await
            .iter()
            .all(|response| response.status() == StatusCode::OK)
    );
}
