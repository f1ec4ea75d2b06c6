//! The path of a request: admit, read, inflate, decode, redact, normalise, store, answer.
//!
//! A success means that the sink has the data. Whatever may pass is refused in a way that exporters retry. Memory is
//! reserved before it is used and held until the sink is done, even if the client has left, and CPU work runs on
//! blocking threads, one per core at most.

mod body;
mod budget;
mod grpc;
mod http;
mod metrics;
mod refusal;
mod reply;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, header};
use spanledger_model::{Batch, Project, RawSpan};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::body::{Compression, Received};
use self::budget::{Budget, Reservation};
pub use self::metrics::Counters;
use self::metrics::Tally;
use self::refusal::ExportError;
use crate::otlp::decode;
use crate::privacy::{Redactor, strip_content};
use crate::{
    CollectorConfig, Decoded, Encoding, Gate, Signal, Sink, TokenCache, Unavailable, normalise, project_of,
};

pub const PROJECT_HEADER: &str = "x-spanledger-project";
/// In an answer: how many log records were not about LLMs. As `partial_success`, exporters would log it as an error.
pub const NOT_STORED_HEADER: &str = "x-spanledger-not-stored";
/// The database writes and syncs a set of files for each day.
pub const MAX_DAYS_PER_REQUEST: usize = 400;
const STORE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Collector(Arc<CollectorState>);

struct CollectorState {
    config: CollectorConfig,
    sink: Arc<dyn Sink>,
    gate: Arc<dyn Gate>,
    redactor: Redactor,
    tokens: TokenCache,
    /// Bodies and decoded requests have separate budgets, so that waiting bodies never starve the work that frees them.
    body_memory: Budget,
    work_memory: Budget,
    cores: Arc<Semaphore>,
    tally: Tally,
}

/// What a transport has learnt from a request's headers.
#[derive(Clone, Copy)]
struct Envelope {
    signal: Signal,
    encoding: Encoding,
    compression: Compression,
    is_grpc: bool,
}

impl Collector {
    pub fn new(config: CollectorConfig, sink: Arc<dyn Sink>, gate: Arc<dyn Gate>) -> Self {
        let quarter = config.memory_budget_mib.get() as usize * (1 << 18);
        Self(Arc::new(CollectorState {
            sink,
            gate,
            redactor: Redactor::new(&config.redaction),
            tokens: TokenCache::default(),
            body_memory: Budget::new(quarter, config.max_wait()),
            work_memory: Budget::new(3 * quarter, config.max_wait()),
            cores: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))),
            tally: Tally::default(),
            config,
        }))
    }

    /// `POST /v1/traces`, `/v1/logs` and `/v1/metrics`, also under Langfuse's `/api/public/otel`.
    pub fn http_router(&self) -> axum::Router {
        http::router(self)
    }

    pub fn grpc_routes(&self) -> tonic::service::Routes {
        grpc::routes(self)
    }

    /// To be registered once.
    pub fn metrics(&self) -> Vec<Box<dyn prometheus::core::Collector>> {
        self.0.tally.metrics()
    }

    pub fn counters(&self) -> Counters {
        self.0.tally.read(self.0.body_memory.held() + self.0.work_memory.held())
    }

    /// Until `pause` ends, new requests are decoded and stored one at a time.
    pub async fn hold_back_during(&self, pause: impl Future<Output = ()>) {
        self.0.work_memory.withhold_during(pause).await;
    }

    pub fn keeps_content(&self, project: &Project) -> bool {
        self.0.keeps_content(project)
    }

    /// For `spanledger_ingest_dropped_total`.
    pub fn count_dropped(&self, reason: &'static str, items: u64) {
        self.0.tally.count_dropped(reason, items);
    }

    /// Redacts, normalises and stores spans or log records from within this process.
    pub async fn ingest(&self, project: Project, spans: Vec<RawSpan>) -> Result<(), Unavailable> {
        let core = self.0.cores.acquire().await;
        let shared = Arc::clone(&self.0);
        let batch = spanledger_cpu::compute(move || shared.prepare(project, spans)).await;
        drop(core);
        self.0.store(batch.map_err(|error| Unavailable(error.to_string()))?).await
    }

    /// The result holds no spans: only what was rejected, and why.
    async fn receive(
        &self,
        envelope: Result<Envelope, ExportError>,
        headers: &HeaderMap,
        mut body: Body,
    ) -> Result<Decoded, ExportError> {
        let result = self.try_receive(envelope, headers, &mut body).await;
        self.0.tally.count_request(&result);
        if let Err(refusal) = &result {
            refusal.log();
            body::discard(body).await;
        }
        result
    }

    async fn try_receive(
        &self,
        envelope: Result<Envelope, ExportError>,
        headers: &HeaderMap,
        body: &mut Body,
    ) -> Result<Decoded, ExportError> {
        let project = self.0.admit(headers).await?;
        let envelope = envelope?;
        let received = body::read(body, envelope, &self.0.config, &self.0.body_memory).await?;
        self.0.tally.received_bytes.inc_by(received.bytes.len() as u64);
        self.0.tally.count_dropped("metrics_request", (envelope.signal == Signal::Metrics).into());
        let work = tokio::spawn(Arc::clone(&self.0).process(project, envelope, received));
        let finished = timeout(STORE_TIMEOUT, work).await;
        let outcome =
            finished.map_err(|_| Unavailable("storing the data timed out after 30 seconds".into()))?;
        outcome.map_err(spanledger_cpu::TaskFailed::from)?
    }
}

