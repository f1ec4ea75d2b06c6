//! The filter language of lists, dashboards, eval rules and alerts. `docs/filters.md` is its manual.
//!
//! A [`Filter`] is always valid: it is made only by parsing, and keeps the text that it was made from.

mod complete;
mod fields;
mod parse;
mod scan;
mod terms;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

pub use complete::{Wanted, WordAtCaret, word_at_caret};
pub use fields::{AmountUnit, Field, FieldInfo, Mark, Measure, field_table};
use serde::{Deserialize, Serialize};

use crate::Traffic;

/// The empty filter matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Filter {
    text: String,
    expression: Option<Expression>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Term(Term),
}

impl Expression {
    fn names_traffic(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::names_traffic),
            Self::Not(inner) => inner.names_traffic(),
            Self::Term(Term::Match(field, _)) => *field == Field::Traffic,
            Self::Term(Term::Attribute(key, _)) => key.starts_with("spanledger.eval."),
            Self::Term(_) => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// A bare word or a phrase.
    Search(Pattern),
    Match(Field, Pattern),
    /// The amount is in the smallest step of its [`AmountUnit`].
    Compare(Measure, Comparison, i64),
    Failed,
    Has(Mark),
    Attribute(String, Test),
    Score(String, Test),
}

/// For values that may be text or numbers.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Match(Pattern),
    Compare(Comparison, f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

/// Literal pieces with a wildcard between each two. There is at least one piece.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(Vec<String>);

impl Pattern {
    pub fn pieces(&self) -> &[String] {
        &self.0
    }

    /// `None` when it has a wildcard.
    pub fn literal(&self) -> Option<&str> {
        match self.0.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn is_only_wildcards(&self) -> bool {
        self.0.len() > 1 && self.0.iter().all(String::is_empty)
    }

    /// Whether it matches the whole of a text, in any case.
    pub fn matches(&self, text: &str) -> bool {
        let (text, pieces) = (text.to_lowercase(), self.0.iter().map(|piece| piece.to_lowercase()));
        let pieces: Vec<String> = pieces.collect();
        let [first, middle @ .., last] = pieces.as_slice() else { return pieces == [text] };
        let after_piece = |rest: &'_ str, piece: &String| rest.find(piece).map(|at| at + piece.len());
        text.strip_prefix(first)
            .and_then(|rest| {
                middle.iter().try_fold(rest, |rest, piece| Some(&rest[after_piece(rest, piece)?..]))
            })
            .is_some_and(|rest| rest.ends_with(last))
    }
}

/// `start` and `end` count characters from zero, and `end` is the first one after the mistake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error, utoipa::ToSchema)]
#[error("at character {}: {message}", start + 1)]
pub struct FilterError {
    pub message: String,
    pub start: usize,
    pub end: usize,
}

impl Filter {
    pub const MAX_CHARACTERS: usize = 8000;
    pub const MAX_TERMS: usize = 100;
    pub const MAX_DEPTH: usize = 16;
    pub const LIVE: &str = "traffic:live";

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.expression.is_none()
    }

    pub fn expression(&self) -> Option<&Expression> {
        self.expression.as_ref()
    }

    /// The parts that must all hold.
    pub fn needed(&self) -> &[Expression] {
        match &self.expression {
            Some(Expression::All(parts)) => parts,
            other => other.as_slice(),
        }
    }

    /// The text of a term that matches exactly this value, such as `tool:"read file"`.
    pub fn term(field: &str, value: &str) -> String {
        format!("{field}:{}", Self::quote(value))
    }

    /// A value as it is written after a field, in quotes where it needs them.
    pub fn quote(value: &str) -> String {
        let is_plain = |letter: char| letter.is_alphanumeric() || "_-./@+".contains(letter);
        if !value.is_empty() && value.chars().all(is_plain) {
            return value.to_owned();
        }
        format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
    }

    /// The text of a filter that needs these terms too.
    pub fn and(&self, terms: &str) -> String {
        match &self.expression {
            None => terms.to_owned(),
            Some(_) if terms.is_empty() => self.text.clone(),
            Some(Expression::Any(_)) => format!("({}) {terms}", self.text),
            Some(_) => format!("{} {terms}", self.text),
        }
    }

    /// The text of the filter without a term that it needs, written as [`Self::term`] does. `None` if it has no such term.
    pub fn without(&self, term: &str) -> Option<String> {
        let (mut others, unwanted) = (self.needed().to_vec(), term.parse::<Self>().ok()?.expression?);
        others.remove(others.iter().position(|part| *part == unwanted)?);
        // The same text may also stand within a phrase or an alternative.
        self.text.match_indices(term).find_map(|(start, _)| {
            let (before, after) = (&self.text[..start], &self.text[start + term.len()..]);
            let shorter: Self = format!("{before}{}", after.trim_start()).parse().ok()?;
            (shorter.needed() == others).then_some(shorter.text)
        })
    }

    /// Whether it says anything about eval traffic, such as `traffic:*`.
    pub fn names_traffic(&self) -> bool {
        self.expression.as_ref().is_some_and(Expression::names_traffic)
    }

    /// Leaves out eval traffic, unless it [names it](Self::names_traffic).
    pub fn live_unless_asked(&self) -> Self {
        if self.names_traffic() {
            return self.clone();
        }
        let live = Expression::Term(Term::Match(Field::Traffic, Pattern(vec![Traffic::Live.to_string()])));
        let expression = match self.needed() {
            [] => live,
            parts => Expression::All([parts, &[live]].concat()),
        };
        Self { text: self.and(Self::LIVE), expression: Some(expression) }
    }

    /// All of them, also those that it rules out.
    pub fn terms(&self) -> Vec<&Term> {
        let (mut found, mut waiting) = (Vec::new(), Vec::from_iter(self.expression.iter()));
        while let Some(expression) = waiting.pop() {
            match expression {
                Expression::All(parts) | Expression::Any(parts) => waiting.extend(parts.iter().rev()),
                Expression::Not(inner) => waiting.push(inner),
                Expression::Term(term) => found.push(term),
            }
        }
        found
    }

    /// The words and phrases that it looks for, without those that it rules out.
    pub fn searches(&self) -> Vec<&Pattern> {
        let (mut found, mut waiting) = (Vec::new(), Vec::from_iter(self.expression.iter()));
        while let Some(expression) = waiting.pop() {
            match expression {
                Expression::All(parts) | Expression::Any(parts) => waiting.extend(parts.iter().rev()),
                Expression::Term(Term::Search(pattern)) => found.push(pattern),
                Expression::Term(_) | Expression::Not(_) => {}
            }
        }
        found
    }
}

impl FromStr for Filter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        Ok(Self { expression: parse::parse(text)?, text: text.trim().to_owned() })
    }
}

impl TryFrom<String> for Filter {
    type Error = FilterError;

    fn try_from(text: String) -> Result<Self, FilterError> {
        text.parse()
    }
}

impl From<Filter> for String {
    fn from(filter: Filter) -> Self {
        filter.text
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl utoipa::PartialSchema for Filter {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl utoipa::ToSchema for Filter {}
