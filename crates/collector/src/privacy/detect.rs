//! Finds the values to redact in plain text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use spanledger_ledger::find_secrets;

use super::RedactionConfig;

const EMAIL: &str = r"[\p{Latin}0-9_][\p{Latin}0-9._%+-]*@(?:[\p{Latin}0-9-]+\.)+[A-Za-z]{2,}";
/// International, North American, national with a trunk zero, and Chinese mobile numbers.
const PHONE: &str = r"(?x)
    \+[1-9][0-9]{0,2} (?: [\ .-]? \([0-9]{1,4}\) )? (?: [\ .-]? [0-9] ){6,12}
    | (?:1[\ .-])? (?: \([2-9][0-9]{2}\)\ ? | [2-9][0-9]{2}[\ .-] ) [0-9]{3} [\ .-] [0-9]{4}
    | 0[1-9][0-9]{0,3} (?: [\ -][0-9]{3,4} ){2} | 0[1-9][0-9]{1,3} [\ -] [0-9]{6,8} | 0[1-9] (?: [\ .][0-9]{2} ){4}
    | 1[3-9][0-9] [\ -]? [0-9]{4} [\ -]? [0-9]{4}";
/// The issuers' ranges leave out Unix times, which begin with 1.
const CARD: &str = r"(?x)
    [2-6][0-9]{12,18} | [2-6][0-9]{3} (?: [\ -][0-9]{4} ){3} | 3[0-9]{3} [\ -][0-9]{6} [\ -][0-9]{4,5}";

pub(super) static MARKER: LazyLock<Regex> =
    LazyLock::new(|| constant(r"\[REDACTED:[a-z0-9_]+:[0-9a-f]{6}\]"));

fn constant(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

pub(super) struct Detection<'a> {
    pub kind: &'a str,
    pub range: Range<usize>,
    pub is_guessable: bool,
}

struct DetectionRule {
    kind: String,
    pattern: Regex,
    /// Judges a match by its surroundings, and may narrow it.
    confirm: fn(&str, Range<usize>) -> Option<Range<usize>>,
}

pub(super) struct Detector {
    secrets: bool,
    rules: Vec<DetectionRule>,
}

impl Detector {
    pub fn new(config: &RedactionConfig) -> Self {
        let built_in = |kind: &str, pattern, confirm| DetectionRule {
            kind: kind.into(),
            pattern: constant(pattern),
            confirm,
        };
        let mut rules = Vec::new();
        if config.email {
            rules.push(built_in("email", EMAIL, confirm_email));
        }
        if config.card {
            rules.push(built_in("card", CARD, confirm_card));
        }
        if config.phone {
            rules.push(built_in("phone", PHONE, confirm_number));
        }
        rules.extend(config.custom.iter().map(|(name, pattern)| DetectionRule {
            kind: format!("custom_{name}"),
            pattern: pattern.0.clone(),
            confirm: |_, range| (!range.is_empty()).then_some(range),
        }));
        Self { secrets: config.secrets, rules }
    }

    pub fn is_off(&self) -> bool {
        !self.secrets && self.rules.is_empty()
    }

    /// No secret is a bare number.
    pub fn may_match_numbers(&self) -> bool {
        !self.rules.is_empty()
    }

    /// In order and without overlap. `key` is the name that the text stands under, if any.
    pub fn find(&self, key: &str, text: &str) -> Vec<Detection<'_>> {
        let mut findings = if self.secrets { secrets(key, text) } else { Vec::new() };
        for DetectionRule { kind, pattern, confirm } in &self.rules {
            let ranges = pattern.find_iter(text).filter_map(|found| confirm(text, found.range()));
            findings.extend(ranges.map(|range| Detection { kind, range, is_guessable: true }));
        }
        if findings.is_empty() {
            return findings;
        }
        let markers: Vec<Range<usize>> = MARKER.find_iter(text).map(|found| found.range()).collect();
        findings.retain(|Detection { range, .. }| {
            let next = markers.partition_point(|marker| marker.end < range.end);
            markers.get(next).is_none_or(|marker| marker.start > range.start)
        });
        findings.sort_by_key(|finding| finding.range.start);
        findings.dedup_by(|later, earlier| {
            let overlaps = later.range.start < earlier.range.end;
            if overlaps {
                earlier.range.end = earlier.range.end.max(later.range.end);
                earlier.is_guessable |= later.is_guessable;
            }
            overlaps
        });
        findings
    }
}

/// Some secrets are known only by the name before them, which in structured data is the key.
fn secrets(key: &str, text: &str) -> Vec<Detection<'static>> {
    let is_named = key.len() < 256 && ["secret", "Secret", "SECRET"].iter().any(|word| key.contains(word));
    let (found, offset) = if is_named {
        (find_secrets(&format!("{key}: {text}")), key.len() + 2)
    } else {
        (find_secrets(text), 0)
    };
    let in_text = found.into_iter().filter(|secret| secret.range.end > offset);
    in_text
        .map(|secret| {
            let range = secret.range.start.saturating_sub(offset)..secret.range.end - offset;
            Detection { kind: secret.kind, range, is_guessable: false }
        })
        .collect()
}

/// Leaves an escape such as `\n` before an address whole.
fn confirm_email(text: &str, range: Range<usize>) -> Option<Range<usize>> {
    let follows_escape =
        text[..range.start].ends_with('\\') && text[range.start..].starts_with(['n', 'r', 't']);
    Some(range.start + usize::from(follows_escape)..range.end)
}

/// Keeps out the digits inside a longer number, a decimal, a hash or a UUID.
fn confirm_number(text: &str, range: Range<usize>) -> Option<Range<usize>> {
    let joined_before = match text.as_bytes()[..range.start] {
        [.., b'\\', b'n' | b'r' | b't'] | [] => false,
        [.., digit, b'.' | b'-'] => digit.is_ascii_digit(),
        [.., last] => last.is_ascii_alphanumeric() || last == b'_',
    };
    let joined_after = match text.as_bytes()[range.end..] {
        [] => false,
        [b'.' | b'-', digit, ..] => digit.is_ascii_digit(),
        [first, ..] => first.is_ascii_alphanumeric(),
    };
    (!joined_before && !joined_after).then_some(range)
}

fn confirm_card(text: &str, range: Range<usize>) -> Option<Range<usize>> {
    let digits = text[range.clone()].chars().rev().filter_map(|character| character.to_digit(10));
    let luhn: u32 = digits
        .enumerate()
        .map(|(place, digit)| if place % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit })
        .sum();
    confirm_number(text, range).filter(|_| luhn.is_multiple_of(10))
}
