//! Ways to compare texts that are nearly the same.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::stable_hash::StableHash;

const MONTH: &str = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\\.?";
const WEEKDAY: &str = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?";

/// Dates and times of day, and seconds or milliseconds since 1970.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d| ?[AaPp][Mm]\b)?";
    let dates = [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?".to_owned(),
        r"\d\d?[-/.]\d\d?[-/.]\d{4}".to_owned(),
        format!(r"{MONTH} +\d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?\b"),
        format!(r"\d\d?(?:st|nd|rd|th)? {MONTH},? \d{{4}}"),
    ]
    .join("|");
    let chinese = r"\d{4}年\d\d?月\d\d?日|星期(?u:[一二三四五六日天])";
    let others = r"\b1[5-9]\d{8}(?:\d{3}|\.\d+)?\b|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b";
    Regex::new(&format!(r"(?-u)\b{WEEKDAY}(?:{dates})(?:[T ]{time})?|\b{time}|{chinese}|{others}"))
        .expect("the pattern is a constant")
});

/// Runs of the characters that ids are made of, with a digit among them. `is_identifier` has the last word.
static WORD_WITH_DIGIT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)[\w-]*\d[\w-]*").expect("the pattern is a constant"));

pub(crate) fn clocks(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    CLOCK.find_iter(text).map(|found| found.range())
}

pub(crate) fn identifiers(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    WORD_WITH_DIGIT.find_iter(text).filter(|found| is_identifier(found.as_bytes())).map(|found| found.range())
}

/// `user-42`, `7c41e9` and `482137` are ids. `30`, `5000`, `30-day` and `v2` are what a prompt says.
fn is_identifier(word: &[u8]) -> bool {
    let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
    let kinds =
        ["user", "sess", "req", "id", "trace", "run", "cust", "acct", "conv", "thread", "tenant", "order"];
    let has_kind = word.contains(&b'-') || word.contains(&b'_');
    let has_kind = has_kind && kinds.iter().any(|kind| word.starts_with(kind.as_bytes()));
    let switches =
        word.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
    let is_hex = word.len() >= 8 && word.iter().all(u8::is_ascii_hexdigit);
    has_kind
        || is_hex
        || digits >= 6
        || (word.len() >= 6 && (switches >= 3 || (digits >= 4 && word[0].is_ascii_alphabetic())))
}

/// The text with one mark for each clock and each id.
pub(crate) fn masked(text: &str) -> Vec<u8> {
    let without_clocks: Cow<[u8]> = CLOCK.replace_all(text.as_bytes(), regex::bytes::NoExpand(b"\x01"));
    let mut masked = Vec::with_capacity(without_clocks.len());
    let mut position = 0;
    for identifier in identifiers(&without_clocks) {
        masked.extend_from_slice(&without_clocks[position..identifier.start]);
        masked.push(2);
        position = identifier.end;
    }
    masked.extend_from_slice(&without_clocks[position..]);
    masked
}

/// The hash and length of each chunk of a text. Chunks end where the content says so, after about six words, so an
/// edit changes only those around it.
pub(crate) fn chunks(text: &[u8]) -> impl Iterator<Item = (u64, usize)> {
    let mut recent = 0_u32;
    let is_last_of_chunk = move |byte: &u8| {
        recent = recent << 8 | u32::from(*byte);
        *byte == b'\n' || recent.wrapping_mul(0x9e37_79b1) >> 27 == 0
    };
    text.split_inclusive(is_last_of_chunk).map(|chunk| (StableHash::of(chunk).finish(), chunk.len()))
}

/// In bytes, up to a character boundary.
pub(crate) fn common_prefix_length(first: &str, second: &str) -> usize {
    first.floor_char_boundary(
        first.bytes().zip(second.bytes()).take_while(|(own, other)| own == other).count(),
    )
}

/// A word in lower case, or one character of a script that is written without spaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    pub(crate) hash: u64,
    pub(crate) bytes: Range<usize>,
    pub(crate) is_ideograph: bool,
}

/// JSON escapes are read as what they stand for, so that a text has the same words inside a JSON string.
pub(crate) fn words(text: &str) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    let mut position = 0;
    while let Some((character, length)) = next_character(&text[position..]) {
        let bytes = position..position + length;
        position = bytes.end;
        if !character.is_alphanumeric() {
            continue;
        }
        let is_ideograph = matches!(character, '\u{2e80}'..='\u{9fff}' | '\u{e00}'..='\u{eff}');
        let letter = u64::from(character.to_lowercase().next().unwrap_or(character));
        match words.last_mut() {
            Some(word) if word.bytes.end == bytes.start && !is_ideograph && !word.is_ideograph => {
                word.hash = (word.hash ^ letter << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
                word.bytes.end = bytes.end;
            }
            _ => words.push(Word { hash: letter, bytes, is_ideograph }),
        }
    }
    words
}

fn next_character(text: &str) -> Option<(char, usize)> {
    let backslashes = text.bytes().take(4).take_while(|byte| *byte == b'\\').count();
    match text.as_bytes().get(backslashes) {
        Some(b'n' | b'r' | b't') if backslashes > 0 => return Some((' ', backslashes + 1)),
        Some(b'u') if backslashes > 0 => {
            let digits = text.get(backslashes + 1..backslashes + 5);
            if let Some(code) = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
                return Some((char::from_u32(code).unwrap_or(' '), backslashes + 5));
            }
        }
        _ => {}
    }
    text.chars().next().map(|character| (character, character.len_utf8()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masking_hides_clocks_and_ids_but_not_wording() {
        for (first, second, is_same) in [
            ("Now: 2026-03-01T10:02:11.5Z.", "Now: 2026-04-11T09:00:46Z.", true),
            ("It is Monday, March 2, 2026 at 9:05 AM.", "It is Friday, May 15, 2026 at 11:30 PM.", true),
            ("今天是2026年3月1日", "今天是2026年12月25日", true),
            (
                "For user-42, request 0b9f6c1e-77aa-4c0d-9e1f-3a5b7c9d1e2f",
                "For user-1337, request 5d2c8a90-1b3e-4f6a-8c7d-0e9f8a7b6c5d",
                true,
            ),
            ("Refund within 30 days.", "Refund within 60 days.", false),
            ("Spend at most $5000.", "Spend at most $9000.", false),
        ] {
            assert_eq!(masked(first) == masked(second), is_same, "{first}");
        }
    }

    #[test]
    fn words_are_the_same_inside_a_json_string() {
        let hashes = |text| words(text).into_iter().map(|word| word.hash).collect::<Vec<_>>();
        assert_eq!(hashes("Say \"Café\"\nin 東京"), hashes(r#"say \"caf\u00e9\"\nin \u6771\u4eac"#));
        assert_eq!(hashes("in 東京").len(), 3);
        assert_ne!(hashes("ab"), hashes("ba"));
    }
}
