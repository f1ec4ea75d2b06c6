//! Brings the estimates in line with the billed input.
//!
//! Where the content is whole, each piece moves within its own range, so an exact count stays and a doubtful one takes
//! up the difference. Where content is missing, the pieces keep their likely size and the rest is unattributed.

use spanledger_model::{BlockKind, Call, Notice, Role, SegmentKind, SegmentLabel};

use super::estimate::TokenEstimate;
use super::layout::{BlockPiece, SegmentKey};
use super::provider_edits::is_instruction;
use crate::models::Tokenizer;

/// The bill may pass the highest estimate by this factor and these tokens before content is taken to be missing.
const TOLERANCE_FACTOR: f64 = 1.2;
const TOLERANCE_TOKENS: f64 = 8.0;
/// An image in low detail.
const MIN_MEDIUM_TOKENS: f64 = 85.0;
/// What a medium is taken to be when other content is missing too.
const USUAL_MEDIUM_TOKENS: f64 = 1100.0;
/// Claude adds instructions of its own, of up to this size, to a request with tools.
const MAX_TOOL_INSTRUCTION_TOKENS: f64 = 800.0;
const MIN_TOOL_INSTRUCTION_TOKENS: f64 = 200.0;
pub(crate) const CLAUDE_TOOL_INSTRUCTION_TOKENS: f64 = MAX_TOOL_INSTRUCTION_TOKENS / 2.0;

/// A stretch of the billed input, in the prompt's order.
pub(super) struct Share<'p> {
    pub(super) category: SegmentKey,
    pub(super) piece: Option<&'p BlockPiece>,
    pub(super) weight: f64,
}

/// Where the tokens that the telemetry doesn't show stand in a prompt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    pub(crate) before_block: usize,
    /// Set when something is known to be missing.
    cause: Option<&'static str>,
}

impl Gap {
    pub(crate) fn of(call: &Call) -> Self {
        let prompt = &call.prompt;
        let has = |kind| prompt.iter().any(|block| block.kind == kind);
        let first_message = prompt.iter().take_while(|block| is_instruction(block)).count();
        let known = |before_block, cause| Self { before_block, cause: Some(cause) };
        if prompt.is_empty() {
            return Self { before_block: 0, cause: None };
        }
        if call.facts.context_edit.as_ref().is_some_and(|edit| edit.previous_response_id.is_some()) {
            return known(first_message, "held by the provider");
        }
        if call.facts.billing.compaction.is_some() {
            return known(first_message, "the provider's summary");
        }
        if let Some(cut) = prompt.iter().position(|block| block.cut && block.kind != BlockKind::Media) {
            return known(cut + 1, "cut from the telemetry");
        }
        if call.notices.contains(&Notice::AttributesDropped) || call.notices.contains(&Notice::ContentCut) {
            return known(first_message, "cut from the telemetry");
        }
        if has(BlockKind::ToolDefinition) {
            return Self { before_block: first_message, cause: None };
        }
        if call.facts.from_transcript {
            let has_system = prompt[0].role == Role::System;
            return known(
                0,
                if has_system {
                    "tools, not in the transcript"
                } else {
                    "system prompt and tools, not in the transcript"
                },
            );
        }
        let uses_tools =
            has(BlockKind::ToolCall) || call.reply.iter().any(|block| block.kind == BlockKind::ToolCall);
        Self { before_block: 0, cause: uses_tools.then_some("tool definitions, not recorded") }
    }
}

pub(super) struct Reconciler<'a> {
    pub(super) call: &'a Call,
    pub(super) tokenizer: Tokenizer,
    pub(super) billed: f64,
    /// Parts of the prompt that the app gave the size of, without their text.
    pub(super) declared: Vec<(&'a SegmentLabel, f64)>,
}

