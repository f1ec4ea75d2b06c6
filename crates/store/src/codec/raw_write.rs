//! Packs a span as it was received. Long strings, those inside JSON text too, become references to stored texts, so a
//! message is stored once however many attributes and spans repeat it. Unpacking gives back the same bytes.

use std::sync::Arc;

use foldhash::HashMap;
use spanledger_model::{Attributes, ContentHash, RawSource, RawSpan, TextSet, Value};

use super::paged::{PageSink, PagedWriter};
use super::{json_text, tag, write_bytes, write_number};
use crate::contents::Content;

/// A shorter string costs less inline than as a reference and a row.
const MIN_STORED_STRING: usize = 96;

/// Packs the spans of one request.
pub(crate) struct RawWriter<'a> {
    paged: PagedWriter,
    contents: NamedContents<'a>,
    /// How each long JSON literal was packed, since decoding it again is the main cost.
    literals: HashMap<&'a str, (u8, ContentHash)>,
}

pub(crate) struct NamedContents<'a> {
    texts: &'a TextSet,
    other_texts: HashMap<Arc<str>, ContentHash>,
    pages: HashMap<Arc<[u8]>, ContentHash>,
    /// What was referred to since the caller last emptied this.
    pub named: Vec<ContentHash>,
}

impl NamedContents<'_> {
    fn text(&mut self, text: &str) -> ContentHash {
        let known =
            self.texts.get(text).map(|known| known.hash).or_else(|| self.other_texts.get(text).copied());
        known.unwrap_or_else(|| {
            let hash = ContentHash::of(self.texts.project(), text.as_bytes());
            self.other_texts.insert(text.into(), hash);
            hash
        })
    }
}

impl PageSink for NamedContents<'_> {
    fn page(&mut self, bytes: &[u8]) -> Option<ContentHash> {
        let hash = self.pages.get(bytes).copied().unwrap_or_else(|| {
            let hash = ContentHash::of(self.texts.project(), bytes);
            self.pages.insert(bytes.into(), hash);
            hash
        });
        self.named.push(hash);
        Some(hash)
    }
}

impl<'a> RawWriter<'a> {
    pub fn new(texts: &'a TextSet) -> Self {
        let contents = NamedContents {
            texts,
            other_texts: HashMap::default(),
            pages: HashMap::default(),
            named: Vec::new(),
        };
        Self { paged: PagedWriter::default(), contents, literals: HashMap::default() }
    }

