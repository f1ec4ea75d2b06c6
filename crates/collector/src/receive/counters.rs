use std::sync::{Mutex, MutexGuard, PoisonError};

use super::ExportError;
use crate::Decoded;

/// Totals since the server started, but for `reserved_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub accepted_requests: u64,
    /// Told to come back: the server was busy, or could not store.
    pub deferred_requests: u64,
    /// Refused for good: malformed, too large, too slow or not allowed.
    pub refused_requests: u64,
    /// Bodies as sent, before decompression.
    pub received_bytes: u64,
    pub stored_spans: u64,
    pub stored_log_records: u64,
    pub rejected_spans: u64,
    /// Each value counts once in a request, however often it stands there.
    pub redacted_values: u64,
    /// The part of the memory budget that is in use now.
    pub reserved_bytes: u64,
}

#[derive(Default)]
pub(super) struct Tally(Mutex<Counters>);

impl Tally {
    fn lock(&self) -> MutexGuard<'_, Counters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self, reserved_bytes: usize) -> Counters {
        Counters { reserved_bytes: reserved_bytes as u64, ..*self.lock() }
    }

    pub fn count_request(&self, result: &Result<Decoded, ExportError>) {
        let mut counters = self.lock();
        match result {
            Ok(decoded) => {
                counters.accepted_requests += 1;
                counters.rejected_spans += decoded.rejected;
            }
            Err(refusal) if refusal.retry_after().is_some() => counters.deferred_requests += 1,
            Err(_) => counters.refused_requests += 1,
        }
    }

    pub fn count_bytes(&self, bytes: usize) {
        self.lock().received_bytes += bytes as u64;
    }

    pub fn count_redactions(&self, values: usize) {
        self.lock().redacted_values += values as u64;
    }

    pub fn count_stored(&self, spans: usize, log_records: usize) {
        let mut counters = self.lock();
        counters.stored_spans += spans as u64;
        counters.stored_log_records += log_records as u64;
    }
}
