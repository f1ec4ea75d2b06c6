//! Posts parcels as an exporter would, but with more patience.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use spanledger_collector::{
    Encoding, NOT_STORED_HEADER, PROJECT_HEADER, Signal, TranscriptSpan, encode_logs, encode_traces,
};
use spanledger_model::RawSpan;

use super::parcel::Parcel;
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
        let mut parts = vec![parcel];
        while let Some(part) = parts.pop() {
            let is_taken = match &part {
                Parcel::Otlp(signal, records) => self.offer(*signal, records).await?,
                Parcel::Transcript(spans) => {
                    self.offer(Signal::Traces, &TranscriptSpan::to_otlp(spans)).await?
                }
            };
            if !is_taken {
                parts.extend(self.smaller_parts(part));
            }
        }
        Ok(())
    }

    /// The server answers once it has caught up, or after two seconds. Any other answer only costs speed.
    pub async fn wait_for_the_ledger(&self) {
        let _ = self.client.get(format!("{}/api/v1/status", self.server)).send().await;
    }

    /// The last is to be sent first.
    fn smaller_parts(&self, parcel: Parcel) -> Vec<Parcel> {
        match parcel {
            Parcel::Otlp(_, records) if records.len() == 1 => {
                let RawSpan { span_id, trace_id, .. } = records[0];
                self.report
                    .problem(&format!("span {span_id} of trace {trace_id} is too large for the server"));
                Vec::new()
            }
            Parcel::Otlp(signal, mut records) => {
                vec![
                    Parcel::Otlp(signal, records.split_off(records.len() / 2)),
                    Parcel::Otlp(signal, records),
                ]
            }
            Parcel::Transcript(spans) if spans.len() == 1 => {
                if spans[0].is_call() {
                    self.report.problem(&format!(
                        "the prompt of span {} is too large for the server",
                        spans[0].id()
                    ));
                }
                vec![Parcel::Otlp(Signal::Traces, vec![spans[0].without_prompt()])]
            }
            Parcel::Transcript(mut spans) => {
                vec![Parcel::Transcript(spans.split_off(spans.len() / 2)), Parcel::Transcript(spans)]
            }
        }
    }

    /// Returns false if the request is too large.
    async fn offer(&self, signal: Signal, records: &[RawSpan]) -> anyhow::Result<bool> {
        let response = self.post(signal, records).await?;
        let status = response.status();
        let not_stored =
            response.headers().get(NOT_STORED_HEADER).and_then(|count| count.to_str().ok()?.parse().ok());
        let body = response
            .bytes()
            .await
            .with_context(|| format!("{} closed the connection before it finished answering", self.server))?;
        match status {
            StatusCode::OK => self.count(signal, records.len() as u64, not_stored.unwrap_or(0), &body)?,
            StatusCode::PAYLOAD_TOO_LARGE => return Ok(false),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                bail!("{} answered {status}; pass an ingest key with --key", self.server)
            }
            _ => {
                let message =
                    tonic_types::Status::decode(&body[..]).map(|status| status.message).unwrap_or_default();
                bail!("{} answered {status}. {message}", self.server)
            }
        }
        Ok(true)
    }

    fn count(&self, signal: Signal, sent: u64, not_stored: u64, answer: &[u8]) -> anyhow::Result<()> {
        let answer = ExportTraceServiceResponse::decode(answer)
            .with_context(|| format!("{} is not an OTLP server; check --url", self.server))?;
        let partial = answer.partial_success.unwrap_or_default();
        let rejected = u64::try_from(partial.rejected_spans).unwrap_or(0);
        if rejected > 0 {
            self.report.problem(&format!("the server rejected {rejected}: {}", partial.error_message));
        }
        let total = if signal == Signal::Logs { &self.report.log_records } else { &self.report.spans };
        total.fetch_add(sent.saturating_sub(rejected).saturating_sub(not_stored), Ordering::Relaxed);
        self.report.not_stored.fetch_add(not_stored, Ordering::Relaxed);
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