impl Reconciler<'_> {
    pub(super) fn shares<'p>(&self, pieces: &'p [BlockPiece], estimates: &[TokenEstimate]) -> Vec<Share<'p>> {
        let gap = Gap::of(self.call);
        let is_medium = |piece: &BlockPiece| self.call.prompt[piece.block].kind == BlockKind::Media;
        let media = pieces.iter().filter(|piece| is_medium(piece)).count() as f64;
        let text: TokenEstimate = estimates.iter().copied().sum();

        let mut room = (self.billed - text.likely).max(0.0);
        let mut take = |wanted: f64| {
            let taken = wanted.min(room);
            room -= taken;
            taken
        };
        let all_declared: f64 = self.declared.iter().map(|(_, tokens)| tokens).sum();
        let declared = take(all_declared);
        let tool_instructions = take(self.tool_instructions(text, media > 0.0 || gap.cause.is_some()));
        let for_media = if gap.cause.is_some() { media * USUAL_MEDIUM_TOKENS } else { media * self.billed };
        let for_media = take(for_media).max((media * MIN_MEDIUM_TOKENS).min(self.billed / 2.0));

        let left = (self.billed - declared - tool_instructions - for_media).max(0.0);
        let is_whole =
            gap.cause.is_none() && text.high > 0.0 && left <= text.high * TOLERANCE_FACTOR + TOLERANCE_TOKENS;
        // What is known to be missing was never nothing.
        let min_missing = if gap.cause.is_some() { (left / 200.0).max(1.0).min(left) } else { 0.0 };
        let for_text = if is_whole { left } else { text.likely.min(left - min_missing) };

        let size_of = fitted(text, for_text);
        let mut shares: Vec<Share> = (pieces.iter().zip(estimates))
            .map(|(piece, estimate)| Share {
                category: piece.category.clone(),
                piece: Some(piece),
                weight: if is_medium(piece) { for_media / media } else { size_of(*estimate) },
            })
            .collect();
        let unseen =
            |kind, label, weight| Share { category: SegmentKey::new(kind, label), piece: None, weight };
        let of_declared = self.declared.iter().map(|(label, tokens)| {
            unseen(label.kind, label.label.as_deref(), tokens / all_declared.max(1.0) * declared)
        });
        let missing = of_declared.chain([unseen(SegmentKind::Unattributed, gap.cause, left - for_text)]);
        let position = pieces.partition_point(|piece| piece.block < gap.before_block);
        shares.splice(position..position, missing);
        shares.insert(0, unseen(SegmentKind::ToolDefinitions, None, tool_instructions));
        shares
    }

    /// They count only where the bill leaves room for them beside the text.
    fn tool_instructions(&self, text: TokenEstimate, has_other_unknowns: bool) -> f64 {
        let is_claude = matches!(self.tokenizer, Tokenizer::Claude | Tokenizer::FinerClaude);
        let has_tools = self.call.prompt.first().is_some_and(|block| block.kind == BlockKind::ToolDefinition);
        let room = self.billed - text.likely;
        if !is_claude || !has_tools || room < MIN_TOOL_INSTRUCTION_TOKENS {
            return 0.0;
        }
        let is_all_there_is = !has_other_unknowns && room <= CLAUDE_TOOL_INSTRUCTION_TOKENS;
        if is_all_there_is { room } else { CLAUDE_TOOL_INSTRUCTION_TOKENS }
    }
}

/// Gives each piece's size, such that pieces which add up to `all` come to `target`.
fn fitted(all: TokenEstimate, target: f64) -> impl Fn(TokenEstimate) -> f64 {
    let is_above = target > all.likely;
    let bound = move |estimate: TokenEstimate| if is_above { estimate.high } else { estimate.low };
    let reach = bound(all) - all.likely;
    let way = if reach == 0.0 { 0.0 } else { ((target - all.likely) / reach).min(1.0) };
    let reached = all.likely + way * reach;
    let scale = if reached > 0.0 { target / reached } else { 0.0 };
    move |estimate| (estimate.likely + way * (bound(estimate) - estimate.likely)) * scale
}
