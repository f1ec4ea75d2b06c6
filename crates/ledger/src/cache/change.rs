//! Where a prefix changed, and what changed it.

use std::ops::Range;

use spanledger_model::{Block, BlockKind, Call, Culprit, PrefixChange, SegmentKind, SegmentPart};

use super::compare::{Comparer, PromptComparison};
use crate::find_secrets;
use crate::segments::is_instruction;
use crate::text::{clocks, common_prefix_length, identifiers};
use crate::timeline::TimelineEntry;
use crate::wording::HIDDEN_SECRET;

/// An excerpt's bytes before and after the place of the change.
const EXCERPT_BYTES_BEFORE: usize = 48;
const EXCERPT_BYTES_AFTER: usize = 72;

/// The comparison must have parted at a block that both prompts have.
pub(super) fn locate(
    entry: &TimelineEntry,
    comparison: &PromptComparison,
    comparer: &Comparer,
) -> PrefixChange {
    let index = comparison.parted_at;
    let (block, earlier_block) = (&entry.call.prompt[index], &comparison.earlier.call.prompt[index]);
    let mut change = PrefixChange { block: index as u32, ..PrefixChange::default() };
    let mut offset = 0;
    let mut volatile = None;
    if block.text.hash != earlier_block.text.hash
        && ![block.kind, earlier_block.kind].contains(&BlockKind::Media)
        && let Some((after, before)) =
            comparer.texts.text(block.text.hash).zip(comparer.texts.text(earlier_block.text.hash))
    {
        offset = common_prefix_length(&after, &before);
        change.character = Some(after[..offset].chars().count() as u32);
        (change.before, change.after) = (Some(excerpt(&before, offset)), Some(excerpt(&after, offset)));
        volatile = volatile_value(&after, offset)
            .filter(|culprit| volatile_value(&before, offset) == Some(*culprit));
    }
    (change.segment, change.label) = segment_at(entry.call, index, offset as u32);
    change.culprit = if [block.kind, earlier_block.kind].contains(&BlockKind::ToolDefinition) {
        if block.kind != BlockKind::ToolDefinition && index > 0 {
            (change.segment, change.label) = (SegmentKind::ToolDefinitions, earlier_block.name.clone());
        }
        let is_same_tool = block.name == earlier_block.name;
        volatile
            .filter(|_| is_same_tool)
            .unwrap_or_else(|| tools_culprit(entry.call, comparison.earlier.call))
    } else {
        message_culprit(entry, comparison, comparer).or(volatile).unwrap_or(match change.segment {
            SegmentKind::History | SegmentKind::ToolResults => Culprit::HistoryEdited,
            _ => Culprit::TextChanged,
        })
    };
    change
}

fn tools_culprit(call: &Call, earlier: &Call) -> Culprit {
    let sorted_tools = |call: &Call| {
        let tools = call.prompt.iter().filter(|block| block.kind == BlockKind::ToolDefinition);
        let mut hashes: Vec<_> = tools.map(|tool| tool.text.hash).collect();
        hashes.sort_unstable();
        hashes
    };
    if sorted_tools(call) == sorted_tools(earlier) { Culprit::ToolsReordered } else { Culprit::ToolsChanged }
}

fn message_culprit(
    entry: &TimelineEntry,
    comparison: &PromptComparison,
    comparer: &Comparer,
) -> Option<Culprit> {
    let index = comparison.parted_at;
    let (block, earlier_block) = (&entry.call.prompt[index], &comparison.earlier.call.prompt[index]);
    let is_result = |block: &Block| block.kind == BlockKind::ToolResult;
    let has_shrunk =
        entry.shape().positions[index].is_none() || block.text.bytes < earlier_block.text.bytes / 2;
    if is_result(block) && is_result(earlier_block) && has_shrunk {
        return Some(Culprit::ToolResultsCleared);
    }
    if comparer.is_compaction(entry, comparison) {
        return Some(Culprit::Compaction);
    }
    let stood_later =
        comparison.earlier.shape().find_from(entry.shape().keys[index], index + 1).next().is_some();
    let is_gone = entry.shape().find_from(comparison.earlier.shape().keys[index], index).next().is_none();
    (stood_later && is_gone && !is_instruction(earlier_block)).then_some(Culprit::HistoryDropped)
}

fn segment_at(call: &Call, block: usize, offset: u32) -> (SegmentKind, Option<String>) {
    let start_before = |part: &SegmentPart| {
        let start = part.bytes.map_or(0, |(start, _)| start);
        (part.block as usize == block && start <= offset).then_some(start)
    };
    let starts = call
        .segments
        .iter()
        .filter_map(|segment| Some((segment.parts.iter().filter_map(start_before).max()?, segment)));
    match starts.max_by_key(|(start, _)| *start) {
        Some((_, segment)) => (segment.kind, segment.label.clone()),
        // The provider took the block out, so it is in no segment.
        None if call.prompt[block].kind == BlockKind::ToolResult => {
            (SegmentKind::ToolResults, call.prompt[block].name.clone())
        }
        None => (SegmentKind::History, None),
    }
}

fn around(text: &str, offset: usize) -> Range<usize> {
    text.floor_char_boundary(offset.saturating_sub(EXCERPT_BYTES_BEFORE))
        ..text.floor_char_boundary(offset + EXCERPT_BYTES_AFTER)
}

/// Whether a clock or an id stands at this place.
fn volatile_value(text: &str, offset: usize) -> Option<Culprit> {
    let window = around(text, offset);
    let is_here = |found: Range<usize>| (found.start..=found.end).contains(&(offset - window.start));
    let bytes = &text.as_bytes()[window.clone()];
    if clocks(bytes).any(is_here) {
        return Some(Culprit::Timestamp);
    }
    identifiers(bytes).any(is_here).then_some(Culprit::Identifier)
}

/// The line around a place. Secrets are found in the whole text, as a part of one would pass unseen.
fn excerpt(text: &str, offset: usize) -> String {
    let Range { mut start, mut end } = around(text, offset);
    start += text[start..offset].rfind('\n').map_or(0, |line_break| line_break + 1);
    let rest = &text[offset..end];
    let leading_breaks = rest.len() - rest.trim_start_matches('\n').len();
    end = rest[leading_breaks..].find('\n').map_or(end, |line_break| offset + leading_breaks + line_break);
    let mut excerpt = String::new();
    for secret in find_secrets(text) {
        if secret.range.start < end && secret.range.end > start {
            excerpt.push_str(&text[start..secret.range.start.max(start)]);
            excerpt.push_str(HIDDEN_SECRET);
            start = secret.range.end.min(end);
        }
    }
    excerpt + &text[start..end]
}