impl CollectorState {
    /// The project that the key or the header names.
    async fn admit(&self, headers: &HeaderMap) -> Result<Option<Project>, ExportError> {
        let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        if let Some(project) = self.gate.admit(text(header::AUTHORIZATION.as_str()).as_deref()).await? {
            return Ok(Some(project));
        }
        let named = text(PROJECT_HEADER).filter(|name| !name.is_empty()).map(|name| name.parse());
        named.transpose().map_err(|error| ExportError::Invalid(format!("{PROJECT_HEADER}: {error}")))
    }

    async fn process(
        self: Arc<Self>,
        project: Option<Project>,
        envelope: Envelope,
        received: Received,
    ) -> Result<Decoded, ExportError> {
        let core =
            timeout(self.config.max_wait(), self.cores.acquire()).await.map_err(|_| ExportError::Busy)?;
        let shared = Arc::clone(&self);
        let (decoded, batches, _memory) = spanledger_cpu::compute(move || {
            let mut memory = shared.work_memory.reservation();
            let mut decoded = shared.unpack(envelope, received, &mut memory)?;
            let days: BTreeSet<u16> = decoded.spans.iter().map(|span| span.start.day()).collect();
            if days.len() > MAX_DAYS_PER_REQUEST {
                return Err(ExportError::TooManyDays(days.len()));
            }
            let received = decoded.spans.len();
            let batches: Vec<Batch> = take_by_project(project, &mut decoded)
                .into_iter()
                .map(|(project, spans)| shared.prepare(project, spans))
                .collect();
            decoded.not_stored = received - batches.iter().map(|batch| batch.records.len()).sum::<usize>();
            Ok::<_, ExportError>((decoded, batches, memory))
        })
        .await??;
        drop(core);
        let results =
            futures_util::future::join_all(batches.into_iter().map(|batch| self.store(batch))).await;
        results.into_iter().collect::<Result<(), _>>()?;
        Ok(decoded)
    }

    /// Blocks.
    fn unpack(
        &self,
        envelope: Envelope,
        received: Received,
        memory: &mut Reservation,
    ) -> Result<Decoded, ExportError> {
        let runtime = Handle::current();
        let mut reserve = |bytes| runtime.block_on(memory.grow(bytes));
        // What is reserved for the payload goes on to cover the copies that normalising and storing make.
        let payload = body::inflate(&received.bytes, envelope, &self.config, &mut reserve)?;
        Ok(decode(&payload, envelope.encoding, envelope.signal, &mut reserve)?)
    }

    fn keeps_content(&self, project: &Project) -> bool {
        !self.config.projects_without_content.contains(project)
    }

    fn prepare(&self, project: Project, mut spans: Vec<RawSpan>) -> Batch {
        let keeps_content = self.keeps_content(&project);
        let redactions = self.redactor.redact(&project, &mut spans);
        let received = spans.len();
        let mut batch = normalise(project, spans, &self.tokens);
        redactions.restore_token_counts(&mut batch);
        self.tally.redacted_values.inc_by(redactions.distinct_values() as u64);
        self.tally.count_dropped("log_record_not_about_llms", (received - batch.records.len()) as u64);
        if !keeps_content {
            strip_content(&mut batch);
        }
        batch
    }

    async fn store(&self, batch: Batch) -> Result<(), Unavailable> {
        let log_records = batch.records.iter().filter(|record| record.raw.log_body.is_some()).count();
        let spans = batch.records.len() - log_records;
        if !batch.records.is_empty() {
            self.sink.store(batch).await?;
        }
        self.tally.stored_spans.inc_by(spans as u64);
        self.tally.stored_log_records.inc_by(log_records as u64);
        Ok(())
    }
}

fn take_by_project(chosen: Option<Project>, decoded: &mut Decoded) -> BTreeMap<Project, Vec<RawSpan>> {
    let spans = std::mem::take(&mut decoded.spans);
    if let Some(project) = chosen {
        return BTreeMap::from([(project, spans)]);
    }
    let mut projects: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for span in spans {
        let project =
            project_of(&span.source).map_or(Ok(Project::default()), str::parse).unwrap_or_else(|error| {
                decoded
                    .warn(&format!("a resource's data was stored in the default project, because {error}"));
                Project::default()
            });
        projects.entry(project).or_default().push(span);
    }
    projects
}
