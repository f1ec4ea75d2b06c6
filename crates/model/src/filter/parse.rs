//! The grammar: `OR` binds more loosely than a row of terms, and negation more tightly.

use super::scan::{Scanner, mistake};
use super::{Expression, Filter, FilterError, terms};

type Parsed = Result<Expression, FilterError>;

pub(super) fn parse(text: &str) -> Result<Option<Expression>, FilterError> {
    let mut parser = Parser { scanner: Scanner::new(text), terms: 0 };
    let length = parser.scanner.length();
    if length > Filter::MAX_CHARACTERS {
        let message = format!("A filter can have at most {} characters. Shorten it.", Filter::MAX_CHARACTERS);
        return Err(mistake(Filter::MAX_CHARACTERS..length, message));
    }
    if text.trim().is_empty() {
        return Ok(None);
    }
    let expression = parser.alternatives(0)?;
    if parser.scanner.position < length {
        return Err(parser.here("This `)` has no matching `(`. Remove it, or put the text in quotes."));
    }
    Ok(Some(expression))
}

struct Parser {
    scanner: Scanner,
    terms: usize,
}

fn combined(parts: Vec<Expression>, combine: fn(Vec<Expression>) -> Expression) -> Expression {
    <[Expression; 1]>::try_from(parts).map_or_else(combine, |[only]| only)
}

impl Parser {
    fn here(&self, message: impl Into<String>) -> FilterError {
        let start = self.scanner.position.min(self.scanner.length() - 1);
        mistake(start..start + 1, message)
    }

    fn alternatives(&mut self, depth: usize) -> Parsed {
        let mut parts = vec![self.row(depth)?];
        while self.scanner.take_keyword("OR") {
            parts.push(self.row(depth)?);
        }
        Ok(combined(parts, Expression::Any))
    }

    fn row(&mut self, depth: usize) -> Parsed {
        let mut parts = vec![self.operand(depth)?];
        while !self.row_ends() {
            self.scanner.take_keyword("AND");
            parts.push(self.operand(depth)?);
        }
        Ok(combined(parts, Expression::All))
    }

    fn row_ends(&mut self) -> bool {
        self.scanner.skip_spaces();
        self.scanner.peek(0).is_none_or(|letter| letter == ')') || self.scanner.sees_keyword("OR")
    }

    fn operand(&mut self, depth: usize) -> Parsed {
        if self.row_ends() || self.scanner.sees_keyword("AND") {
            return Err(self.here("A term is missing here. To search for AND, OR, NOT or `)`, use quotes."));
        }
        if depth > Filter::MAX_DEPTH {
            return Err(self.here(format!(
                "A filter can be nested at most {} levels deep. Simplify it.",
                Filter::MAX_DEPTH
            )));
        }
        // `--force` and `->` are words.
        let negates = |next: char| next.is_alphanumeric() || "\"(*/._".contains(next);
        if self.scanner.take_keyword("NOT")
            || (self.scanner.peek(1).is_some_and(negates) && self.scanner.take("-"))
        {
            return Ok(Expression::Not(self.operand(depth + 1)?.into()));
        }
        let start = self.scanner.position;
        if self.scanner.take("(") {
            let inner = self.alternatives(depth + 1)?;
            let unclosed = || mistake(start..start + 1, "This `(` is never closed. Add a `)`.");
            return self.scanner.take(")").then_some(inner).ok_or_else(unclosed);
        }
        self.terms += 1;
        if self.terms > Filter::MAX_TERMS {
            return Err(
                self.here(format!("A filter can have at most {} terms. Try a wildcard.", Filter::MAX_TERMS))
            );
        }
        terms::term(&mut self.scanner)
    }
}
