//! A model of a provider's prompt cache.

use foldhash::HashMap;
use spanledger_model::{Call, Timestamp};

use super::rebuild::Piece;
use crate::models::CachePolicy;
use crate::prices::input_buckets;
use crate::stable_hash::StableHash;

/// In the provider's tokens.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CacheUse {
    pub input: u64,
    pub read: u64,
    /// What is read or written.
    pub cacheable: u64,
    /// What would be read if every earlier prompt with the same stable text were still cached.
    pub stable: u64,
}

/// Most providers state only a range for how long an idle entry lives.
#[derive(Clone, Copy)]
pub(super) enum Lifetime {
    Shortest,
    Longest,
}

pub(super) struct PromptCache {
    lifetime: Lifetime,
    /// By the hash of the prefix.
    last_used: HashMap<u64, Timestamp>,
}

impl PromptCache {
    pub fn new(lifetime: Lifetime) -> Self {
        Self { lifetime, last_used: HashMap::default() }
    }

    pub fn request(&mut self, call: &Call, policy: CachePolicy, prompt: &[Piece], scale: f64) -> CacheUse {
        let is_long = call.facts.billing.long_cache_write_tokens > Some(0);
        let usual = policy.lifetime.map(|(shortest, longest)| match self.lifetime {
            Lifetime::Shortest => shortest,
            Lifetime::Longest => longest,
        });
        let lifetime = policy.long_lifetime.filter(|_| is_long).or(usual);
        let billed = input_buckets(call.usage);
        let last_cached = match policy.is_explicit {
            true => prompt
                .iter()
                .rposition(|piece| piece.is_breakpoint)
                .filter(|_| billed.read + billed.write > 0),
            false => prompt.len().checked_sub(1),
        };
        let (mut cache_use, mut counted, mut is_stable) = (CacheUse::default(), 0, true);
        let mut prefix = StableHash::of(call.model.as_deref().unwrap_or_default());
        for (position, piece) in prompt.iter().enumerate() {
            counted += u64::from(piece.tokens);
            cache_use.input = (counted as f64 * scale).round() as u64;
            prefix = prefix.and_number(piece.hash);
            is_stable &= !piece.is_variable;
            let may_match = piece.ends_block || !policy.matches_at_breakpoints;
            if Some(position) > last_cached || !may_match || cache_use.input < policy.minimum_tokens {
                continue;
            }
            cache_use.cacheable = cache_use.input;
            if is_stable {
                cache_use.stable = cache_use.input;
            }
            let used = self.last_used.get(&prefix.finish());
            let is_cached =
                used.is_some_and(|used| lifetime.is_none_or(|lifetime| call.start.since(*used) <= lifetime));
            if is_cached {
                cache_use.read = cache_use.input;
            }
            if is_cached || piece.is_breakpoint || !policy.is_explicit {
                self.last_used.insert(prefix.finish(), call.start);
            }
        }
        cache_use
    }
}
