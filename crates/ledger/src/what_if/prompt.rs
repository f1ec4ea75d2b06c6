//! A recorded prompt as a cache sees it: pieces that add up to the billed input.

use spanledger_model::{BlockKind, Call, Notice, Role, SegmentKind};

use super::sizes::Sizes;
use crate::models::CachePolicy;
use crate::prices::{InputBuckets, answer_usage, input_buckets};
use crate::segments::{Gap, is_instruction};
use crate::stable_hash::StableHash;
use crate::timeline::{block_sizes, key_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PieceKind {
    /// Billed input that no block accounts for. It has no part in a prefix's hash.
    Hidden,
    /// What Claude adds to a request with tools. It is hidden too.
    ToolInstructions,
    Tool,
    System,
    /// The first block of an assistant's message.
    Reply,
    ToolResult,
    Media,
    Message,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub kind: PieceKind,
    pub key: u64,
    /// An index into the call's prompt.
    pub block: Option<u32>,
    pub tokens: f64,
    /// The share of it that the provider really read from its cache.
    pub read_share: f64,
    pub is_breakpoint: bool,
}

impl Piece {
    pub fn new(kind: PieceKind, key: u64, tokens: f64) -> Self {
        Self { kind, key, block: None, tokens, read_share: 0.0, is_breakpoint: false }
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self.kind, PieceKind::Hidden | PieceKind::ToolInstructions)
    }

    pub fn is_instruction(&self) -> bool {
        self.is_hidden() || matches!(self.kind, PieceKind::Tool | PieceKind::System)
    }

    pub fn after(&self, prefix: StableHash) -> StableHash {
        if self.is_hidden() { prefix } else { prefix.and_number(self.key) }
    }
}

pub(super) fn total_tokens(pieces: &[Piece]) -> f64 {
    pieces.iter().map(|piece| piece.tokens).sum()
}

/// How many pieces come before the first message.
pub(super) fn instruction_count(pieces: &[Piece]) -> usize {
    pieces.iter().take_while(|piece| piece.is_instruction()).count()
}

pub(super) fn mark_last(pieces: &mut [Piece]) {
    if let Some(last) = pieces.iter_mut().rfind(|piece| !piece.is_hidden()) {
        last.is_breakpoint = true;
    }
}

#[derive(Clone, Debug)]
pub(super) struct Prompt {
    pub pieces: Vec<Piece>,
    /// The cache keeps only what a breakpoint ends, and bills for writing it.
    pub needs_breakpoints: bool,
    /// The telemetry shows where the breakpoints were. Otherwise the counts show the last one alone.
    pub shows_breakpoints: bool,
}

impl Prompt {
    /// `None` unless the prompt was recorded.
    pub fn of(call: &Call, policy: CachePolicy, sizes: &mut Sizes) -> Option<Self> {
        let is_chained =
            call.facts.context_edit.as_ref().is_some_and(|edit| edit.previous_response_id.is_some());
        let is_placeholder = call.prompt.iter().all(|block| block.cut && block.text.tokens < 16);
        let lacks_messages = call.notices.contains(&Notice::AttributesDropped);
        if call.is_embedding || is_chained || is_placeholder || lacks_messages || call.segments.is_empty() {
            return None;
        }
        let InputBuckets { read, write, .. } = input_buckets(answer_usage(call));
        let counts_writes = policy.matches_at_breakpoints && call.usage.cache_write_tokens.is_some();
        let mut pieces = pieces_of(call);
        sizes.steady(&mut pieces, call);
        let prompt_marks = pieces.iter().any(|piece| piece.is_breakpoint);
        let needs_breakpoints = policy.is_explicit || counts_writes || write > 0;
        if needs_breakpoints && read + write > 0 {
            end_cached_part_at(&mut pieces, (read + write) as f64);
        }
        let mut unassigned = read as f64;
        for piece in &mut pieces {
            let taken = unassigned.min(piece.tokens);
            // Sizes are fractions, so the last piece that was read may lack a trace of a token.
            piece.read_share = if piece.tokens - taken < 0.01 { 1.0 } else { taken / piece.tokens };
            unassigned -= taken;
        }
        Some(Self { pieces, needs_breakpoints, shows_breakpoints: prompt_marks })
    }
}

fn pieces_of(call: &Call) -> Vec<Piece> {
    let (sizes, hidden_tokens) = block_sizes(call);
    let of_tools = call.segments.iter().filter(|segment| {
        segment.kind == SegmentKind::ToolDefinitions && segment.label.is_none() && segment.parts.is_empty()
    });
    let tool_instructions: u64 = of_tools.map(|segment| segment.tokens).sum();
    let hidden = |kind, tokens: u64| (tokens > 0).then(|| Piece::new(kind, 0, tokens as f64));
    let gap = Gap::of(call).before_block;
    let mut pieces = Vec::with_capacity(sizes.len() + 2);
    pieces.extend(hidden(PieceKind::ToolInstructions, tool_instructions));
    for index in 0..=sizes.len() {
        if index == gap {
            pieces.extend(hidden(PieceKind::Hidden, hidden_tokens.saturating_sub(tool_instructions)));
        }
        // A block that the provider took out has no size.
        let Some(&Some(tokens)) = sizes.get(index) else { continue };
        let block = &call.prompt[index];
        let follows_assistant = index > 0 && call.prompt[index - 1].role == Role::Assistant;
        let kind = match (block.kind, block.role) {
            (BlockKind::ToolDefinition, _) => PieceKind::Tool,
            (BlockKind::Media, _) => PieceKind::Media,
            (BlockKind::ToolResult, _) | (_, Role::Tool) => PieceKind::ToolResult,
            (_, Role::Assistant) if !follows_assistant => PieceKind::Reply,
            _ if is_instruction(block) => PieceKind::System,
            _ => PieceKind::Message,
        };
        let piece = Piece::new(kind, key_of(block), tokens as f64);
        pieces.push(Piece { block: Some(index as u32), is_breakpoint: block.cache_breakpoint, ..piece });
    }
    pieces
}

/// The piece whose end is nearest to a position.
pub(super) fn nearest_end(pieces: &[Piece], position: f64) -> usize {
    let (mut end, mut nearest, mut least) = (0.0, 0, f64::INFINITY);
    for (index, piece) in pieces.iter().enumerate() {
        end += piece.tokens;
        if (end - position).abs() <= least {
            (nearest, least) = (index, (end - position).abs());
        }
    }
    nearest
}

/// The counts say exactly where the last breakpoint was, while the pieces' sizes are estimates. So the sizes give way.
fn end_cached_part_at(pieces: &mut Vec<Piece>, cached: f64) {
    let uncached = total_tokens(pieces) - cached;
    let marked = pieces.iter().rposition(|piece| piece.is_breakpoint);
    let marked = marked.filter(|last| (total_tokens(&pieces[..=*last]) - cached).abs() <= cached / 10.0);
    let last = marked.unwrap_or_else(|| nearest_end(pieces, cached));
    let (head, tail) = pieces.split_at_mut(last + 1);
    head[last].is_breakpoint = true;
    tail.iter_mut().for_each(|piece| piece.is_breakpoint = false);
    resize(head, cached);
    if tail.is_empty() {
        pieces.push(Piece::new(PieceKind::Hidden, 0, uncached));
    } else {
        resize(tail, uncached);
    }
}

pub(super) fn resize(pieces: &mut [Piece], tokens: f64) {
    let (before, count) = (total_tokens(pieces), pieces.len() as f64);
    for piece in pieces {
        piece.tokens = if before > 0.0 { piece.tokens * tokens / before } else { tokens / count };
    }
}
