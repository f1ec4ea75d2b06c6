//! What a change does to one prompt.

use spanledger_model::Call;

use super::prompt::{Piece, PieceKind, instruction_count, mark_last};
use crate::models::{Family, Tokenizer};
use crate::segments::{CLAUDE_TOOL_INSTRUCTION_TOKENS, tokens_per_o200k_token};

/// The role and the separators around a block.
const FRAMING_TOKENS: f64 = 4.0;

/// The new model's tokens for each of the old one's.
pub(super) fn token_ratio(call: &Call, pieces: &[Piece], old: Family, new: Family) -> f64 {
    let (old, new) = (old.tokenizer(), new.tokenizer());
    let typical = tokens_per_o200k_token(new) / tokens_per_o200k_token(old);
    if old == new || new != Tokenizer::O200k {
        return typical;
    }
    // Every text was counted by this tokenizer at ingest.
    let (mut counted, mut billed) = (0.0, 0.0);
    for piece in pieces.iter().filter(|piece| piece.kind != PieceKind::Media) {
        let Some(block) = piece.block else { continue };
        counted += f64::from(call.prompt[block as usize].text.tokens) + FRAMING_TOKENS;
        billed += piece.tokens;
    }
    Some(counted / billed).filter(|measured| (0.45..=1.2).contains(measured)).unwrap_or(typical)
}

pub(super) fn change_model(pieces: &mut Vec<Piece>, ratio: f64, old: Family, new: Family) {
    for piece in pieces.iter_mut().filter(|piece| piece.kind != PieceKind::Media) {
        piece.tokens *= ratio;
    }
    let [was_claude, is_claude] = [old, new].map(|family| matches!(family, Family::Claude(..)));
    if !is_claude {
        pieces.retain(|piece| piece.kind != PieceKind::ToolInstructions);
    } else if !was_claude && let Some(tool) = pieces.iter().find(|piece| piece.kind == PieceKind::Tool) {
        let instructions = Piece::new(PieceKind::ToolInstructions, 0, CLAUDE_TOOL_INSTRUCTION_TOKENS);
        pieces.insert(0, Piece { read_share: tool.read_share, ..instructions });
    }
}

pub(super) fn cap_tool_results(pieces: &mut [Piece], max_tokens: u64) {
    for piece in pieces.iter_mut().filter(|piece| piece.kind == PieceKind::ToolResult) {
        piece.tokens = piece.tokens.min(max_tokens as f64 + FRAMING_TOKENS);
    }
}

pub(super) fn names_tool(pattern: &str, tool: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == tool, |start| tool.starts_with(start))
}

pub(super) fn remove_tools(pieces: &mut Vec<Piece>, mut is_removed: impl FnMut(usize) -> bool) {
    let is_tool = |piece: &Piece| piece.kind == PieceKind::Tool;
    let ends_with_breakpoint =
        pieces.iter().rfind(|piece| is_tool(piece)).is_some_and(|last| last.is_breakpoint);
    pieces.retain(|piece| !is_tool(piece) || !piece.block.is_some_and(|block| is_removed(block as usize)));
    match pieces.iter_mut().rfind(|piece| is_tool(piece)) {
        Some(last) => last.is_breakpoint |= ends_with_breakpoint,
        None => pieces.retain(|piece| piece.kind != PieceKind::ToolInstructions),
    }
}

/// Tools in one order, and a system prompt without clocks and ids.
pub(super) fn steady_instructions(pieces: &mut [Piece], call: &Call) {
    for (block, key) in &call.masked_blocks {
        if let Some(piece) = pieces.iter_mut().find(|piece| piece.block == Some(*block)) {
            piece.key = *key;
        }
    }
    let Some(first) = pieces.iter().position(|piece| piece.kind == PieceKind::Tool) else { return };
    let count = pieces[first..].iter().take_while(|piece| piece.kind == PieceKind::Tool).count();
    let tools = &mut pieces[first..first + count];
    let had_breakpoint = tools.iter().any(|tool| tool.is_breakpoint);
    tools.iter_mut().for_each(|tool| tool.is_breakpoint = false);
    tools.sort_by_key(|tool| tool.key);
    tools[count - 1].is_breakpoint = had_breakpoint;
}

/// After what the prompt shares with the agent's last one, which `last_keys` holds. In a conversation, also after the
/// instructions and at the end.
pub(super) fn place_breakpoints(pieces: &mut [Piece], converses: bool, last_keys: &mut Vec<u64>) {
    let instructions = instruction_count(pieces);
    let compared = if converses { instructions } else { pieces.len() };
    let keys: Vec<u64> = pieces[..compared].iter().map(|piece| piece.key).collect();
    let shared = keys.iter().zip(&*last_keys).take_while(|(own, last)| own == last).count();
    let shares_content = pieces[..shared].iter().any(|piece| !piece.is_hidden());
    *last_keys = keys;
    if converses {
        mark_last(pieces);
    } else {
        // Nothing would read what a later breakpoint writes.
        pieces[shared..].iter_mut().for_each(|piece| piece.is_breakpoint = false);
    }
    mark_last(&mut pieces[..shared]);
    if converses || !shares_content {
        mark_last(&mut pieces[..instructions]);
    }
}
