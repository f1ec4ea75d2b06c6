//! The string literals inside JSON text. Nothing here needs the text to be valid JSON.

use std::fmt::Write;
use std::ops::Range;

/// The places of the literals, quotes included.
pub(super) fn literals(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut quotes = memchr::memchr_iter(b'"', bytes);
    std::iter::from_fn(move || {
        let start = quotes.next()?;
        let is_escaped =
            |quote: usize| bytes[..quote].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        Some(start..quotes.find(|quote| !is_escaped(*quote))? + 1)
    })
}

pub(super) fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

pub(super) fn quote_as_ascii(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in quote(text).chars() {
        if character < '\x7f' {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = write!(escaped, "\\u{unit:04x}");
        }
    }
    escaped
}
