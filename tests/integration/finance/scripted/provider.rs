//! A provider with a prefix cache over tokens, and a bill of its own.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

pub const FIVE_MINUTES_MS: u64 = 300_000;
const OPENAI_STEP: usize = 128;
const CLAUDE_LOOKBACK_BLOCKS: usize = 20;
const CLAUDE_TOOL_INSTRUCTION_TOKENS: usize = 346;

/// Prices are dollars for a million tokens. A cache read costs a tenth of the input.
#[derive(Clone, Copy)]
pub struct Model {
    pub name: &'static str,
    input: f64,
    output: f64,
    cache_minimum: usize,
}

pub const SONNET: Model = Model { name: "claude-sonnet-4-5", input: 3.0, output: 15.0, cache_minimum: 1024 };
pub const HAIKU: Model = Model { name: "claude-haiku-4-5", input: 1.0, output: 5.0, cache_minimum: 4096 };
pub const GPT: Model = Model { name: "gpt-5", input: 1.25, output: 10.0, cache_minimum: 1024 };
pub const GPT_MINI: Model = Model { name: "gpt-5-mini", input: 0.25, output: 2.0, cache_minimum: 1024 };

impl Model {
    pub fn is_claude(self) -> bool {
        self.name.starts_with("claude")
    }

    /// Claude's tokenizer is not published, so another vocabulary stands in for it.
    fn tokenizer(self) -> &'static bpe_openai::Tokenizer {
        if self.is_claude() { bpe_openai::voyage3_base() } else { bpe_openai::o200k_base() }
    }

    pub fn count(self, text: &str) -> usize {
        self.tokenizer().count(text)
    }

    pub fn cut(self, text: &str, max_tokens: usize) -> String {
        let tokens = self.tokenizer().encode(text);
        self.tokenizer().decode(&tokens[..max_tokens.min(tokens.len())]).unwrap()
    }
}

pub struct Request {
    pub model: Model,
    pub at_ms: u64,
    /// Each text, and whether a breakpoint follows it.
    pub blocks: Vec<(String, bool)>,
    pub has_tools: bool,
    pub lifetime_ms: u64,
    pub is_half_price: bool,
    pub reply: String,
}

pub struct Usage {
    pub input: usize,
    pub read: usize,
    pub written: usize,
    pub output: usize,
}

#[derive(Default)]
pub struct Provider {
    /// When each prefix expires.
    cache: HashMap<u64, u64>,
    tokenized: HashMap<String, Vec<u32>>,
    pub bill_usd: f64,
}

/// A place in the prompt, with the hash of the tokens before it.
#[derive(Clone, Copy)]
struct Prefix {
    length: usize,
    hash: u64,
    is_stored: bool,
}

impl Provider {
    pub fn answer(&mut self, request: &Request) -> Usage {
        let model = request.model;
        let (input, prefixes) = self.prefixes(request);
        let is_live = |prefix: &Prefix| self.cache.get(&prefix.hash).is_some_and(|end| *end >= request.at_ms);
        let is_searched = |index: usize| {
            prefixes[index..].iter().take(CLAUDE_LOOKBACK_BLOCKS + 1).any(|prefix| prefix.is_stored)
        };
        let hit = (0..prefixes.len()).rfind(|index| is_searched(*index) && is_live(&prefixes[*index]));
        let stored = prefixes.iter().filter(|prefix| prefix.is_stored);
        for prefix in stored.clone().chain(hit.map(|index| &prefixes[index])) {
            self.cache.insert(prefix.hash, request.at_ms + request.lifetime_ms);
        }
        let read = hit.map_or(0, |index| prefixes[index].length);
        let cached = stored.map(|prefix| prefix.length).max().unwrap_or(0);
        let written = if model.is_claude() { cached - read } else { 0 };
        let usage = Usage { input, read, written, output: model.count(&request.reply) };

        let write_factor = if request.lifetime_ms > FIVE_MINUTES_MS { 2.0 } else { 1.25 };
        let weighted = (input - read - written) as f64 + read as f64 * 0.1 + written as f64 * write_factor;
        let usd = (weighted * model.input + usage.output as f64 * model.output) / 1e6;
        self.bill_usd += if request.is_half_price { usd / 2.0 } else { usd };
        usage
    }

    /// The prompt's length, and the places at which the cache may hold it.
    fn prefixes(&mut self, request: &Request) -> (usize, Vec<Prefix>) {
        let (model, mut hasher, mut prefixes) = (request.model, DefaultHasher::new(), Vec::new());
        model.name.hash(&mut hasher);
        let mut length =
            if model.is_claude() && request.has_tools { CLAUDE_TOOL_INSTRUCTION_TOKENS } else { 0 };
        for (text, is_breakpoint) in &request.blocks {
            let tokens = self.tokenized.entry(text.clone()).or_insert_with(|| model.tokenizer().encode(text));
            let framing = [u32::MAX; 3];
            for token in framing.iter().chain(&*tokens) {
                token.hash(&mut hasher);
                length += 1;
                if !model.is_claude() && length.is_multiple_of(OPENAI_STEP) {
                    prefixes.push(Prefix { length, hash: hasher.finish(), is_stored: true });
                }
            }
            if model.is_claude() {
                prefixes.push(Prefix { length, hash: hasher.finish(), is_stored: *is_breakpoint });
            }
        }
        prefixes.retain(|prefix| prefix.length >= model.cache_minimum);
        (length, prefixes)
    }
}
