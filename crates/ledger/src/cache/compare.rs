//! How much of a prompt an earlier one holds, and whether it continues that one, changes it or branches off.

use foldhash::HashMap;
use spanledger_model::{Block, BlockKind, ContentHash, Role, TextSource};

use crate::segments::is_instruction;
use crate::text::{chunks, common_prefix_length};
use crate::timeline::{TimelineEntry, key_of};

/// Two texts are versions of one when this share of the shorter is in both.
const SIMILAR: f64 = 0.5;
/// Less than a step of OpenAI's cache is not worth calling a change.
const MIN_SHARED_TAIL_TOKENS: u64 = 128;
/// Fewer shared tokens are chance, such as the same question put to another agent.
const MIN_SHARED_TOKENS: u64 = 100;
const MUCH_TOKENS: u64 = 1024;
/// How many differing system blocks are compared by their text.
const MAX_TEXTS_COMPARED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PromptRelation {
    /// One prompt is the beginning of the other.
    Extends,
    /// They differ, and would otherwise have gone on alike.
    Changed,
    /// They begin alike and then go their own ways.
    Branches,
}

pub(super) struct PromptComparison<'t, 'a> {
    pub(super) earlier: &'t TimelineEntry<'a>,
    pub(super) relation: PromptRelation,
    /// The first block that differs.
    pub(super) parted_at: usize,
    /// The tokens before the difference.
    pub(super) prefix: u64,
    /// The tokens that both hold, wherever they stand.
    pub(super) shared: u64,
}

impl PromptComparison<'_, '_> {
    pub(super) fn shares_much(&self, entry: &TimelineEntry) -> bool {
        let visible = |entry: &TimelineEntry| entry.input().saturating_sub(entry.shape().hidden_tokens);
        let (own, earlier) = (visible(entry), visible(self.earlier));
        let is_most_of_one =
            self.shared * 2 >= own.min(earlier) && self.shared >= MIN_SHARED_TOKENS.min(own / 2 + 1);
        self.relation == PromptRelation::Extends && self.shared > 0
            || is_most_of_one
            || (self.shared >= MUCH_TOKENS && self.shared * 10 >= own.min(earlier))
    }
}

/// The shares of one text that stand in another: at its start, and anywhere.
#[derive(Clone, Copy, Default)]
struct Likeness {
    prefix: f64,
    shared: f64,
}

pub(super) struct Comparer<'x> {
    pub(super) texts: &'x dyn TextSource,
    likenesses: HashMap<(ContentHash, ContentHash), Option<Likeness>>,
}

impl<'x> Comparer<'x> {
    pub(super) fn new(texts: &'x dyn TextSource) -> Self {
        Self { texts, likenesses: HashMap::default() }
    }

    pub(super) fn compare<'t, 'a>(
        &mut self,
        entry: &TimelineEntry<'a>,
        earlier: &'t TimelineEntry<'a>,
    ) -> PromptComparison<'t, 'a> {
        let (shape, prompt) = (entry.shape(), &entry.call.prompt);
        let parted_at = shape.common_prefix(earlier.shape());
        let prefix = (0..parted_at).map(|block| shape.tokens(block)).sum();
        let mut comparison = PromptComparison {
            earlier,
            relation: PromptRelation::Extends,
            parted_at,
            prefix,
            shared: prefix,
        };
        let (Some(block), Some(earlier_block)) = (prompt.get(parted_at), earlier.call.prompt.get(parted_at))
        else {
            return comparison;
        };
        let moved = MovedBlocks::find(entry, earlier, parted_at);
        let continues = moved.has_messages || holds_reply_of(entry, earlier);
        comparison.relation = PromptRelation::Branches;
        if entry.is_by_other_agent_than(earlier) && !continues {
            return comparison;
        }

        let likeness = self.likeness(block, earlier_block);
        let part_of_block = |share: f64| (shape.tokens(parted_at) as f64 * share) as u64;
        let alike_in_block = if moved.holds_first { 0 } else { part_of_block(likeness.shared) };
        // A cache with breakpoints keeps whole blocks.
        let keeps_blocks = entry.model.family.cache_policy().matches_at_breakpoints;
        let prefix_in_block =
            if keeps_blocks { 0 } else { part_of_block(likeness.prefix).min(alike_in_block) };
        let alike_later = self.alike_instructions(entry, earlier, parted_at);
        comparison.prefix += prefix_in_block;
        comparison.shared += moved.tokens + alike_in_block + alike_later;

        let is_edit = match is_instruction(block) || is_instruction(earlier_block) {
            true => comparison.shared - prefix >= MIN_SHARED_TOKENS || alike_in_block > 0,
            false => comparison.shared - comparison.prefix >= MIN_SHARED_TAIL_TOKENS,
        };
        let is_same_conversation =
            entry.is_in_session_of(earlier) && (continues || self.is_compaction(entry, &comparison));
        if is_edit || is_same_conversation {
            comparison.relation = PromptRelation::Changed;
        }
        comparison
    }

