//! The texts of one request. An agent repeats its history in every span, so each message is read once.

use foldhash::HashMap;
use spanledger_model::{Block, ContentHash, Project, TextRef, TextSet};

/// About 40 bytes each.
const REMEMBERED_COUNTS: usize = 200_000;

/// Remembers the token counts of recent texts between requests.
pub struct TokenCache(quick_cache::sync::Cache<ContentHash, u32>);

impl Default for TokenCache {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(REMEMBERED_COUNTS))
    }
}

impl std::fmt::Debug for TokenCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("TokenCache").field("len", &self.0.len()).finish()
    }
}

impl TokenCache {
    fn count(&self, hash: ContentHash, text: &str) -> u32 {
        self.0.get(&hash).unwrap_or_else(|| {
            let tokens = spanledger_ledger::count_tokens(text);
            self.0.insert(hash, tokens);
            tokens
        })
    }
}

/// Blocks, and the lifetimes that their cache breakpoints ask for.
#[derive(Clone, Default)]
pub(crate) struct BlockList {
    pub blocks: Vec<Block>,
    pub asks_short_cache: bool,
    pub asks_long_cache: bool,
}

impl BlockList {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn append(&mut self, mut other: Self) {
        self.blocks.append(&mut other.blocks);
        self.asks_short_cache |= other.asks_short_cache;
        self.asks_long_cache |= other.asks_long_cache;
    }

    /// Puts a breakpoint on the last block. `control` is the JSON text that asked for it.
    pub fn mark_breakpoint(&mut self, control: &str) {
        let is_long = control.contains("1h");
        self.asks_long_cache |= is_long;
        self.asks_short_cache |= !is_long;
        if let Some(block) = self.blocks.last_mut() {
            block.cache_breakpoint = true;
        }
    }

    pub fn mark_cut(&mut self) {
        if let Some(block) = self.blocks.last_mut() {
            block.cut = true;
        }
    }
}

impl FromIterator<BlockList> for BlockList {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.append(part);
        }
        whole
    }
}

/// What a JSON text was read as.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ReadAs {
    Message,
    Instructions,
    ToolDefinitions,
}

pub(crate) struct TextReader<'a> {
    set: TextSet,
    tokens: &'a TokenCache,
    already_read: HashMap<ReadAs, HashMap<Box<str>, BlockList>>,
}

impl<'a> TextReader<'a> {
    pub fn new(project: Project, tokens: &'a TokenCache) -> Self {
        Self { set: TextSet::new(project), tokens, already_read: Default::default() }
    }

    pub fn add(&mut self, text: &str) -> TextRef {
        self.set.add(text, |hash, text| self.tokens.count(hash, text))
    }

    /// A medium's tokens don't follow from its address or its bytes.
    pub(super) fn add_medium(&mut self, text: &str) -> TextRef {
        self.set.add(text, |hash, text| if text.len() > 2048 { 0 } else { self.tokens.count(hash, text) })
    }

    pub(super) fn once(
        &mut self,
        read_as: ReadAs,
        json: &str,
        read: impl FnOnce(&mut Self) -> BlockList,
    ) -> BlockList {
        if let Some(known) = self.already_read.get(&read_as).and_then(|by_json| by_json.get(json)) {
            return known.clone();
        }
        let transcript = read(self);
        self.already_read.entry(read_as).or_default().insert(json.into(), transcript.clone());
        transcript
    }

    pub fn into_set(self) -> TextSet {
        self.set
    }
}
