//! Cuts a text into the pieces that a tokenizer encodes one by one.
//!
//! A pattern decides wherever a character beyond ASCII could matter. For `o200k_base` the rest, which is most of what
//! models are sent, is cut by the same rules without the cost of a search per piece.

use std::sync::LazyLock;

use regex::Regex;

const CONTRACTION: &str = "(?i:'(?:[stmd]|re|ve|ll))";
const BEFORE_WORD: &str = r"[^\r\n\p{L}\p{N}]?";
const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";

static O200K: LazyLock<Regex> = LazyLock::new(|| {
    let word = |letters: String| format!("{BEFORE_WORD}{letters}{CONTRACTION}?");
    let words = [word(format!("{UPPER}*{LOWER}+")), word(format!("{UPPER}+{LOWER}*"))];
    pattern(&words.join("|"), r"[\r\n/]")
});
static CL100K: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"{CONTRACTION}|{BEFORE_WORD}\p{{L}}+"), r"[\r\n]"));

fn pattern(words: &str, after_symbols: &str) -> Regex {
    Regex::new(&format!(r"^(?:{words}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+{after_symbols}*|\s*[\r\n]+|\s+)"))
        .expect("the patterns are constants")
}

pub(super) fn for_o200k(text: &str) -> impl Iterator<Item = &[u8]> {
    split(text, |rest| ascii_piece(rest.as_bytes()).or_else(|| matched_piece(&O200K, rest)))
}

pub(super) fn for_cl100k(text: &str) -> impl Iterator<Item = &[u8]> {
    split(text, |rest| matched_piece(&CL100K, rest))
}

fn split(mut text: &str, first_length: impl Fn(&str) -> Option<usize>) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (piece, rest) = text.split_at(first_length(text)?);
        text = rest;
        Some(piece.as_bytes())
    })
}

fn matched_piece(pattern: &Regex, text: &str) -> Option<usize> {
    let piece = pattern.find(text)?.as_str();
    let (last_start, last) = piece.char_indices().next_back()?;
    // Of several spaces, the last goes with what follows it.
    let is_spaces = last.is_whitespace() && !matches!(last, '\r' | '\n');
    Some(if is_spaces && last_start > 0 && piece.len() < text.len() { last_start } else { piece.len() })
}

/// The length of the first piece, or `None` where the pattern must decide.
fn ascii_piece(bytes: &[u8]) -> Option<usize> {
    let first = bytes[0];
    let second = bytes.get(1).copied();
    if !first.is_ascii() || second.is_some_and(|byte| !byte.is_ascii()) {
        return None;
    }
    if first.is_ascii_alphabetic() {
        return word(bytes, 0);
    }
    if first.is_ascii_digit() {
        return run(&bytes[..bytes.len().min(3)], 0, |byte| byte.is_ascii_digit());
    }
    if !is_line_break(first) && second.is_some_and(|byte| byte.is_ascii_alphabetic()) {
        return word(bytes, 1);
    }
    if is_symbol(first) || (first == b' ' && second.is_some_and(is_symbol)) {
        return run(bytes, run(bytes, 1, is_symbol)?, |byte| is_line_break(byte) || byte == b'/');
    }
    let end = run(bytes, 0, is_space)?;
    match bytes[..end].iter().rposition(|byte| is_line_break(*byte)) {
        Some(last_break) => Some(last_break + 1),
        // The last space goes with what follows it.
        None if end > 1 && end < bytes.len() => Some(end - 1),
        None => Some(end),
    }
}

fn word(bytes: &[u8], start: usize) -> Option<usize> {
    let capitals_end = run(bytes, start, |byte| byte.is_ascii_uppercase())?;
    let end = run(bytes, capitals_end, |byte| byte.is_ascii_lowercase())?;
    // A contraction may follow.
    (bytes.get(end) != Some(&b'\'')).then_some(end)
}

/// Where a run of one class ends, or `None` if it ends at a character that may belong to the class too.
fn run(bytes: &[u8], mut position: usize, belongs: impl Fn(u8) -> bool) -> Option<usize> {
    while position < bytes.len() && belongs(bytes[position]) {
        position += 1;
    }
    bytes.get(position).is_none_or(u8::is_ascii).then_some(position)
}

fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn is_symbol(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !is_space(byte)
}
