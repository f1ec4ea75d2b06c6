//! OTLP over HTTP.

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::{Collector, Compression, Envelope, ExportError, reply};
use crate::{Encoding, Signal};

/// Langfuse's SDKs put this between the host and the signal's path.
const LANGFUSE_PREFIX: &str = "/api/public/otel";

const SIGNALS: [Signal; 3] = [Signal::Traces, Signal::Logs, Signal::Metrics];

impl Collector {
    /// Whether it is a route of [`Self::http_router`].
    pub fn serves_path(path: &str) -> bool {
        SIGNALS.iter().any(|signal| signal.http_path() == path.strip_prefix(LANGFUSE_PREFIX).unwrap_or(path))
    }
}

pub(super) fn router(collector: &Collector) -> Router {
    let mut router = Router::new();
    for signal in SIGNALS {
        let handler = post(move |State(collector), headers, body| export(collector, signal, headers, body));
        let path = signal.http_path();
        router = router.route(path, handler.clone()).route(&format!("{LANGFUSE_PREFIX}{path}"), handler);
    }
    router.with_state(collector.clone())
}

async fn export(collector: Collector, signal: Signal, headers: HeaderMap, body: Body) -> Response {
    let encoding = encoding_of(&headers);
    let envelope = encoding
        .ok_or(ExportError::Unsupported(
            "the Content-Type must be application/x-protobuf or application/json",
        ))
        .and_then(|encoding| {
            let compression = Compression::named(headers.get(header::CONTENT_ENCODING))?;
            Ok(Envelope { signal, encoding, compression, is_grpc: false })
        });
    let encoding = encoding.unwrap_or(Encoding::Json);
    let content_type = [(header::CONTENT_TYPE, encoding.content_type())];
    match collector.receive(envelope, &headers, body).await {
        Ok(decoded) => {
            let not_stored = (decoded.not_stored > 0)
                .then(|| [(super::NOT_STORED_HEADER, HeaderValue::from(decoded.not_stored))]);
            (content_type, not_stored, reply::success(&decoded, signal, encoding)).into_response()
        }
        Err(refusal) => {
            (refusal.statuses().0, advice(&refusal), content_type, reply::failure(&refusal, encoding))
                .into_response()
        }
    }
}

/// A web page can post `text/plain` to any server unasked, so that type must stay refused.
fn encoding_of(headers: &HeaderMap) -> Option<Encoding> {
    let media_type = headers.get(header::CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
    match media_type.trim().to_ascii_lowercase().as_str() {
        "application/x-protobuf" | "application/protobuf" => Some(Encoding::Protobuf),
        "application/json" => Some(Encoding::Json),
        _ => None,
    }
}

fn advice(refusal: &ExportError) -> HeaderMap {
    let advice = match refusal {
        ExportError::Unauthenticated => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        ExportError::Unsupported(_) => {
            Some((header::ACCEPT_ENCODING, HeaderValue::from_static(Compression::ACCEPTED)))
        }
        _ => refusal.retry_after().map(|delay| (header::RETRY_AFTER, delay.as_secs().into())),
    };
    advice.into_iter().collect()
}
