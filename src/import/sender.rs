//! Posts parcels as an exporter would, but with more patience.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use spanledger_collector::{Encoding, PROJECT_HEADER, Signal, encode_logs, encode_traces};
use spanledger_model::RawSpan;

use super::reader::Parcel;
use super::{ImportArguments, Report};

const PATIENCE: Duration = Duration::from_secs(300);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub struct Sender {
    client: reqwest::Client,
    server: String,
    report: Arc<Report>,
    /// Until then, a failure to connect means a wrong address and not a restart.
    has_answered: AtomicBool,
}

impl Sender {
    pub fn new(arguments: &ImportArguments, report: Arc<Report>) -> anyhow::Result<Self> {
        ensure!(
            matches!(arguments.url.scheme(), "http" | "https"),
            "--url must begin with http:// or https://"
        );
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(Encoding::Protobuf.content_type()));
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("zstd"));
        if let Some(project) = &arguments.project {
            headers.insert(PROJECT_HEADER, HeaderValue::from_bytes(project.as_str().as_bytes())?);
        }
        if let Some(key) = &arguments.key {
            let bearer = format!("Bearer {}", key.trim()).parse().context("--key is not an API key")?;
            headers.insert(header::AUTHORIZATION, bearer);
        }
        let client = reqwest::Client::builder()
            .default_headers(headers)
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(120))
            .build()?;
        let server = arguments
            .url
            .as_str()
            .trim_end_matches('/')
            .trim_end_matches(Signal::Traces.http_path())
            .to_owned();
        Ok(Self { client, server, report, has_answered: AtomicBool::new(false) })
    }

    /// Halves the parcel for as long as the server, or a proxy before it, finds it too large.
    pub async fn send(&self, parcel: Parcel) -> anyhow::Result<()> {
        let mut parts = vec![&parcel.records[..]];
        while let Some(records) = parts.pop() {
            let response = self.post(parcel.signal, records).await?;
            let status = response.status();
            let body = response.bytes().await.with_context(|| {
                format!("{} closed the connection before it finished answering", self.server)
            })?;
            let message =
                || tonic_types::Status::decode(&body[..]).map(|status| status.message).unwrap_or_default();
            match (status, records) {
                (StatusCode::OK, _) => self.count(parcel.signal, records.len() as u64, &body)?,
                (StatusCode::PAYLOAD_TOO_LARGE, [record]) => self.report.problem(&format!(
                    "span {} of trace {} is too large for the server",
                    record.span_id, record.trace_id
                )),
                (StatusCode::PAYLOAD_TOO_LARGE, _) => {
                    let (first, second) = records.split_at(records.len() / 2);
                    parts.extend([second, first]);
                }
                (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                    bail!("{} answered {status}; pass an ingest key with --key", self.server)
                }
                _ => bail!("{} answered {status}. {}", self.server, message()),
            }
        }
        Ok(())
    }

    fn count(&self, signal: Signal, sent: u64, answer: &[u8]) -> anyhow::Result<()> {
        let answer = ExportTraceServiceResponse::decode(answer)
            .with_context(|| format!("{} is not an OTLP server; check --url", self.server))?;
        let partial = answer.partial_success.unwrap_or_default();
        let rejected = u64::try_from(partial.rejected_spans).unwrap_or(0);
        if rejected > 0 {
            self.report.problem(&format!("the server rejected {rejected}: {}", partial.error_message));
        }
        let total = if signal == Signal::Logs { &self.report.log_records } else { &self.report.spans };
        total.fetch_add(sent.saturating_sub(rejected), Ordering::Relaxed);
        self.report.progress.set_message("");
        Ok(())
    }

    /// Returns the first answer that is not a request to try again.
    async fn post(&self, signal: Signal, records: &[RawSpan]) -> anyhow::Result<Response> {
        let encode = if signal == Signal::Logs { encode_logs } else { encode_traces };
        let body = bytes::Bytes::from(zstd::bulk::compress(&encode(records, Encoding::Protobuf), 1)?);
        let began = Instant::now();
        let mut backoff = Duration::from_millis(500);
        loop {
            let request =
                self.client.post(format!("{}{}", self.server, signal.http_path())).body(body.clone());
            let (cause, asked_pause) = match request.send().await {
                Ok(response) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    if !matches!(response.status().as_u16(), 408 | 429 | 502..=504) {
                        return Ok(response);
                    }
                    (response.status().to_string(), retry_after(&response))
                }
                Err(error) if self.has_answered.load(Ordering::Relaxed) => (error.to_string(), None),
                Err(error) => {
                    let advice =
                        format!("cannot reach {}; start `spanledger serve`, or pass --url", self.server);
                    return Err(error).context(advice);
                }
            };
            ensure!(began.elapsed() < PATIENCE, "gave up on {} after five minutes: {cause}", self.server);
            self.report.progress.set_message("(waiting for the server)");
            tokio::time::sleep(asked_pause.unwrap_or(backoff).min(MAX_BACKOFF)).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}
