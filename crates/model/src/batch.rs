//! What the collector hands to the store.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{ContentHash, Project, RawSpan, Span, TextRef};

#[derive(Debug)]
pub struct Batch {
    pub records: Vec<Record>,
    /// Every text that the records' spans refer to, and the project of them all.
    pub texts: TextSet,
    /// The version of the dialects that read the records.
    pub revision: u16,
}

/// A span as we understand it, and as it came.
#[derive(Debug)]
pub struct Record {
    pub span: Span,
    pub raw: RawSpan,
}

/// The distinct texts of one request. An agent repeats most of them, so each is hashed and counted once.
#[derive(Debug)]
pub struct TextSet {
    project: Project,
    texts: HashMap<Arc<str>, TextRef>,
}

impl TextSet {
    pub fn new(project: Project) -> Self {
        Self { project, texts: HashMap::default() }
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// `count_tokens` runs only for a text that is new to this set.
    pub fn add(&mut self, text: &str, count_tokens: impl FnOnce(ContentHash, &str) -> u32) -> TextRef {
        if let Some(known) = self.get(text) {
            return known;
        }
        let hash = ContentHash::of(&self.project, text.as_bytes());
        let bytes = u32::try_from(text.len()).unwrap_or(u32::MAX);
        let reference = TextRef { hash, bytes, tokens: count_tokens(hash, text) };
        self.texts.insert(text.into(), reference);
        reference
    }

    pub fn get(&self, text: &str) -> Option<TextRef> {
        self.texts.get(text).copied()
    }

    pub fn extend(&mut self, other: Self) {
        self.texts.extend(other.texts);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(ContentHash) -> bool) {
        self.texts.retain(|_, reference| keep(reference.hash));
    }

    pub fn iter(&self) -> impl Iterator<Item = (ContentHash, &Arc<str>)> {
        self.texts.iter().map(|(text, reference)| (reference.hash, text))
    }
}
