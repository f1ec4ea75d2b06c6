//! Reads one term, and words the mistakes that can be made in it.

use std::ops::Range;

use super::fields::{STATUSES, mark_names};
use super::scan::{Operator, Scanner, mistake};
use super::{
    AmountUnit, Comparison, Expression, Field, FilterError, Measure, Pattern, Term, Test, field_table,
};
use crate::TraceId;

enum TermKind {
    Field(Field),
    Measure(Measure),
    Status,
    Has,
    Attribute(String),
    Score(String),
}

/// What follows a field's name.
struct Operand {
    comparison: Option<Comparison>,
    pattern: Pattern,
    place: Range<usize>,
}

pub(super) fn term(scanner: &mut Scanner) -> Result<Expression, FilterError> {
    let start = scanner.position;
    let Some((subject, operator)) = subject(scanner)? else {
        scanner.position = start;
        let pattern = scanner.pattern()?;
        if pattern.pieces().iter().all(|piece| piece.trim().is_empty()) {
            let message =
                "There is nothing to search for here. To search for a literal `*`, put it in quotes.";
            return Err(mistake(start..scanner.position, message));
        }
        return Ok(Expression::Term(Term::Search(pattern)));
    };
    let operand = operand(scanner, start, operator)?;
    let mut negated = operator == Operator::IsNot;
    let term = match subject {
        TermKind::Field(field) => Term::Match(field, operand.of_field(field)?),
        TermKind::Measure(measure) => {
            Term::Compare(measure, operand.comparison.unwrap_or(Comparison::Equal), operand.amount(measure)?)
        }
        TermKind::Status => {
            negated ^= operand.choice("status", &STATUSES)? == "ok";
            Term::Failed
        }
        TermKind::Has => {
            let mark = operand.choice("has", &mark_names())?.parse();
            Term::Has(mark.map_err(|_| operand.not_one_of("has", &mark_names()))?)
        }
        TermKind::Attribute(key) => Term::Attribute(key, operand.test()?),
        TermKind::Score(name) => Term::Score(name, operand.test()?),
    };
    let term = Expression::Term(term);
    Ok(if negated { Expression::Not(term.into()) } else { term })
}

/// `None` for text to search for.
fn subject(scanner: &mut Scanner) -> Result<Option<(TermKind, Operator)>, FilterError> {
    let start = scanner.position;
    if let Some(subject) = keyed_subject(scanner)? {
        let written = scanner.since(start);
        let message = format!(
            "Add a value, as in `{written}:yes` or `{written}>0`. For any value, write `{written}:*`."
        );
        let place = start..scanner.position;
        return Ok(Some((subject, spaced_operator(scanner).ok_or_else(|| mistake(place, message))?)));
    }
    let name = scanner.take_while(|letter| letter.is_ascii_alphanumeric() || "_.".contains(letter));
    let place = start..scanner.position;
    if let Ok(measure) = name.parse() {
        return Ok(spaced_operator(scanner).map(|operator| (TermKind::Measure(measure), operator)));
    }
    let Some(operator) = scanner.operator() else { return Ok(None) };
    let subject = match (name.to_ascii_lowercase().as_str(), name.parse()) {
        (_, Ok(field)) => TermKind::Field(field),
        ("status", _) => TermKind::Status,
        ("has", _) => TermKind::Has,
        _ if is_pasted_text(&name, scanner.peek(0)) => return Ok(None),
        _ => return Err(mistake(place, unknown_field(&name))),
    };
    Ok(Some((subject, operator)))
}

fn keyed_subject(scanner: &mut Scanner) -> Result<Option<TermKind>, FilterError> {
    let start = scanner.position;
    let subject = match () {
        () if scanner.take("attr.") => TermKind::Attribute,
        () if scanner.take("score.") => TermKind::Score,
        () => return Ok(None),
    };
    let key = match scanner.peek(0) {
        Some('"') => scanner.quotation()?,
        _ => scanner.take_while(|letter| !letter.is_whitespace() && !":=<>!()".contains(letter)),
    };
    if key.is_empty() {
        let message = "A name must follow the dot, as in `attr.http.route:/chat` or `score.helpful<0.5`.";
        return Err(mistake(start..scanner.position, message));
    }
    Ok(Some(subject(key)))
}

/// People write `cost > 1` as often as `cost>1`.
fn spaced_operator(scanner: &mut Scanner) -> Option<Operator> {
    let end_of_name = scanner.position;
    scanner.skip_spaces();
    let is_spaced = scanner.position > end_of_name;
    let operator = scanner.operator()?;
    if is_spaced || matches!(operator, Operator::Compare(_)) {
        scanner.skip_spaces();
    }
    Some(operator)
}

/// A time, a URL, a Windows path, `std::fmt`, `main.rs:12`, or `Warning:` at the end of a word.
fn is_pasted_text(name: &str, after_operator: Option<char>) -> bool {
    let Some(next) = after_operator else { return true };
    !name.starts_with(|first: char| first.is_ascii_alphabetic())
        || next.is_whitespace()
        || ":/\\=>".contains(next)
        || (name.contains('.') && next.is_ascii_digit())
}