    pub fn contents(&mut self) -> &mut NamedContents<'a> {
        &mut self.contents
    }

    /// All the texts and pages of the request.
    pub fn into_contents(self) -> Vec<(ContentHash, Content)> {
        let NamedContents { texts, other_texts, pages, .. } = self.contents;
        let texts = texts.iter().map(|(hash, text)| (hash, Content::Text(text.clone())));
        let other_texts = other_texts.into_iter().map(|(text, hash)| (hash, Content::Text(text)));
        let pages = pages.into_iter().map(|(page, hash)| (hash, Content::Page(page)));
        texts.chain(other_texts).chain(pages).collect()
    }

    pub fn write(&mut self, raw: &'a RawSpan) -> Vec<u8> {
        self.source(&raw.source);
        self.put(&raw.trace_id.0);
        self.put(&raw.span_id.0);
        write_bytes(&mut self.paged.pending, raw.parent_span_id.as_ref().map_or(&[], |parent| &parent.0));
        self.number(raw.start.0 as u64);
        self.number(raw.end.0.wrapping_sub(raw.start.0) as u64);
        let (kind, status) = (raw.kind as u32, raw.status_code as u32);
        for number in [raw.flags, kind, status, raw.dropped_attributes, raw.dropped_events, raw.dropped_links]
        {
            self.number(number.into());
        }
        for text in [&raw.name, &raw.trace_state, &raw.status_message] {
            self.inline(text);
        }
        self.attributes(&raw.attributes);
        for event in &raw.events {
            self.put(&[tag::ENTRY]);
            self.number(event.time.0.wrapping_sub(raw.start.0) as u64);
            self.inline(&event.name);
            self.attributes(&event.attributes);
        }
        self.put(&[tag::END]);
        for link in &raw.links {
            self.put(&[tag::ENTRY]);
            self.put(&link.trace_id.0);
            self.put(&link.span_id.0);
            self.inline(&link.trace_state);
            self.attributes(&link.attributes);
        }
        self.put(&[tag::END]);
        match &raw.log_body {
            Some(body) => self.value(body),
            None => self.put(&[tag::END]),
        }
        self.paged.finish(&mut self.contents)
    }

    fn source(&mut self, source: &'a RawSource) {
        self.attributes(&source.resource);
        self.attributes(&source.scope_attributes);
        for text in
            [&source.resource_schema_url, &source.scope_name, &source.scope_version, &source.scope_schema_url]
        {
            self.inline(text);
        }
    }

    /// Each attribute is a run of its own, and so is each flattened list.
    fn attributes(&mut self, attributes: &'a Attributes) {
        let mut list = "";
        for (key, value) in attributes {
            if list.is_empty() || !key.starts_with(list) {
                self.paged.end_run(&mut self.contents);
                list = key.find(|letter: char| letter.is_ascii_digit()).map_or("", |index| &key[..index]);
            }
            self.entry(key, value);
        }
        self.paged.end_run(&mut self.contents);
        self.put(&[tag::END]);
    }

    fn entry(&mut self, key: &str, value: &'a Value) {
        self.put(&[tag::ENTRY]);
        self.inline(key);
        self.value(value);
    }

    fn value(&mut self, value: &'a Value) {
        match value {
            Value::Empty => self.put(&[tag::EMPTY]),
            Value::String(text) => self.string(text),
            Value::Bool(flag) => self.put(&[if *flag { tag::TRUE } else { tag::FALSE }]),
            Value::Int(number) => {
                self.put(&[tag::INT]);
                self.number(*number as u64);
            }
            Value::Double(number) => {
                self.put(&[tag::DOUBLE]);
                self.put(&number.to_le_bytes());
            }
            Value::Bytes(bytes) => {
                self.put(&[tag::BYTES]);
                write_bytes(&mut self.paged.pending, bytes);
            }
            Value::Array(items) => {
                self.put(&[tag::ARRAY]);
                items.iter().for_each(|item| self.value(item));
                self.put(&[tag::END]);
            }
            Value::Map(entries) => {
                self.put(&[tag::MAP]);
                entries.iter().for_each(|(key, value)| self.entry(key, value));
                self.put(&[tag::END]);
            }
        }
    }

    fn string(&mut self, text: &'a str) {
        if text.len() < MIN_STORED_STRING {
            return self.short_string(text);
        }
        if let Some(known) = self.contents.texts.get(text) {
            return self.reference(tag::STORED_STRING, known.hash);
        }
        if text.trim_start().starts_with(['[', '{']) {
            return self.json_pieces(text);
        }
        let hash = self.contents.text(text);
        self.reference(tag::STORED_STRING, hash);
    }

    fn json_pieces(&mut self, text: &'a str) {
        self.put(&[tag::PIECES]);
        let mut written = 0;
        for place in json_text::literals(text).filter(|place| place.len() >= MIN_STORED_STRING) {
            self.json_structure(&text[written..place.start]);
            written = place.end;
            let literal = &text[place];
            let (tag, hash) =
                *self.literals.entry(literal).or_insert_with(|| pack_literal(literal, &mut self.contents));
            self.reference(tag, hash);
        }
        self.json_structure(&text[written..]);
        self.put(&[tag::END]);
    }

    /// Cut after each object, so that a list that grows changes no length before its end.
    fn json_structure(&mut self, text: &str) {
        text.split_inclusive("},").for_each(|piece| self.short_string(piece));
    }

    fn short_string(&mut self, text: &str) {
        self.put(&[tag::STRING]);
        self.inline(text);
    }

    fn reference(&mut self, tag: u8, hash: ContentHash) {
        self.put(&[tag]);
        self.put(&hash.0);
        self.contents.named.push(hash);
    }

    fn inline(&mut self, text: &str) {
        write_bytes(&mut self.paged.pending, text.as_bytes());
    }

    fn number(&mut self, number: u64) {
        write_number(&mut self.paged.pending, number);
    }

    fn put(&mut self, bytes: &[u8]) {
        self.paged.pending.extend_from_slice(bytes);
    }
}

/// The decoded text is shared with the prompt's blocks, but serves only if quoting it gives the literal back.
fn pack_literal(literal: &str, contents: &mut NamedContents<'_>) -> (u8, ContentHash) {
    match serde_json::from_str::<String>(literal) {
        Ok(text) if json_text::quote(&text) == literal => (tag::QUOTED, contents.text(&text)),
        Ok(text) if json_text::quote_as_ascii(&text) == literal => (tag::QUOTED_ASCII, contents.text(&text)),
        _ => (tag::STORED_STRING, contents.text(literal)),
    }
}
