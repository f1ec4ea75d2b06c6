//! What it means for a text to hold a phrase, for a session's search and for the lists alike.
//!
//! People copy a phrase from a page, which may have rendered Markdown or laid out JSON. So a phrase becomes a regular
//! expression that ignores case and passes over what a page leaves out. It keeps to the syntax that ClickHouse knows too.

use std::borrow::Cow;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::search_text::{search_text, without_base64};

/// Emphasis, code, quotes, escapes, what is [`INVISIBLE`], and the address of a link.
const MARK: &str = r#"[*_`~"\\\[\x{AD}\x{200B}-\x{200D}\x{FEFF}]|\]\([^)]*\)+"#;
/// A soft hyphen, and the characters of no width.
const INVISIBLE: &str = r"[\x{AD}\x{200B}-\x{200D}\x{FEFF}]";
/// White space, the edge of a table's cell, and what opens a line of a list, heading, quotation or code block.
const SPACE: &str = r"[\s\pZ\x0B\x{85}|]|\n[\s>#+|:=-]*(?:[0-9]+[.)]|```[a-zA-Z0-9+#-]*)?";
/// A page puts white space of its own around these.
const JSON_PUNCTUATION: &str = "{}[]:,";
/// A shorter phrase may turn up in an image's base64 by chance.
const MIN_CHARACTERS_IN_BASE64: usize = 12;
const MAX_COMPILED_BYTES: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct Phrase {
    regex: Regex,
    looks_in_base64: bool,
}

/// The first place where a text holds a phrase.
pub struct Occurrence<'t> {
    /// The text as it was sent, or with its JSON escapes decoded and its accents composed.
    text: Cow<'t, str>,
    range: Range<usize>,
}

impl Phrase {
    pub const MAX_CHARACTERS: usize = 2_000;

    /// Whether it is neither blank nor too long.
    pub fn is_valid(phrase: &str) -> bool {
        (1..=Self::MAX_CHARACTERS).contains(&phrase.trim().chars().count())
    }

    pub fn new(phrase: &str) -> Option<Self> {
        if !Self::is_valid(phrase) {
            return None;
        }
        let characters = phrase.trim().chars().count();
        let mut expression = Self::expression(&[phrase]);
        if !is_nfc(phrase) {
            expression = format!("{expression}|{}", Self::expression(&[phrase.nfc().collect::<String>()]));
        }
        let regex = RegexBuilder::new(&expression).size_limit(MAX_COMPILED_BYTES).build();
        Some(Self { regex: regex.ok()?, looks_in_base64: characters >= MIN_CHARACTERS_IN_BASE64 })
    }

    /// Any text may stand between two pieces.
    pub fn expression(pieces: &[impl AsRef<str>]) -> String {
        let pieces = pieces.iter().map(|piece| piece_expression(piece.as_ref()));
        format!("(?is){}", pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(".*?"))
    }

    pub fn find<'t>(&self, text: &'t str) -> Option<Occurrence<'t>> {
        let within = |text: Cow<'t, str>| Some(Occurrence { range: self.regex.find(&text)?.range(), text });
        let as_sent = if self.looks_in_base64 { text.into() } else { without_base64(text) };
        within(as_sent).or_else(|| match search_text(text) {
            decoded if !is_nfc(&decoded) => within(decoded.nfc().collect()),
            Cow::Borrowed(_) => None,
            decoded => within(decoded),
        })
    }
}

impl Occurrence<'_> {
    /// What stands before it, the phrase as the text has it, and what follows.
    pub fn in_context(&self, context_bytes: usize) -> [&str; 3] {
        let (text, Range { start, end }) = (&*self.text, self.range.clone());
        let from = text.ceil_char_boundary(start.saturating_sub(context_bytes));
        let to = text.floor_char_boundary(end.saturating_add(context_bytes));
        [&text[from..start], &text[start..end], &text[end..to]]
    }
}

fn piece_expression(piece: &str) -> String {
    let (mut expression, mut previous, mut is_after_space) = (String::new(), None, false);
    for character in piece.chars() {
        if character.is_whitespace() {
            is_after_space = true;
            continue;
        }
        if let Some(previous) = previous {
            expression += &gap([previous, character], is_after_space);
        }
        expression += &regex::escape(character.encode_utf8(&mut [0; 4]));
        (previous, is_after_space) = (Some(character), false);
    }
    expression
}

/// What a text may have between two characters that follow each other in the phrase.
fn gap(neighbours: [char; 2], has_space: bool) -> String {
    if neighbours.iter().any(|character| JSON_PUNCTUATION.contains(*character)) {
        format!("(?:{MARK}|{SPACE})*")
    } else if has_space {
        format!("(?:{MARK})*(?:{SPACE})(?:{MARK}|{SPACE})*")
    } else if neighbours.iter().all(char::is_ascii_alphanumeric) {
        format!("{INVISIBLE}*")
    } else {
        format!("(?:{MARK})*")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(phrase: &str, text: &str) -> Option<String> {
        Phrase::new(phrase).unwrap().find(text).map(|found| found.in_context(0)[1].to_owned())
    }

    #[test]
    fn a_phrase_is_found_as_people_copy_it() {
        let json =
            r#"{"path":"C:\\shop\\src\\config.py","hint":"run \"make all\" first","regex":"sum\\(\\)"}"#;
        for (phrase, text, expected) in [
            (r"C:\shop\src\config.py", json, r"C:\\shop\\src\\config.py"),
            (r#"run "make all" first"#, json, r#"run \"make all\" first"#),
            (r"sum\(\)", json, r"sum\\(\\)"),
            ("path: C:", json, r#"path":"C:"#),
            ("REFUND policy ", "the refund\r\n  policy", "refund\r\n  policy"),
            ("call reset() twice", "call `reset()` **twice**", "call `reset()` **twice"),
            (
                "see the docs now",
                "see [the docs](https://example.com) now",
                "see [the docs](https://example.com) now",
            ),
            (
                "Mercury today",
                "[Mercury](https://example.com/a_(b)) today",
                "Mercury](https://example.com/a_(b)) today",
            ),
            ("café", "cafe\u{301}", "café"),
            ("cafe\u{301}", "café", "café"),
            ("softhyphen", "soft\u{ad}hyphen", "soft\u{ad}hyphen"),
            ("東京 tower", r#""\u6771\u4eac\ntower""#, "東京\ntower"),
            (r"4eac\nto", r#""\u6771\u4eac\ntower""#, r"4eac\nto"),
        ] {
            assert_eq!(found(phrase, text).as_deref(), Some(expected), "{phrase}");
        }
    }

    #[test]
    fn other_words_and_other_punctuation_are_not_the_phrase() {
        let image = format!("data:image/png;base64,{}", "xcat".repeat(200));
        for (phrase, text) in [
            ("234", "2*3*4"),
            ("user id", "user_id"),
            ("hello world", "hello, world"),
            ("1 2", "1 - 2"),
            ("cat", &image),
        ] {
            assert_eq!(found(phrase, text), None, "{phrase}");
        }
    }

    #[test]
    fn the_longest_phrase_compiles() {
        assert!(Phrase::new(&"é ".repeat(Phrase::MAX_CHARACTERS / 2)).is_some());
        assert!(Phrase::new(" \n").is_none());
    }
}
