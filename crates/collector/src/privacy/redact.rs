//! Rewrites every text of a request.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use spanledger_ledger::count_tokens;
use spanledger_model::{Attributes, Batch, ContentHash, Project, RawSource, RawSpan, Value};

use super::RedactionConfig;
use super::detect::{Detection, Detector, MARKER};
use super::json_text::{self, Token};
use crate::otlp::unquote_json;

/// Shorter texts are scanned sooner than they are looked up.
const MIN_REMEMBERED_BYTES: usize = 256;
/// A tool's definition comes again and again. A list of messages is longer, and differs each time.
const MAX_REMEMBERED_JSON_BYTES: usize = 8192;
/// JSON within a string within JSON, and so on. Deeper than this it is scanned as plain text.
const MAX_JSON_LAYERS: usize = 8;

pub(crate) struct Redactor {
    detector: Detector,
    /// Without a secret in the hash, whoever reads a marker could try all phone numbers against it.
    salt: String,
}

/// For each marker written, how many more tokens its value had.
#[derive(Default)]
pub(crate) struct Redactions(HashMap<String, i64>);

impl Redactor {
    pub fn new(config: &RedactionConfig) -> Self {
        let random = || [0, 1].map(|part| RandomState::new().hash_one(part).to_string()).concat();
        Self { detector: Detector::new(config), salt: config.salt.clone().unwrap_or_else(random) }
    }

    pub fn redact(&self, project: &Project, spans: &mut [RawSpan]) -> Redactions {
        let mut pass = Pass {
            redactor: self,
            project,
            seen_plain: HashMap::default(),
            seen_json: HashMap::default(),
            redactions: Redactions::default(),
        };
        if self.detector.is_off() {
            return pass.redactions;
        }
        for spans in spans.chunk_by_mut(|one, other| Arc::ptr_eq(&one.source, &other.source)) {
            let source = Arc::new(pass.source(RawSource::clone(&spans[0].source)));
            for span in spans {
                span.source = Arc::clone(&source);
                pass.span(span);
            }
        }
        pass.redactions
    }
}

impl Redactions {
    pub fn distinct_values(&self) -> usize {
        self.0.len()
    }

    /// Makes each text count as the model saw it: a private key is a thousand tokens, and its marker a dozen.
    pub fn restore_token_counts(&self, batch: &mut Batch) {
        if self.0.is_empty() {
            return;
        }
        let lost_in =
            |text: &str| MARKER.find_iter(text).filter_map(|marker| self.0.get(marker.as_str())).sum();
        let lost: HashMap<ContentHash, i64> =
            batch.texts.iter().map(|(hash, text)| (hash, lost_in(text))).collect();
        for span in batch.records.iter_mut().map(|record| &mut record.span) {
            for text in span.texts_mut() {
                let tokens = i64::from(text.tokens) + lost.get(&text.hash).unwrap_or(&0);
                text.tokens = u32::try_from(tokens).unwrap_or(text.tokens);
            }
        }
    }
}

/// Methods that return an `Option` return `None` for a text that needs no change.
struct Pass<'a> {
    redactor: &'a Redactor,
    project: &'a Project,
    /// The long plain texts scanned so far.
    seen_plain: HashMap<Box<str>, Option<String>>,
    /// The long JSON texts scanned so far, as they were written.
    seen_json: HashMap<Box<str>, Option<String>>,
    redactions: Redactions,
}

