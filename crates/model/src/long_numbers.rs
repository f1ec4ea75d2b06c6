//! Carries JSON numbers through `serde_json` with every digit.
//!
//! A `Value` holds 64 bits, and the crate's feature for more breaks tagged enums. So a number is turned into a marked
//! string before the text is parsed, and back once it is written.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Number, Value};

/// Unicode keeps this one for a program's own use.
const MARK: char = '\u{fdd0}';

static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)"#)
        .expect("it is valid")
});
static MARKED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r#""{MARK}([-+.0-9eE]+)""#)).expect("it is valid"));

fn mark_where(json: &str, is_marked: impl Fn(&str) -> bool) -> Cow<'_, str> {
    STRING_OR_NUMBER.replace_all(json, |token: &Captures| match token.get(1) {
        Some(number) if is_marked(number.as_str()) => format!("\"{MARK}{}\"", number.as_str()),
        _ => token[0].to_owned(),
    })
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

fn would_change(literal: &str) -> bool {
    let Ok(number) = literal.parse::<Number>() else { return true };
    let is_long_integer = number.is_f64() && literal != "-0" && !literal.contains(['.', 'e', 'E']);
    is_long_integer || significant_digits(&number.to_string()) != significant_digits(literal)
}

/// Marks the numbers that parsing would change.
pub fn mark(json: &str) -> Cow<'_, str> {
    mark_where(json, would_change)
}

/// Marks every number, so that `1.50` and `1e3` keep their spelling too.
pub fn mark_all(json: &str) -> Cow<'_, str> {
    mark_where(json, |_| true)
}

pub fn unmark(json: &str) -> Cow<'_, str> {
    MARKED.replace_all(json, "$1")
}

/// Its JSON text, with the marked numbers as numbers again.
pub fn written(value: &Value) -> String {
    unmark(&value.to_string()).into_owned()
}

/// The digits, if this is a marked number.
pub fn digits(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix(MARK)
}

/// A value that holds a marked number becomes its JSON text, which can be stored.
pub fn as_text_if_marked(value: &mut Value) {
    if let Cow::Owned(text) = unmark(&value.to_string()) {
        *value = text.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_digit_comes_through() {
        let json = r#"{"id":23456789012345678901,"pi":3.14159265358979323846,"n":[7,0.1,-1e400],"s":"9\" 23456789012345678901"}"#;
        let mut value: Value = serde_json::from_str(&mark(json)).unwrap();
        assert_eq!((&value["n"][0], &value["n"][1]), (&7.into(), &0.1.into()));
        as_text_if_marked(&mut value);
        assert_eq!(value, json);
    }
}