    /// Whether a summary stands where the earlier prompt had several messages.
    pub(super) fn is_compaction(&self, entry: &TimelineEntry, comparison: &PromptComparison) -> bool {
        let (prompt, parted_at) = (&entry.call.prompt, comparison.parted_at);
        let was_taken_out = entry.shape().positions.get(parted_at).is_some_and(Option::is_none);
        if was_taken_out {
            return !matches!(prompt[parted_at].kind, BlockKind::ToolResult | BlockKind::Reasoning);
        }
        let speaks_of_summary = |block: &Block| {
            let text = self.texts.text(block.text.hash).unwrap_or_default();
            let start = text[..text.floor_char_boundary(400)].to_lowercase();
            ["summary", "summarised", "summarized", "compacted", "摘要", "总结"]
                .iter()
                .any(|word| start.contains(word))
        };
        let is_new =
            |index: &usize| comparison.earlier.shape().find(entry.shape().keys[*index]).next().is_none();
        let mut new_blocks = (parted_at..prompt.len()).take(2).filter(is_new).map(|index| &prompt[index]);
        comparison.earlier.call.prompt.len() > prompt.len().max(parted_at + 1)
            && new_blocks.any(|block| {
                block.kind == BlockKind::Compaction
                    || (block.kind == BlockKind::Text && speaks_of_summary(block))
            })
    }

    /// The tokens that later tool definitions and system blocks share with their earlier versions.
    fn alike_instructions(
        &mut self,
        entry: &TimelineEntry,
        earlier: &TimelineEntry,
        parted_at: usize,
    ) -> u64 {
        let changed = |own: &TimelineEntry, other: &TimelineEntry| -> Vec<usize> {
            let instructions = own.call.prompt.iter().take_while(|block| is_instruction(block)).count();
            (parted_at..instructions)
                .filter(|index| other.shape().find(own.shape().keys[*index]).next().is_none())
                .collect()
        };
        let mut earlier_blocks = changed(earlier, entry);
        let mut tokens = 0.0;
        let is_text = |index: &usize| entry.call.prompt[*index].kind == BlockKind::Text;
        earlier_blocks.retain(|index| earlier.call.prompt[*index].kind == BlockKind::Text);
        earlier_blocks.truncate(MAX_TEXTS_COMPARED);
        for index in changed(entry, earlier).into_iter().filter(is_text).take(MAX_TEXTS_COMPARED) {
            if index != parted_at {
                let block = &entry.call.prompt[index];
                let shares = earlier_blocks
                    .iter()
                    .map(|other| self.likeness(block, &earlier.call.prompt[*other]).shared);
                tokens += shares.fold(0.0, f64::max) * entry.shape().tokens(index) as f64;
            }
        }
        tokens as u64
    }