impl Pass<'_> {
    fn source(&mut self, mut source: RawSource) -> RawSource {
        self.attributes(&mut source.resource);
        self.attributes(&mut source.scope_attributes);
        let RawSource { resource_schema_url, scope_name, scope_version, scope_schema_url, .. } = &mut source;
        for text in [resource_schema_url, scope_name, scope_version, scope_schema_url] {
            self.rewrite("", text);
        }
        source
    }

    fn span(&mut self, span: &mut RawSpan) {
        for text in [&mut span.name, &mut span.status_message, &mut span.trace_state] {
            self.rewrite("", text);
        }
        self.attributes(&mut span.attributes);
        for event in &mut span.events {
            self.rewrite("", &mut event.name);
            self.attributes(&mut event.attributes);
        }
        for link in &mut span.links {
            self.rewrite("", &mut link.trace_state);
            self.attributes(&mut link.attributes);
        }
        if let Some(body) = &mut span.log_body {
            self.value("", body);
        }
    }

    fn attributes(&mut self, attributes: &mut Attributes) {
        for (key, value) in attributes {
            self.value(key, value);
            self.rewrite("", key);
        }
    }

    fn value(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => self.rewrite(key, text),
            Value::Array(items) => {
                for item in items {
                    self.value(key, item);
                }
            }
            Value::Map(entries) => self.attributes(entries),
            Value::Bytes(bytes) => {
                if let Some(redacted) =
                    std::str::from_utf8(bytes).ok().and_then(|text| self.text(key, text, 0))
                {
                    *bytes = redacted.into_bytes();
                }
            }
            Value::Int(number) => {
                if let Some(redacted) = self.number(&number.to_string()) {
                    *value = Value::String(redacted);
                }
            }
            Value::Empty | Value::Bool(_) | Value::Double(_) => {}
        }
    }

    fn rewrite(&mut self, key: &str, text: &mut String) {
        if let Some(redacted) = self.text(key, text, 0) {
            *text = redacted;
        }
    }

    fn text(&mut self, key: &str, text: &str, layer: usize) -> Option<String> {
        if layer < MAX_JSON_LAYERS && json_text::is_json(text) {
            if text.len() > MAX_REMEMBERED_JSON_BYTES || text.trim_ascii_start().starts_with('"') {
                return self.json(text, layer);
            }
            return self.once(true, text, |pass| pass.json(text, layer));
        }
        self.once(false, text, |pass| pass.plain(key, text))
    }

    fn once(
        &mut self,
        is_json: bool,
        text: &str,
        scan: impl FnOnce(&mut Self) -> Option<String>,
    ) -> Option<String> {
        if text.len() < MIN_REMEMBERED_BYTES {
            return scan(self);
        }
        if let Some(known) = self.seen(is_json).get(text) {
            return known.clone();
        }
        let redacted = scan(self);
        self.seen(is_json).insert(text.into(), redacted.clone());
        redacted
    }

    fn seen(&mut self, is_json: bool) -> &mut HashMap<Box<str>, Option<String>> {
        if is_json { &mut self.seen_json } else { &mut self.seen_plain }
    }

    /// Scans each string as it reads once unescaped, so that no escape hides a value or is cut in two.
    fn json(&mut self, text: &str, layer: usize) -> Option<String> {
        let mut key = "";
        let edits = json_text::tokens(text).filter_map(|token| match token {
            Token::String(range) => {
                let literal = &text[range.clone()];
                let key = std::mem::replace(&mut key, literal);
                Some((range, self.once(true, literal, |pass| pass.json_string(key, literal, layer))?))
            }
            Token::Bare(range) => {
                self.number(&text[range.clone()]).map(|marked| (range, format!("\"{marked}\"")))
            }
            Token::Prose(range) => self.plain("", &text[range.clone()]).map(|prose| (range, prose)),
        });
        splice(text, edits)
    }

    fn json_string(&mut self, key: &str, literal: &str, layer: usize) -> Option<String> {
        let Some(content) = unquote_json(literal) else { return self.plain(key, literal) };
        let redacted = match layer + 1 {
            layer if layer < MAX_JSON_LAYERS && json_text::is_json(&content) => self.json(&content, layer),
            _ => self.plain(key, &content),
        };
        serde_json::to_string(&redacted?).ok()
    }

    /// Short numbers are counts, which a loose custom pattern must not take from the ledger.
    fn number(&mut self, digits: &str) -> Option<String> {
        let is_candidate = self.redactor.detector.may_match_numbers() && digits.len() >= 9;
        is_candidate.then(|| self.plain("", digits))?
    }

    fn plain(&mut self, key: &str, text: &str) -> Option<String> {
        let findings = self.redactor.detector.find(key, text);
        splice(text, findings.into_iter().map(|finding| (finding.range.clone(), self.marker(&finding, text))))
    }

    fn marker(&mut self, finding: &Detection, text: &str) -> String {
        let value = &text[finding.range.clone()];
        let salt = if finding.is_guessable { self.redactor.salt.as_str() } else { "" };
        let hash = ContentHash::of(self.project, format!("{salt}\0{value}").as_bytes());
        let marker = format!("[REDACTED:{}:{}]", finding.kind, const_hex::encode(&hash.0[..3]));
        if !self.redactions.0.contains_key(&marker) {
            let lost_tokens = i64::from(count_tokens(value)) - i64::from(count_tokens(&marker));
            self.redactions.0.insert(marker.clone(), lost_tokens);
        }
        marker
    }
}

/// The edits are in order and do not overlap.
fn splice(text: &str, edits: impl Iterator<Item = (Range<usize>, String)>) -> Option<String> {
    let (mut spliced, mut position) = (String::new(), 0);
    for (range, replacement) in edits {
        spliced.push_str(&text[position..range.start]);
        spliced.push_str(&replacement);
        position = range.end;
    }
    (position > 0).then(|| spliced + &text[position..])
}