fn unknown_field(name: &str) -> String {
    let table = field_table();
    let names: Vec<&str> = table.iter().map(|field| field.name).collect();
    let hint = match nearest(name, &names) {
        _ if name.contains('.') => format!("For an attribute, write `attr.{name}`."),
        Some(keyed @ ("attr" | "score")) => format!("Did you mean `{keyed}.NAME`?"),
        Some(near) => format!("Did you mean `{near}`?"),
        None => format!("The fields are {}.", names.join(", ")),
    };
    format!("There is no field `{name}`. {hint} To search for this text, put it in quotes.")
}

fn nearest<'a>(written: &str, names: &[&'a str]) -> Option<&'a str> {
    let written = written.to_lowercase();
    let likeness = |name: &&str| strsim::jaro_winkler(&written, name);
    let best = names.iter().copied().max_by(|left, right| likeness(left).total_cmp(&likeness(right)));
    best.filter(|name| likeness(name) >= 0.8)
}

fn operand(scanner: &mut Scanner, term_start: usize, operator: Operator) -> Result<Operand, FilterError> {
    let (start, written) = (scanner.position, scanner.since(term_start));
    if scanner.sees("(") {
        let message = format!("For several values, write `({written}a OR {written}b)`.");
        return Err(mistake(start..start + 1, message));
    }
    let pattern = scanner.pattern()?;
    if scanner.position == start {
        let message = format!(
            "A value must follow `{written}`, with no space. To search for this text, put it in quotes."
        );
        return Err(mistake(term_start..start, message));
    }
    let comparison = if let Operator::Compare(comparison) = operator { Some(comparison) } else { None };
    Ok(Operand { comparison, pattern, place: start..scanner.position })
}

impl Operand {
    fn mistake(&self, message: impl Into<String>) -> FilterError {
        mistake(self.place.clone(), message)
    }

    fn as_text(&self, name: &str) -> Result<&Pattern, FilterError> {
        match self.comparison {
            None => Ok(&self.pattern),
            Some(_) => Err(self.mistake(format!("`{name}` is not a number. Write `{name}:` and a value."))),
        }
    }

    fn not_one_of(&self, name: &str, choices: &[&str]) -> FilterError {
        let written = self.pattern.pieces().join("*");
        let hint =
            nearest(&written, choices).map(|near| format!(" Did you mean `{near}`?")).unwrap_or_default();
        self.mistake(format!(
            "`{name}` has no value `{written}`.{hint} Its values are {}.",
            choices.join(", ")
        ))
    }

    fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str, FilterError> {
        let written = self.as_text(name)?.literal().unwrap_or_default();
        let found = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(written));
        found.ok_or_else(|| self.not_one_of(name, choices))
    }

    fn of_field(&self, field: Field) -> Result<Pattern, FilterError> {
        let (pattern, choices) = (self.as_text(field.into())?, field.choices());
        if !choices.is_empty() && !choices.iter().any(|choice| pattern.matches(choice)) {
            return Err(self.not_one_of(field.into(), &choices));
        }
        match (field, pattern.literal()) {
            (Field::Trace, Some(id)) if id.parse::<TraceId>().is_err() => {
                Err(self.mistake("A trace id has 32 hexadecimal digits. To match a prefix, add a `*`."))
            }
            (Field::Response, None) => {
                Err(self.mistake("A response id can't contain a wildcard. Give the full id."))
            }
            _ => Ok(pattern.clone()),
        }
    }

    fn amount(&self, measure: Measure) -> Result<i64, FilterError> {
        let written = self.pattern.literal().unwrap_or_default().to_ascii_lowercase();
        let (written, suffixes): (&str, &[(&str, f64)]) = match measure.unit() {
            AmountUnit::Nanodollars => (written.trim_start_matches('$'), &[("", 1e9)]),
            AmountUnit::Count => (&written, &[("", 1.0), ("k", 1e3), ("m", 1e6)]),
            AmountUnit::Nanoseconds => {
                (&written, &[("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9), ("d", 86400e9)])
            }
        };
        let digits = written.trim_end_matches(char::is_alphabetic);
        let scale = suffixes.iter().find(|(suffix, _)| *suffix == &written[digits.len()..]);
        if let Some((number, (_, scale))) = finite(digits).filter(|number| *number >= 0.0).zip(scale) {
            return Ok((number * scale).round() as i64);
        }
        let units =
            if measure.unit() == AmountUnit::Nanoseconds { " with a unit (ms, s, m, h or d)" } else { "" };
        Err(self.mistake(format!("`{measure}` takes an amount{units}, as in `{}`.", measure.example())))
    }

    fn test(&self) -> Result<Test, FilterError> {
        let Some(comparison) = self.comparison else { return Ok(Test::Match(self.pattern.clone())) };
        let number = self.pattern.literal().and_then(finite);
        number
            .map(|number| Test::Compare(comparison, number))
            .ok_or_else(|| self.mistake("Only a number can follow `<` or `>`."))
    }
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
