//! Reads the smallest pieces of a filter: names, operators and values.

use std::ops::Range;

use super::{Comparison, FilterError, Pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Is,
    IsNot,
    Compare(Comparison),
}

/// The longer of two that begin alike comes first.
const OPERATORS: [(&str, Operator); 11] = [
    (":>=", Operator::Compare(Comparison::AtLeast)),
    (":<=", Operator::Compare(Comparison::AtMost)),
    (":>", Operator::Compare(Comparison::Greater)),
    (":<", Operator::Compare(Comparison::Less)),
    (">=", Operator::Compare(Comparison::AtLeast)),
    ("<=", Operator::Compare(Comparison::AtMost)),
    (">", Operator::Compare(Comparison::Greater)),
    ("<", Operator::Compare(Comparison::Less)),
    ("!=", Operator::IsNot),
    ("=", Operator::Is),
    (":", Operator::Is),
];

pub(super) fn mistake(place: Range<usize>, message: impl Into<String>) -> FilterError {
    FilterError { message: message.into(), start: place.start, end: place.end }
}

pub(super) struct Scanner {
    letters: Vec<char>,
    pub position: usize,
}

impl Scanner {
    pub fn new(text: &str) -> Self {
        Self { letters: text.chars().collect(), position: 0 }
    }

    pub fn length(&self) -> usize {
        self.letters.len()
    }

    pub fn peek(&self, ahead: usize) -> Option<char> {
        self.letters.get(self.position + ahead).copied()
    }

    pub fn since(&self, start: usize) -> String {
        self.letters[start..self.position].iter().collect()
    }

    pub fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> String {
        let start = self.position;
        while self.peek(0).is_some_and(&belongs) {
            self.position += 1;
        }
        self.since(start)
    }

    pub fn skip_spaces(&mut self) {
        self.take_while(char::is_whitespace);
    }

    pub fn sees(&self, text: &str) -> bool {
        text.chars().enumerate().all(|(ahead, letter)| self.peek(ahead) == Some(letter))
    }

    /// `text` is ASCII.
    pub fn take(&mut self, text: &str) -> bool {
        let seen = self.sees(text);
        self.position += if seen { text.len() } else { 0 };
        seen
    }

    pub fn sees_keyword(&self, keyword: &str) -> bool {
        self.sees(keyword)
            && self.peek(keyword.len()).is_none_or(|next| next.is_whitespace() || "()".contains(next))
    }

    pub fn take_keyword(&mut self, keyword: &str) -> bool {
        self.sees_keyword(keyword) && self.take(keyword)
    }

    pub fn operator(&mut self) -> Option<Operator> {
        OPERATORS.into_iter().find(|(text, _)| self.take(text)).map(|(_, operator)| operator)
    }

    /// A word, or a quotation with wildcards before or after it. A word may hold quotes and balanced parentheses.
    pub fn pattern(&mut self) -> Result<Pattern, FilterError> {
        let (mut finished, mut piece) = (Vec::new(), String::new());
        let (mut open, mut may_quote) = (0_usize, true);
        while let Some(letter) = self.peek(0) {
            if letter.is_whitespace() || (letter == ')' && open == 0) {
                break;
            }
            if letter == '"' && may_quote {
                piece.push_str(&self.quotation()?);
                may_quote = false;
                continue;
            }
            match letter {
                '(' => open += 1,
                ')' => open -= 1,
                _ => {}
            }
            match letter {
                '*' if piece.is_empty() && !finished.is_empty() => {}
                '*' => finished.push(std::mem::take(&mut piece)),
                _ => piece.push(letter),
            }
            may_quote = letter == '*';
            self.position += 1;
        }
        finished.push(piece);
        Ok(Pattern(finished))
    }

    /// Only `\"` and `\\` are escapes, so that a Windows path can be pasted.
    pub fn quotation(&mut self) -> Result<String, FilterError> {
        let (start, mut text) = (self.position, String::new());
        self.position += 1;
        while let Some(letter) = self.peek(0) {
            self.position += 1;
            match (letter, self.peek(0)) {
                ('"', _) => return Ok(text),
                ('\\', Some(escaped @ ('"' | '\\'))) => {
                    text.push(escaped);
                    self.position += 1;
                }
                _ => text.push(letter),
            }
        }
        Err(mistake(start..self.position, "This quote is never closed. Add a closing `\"`."))
    }
}
