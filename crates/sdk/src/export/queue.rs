//! Every span that reaches the queue is counted once: as queued, then as exported or dropped. The lock is never held
//! during I/O, so an app thread never waits for the server.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use opentelemetry::{Array, Context, KeyValue, Value};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};
use tokio::sync::Notify;
use tracing::subscriber::NoSubscriber;

pub(super) const MAX_QUEUE_BYTES: usize = 64 << 20;
/// Above this, new spans lose their content, so that an outage costs text before it costs usage.
const CONTENT_QUEUE_BYTES: usize = 48 << 20;
pub(super) const MAX_SPAN_BYTES: usize = 16 << 20;
/// What a trimmed span keeps of each attribute, at most.
const SMALL_ATTRIBUTE_BYTES: usize = 2 << 10;
/// Under the 4 MiB that gRPC servers take by default. A larger span goes alone.
const BATCH_BYTES: usize = 3 << 20;
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

/// Export counters for the spans that have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Spans that are waiting in the queue or being sent.
    pub queued: u64,
    /// Spans that the server acknowledged.
    pub exported: u64,
    /// Spans that were lost because the queue was full, the export failed or the shutdown timed out.
    pub dropped: u64,
    /// Spans that lost their large attributes because the span or the queue was too big. They keep their usage.
    pub trimmed: u64,
    /// The most recent export error.
    pub last_error: Option<String>,
}

#[derive(Debug)]
pub(super) struct Limits {
    pub queue_spans: u64,
    pub batch_spans: usize,
    pub delay: Duration,
}

#[derive(Debug)]
pub(super) struct Queue {
    limits: Limits,
    state: Mutex<QueueState>,
    due: Notify,
    progress: Condvar,
}

#[derive(Debug, Default)]
struct QueueState {
    waiting: VecDeque<(SpanData, usize)>,
    /// Of the waiting spans and the batch on its way.
    bytes: usize,
    batch_bytes: usize,
    batch_spans: u64,
    /// How many spans have ever been let in. Those that are no longer queued are the earliest.
    admitted: u64,
    stats: Stats,
    closed: bool,
    reported_losses: u64,
    reported_at: Option<Instant>,
}

impl Queue {
    pub fn new(limits: Limits) -> Self {
        Self { limits, state: Mutex::default(), due: Notify::new(), progress: Condvar::new() }
    }

    pub fn stats(&self) -> Stats {
        self.lock().stats.clone()
    }

    fn push(&self, mut span: SpanData) {
        let mut bytes = span_bytes(&span);
        let mut state = self.lock();
        let is_trimmed =
            (bytes > MAX_SPAN_BYTES || state.bytes + bytes > CONTENT_QUEUE_BYTES) && trim(&mut span);
        if is_trimmed {
            bytes = span_bytes(&span);
        }
        let is_full = state.stats.queued >= self.limits.queue_spans || state.bytes + bytes > MAX_QUEUE_BYTES;
        if state.closed || is_full || bytes > MAX_SPAN_BYTES {
            state.stats.dropped += 1;
            return;
        }
        state.waiting.push_back((span, bytes));
        state.bytes += bytes;
        state.admitted += 1;
        state.stats.queued += 1;
        state.stats.trimmed += u64::from(is_trimmed);
        let is_due =
            state.waiting.len() >= self.limits.batch_spans || state.bytes - state.batch_bytes >= BATCH_BYTES;
        drop(state);
        if is_due {
            self.due.notify_one();
        }
    }

    /// Waits for a full batch, a flush or the delay, and returns how many spans are waiting. `None` once closed.
    pub async fn wait_until_due(&self) -> Option<usize> {
        let _ = tokio::time::timeout(self.limits.delay, self.due.notified()).await;
        let state = self.lock();
        (!state.closed).then_some(state.waiting.len())
    }

    pub fn take_batch(&self) -> Vec<SpanData> {
        let mut state = self.lock();
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while batch.len() < self.limits.batch_spans {
            let fits =
                |(_, bytes): &mut (SpanData, usize)| batch_bytes == 0 || batch_bytes + *bytes <= BATCH_BYTES;
            let Some((span, bytes)) = state.waiting.pop_front_if(fits) else { break };
            batch.push(span);
            batch_bytes += bytes;
        }
        (state.batch_spans, state.batch_bytes) = (batch.len() as u64, batch_bytes);
        batch
    }

    pub fn finish_batch(&self, result: Result<(), String>) {
        let mut state = self.lock();
        // Closing has counted the batch as dropped already.
        if state.closed {
            return;
        }
        let spans = std::mem::take(&mut state.batch_spans);
        state.bytes -= std::mem::take(&mut state.batch_bytes);
        state.stats.queued -= spans;
        match result {
            Ok(()) => state.stats.exported += spans,
            Err(error) => {
                state.stats.dropped += spans;
                state.stats.last_error = Some(error);
            }
        }
        self.progress.notify_all();
    }

