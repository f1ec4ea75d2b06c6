//! Talks to a server as one project.

use std::process::Command;
use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;

use super::{SpanBuilder, request};

/// It ends a test that hangs. A slow, busy machine takes minutes to settle a whole history again.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn http_client() -> reqwest::Client {
    #[allow(deprecated, reason = "the same provider as the server's")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // No root certificates, which are slow to load, and no proxy: every request goes to loopback.
    reqwest::Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

/// Polls until `check` gives a value.
pub async fn eventually<T>(what: &str, check: impl AsyncFn() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub grpc_url: String,
    pub project: String,
    pub key: Option<String>,
}

impl Client {
    /// Names the project in both ways, so it serves for ingest, the API and pages.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = http_client().request(method, format!("{}{path}", self.url));
        let request = request
            .query(&[("project", &self.project)])
            .header("x-spanledger-project", self.project.as_bytes());
        self.key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Sends JSON, again after a 503.
    pub async fn attempt(&self, method: Method, path: &str, body: &Value) -> (u16, Value) {
        let response = eventually("the server to take a request", async || {
            let response = self.request(method.clone(), path).json(body).send().await.unwrap();
            Some(response).filter(|response| response.status() != StatusCode::SERVICE_UNAVAILABLE)
        })
        .await;
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    /// Expects a success.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        let (status, answer) = self.attempt(method, path, body).await;
        assert!((200..300).contains(&status), "{path}: {status} {answer}");
        answer
    }

    pub async fn post(&self, path: &str, body: &Value) -> Value {
        self.call(Method::POST, path, body).await
    }

    /// A command of the binary that talks to this server.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(super::BINARY);
        command.args(arguments).args(["--url", &self.url, "--project", &self.project]);
        command.envs(self.key.iter().map(|key| ("SPANLEDGER_API_KEY", key)));
        command
    }

    /// Sends an OTLP body as an exporter does: again after a 503.
    pub async fn export(&self, path: &str, content_type: &str, body: Vec<u8>) -> Response {
        eventually("the server to take a request", async || {
            let request =
                self.request(Method::POST, path).header("content-type", content_type).body(body.clone());
            Some(request.send().await.unwrap())
                .filter(|response| response.status() != StatusCode::SERVICE_UNAVAILABLE)
        })
        .await
    }

    /// Sends the spans in one request, and returns once it is acknowledged.
    pub async fn send(&self, spans: &[SpanBuilder]) {
        let response =
            self.export("/v1/traces", "application/json", request(spans).to_string().into_bytes()).await;
        assert_eq!(response.status(), StatusCode::OK, "{}", response.text().await.unwrap());
    }

    pub async fn settled(&self) {
        eventually("the ledger to settle", async || {
            let response = self.request(Method::GET, "/api/v1/status").send().await.unwrap();
            (response.json::<Value>().await.unwrap()["settled"] == true).then_some(())
        })
        .await;
    }

    /// After a change of prices or dialects.
    pub async fn history_updated(&self) {
        let is_done = async || {
            self.metric("spanledger_history_remaining_items").await
                + self.metric("spanledger_settle_backlog_traces").await
                == 0.0
        };
        eventually("history to be updated", async || is_done().await.then_some(())).await;
        self.settled().await;
    }

    /// `series` is the name with its labels.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    }

    /// Waits for the ledger to settle, and expects 200.
    pub async fn get(&self, path: &str) -> Value {
        self.settled().await;
        let response = self.request(Method::GET, path).send().await.unwrap();
        assert_eq!(response.status(), StatusCode::OK, "{path}: {}", response.text().await.unwrap());
        response.json().await.unwrap()
    }

    pub async fn trace(&self, number: u128) -> Value {
        self.get(&format!("/api/v1/traces/{}", super::trace_id(number))).await
    }

    pub async fn session(&self, session_id: &str) -> Value {
        self.get(&format!("/api/v1/sessions/{session_id}")).await
    }
}
