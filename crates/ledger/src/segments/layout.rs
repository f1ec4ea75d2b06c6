//! Cuts a prompt into pieces, each of one kind and label.
//!
//! An app's own labels win over retrieved passages, those over sections, and those over the role.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use spanledger_model::{Block, BlockKind, Call, ContentHash, Role, SegmentKind, SegmentLabel, TextSource};

use super::retrieved::Passages;
use super::sections::{PromptSection, find_sections};

/// A shorter system prompt is one segment, apart from its memory, examples and skills.
const LONG_SYSTEM_PROMPT_TOKENS: u32 = 256;
/// A shorter message is not read in search of tags.
const MIN_TAGGED_MESSAGE_TOKENS: u32 = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SegmentKey {
    pub(super) kind: SegmentKind,
    pub(super) label: Option<Rc<str>>,
}

impl SegmentKey {
    pub(super) fn new(kind: SegmentKind, label: Option<&str>) -> Self {
        Self { kind, label: label.map(Rc::from) }
    }
}

#[derive(Clone, Debug)]
pub(super) struct BlockPiece {
    pub(super) category: SegmentKey,
    pub(super) block: usize,
    /// `None` is the whole block.
    pub(super) bytes: Option<(u32, u32)>,
}

type LabelledRange = (Range<usize>, SegmentKey);

pub(super) struct Cutter<'a> {
    texts: &'a dyn TextSource,
    sections: HashMap<(ContentHash, Role), Vec<PromptSection>>,
    labelled: HashMap<(ContentHash, ContentHash), Vec<Range<usize>>>,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(texts: &'a dyn TextSource) -> Self {
        Self { texts, sections: HashMap::default(), labelled: HashMap::default() }
    }

    /// `labels` are in order of precedence, the strongest last.
    pub(super) fn cut(
        &mut self,
        call: &Call,
        labels: &[&SegmentLabel],
        passages: &mut Passages,
    ) -> Vec<BlockPiece> {
        let latest_user_message = latest_user_message(&call.prompt);
        let mut tool_names: HashMap<&str, &str> = HashMap::default();
        let mut messages_begun = 0;
        let mut pieces = Vec::with_capacity(call.prompt.len());
        for (index, block) in call.prompt.iter().enumerate() {
            if let (BlockKind::ToolCall, Some(id), Some(name)) = (block.kind, &block.call_id, &block.name) {
                tool_names.insert(id, name);
            }
            let is_message = block.kind != BlockKind::ToolDefinition;
            messages_begun += u32::from(is_message && (!block.continues_message || messages_begun == 0));
            let of_message =
                labels.iter().rfind(|label| is_message && label.message == Some(messages_begun - 1));
            let mut marks = Vec::new();
            let category = match of_message {
                Some(label) => SegmentKey::new(label.kind, label.label.as_deref()),
                None => {
                    let category = by_role(block, latest_user_message.contains(&index), &tool_names);
                    self.mark_sections(block, category.kind, &mut marks);
                    self.mark_passages(block, call, passages, &mut marks);
                    category
                }
            };
            self.mark_labels(block, labels, &mut marks);
            push_pieces(&mut pieces, index, block, category, marks);
        }
        pieces
    }

    fn mark_sections(&mut self, block: &Block, kind: SegmentKind, marks: &mut Vec<LabelledRange>) {
        let is_system = block.role == Role::System;
        let may_have_tags =
            is_system || (block.role == Role::User && block.text.tokens >= MIN_TAGGED_MESSAGE_TOKENS);
        let is_one_file = matches!(block.segment, Some(SegmentKind::Memory | SegmentKind::Skills));
        if block.kind != BlockKind::Text || !may_have_tags || is_one_file {
            return;
        }
        let sections = self.sections.entry((block.text.hash, block.role)).or_insert_with(|| {
            let text = self.texts.text(block.text.hash).unwrap_or_default();
            let mut sections = find_sections(&text, is_system);
            let is_long_system = is_system && block.text.tokens >= LONG_SYSTEM_PROMPT_TOKENS;
            sections.retain(|section| section.kind.is_some() || is_long_system);
            sections
        });
        let category =
            |section: &PromptSection| SegmentKey::new(section.kind.unwrap_or(kind), Some(&section.label));
        marks.extend(sections.iter().map(|section| (section.bytes.clone(), category(section))));
    }

    fn mark_passages(
        &self,
        block: &Block,
        call: &Call,
        passages: &mut Passages,
        marks: &mut Vec<LabelledRange>,
    ) {
        if matches!(block.kind, BlockKind::ToolDefinition | BlockKind::Media) || call.is_embedding {
            return;
        }
        for (bytes, passage) in passages.find_in(block.text, self.texts) {
            if passage.retrieved_at <= call.end {
                marks.push((
                    bytes,
                    SegmentKey { kind: SegmentKind::Retrieved, label: Some(Rc::clone(&passage.label)) },
                ));
            }
        }
    }

    fn mark_labels(&mut self, block: &Block, labels: &[&SegmentLabel], marks: &mut Vec<LabelledRange>) {
        for label in labels {
            let Some(needle) = label.text.filter(|needle| (1..=block.text.bytes).contains(&needle.bytes))
            else {
                continue;
            };
            let category = || SegmentKey::new(label.kind, label.label.as_deref());
            if needle.hash == block.text.hash {
                marks.push((0..needle.bytes as usize, category()));
            } else if block.kind != BlockKind::Media {
                let places = self.labelled.entry((needle.hash, block.text.hash)).or_insert_with(|| {
                    let both = self.texts.text(needle.hash).zip(self.texts.text(block.text.hash));
                    both.map(|(needle, text)| places_of(&needle, &text)).unwrap_or_default()
                });
                marks.extend(places.iter().map(|bytes| (bytes.clone(), category())));
            }
        }
    }
}

