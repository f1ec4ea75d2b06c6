//! What decoding yields, and its account of memory.

use spanledger_model::RawSpan;

/// The most memory that one request may decode into. Two bytes of protobuf can stand for a whole attribute, so the
/// cap on a request's bytes does not bound this.
pub(super) const MAX_FOOTPRINT: usize = 256 << 20;
/// The same for one request within a file, which `import` cuts into many.
pub(super) const MAX_SAVED_FOOTPRINT: usize = 2 << 30;
const RESERVATION_STEP: usize = 1 << 20;
const MAX_REASONS: usize = 8;

#[derive(Debug, Default)]
pub struct Decoded {
    /// Spans or log records, in the order sent.
    pub spans: Vec<RawSpan>,
    pub rejected: u64,
    /// Log records that were valid, but not about LLMs.
    pub not_stored: usize,
    /// Why spans were rejected or values fixed: the first few distinct reasons.
    pub reasons: Vec<String>,
}

impl Decoded {
    pub(crate) fn warn(&mut self, reason: &str) {
        if self.reasons.len() < MAX_REASONS && !self.reasons.iter().any(|known| known == reason) {
            self.reasons.push(reason.to_owned());
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("not valid OTLP/{format}: {problem} at byte {offset}")]
    Malformed { format: &'static str, problem: &'static str, offset: usize },
    #[error("too many spans or values at once (over {limit_mib} MiB when decoded); send smaller batches")]
    TooManyValues { limit_mib: usize },
    #[error("not enough memory is free to decode the request")]
    NoMemory,
}

/// Counts the memory that decoding takes, and asks for it a step at a time.
pub(super) struct Meter<'a> {
    used: usize,
    reserved: usize,
    limit: usize,
    reserve: &'a mut dyn FnMut(usize) -> bool,
}

impl<'a> Meter<'a> {
    pub fn new(limit: usize, reserve: &'a mut dyn FnMut(usize) -> bool) -> Self {
        Self { used: 0, reserved: 0, limit, reserve }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit {
            return Err(DecodeError::TooManyValues { limit_mib: self.limit >> 20 });
        }
        if self.used - self.reserved >= RESERVATION_STEP {
            return self.reserve_used();
        }
        Ok(())
    }

    pub fn reserve_used(&mut self) -> Result<(), DecodeError> {
        let missing = self.used - self.reserved;
        self.reserved = self.used;
        if (self.reserve)(missing) { Ok(()) } else { Err(DecodeError::NoMemory) }
    }
}
