//! What `/metrics` says of ingest.

use prometheus::core::Collector as Metric;
use prometheus::{IntCounter, IntCounterVec, Opts};

use super::ExportError;
use crate::Decoded;

/// Totals since the server started, but for `reserved_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub accepted_requests: u64,
    /// Refused with a retryable status: the server was busy, or could not store.
    pub deferred_requests: u64,
    /// Refused permanently: malformed, too large, too slow or not allowed.
    pub refused_requests: u64,
    pub stored_spans: u64,
    /// The part of the memory budget that is in use now.
    pub reserved_bytes: u64,
}

pub(super) struct Tally {
    accepted_requests: IntCounter,
    deferred_requests: IntCounter,
    refused_requests: IntCounter,
    pub received_bytes: IntCounter,
    pub stored_spans: IntCounter,
    pub stored_log_records: IntCounter,
    rejected_spans: IntCounter,
    pub redacted_values: IntCounter,
    errors: IntCounterVec,
    dropped: IntCounterVec,
}

impl Default for Tally {
    fn default() -> Self {
        const VALID: &str = "the name and the labels are constants";
        let options = |name: &str, help: &str| Opts::new(format!("spanledger_ingest_{name}_total"), help);
        let counter = |name, help| IntCounter::with_opts(options(name, help)).expect(VALID);
        let by_reason = |name, help| IntCounterVec::new(options(name, help), &["reason"]).expect(VALID);
        Self {
            accepted_requests: counter("accepted_requests", "OTLP requests that were acknowledged."),
            deferred_requests: counter(
                "deferred_requests",
                "OTLP requests that were refused with a retryable status.",
            ),
            refused_requests: counter("refused_requests", "OTLP requests that were refused permanently."),
            received_bytes: counter("received_bytes", "Bytes of OTLP, as sent."),
            stored_spans: counter("stored_spans", "Spans that were stored."),
            stored_log_records: counter("stored_log_records", "Log records that were stored."),
            rejected_spans: counter("rejected_spans", "Spans that were left out of acknowledged requests."),
            redacted_values: counter("redacted_values", "Values in which something was redacted."),
            errors: by_reason("errors", "OTLP requests that were not acknowledged."),
            dropped: by_reason("dropped", "Items of acknowledged requests that were not stored."),
        }
    }
}

impl Tally {
    pub fn metrics(&self) -> Vec<Box<dyn Metric>> {
        let totals = [
            &self.accepted_requests,
            &self.deferred_requests,
            &self.refused_requests,
            &self.received_bytes,
            &self.stored_spans,
            &self.stored_log_records,
            &self.rejected_spans,
            &self.redacted_values,
        ];
        let mut metrics: Vec<Box<dyn Metric>> =
            vec![Box::new(self.errors.clone()), Box::new(self.dropped.clone())];
        for total in totals {
            metrics.push(Box::new(total.clone()));
        }
        metrics
    }

    pub fn read(&self, reserved_bytes: usize) -> Counters {
        Counters {
            accepted_requests: self.accepted_requests.get(),
            deferred_requests: self.deferred_requests.get(),
            refused_requests: self.refused_requests.get(),
            stored_spans: self.stored_spans.get(),
            reserved_bytes: reserved_bytes as u64,
        }
    }

    pub fn count_request(&self, result: &Result<Decoded, ExportError>) {
        match result {
            Ok(decoded) => {
                self.accepted_requests.inc();
                self.rejected_spans.inc_by(decoded.rejected);
                self.count_dropped("span_with_bad_id", decoded.rejected);
            }
            Err(error) => {
                if error.retry_after().is_some() { &self.deferred_requests } else { &self.refused_requests }
                    .inc();
                self.errors.with_label_values(&[<&str>::from(error)]).inc();
            }
        }
    }

    pub fn count_dropped(&self, reason: &str, items: u64) {
        if items > 0 {
            self.dropped.with_label_values(&[reason]).inc_by(items);
        }
    }
}