    fn likeness(&mut self, block: &Block, earlier: &Block) -> Likeness {
        let is_text = matches!(block.kind, BlockKind::Text | BlockKind::ToolDefinition);
        if !is_text || (block.role, block.kind) != (earlier.role, earlier.kind) {
            return Likeness::default();
        }
        let both = || self.texts.text(block.text.hash).zip(self.texts.text(earlier.text.hash));
        let measure = || both().map(|(text, earlier)| measure(&text, &earlier));
        let measured = *self.likenesses.entry((block.text.hash, earlier.text.hash)).or_insert_with(measure);
        measured.unwrap_or_else(|| {
            // Without the texts, instructions of about the same length are taken to be versions of one.
            let is_alike = block.text.bytes.abs_diff(earlier.text.bytes) <= block.text.bytes / 50;
            Likeness { prefix: 0.0, shared: if is_alike && is_instruction(block) { 1.0 } else { 0.0 } }
        })
    }
}

fn measure(text: &str, earlier: &str) -> Likeness {
    let prefix = common_prefix_length(text, earlier);
    let (rest, earlier_rest) = (&text.as_bytes()[prefix..], &earlier.as_bytes()[prefix..]);
    let suffix =
        rest.iter().rev().zip(earlier_rest.iter().rev()).take_while(|(own, other)| own == other).count();
    let mut unmatched: HashMap<u64, usize> = HashMap::default();
    for (chunk, _) in chunks(&earlier_rest[..earlier_rest.len() - suffix]) {
        *unmatched.entry(chunk).or_default() += 1;
    }
    let mut shared = prefix + suffix;
    for (chunk, length) in chunks(&rest[..rest.len() - suffix]) {
        if let Some(count) = unmatched.get_mut(&chunk).filter(|count| **count > 0) {
            *count -= 1;
            shared += length;
        }
    }
    if (shared as f64) < text.len().min(earlier.len()) as f64 * SIMILAR {
        shared = prefix;
    }
    let share = |bytes: usize| bytes as f64 / text.len().max(1) as f64;
    // A few bytes in common, such as "You are ", are no likeness.
    if shared < 64 && shared * 2 < text.len() {
        Likeness::default()
    } else {
        Likeness { prefix: share(prefix), shared: share(shared) }
    }
}

/// The blocks after the first difference that the earlier prompt holds too.
#[derive(Default)]
struct MovedBlocks {
    tokens: u64,
    has_messages: bool,
    holds_first: bool,
}

impl MovedBlocks {
    fn find(entry: &TimelineEntry, earlier: &TimelineEntry, parted_at: usize) -> Self {
        let mut moved = Self::default();
        let is_in_messages = !is_instruction(&entry.call.prompt[parted_at]);
        let last_reply = entry.call.prompt.iter().rposition(|block| block.role == Role::Assistant);
        // Each earlier block is matched once.
        let mut next_unmatched: HashMap<u64, usize> = HashMap::default();
        for (index, block) in entry.call.prompt.iter().enumerate().skip(parted_at) {
            // An image belongs to the question that it comes with, so another question about it is no edit.
            if block.kind == BlockKind::Media && is_in_messages && last_reply < Some(parted_at) {
                continue;
            }
            let key = entry.shape().keys[index];
            let from = next_unmatched.get(&key).copied().unwrap_or(parted_at);
            // Two branches that read the same file have the same result, but not from the same call.
            let is_same = |other: &usize| earlier.call.prompt[*other].call_id == block.call_id;
            let Some(other) = earlier.shape().find_from(key, from).take(8).find(is_same) else {
                continue;
            };
            next_unmatched.insert(key, other + 1);
            moved.tokens += entry.shape().tokens(index);
            moved.holds_first |= index == parted_at;
            moved.has_messages |=
                !is_instruction(block) && (block.role != Role::User || entry.is_in_session_of(earlier));
        }
        moved
    }
}

fn holds_reply_of(entry: &TimelineEntry, earlier: &TimelineEntry) -> bool {
    earlier.call.reply.iter().any(|reply| {
        let mut places = entry.shape().find(key_of(reply)).take(8);
        reply.text.bytes > 0 && places.any(|index| entry.call.prompt[index].call_id == reply.call_id)
    })
}
