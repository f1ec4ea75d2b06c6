//! Walks the strings and numbers of JSON text, which may be cut short or followed by prose.

use std::ops::Range;

use serde::de::IgnoredAny;

pub(super) enum Token {
    /// With its quotes, unless the text ends inside it.
    String(Range<usize>),
    /// A number or a keyword.
    Bare(Range<usize>),
    /// Everything from the first place that is no longer JSON.
    Prose(Range<usize>),
}

fn opens_with_string(text: &str) -> bool {
    text.starts_with(['[', '{'])
        && text.trim_start_matches(['[', '{', ' ', '\t', '\r', '\n']).starts_with('"')
}

pub(super) fn is_json(text: &str) -> bool {
    let text = text.trim_ascii_start();
    opens_with_string(text)
        || text.starts_with(['[', '"']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// For a text that [`is_json`].
pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token> {
    let bytes = text.as_bytes();
    let (mut position, mut depth, mut has_begun) = (0, 0_usize, false);
    std::iter::from_fn(move || {
        loop {
            position = bytes.len() - bytes[position..].trim_ascii_start().len();
            let (start, byte) = (position, *bytes.get(position)?);
            let has_ended = depth == 0 && has_begun && !opens_with_string(&text[start..]);
            has_begun = true;
            position += 1;
            match byte {
                _ if has_ended => {}
                b'[' | b'{' | b']' | b'}' | b',' | b':' => {
                    depth += usize::from(matches!(byte, b'[' | b'{'));
                    depth = depth.saturating_sub(usize::from(matches!(byte, b']' | b'}')));
                    continue;
                }
                b'"' => {
                    position = string_end(bytes, position);
                    return Some(Token::String(start..position));
                }
                _ => {
                    let length = bytes[start..].iter().take_while(|byte| !b",]}".contains(byte)).count();
                    let word = text[start..start + length].trim_ascii_end();
                    if matches!(word, "true" | "false" | "null") || word.parse::<f64>().is_ok() {
                        position = start + word.len();
                        return Some(Token::Bare(start..position));
                    }
                }
            }
            position = bytes.len();
            return Some(Token::Prose(start..position));
        }
    })
}

fn string_end(bytes: &[u8], mut position: usize) -> usize {
    while let Some(length) = bytes.get(position..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        position += length + 1;
        if bytes[position - 1] == b'"' {
            return position;
        }
        position += 1;
    }
    bytes.len()
}