fn places_of(needle: &str, text: &str) -> Vec<Range<usize>> {
    text.match_indices(needle).map(|(start, _)| start..start + needle.len()).collect()
}

/// The blocks of the last message in which the user says something. One that only returns tool results is not it.
pub(crate) fn latest_user_message(prompt: &[Block]) -> Range<usize> {
    let Some(last) = prompt.iter().rposition(Block::is_from_user) else {
        return 0..0;
    };
    prompt[..=last].iter().rposition(|block| !block.continues_message).unwrap_or(0)..last + 1
}

fn by_role(block: &Block, is_in_latest_user_message: bool, tool_names: &HashMap<&str, &str>) -> SegmentKey {
    let name = block.name.as_deref();
    if let Some(kind) = block.segment {
        return SegmentKey::new(kind, name);
    }
    match (block.kind, block.role) {
        (BlockKind::ToolDefinition, _) => SegmentKey::new(SegmentKind::ToolDefinitions, name),
        (BlockKind::Media, _) => SegmentKey::new(SegmentKind::Media, name),
        (BlockKind::Compaction, _) => SegmentKey::new(SegmentKind::History, Some("summary")),
        (BlockKind::ToolResult, _) | (_, Role::Tool) => {
            let of_call = || tool_names.get(block.call_id.as_deref()?).copied();
            SegmentKey::new(SegmentKind::ToolResults, name.or_else(of_call))
        }
        (_, Role::System) => SegmentKey::new(SegmentKind::System, None),
        (BlockKind::Text, Role::User) if is_in_latest_user_message => {
            SegmentKey::new(SegmentKind::UserInput, None)
        }
        _ => SegmentKey::new(SegmentKind::History, None),
    }
}

/// Paints the marks over the block, the later over the earlier.
fn push_pieces(
    pieces: &mut Vec<BlockPiece>,
    index: usize,
    block: &Block,
    category: SegmentKey,
    marks: Vec<LabelledRange>,
) {
    let length = block.text.bytes as usize;
    if marks.is_empty() {
        return pieces.push(BlockPiece { category, block: index, bytes: None });
    }
    let mut starts = BTreeMap::from([(0, category)]);
    for (bytes, category) in marks {
        let beneath_end = starts.range(..=bytes.end).next_back().map(|(_, beneath)| beneath.clone());
        while let Some((&covered, _)) = starts.range(bytes.start..).next()
            && covered < bytes.end
        {
            starts.remove(&covered);
        }
        starts.extend(beneath_end.map(|beneath| (bytes.end, beneath)));
        starts.insert(bytes.start, category);
    }
    let mut candidates = starts.into_iter().filter(|(start, _)| *start < length).peekable();
    let mut starts: Vec<(usize, SegmentKey)> = Vec::new();
    while let Some((start, category)) = candidates.next() {
        let end = candidates.peek().map_or(length, |(next, _)| *next);
        // The blank line between two sections is not worth a segment.
        if start == 0 || end - start > 2 {
            starts.push((start, category));
        }
    }
    starts.dedup_by(|later, earlier| later.1 == earlier.1);
    for (position, (start, category)) in starts.iter().enumerate() {
        let end = starts.get(position + 1).map_or(length, |(next, _)| *next);
        let bytes = (starts.len() > 1).then_some((*start as u32, end as u32));
        pieces.push(BlockPiece { category: category.clone(), block: index, bytes });
    }
}
