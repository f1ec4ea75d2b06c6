//! What calls from one prompt template have in common: their prompt version and their family keys.

use foldhash::HashMap;
use spanledger_model::{Block, BlockKind, Call, ContentHash, Role, SegmentKind, TextSource};

use super::layout::BlockPiece;
use super::provider_edits::is_instruction;
use crate::stable_hash::StableHash;
use crate::text::{chunks, masked};

/// Sets a detected version apart from one that the app stated.
const DETECTED_PREFIX: &str = "auto-";
/// A shorter text is too little to be worth a look into other sessions.
const MIN_SHARED_TOKENS: u32 = 200;
const MIN_SAMPLE_BYTES: usize = 32;

pub(super) struct Identifier<'a> {
    texts: &'a dyn TextSource,
    /// By the hash of the exact instructions.
    versions: HashMap<u64, u64>,
    samples: HashMap<ContentHash, u64>,
    /// `None` for a text with no clock and no id.
    masked_hashes: HashMap<ContentHash, Option<u64>>,
}

impl<'a> Identifier<'a> {
    pub(super) fn new(texts: &'a dyn TextSource) -> Self {
        Self {
            texts,
            versions: HashMap::default(),
            samples: HashMap::default(),
            masked_hashes: HashMap::default(),
        }
    }

    pub(super) fn identify(&mut self, call: &mut Call, pieces: &[BlockPiece]) {
        let version = self.version(&call.prompt, pieces);
        if call.context.prompt_version.as_ref().is_none_or(|stated| is_detected(stated)) {
            call.context.prompt_version = version.map(|hash| format!("{DETECTED_PREFIX}{:08x}", hash >> 32));
        }
        let keys = [version, tool_set(&call.prompt), self.sample(&call.prompt)];
        call.family_keys = keys.into_iter().flatten().filter(|_| !call.is_embedding).collect();
        call.masked_blocks.clear();
        for (index, block) in (0..).zip(&call.prompt).take_while(|(_, block)| is_instruction(block)) {
            if block.kind == BlockKind::Text {
                call.masked_blocks.extend(self.masked_hash(block.text.hash).map(|hash| (index, hash)));
            }
        }
    }

    fn masked_hash(&mut self, hash: ContentHash) -> Option<u64> {
        *self.masked_hashes.entry(hash).or_insert_with(|| {
            let text = self.texts.text(hash)?;
            let masked = masked(&text);
            (masked != text.as_bytes()).then(|| StableHash::of(masked).finish())
        })
    }

    /// A hash of the leading system text, without clocks, ids, memory and retrieved passages.
    fn version(&mut self, prompt: &[Block], pieces: &[BlockPiece]) -> Option<u64> {
        let leading = pieces.iter().take_while(|piece| is_instruction(&prompt[piece.block]));
        let is_fixed = |piece: &&BlockPiece| {
            prompt[piece.block].kind == BlockKind::Text
                && matches!(
                    piece.category.kind,
                    SegmentKind::System | SegmentKind::Examples | SegmentKind::Skills
                )
        };
        let fixed: Vec<(ContentHash, (u32, u32))> = (leading.filter(is_fixed))
            .map(|piece| (prompt[piece.block].text, piece.bytes))
            .map(|(text, bytes)| (text.hash, bytes.unwrap_or((0, text.bytes))))
            .collect();
        let exact = fixed.iter().fold(StableHash::of("system"), |hash, (text, (start, end))| {
            hash.and(text.0).and_number(u64::from(*start) << 32 | u64::from(*end))
        });
        let mask = || {
            let mut joined = String::new();
            for (hash, (start, end)) in &fixed {
                joined.push_str(self.texts.text(*hash)?.get(*start as usize..*end as usize)?.trim());
            }
            Some(StableHash::of(masked(&joined)))
        };
        (!fixed.is_empty())
            .then(|| *self.versions.entry(exact.finish()).or_insert_with(|| mask().unwrap_or(exact).finish()))
    }

    /// One chunk of the largest text before the first answer, chosen so that a small edit seldom changes it.
    fn sample(&mut self, prompt: &[Block]) -> Option<u64> {
        let leading = prompt.iter().take_while(|block| block.role != Role::Assistant);
        let largest =
            leading.filter(|block| block.kind == BlockKind::Text).max_by_key(|block| block.text.tokens)?;
        let hash = largest.text.hash;
        let pick = || {
            let text = self.texts.text(hash).unwrap_or_default();
            let long_chunks = chunks(text.as_bytes()).filter(|(_, length)| *length >= MIN_SAMPLE_BYTES);
            // The least of many hashes has its high bits clear, so it is hashed again.
            long_chunks
                .min()
                .map_or(StableHash::of(hash.0), |(chunk, _)| StableHash::of(chunk.to_le_bytes()))
                .finish()
        };
        (largest.text.tokens >= MIN_SHARED_TOKENS).then(|| *self.samples.entry(hash).or_insert_with(pick))
    }
}

fn is_detected(version: &str) -> bool {
    version
        .strip_prefix(DETECTED_PREFIX)
        .is_some_and(|hex| hex.len() == 8 && u32::from_str_radix(hex, 16).is_ok())
}

/// The same in any order.
fn tool_set(prompt: &[Block]) -> Option<u64> {
    let tools = prompt.iter().take_while(|block| block.kind == BlockKind::ToolDefinition);
    tools.map(|tool| StableHash::of(tool.text.hash.0).finish()).reduce(u64::wrapping_add)
}
