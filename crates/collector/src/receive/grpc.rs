//! OTLP over gRPC.
//!
//! A generated service would buffer and inflate each message on an async thread, outside the memory budget. A unary
//! call is one prefixed message, so we unframe it here and share the whole path with HTTP.

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http_body_util::BodyExt;
use tonic::Status;
use tonic::service::Routes;
use tonic_types::{ErrorDetails, StatusExt};

use super::{Collector, Compression, Envelope, ExportError, reply};
use crate::{Encoding, Signal};

/// A flag for compression, and the length.
pub(super) const PREFIX_BYTES: usize = 5;

const SERVICES: [(Signal, &str); 3] = [
    (Signal::Traces, "trace.v1.TraceService"),
    (Signal::Logs, "logs.v1.LogsService"),
    (Signal::Metrics, "metrics.v1.MetricsService"),
];

pub(super) fn routes(collector: &Collector) -> Routes {
    let mut router = Routes::default().into_axum_router();
    for (signal, service) in SERVICES {
        let handler = post(move |State(collector), headers, body| export(collector, signal, headers, body));
        let path = format!("/opentelemetry.proto.collector.{service}/Export");
        router = router.route(&path, handler.with_state(collector.clone()));
    }
    router.into()
}

async fn export(collector: Collector, signal: Signal, headers: HeaderMap, body: Body) -> Response {
    let mut response = match collector.receive(envelope(signal, &headers), &headers, body).await {
        Ok(decoded) => success(&reply::success(&decoded, signal, Encoding::Protobuf)),
        Err(refusal) => failure(&refusal).into_http(),
    };
    let accepted = HeaderValue::from_static(Compression::ACCEPTED);
    response.headers_mut().insert(HeaderName::from_static("grpc-accept-encoding"), accepted);
    response
}

fn envelope(signal: Signal, headers: &HeaderMap) -> Result<Envelope, ExportError> {
    if !headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
    {
        return Err(ExportError::Unsupported(
            "this port accepts only gRPC; the Content-Type must be application/grpc",
        ));
    }
    let compression = Compression::named(headers.get("grpc-encoding"))?;
    Ok(Envelope { signal, encoding: Encoding::Protobuf, compression, is_grpc: true })
}

/// The one message of a call. Its prefix says whether it uses the call's compression.
pub(super) fn unframe(body: &[u8], compression: Compression) -> Result<(&[u8], Compression), ExportError> {
    match body.split_first_chunk::<PREFIX_BYTES>() {
        Some(([flag @ (0 | 1), length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len() =>
        {
            Ok((message, if *flag == 1 { compression } else { Compression::None }))
        }
        _ => Err(ExportError::Invalid("the request must contain exactly one complete gRPC message".into())),
    }
}

fn success(message: &[u8]) -> Response {
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    // A stream has no known length, so the answer gets no Content-Length, which gRPC does not use.
    let data = Body::from_stream(futures_util::stream::iter([Ok::<_, axum::Error>(framed)]));
    let body = Body::new(data.with_trailers(std::future::ready(Some(Ok(trailers)))));
    ([(header::CONTENT_TYPE, "application/grpc")], body).into_response()
}

fn failure(refusal: &ExportError) -> Status {
    let (code, message) = (refusal.statuses().1, refusal.to_string());
    match refusal.retry_after() {
        Some(delay) => Status::with_error_details(code, message, ErrorDetails::with_retry_info(Some(delay))),
        None => Status::new(code, message),
    }
}
