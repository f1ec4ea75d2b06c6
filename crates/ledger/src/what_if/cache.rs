//! A provider's prompt cache: prefixes by the hash of their content, each with a lifetime.

use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::Timestamp;

use super::prompt::Piece;
use crate::stable_hash::StableHash;

/// How many blocks before a breakpoint are searched for an entry.
const LOOKBACK_BLOCKS: usize = 20;

/// How the cache treats one request.
#[derive(Clone, Copy)]
pub(super) struct CacheTerms {
    /// Requests share entries only under the same hash, which stands for the model.
    pub scope: StableHash,
    pub needs_breakpoints: bool,
    pub minimum_tokens: u64,
    /// Reads are rounded down to a multiple of this.
    pub step_tokens: u64,
    pub lifetime: Duration,
    pub start: Timestamp,
    /// What a request writes can be read once its answer has begun.
    pub answered_at: Timestamp,
    /// What the provider really read was in its cache, whoever put it there: also calls outside the selection.
    pub keeps_recorded_reads: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CacheUse {
    pub read: u64,
    pub written: u64,
    /// The part of `read` that this cache's own entries explain.
    pub predicted_read: u64,
}

struct Entry {
    tokens: u64,
    lifetime: Duration,
    ready_at: Timestamp,
    expires_at: Timestamp,
}

#[derive(Clone, Copy)]
struct Prefix {
    hash: u64,
    tokens: u64,
    is_stored: bool,
}

#[derive(Default)]
pub(super) struct Cache {
    entries: HashMap<u64, Entry>,
}

impl Cache {
    pub fn request(&mut self, pieces: &[Piece], terms: &CacheTerms) -> CacheUse {
        let prefixes = prefixes(pieces, terms);
        let Some(last) = prefixes.iter().rposition(|prefix| prefix.is_stored) else {
            return CacheUse::default();
        };
        let cacheable = prefixes[last].tokens;
        let found = self.longest_hit(&prefixes[..=last], terms).min(cacheable);
        let predicted_read = found - found % terms.step_tokens;
        let recorded = Some(recorded_read(pieces))
            .filter(|tokens| terms.keeps_recorded_reads && *tokens >= terms.minimum_tokens);
        let read = predicted_read.max(recorded.unwrap_or(0)).min(cacheable);
        for prefix in prefixes.iter().filter(|prefix| prefix.is_stored) {
            self.store(*prefix, terms);
        }
        CacheUse { read, written: if terms.needs_breakpoints { cacheable - read } else { 0 }, predicted_read }
    }

    /// A hit renews its entry.
    fn longest_hit(&mut self, prefixes: &[Prefix], terms: &CacheTerms) -> u64 {
        let mut blocks_since_stored = 0;
        for prefix in prefixes.iter().rev().take_while(|prefix| prefix.tokens >= terms.minimum_tokens) {
            blocks_since_stored = if prefix.is_stored { 0 } else { blocks_since_stored + 1 };
            let Some(entry) = self.entries.get_mut(&prefix.hash) else { continue };
            if blocks_since_stored <= LOOKBACK_BLOCKS
                && (entry.ready_at..=entry.expires_at).contains(&terms.start)
            {
                entry.expires_at = terms.start + entry.lifetime;
                // A written entry's size is the provider's own count.
                return if terms.needs_breakpoints { entry.tokens } else { prefix.tokens };
            }
        }
        0
    }

    fn store(&mut self, prefix: Prefix, terms: &CacheTerms) {
        let expires_at = terms.start + terms.lifetime;
        let new = Entry {
            tokens: prefix.tokens,
            lifetime: terms.lifetime,
            ready_at: terms.answered_at,
            expires_at,
        };
        match self.entries.get_mut(&prefix.hash) {
            Some(entry) if entry.expires_at >= terms.start => entry.expires_at = terms.start + entry.lifetime,
            _ => {
                self.entries.insert(prefix.hash, new);
            }
        }
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.entries.retain(|_, entry| entry.expires_at >= now);
    }
}

fn prefixes(pieces: &[Piece], terms: &CacheTerms) -> Vec<Prefix> {
    let (mut hash, mut end, mut has_content) = (terms.scope, 0.0, false);
    let mut prefixes = Vec::with_capacity(pieces.len());
    for piece in pieces {
        (hash, end) = (piece.after(hash), end + piece.tokens);
        has_content |= !piece.is_hidden();
        let tokens = end.round() as u64;
        let is_stored = tokens >= terms.minimum_tokens && (piece.is_breakpoint || !terms.needs_breakpoints);
        // Hidden prefixes cannot be told apart, so none matches another.
        let own_hash = if has_content { hash } else { hash.and_number(terms.start.0 as u64) };
        prefixes.push(Prefix { hash: own_hash.finish(), tokens, is_stored });
    }
    prefixes
}

fn recorded_read(pieces: &[Piece]) -> u64 {
    let mut tokens = 0.0;
    for piece in pieces {
        tokens += piece.tokens * piece.read_share;
        if piece.read_share < 1.0 {
            break;
        }
    }
    tokens.round() as u64
}