    /// Returns whether all that was queued at the start has left the queue.
    pub fn flush(&self, timeout: Duration) -> bool {
        let state = self.lock();
        let target = state.admitted;
        self.due.notify_one();
        let is_pending = |state: &mut QueueState| state.admitted - state.stats.queued < target;
        let waited = self.progress.wait_timeout_while(state, timeout, is_pending);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    pub fn close(&self, timeout: Duration) {
        let is_flushed = self.flush(timeout);
        let mut state = self.lock();
        state.closed = true;
        state.waiting.clear();
        state.stats.dropped += std::mem::take(&mut state.stats.queued);
        if !is_flushed {
            state
                .stats
                .last_error
                .get_or_insert_with(|| "the shutdown timed out before the server accepted the spans".into());
        }
        drop(state);
        self.due.notify_one();
        self.progress.notify_all();
        self.report_losses();
    }

    /// Warns of new losses, at most once a minute until the queue is closed.
    pub fn report_losses(&self) {
        let Some(warning) = self.lock().take_warning() else { return };
        if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
            // Unlike `eprintln!`, this does not panic when the stream is closed.
            let _ = writeln!(io::stderr(), "spanledger-sdk: {warning}");
        } else {
            tracing::warn!("{warning}");
        }
    }

    fn lock(&self) -> MutexGuard<'_, QueueState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl QueueState {
    fn take_warning(&mut self) -> Option<String> {
        let Stats { dropped, trimmed, last_error, .. } = &self.stats;
        let is_too_soon =
            !self.closed && self.reported_at.is_some_and(|time| time.elapsed() < REPORT_INTERVAL);
        if dropped + trimmed == self.reported_losses || is_too_soon {
            return None;
        }
        (self.reported_losses, self.reported_at) = (dropped + trimmed, Some(Instant::now()));
        let cause = match last_error {
            Some(error) => format!("Last error: {error}. Check the server, its address and the key."),
            None => "The queue was full, or a span was over 16 MiB.".to_owned(),
        };
        Some(format!("{dropped} spans dropped so far, and {trimmed} stripped of their content. {cause}"))
    }
}

#[derive(Debug)]
pub(super) struct QueueProcessor(pub Arc<Queue>);

impl SpanProcessor for QueueProcessor {
    fn on_start(&self, _span: &mut Span, _parent: &Context) {}

    fn on_end(&self, span: SpanData) {
        if span.span_context.is_sampled() {
            self.0.push(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        let timeout = super::SHUTDOWN_TIMEOUT;
        if self.0.flush(timeout) { Ok(()) } else { Err(OTelSdkError::Timeout(timeout)) }
    }

    /// `Telemetry` closes the queue. The provider calls this from whichever app thread drops its last span.
    fn shutdown_with_timeout(&self, _timeout: Duration) -> OTelSdkResult {
        Ok(())
    }
}

fn span_bytes(span: &SpanData) -> usize {
    let events = span.events.iter().flat_map(|event| &event.attributes);
    let links = span.links.iter().flat_map(|link| &link.attributes);
    let attributes: usize = span.attributes.iter().chain(events).chain(links).map(attribute_bytes).sum();
    let event_names: usize = span.events.iter().map(|event| size_of_val(event) + event.name.len()).sum();
    let status = if let opentelemetry::trace::Status::Error { description } = &span.status {
        description.len()
    } else {
        0
    };
    size_of::<SpanData>() + span.name.len() + attributes + event_names + status
}

fn attribute_bytes(attribute: &KeyValue) -> usize {
    let value = match &attribute.value {
        Value::String(text) => text.as_str().len(),
        Value::Array(Array::String(texts)) => {
            texts.iter().map(|text| size_of_val(text) + text.as_str().len()).sum()
        }
        Value::Array(Array::F64(numbers)) => size_of_val(numbers.as_slice()),
        Value::Array(Array::I64(numbers)) => size_of_val(numbers.as_slice()),
        Value::Array(Array::Bool(flags)) => flags.len(),
        _ => 0,
    };
    size_of::<KeyValue>() + attribute.key.as_str().len() + value
}

/// Returns whether anything was removed.
fn trim(span: &mut SpanData) -> bool {
    let count = span.attributes.len();
    span.attributes.retain(|attribute| attribute_bytes(attribute) <= SMALL_ATTRIBUTE_BYTES);
    let removed = count - span.attributes.len();
    span.dropped_attributes_count = span.dropped_attributes_count.saturating_add(removed as u32);
    removed > 0
}
