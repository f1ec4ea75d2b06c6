//! Pieces of stored texts, and the parts of messages that hold them.

use serde::Serialize;
use spanledger_model::{Block, BlockKind, ContentHash, Excerpt, Project, Role, SegmentKind, TextRef};
use utoipa::ToSchema;

use crate::{Reader, Result};

/// The bytes from `start` to `end` of the text at `/api/v1/texts/{hash}`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Passage {
    pub hash: ContentHash,
    pub start: usize,
    pub end: usize,
    /// An estimate, given where the passage is a whole text.
    pub tokens: Option<u32>,
    /// Null when the text is not kept.
    pub text: Option<String>,
    /// `text` is only the beginning of the passage.
    pub is_partial: bool,
}

impl From<TextRef> for Passage {
    fn from(text: TextRef) -> Self {
        Self { tokens: Some(text.tokens), ..Self::new(text.hash, 0, text.bytes as usize) }
    }
}

impl From<Excerpt> for Passage {
    fn from(excerpt: Excerpt) -> Self {
        let range = excerpt.range();
        excerpt.bytes.map_or(excerpt.text.into(), |_| Self::new(excerpt.text.hash, range.start, range.end))
    }
}

impl Passage {
    pub fn new(hash: ContentHash, start: usize, end: usize) -> Self {
        Self { hash, start, end, tokens: None, text: None, is_partial: false }
    }

    /// Takes at most `limit` bytes from the whole text, or from enough of its beginning.
    pub fn fill(&mut self, source: &str, limit: usize) {
        let wanted_end = self.end.min(self.start.saturating_add(limit));
        let (start, end) = (source.floor_char_boundary(self.start), source.floor_char_boundary(wanted_end));
        self.text = Some(source.get(start..end).unwrap_or_default().to_owned());
        self.is_partial = wanted_end < self.end;
    }
}

/// Reads at most `limit` bytes of each.
pub async fn fill_passages(
    reader: &Reader,
    project: &Project,
    mut passages: Vec<&mut Passage>,
    limit: usize,
) -> Result<()> {
    let reach = |passage: &Passage| passage.end.min(passage.start.saturating_add(limit));
    // A character is at least a byte, so this many characters always suffice.
    let characters = passages.iter().map(|passage| reach(passage)).max();
    let hashes: Vec<ContentHash> = passages.iter().map(|passage| passage.hash).collect();
    let texts = reader.store.contents.text_beginnings(project, hashes, characters).await?;
    for passage in &mut passages {
        if let Some(source) =
            texts.get(&passage.hash).map(|text| &**text).or((passage.end == 0).then_some(""))
        {
            passage.fill(source, limit);
        }
    }
    Ok(())
}

/// A part of a message, a tool definition, or a piece of either that belongs to one segment.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PromptPart {
    /// Its place in the prompt or reply, counted from zero. The pieces of one block share it.
    pub block: usize,
    pub role: Role,
    pub kind: BlockKind,
    /// The tool's name, or a medium's MIME type.
    pub name: Option<String>,
    pub tool_call_id: Option<String>,
    pub segment: Option<SegmentKind>,
    pub label: Option<String>,
    pub is_cache_breakpoint: bool,
    /// The instrumentation cut the text short, or put a placeholder for it.
    pub is_cut_by_library: bool,
    /// In a transcript: the app put this into the user's message, around the question.
    pub is_added_by_app: bool,
    pub content: Passage,
}

impl PromptPart {
    pub fn new(index: usize, block: &Block) -> Self {
        Self {
            block: index,
            role: block.role,
            kind: block.kind,
            name: block.name.clone(),
            tool_call_id: block.call_id.clone(),
            segment: None,
            label: None,
            is_cache_breakpoint: block.cache_breakpoint,
            is_cut_by_library: block.cut,
            is_added_by_app: false,
            content: block.text.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_falls_between_characters_and_is_flagged() {
        let mut passage = Passage::new(ContentHash::default(), 1, 10);
        passage.fill("a東京都z", 7);
        assert_eq!((passage.text.as_deref(), passage.is_partial), (Some("東京"), true));
        passage.fill("a東京都z", 9);
        assert_eq!((passage.text.as_deref(), passage.is_partial), (Some("東京都"), false));
    }
}
