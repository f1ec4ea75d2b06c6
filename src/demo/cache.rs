//! The providers' prompt caches, shared by all sessions as the real ones are.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde_json::json;
use spanledger_model::{Timestamp, Value};

use super::session::Traffic;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CacheKind {
    /// Anthropic's: it stores the prefixes that end at a breakpoint, and bills for writing them.
    Breakpoints { minimum_tokens: u32 },
    /// OpenAI's and Google's: it stores every prefix, and reads in steps of 128 tokens.
    Automatic { minimum_tokens: u32, lifetime: Duration },
}

impl CacheKind {
    pub fn of(model: &str) -> Option<Self> {
        match model {
            "claude-sonnet-4-5" => Some(Self::Breakpoints { minimum_tokens: 1024 }),
            "claude-opus-4-5" | "claude-haiku-4-5" => Some(Self::Breakpoints { minimum_tokens: 4096 }),
            "gpt-5.1" => Some(Self::Automatic { minimum_tokens: 1024, lifetime: Duration::from_hours(24) }),
            "gpt-5-mini" => Some(Self::Automatic { minimum_tokens: 1024, lifetime: Duration::from_mins(10) }),
            "gemini-2.5-flash" => {
                Some(Self::Automatic { minimum_tokens: 2048, lifetime: Duration::from_hours(1) })
            }
            _ => None,
        }
    }
}

/// A prompt up to the end of one of its parts.
#[derive(Clone, Copy, Default)]
pub struct Prefix {
    hash: u64,
    pub tokens: u32,
    pub is_breakpoint: bool,
}

impl Prefix {
    pub fn followed_by(self, text: &str, tokens: u32) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.hash, text).hash(&mut hasher);
        Self { hash: hasher.finish(), tokens: self.tokens + tokens, is_breakpoint: false }
    }
}

pub struct CacheRequest {
    /// Where the call's span is in [`Traffic::spans`].
    pub span: usize,
    pub model: String,
    pub kind: CacheKind,
    pub prefixes: Vec<Prefix>,
}

/// Replays all requests in order of time, and adds what each read and wrote to its span.
pub fn report_cache_use(traffic: &mut Traffic) {
    let Traffic { spans, cache_requests } = traffic;
    cache_requests.sort_by_key(|request| spans[request.span].start);
    let mut expiries: HashMap<(&str, u64), Timestamp> = HashMap::new();
    for CacheRequest { span, model, kind, prefixes } in cache_requests.iter() {
        let span = &mut spans[*span];
        let is_live =
            |prefix: &&Prefix| expiries.get(&(model, prefix.hash)).is_some_and(|expiry| *expiry > span.start);
        let found = prefixes.iter().rfind(is_live).map_or(0, |prefix| prefix.tokens);
        let (minimum_tokens, lifetime, step) = match *kind {
            CacheKind::Breakpoints { minimum_tokens } => (minimum_tokens, Duration::from_mins(5), 1),
            CacheKind::Automatic { minimum_tokens, lifetime } => (minimum_tokens, lifetime, 128),
        };
        let is_automatic = matches!(kind, CacheKind::Automatic { .. });
        let mut stored = 0;
        for prefix in prefixes.iter().filter(|prefix| prefix.tokens >= minimum_tokens) {
            if is_automatic || prefix.is_breakpoint {
                expiries.insert((model, prefix.hash), span.start + lifetime);
                stored = prefix.tokens;
            }
        }
        let mut report =
            |key: &str, tokens: u32| span.attributes.push((key.into(), Value::Int(tokens.into())));
        report("gen_ai.usage.cache_read.input_tokens", found / step * step);
        if !is_automatic {
            let written = stored.saturating_sub(found);
            report("gen_ai.usage.cache_creation.input_tokens", written);
            let raw = json!({"cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0}});
            span.attributes.push(("spanledger.usage.raw".into(), Value::String(raw.to_string())));
        }
    }
}
