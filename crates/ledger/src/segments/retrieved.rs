//! Finds what a trace's retrieval spans returned, wherever it was pasted into a prompt.
//!
//! Texts are compared word by word, so a passage is found when it was indented, wrapped, put into JSON or cut short.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use spanledger_model::{ContentHash, Span, SpanKind, TextRef, TextSource, Timestamp};

use crate::text::{Word, words};

/// Passages are looked up by their first words. A shorter one is found only where it is a whole block.
const INDEXED_WORDS: usize = 3;
/// The start of a passage counts without the rest from this length.
const MIN_PARTIAL_WORDS: usize = 24;

pub(super) struct RetrievedPassage {
    pub(super) label: Rc<str>,
    pub(super) retrieved_at: Timestamp,
    text: TextRef,
    words: Vec<u64>,
    /// The punctuation before the first word and after the last.
    edges: (String, String),
}

#[derive(Default)]
pub(super) struct Passages {
    passages: Vec<RetrievedPassage>,
    by_first_words: HashMap<[u64; INDEXED_WORDS], Vec<usize>>,
    by_hash: HashMap<ContentHash, usize>,
    found: HashMap<ContentHash, Vec<(Range<usize>, usize)>>,
}

impl Passages {
    /// `spans` are those of one trace, in order of start.
    pub(super) fn of_trace(spans: &[&Span], texts: &dyn TextSource) -> Self {
        let mut passages = Self::default();
        for span in spans {
            for (index, document) in span.documents.iter().enumerate() {
                let label = document.id.clone().unwrap_or_else(|| format!("{} #{}", span.name, index + 1));
                passages.add(document.text, &label, span.start, texts);
            }
            if span.kind == SpanKind::Retrieval
                && span.documents.iter().all(|document| document.text.is_none())
            {
                passages.add(span.output, &span.name, span.start, texts);
            }
        }
        passages
    }

    fn add(&mut self, text: Option<TextRef>, label: &str, retrieved_at: Timestamp, texts: &dyn TextSource) {
        let Some(text) = text.filter(|text| text.tokens > 1 && !self.by_hash.contains_key(&text.hash)) else {
            return;
        };
        let content = texts.text(text.hash).unwrap_or_default();
        let content = content.trim();
        let words = words(content);
        let before = words.first().map_or("", |word| &content[..word.bytes.start]);
        let after = words.last().map_or("", |word| &content[word.bytes.end..]);
        if let Some(first_words) = first_words(&words) {
            self.by_first_words.entry(first_words).or_default().push(self.passages.len());
        }
        self.by_hash.insert(text.hash, self.passages.len());
        self.passages.push(RetrievedPassage {
            label: label.into(),
            retrieved_at,
            text,
            edges: (before.to_owned(), after.to_owned()),
            words: words.iter().map(|word| word.hash).collect(),
        });
    }

    pub(super) fn find_in(
        &mut self,
        block: TextRef,
        texts: &dyn TextSource,
    ) -> Vec<(Range<usize>, &RetrievedPassage)> {
        if let Some(whole) = self.by_hash.get(&block.hash).map(|index| &self.passages[*index]) {
            return vec![(0..whole.text.bytes as usize, whole)];
        }
        if self.by_first_words.is_empty() || (block.tokens as usize) < INDEXED_WORDS {
            return Vec::new();
        }
        if !self.found.contains_key(&block.hash) {
            let found = texts.text(block.hash).map(|text| self.search(&text)).unwrap_or_default();
            self.found.insert(block.hash, found);
        }
        self.found[&block.hash].iter().map(|(bytes, index)| (bytes.clone(), &self.passages[*index])).collect()
    }

    fn search(&self, text: &str) -> Vec<(Range<usize>, usize)> {
        let words = words(text);
        let mut found = Vec::new();
        let mut rest = &words[..];
        while let Some(first_words) = first_words(rest) {
            let candidates = self.by_first_words.get(&first_words).into_iter().flatten();
            let matches = candidates.filter_map(|index| {
                let passage = &self.passages[*index].words;
                let length = passage.iter().zip(rest).take_while(|(hash, word)| **hash == word.hash).count();
                let is_whole = length == passage.len();
                (is_whole || length >= MIN_PARTIAL_WORDS).then_some((length, is_whole, *index))
            });
            let Some((length, _, index)) = matches.max() else {
                rest = &rest[1..];
                continue;
            };
            let (before, after) = &self.passages[index].edges;
            let (start, end) = (rest[0].bytes.start, rest[length - 1].bytes.end);
            let start = text[..start].strip_suffix(before.as_str()).map_or(start, str::len);
            found.push((start..if text[end..].starts_with(after) { end + after.len() } else { end }, index));
            rest = &rest[length..];
        }
        found
    }
}

fn first_words(words: &[Word]) -> Option<[u64; INDEXED_WORDS]> {
    Some(words.first_chunk::<INDEXED_WORDS>()?.each_ref().map(|word| word.hash))
}
