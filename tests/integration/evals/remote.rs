//! A local server that stands in for a model provider, a webhook or an app, and keeps what it was sent.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::Value;

#[derive(Clone)]
pub struct Received {
    pub at: Instant,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Default)]
struct Log {
    received: Vec<Received>,
    open: usize,
    most_open: usize,
}

pub struct Remote {
    pub url: String,
    log: Arc<Mutex<Log>>,
}

pub fn fault(status: u16, retry_after: &'static str) -> Response {
    (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)]).into_response()
}

impl Remote {
    /// `reply` is given the request and those before it, and says how long to wait and what to answer.
    pub async fn start(
        reply: impl Fn(&Received, &[Received]) -> (Duration, Response) + Clone + Send + Sync + 'static,
    ) -> Self {
        let log = Arc::new(Mutex::new(Log::default()));
        let shared = log.clone();
        let handle = async move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
            let request = Received { at: Instant::now(), path: uri.path().to_owned(), headers, body };
            let (delay, response) = {
                let mut log = shared.lock().unwrap();
                log.open += 1;
                log.most_open = log.most_open.max(log.open);
                let answer = reply(&request, &log.received);
                log.received.push(request);
                answer
            };
            tokio::time::sleep(delay).await;
            shared.lock().unwrap().open -= 1;
            response
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        Self { url, log }
    }

    pub fn received(&self) -> Vec<Received> {
        self.log.lock().unwrap().received.clone()
    }

    pub fn most_at_once(&self) -> usize {
        self.log.lock().unwrap().most_open
    }
}
