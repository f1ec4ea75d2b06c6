//! Checks on the final answer.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{CodeCheck, Subject};
use crate::text::{excerpt, value_text, without_code_fence};

const QUOTED_CHARACTERS: usize = 120;
const DEFAULT_SIMILARITY: f64 = 0.8;
/// Edit distance takes time in proportion to the product of the two lengths.
const MAX_FUZZY_TEXT_LENGTH: usize = 20_000;

impl Subject {
    pub(super) fn output(&self) -> Result<&str, String> {
        let missing = "No answer was recorded. Turn on content capture in the app's instrumentation.";
        self.transcript.output.as_deref().map(str::trim).ok_or_else(|| missing.into())
    }

    fn expected<'a>(&'a self, own: &'a Option<String>) -> Result<Cow<'a, str>, String> {
        let of_case = || self.case.as_ref()?.expected.as_ref().map(value_text);
        own.as_deref()
            .map(Cow::Borrowed)
            .or_else(of_case)
            .ok_or_else(|| "The case has no expected answer.".into())
    }
}

fn quoted(text: &str) -> String {
    format!("“{}”", excerpt(text, QUOTED_CHARACTERS))
}

/// Line ends depend on where a file was saved, so they never decide a grade.
fn comparable(text: &str, ignore_case: bool) -> String {
    let text = text.trim().replace("\r\n", "\n");
    if ignore_case { text.to_lowercase() } else { text }
}

/// Objects and arrays are compared as values, whatever their spacing and order of keys.
pub(super) fn exact(expected: Option<String>, ignore_case: bool) -> CodeCheck {
    Arc::new(move |subject| {
        let (output, expected) = (subject.output()?, subject.expected(&expected)?);
        let structure = |text: &str| {
            serde_json::from_str(without_code_fence(text))
                .ok()
                .filter(|value: &Value| value.is_object() || value.is_array())
        };
        let (left, right) = (comparable(output, ignore_case), comparable(&expected, ignore_case));
        if left == right || structure(&right).is_some_and(|value| Some(value) == structure(&left)) {
            return Ok((true, "The answer is as expected.".into()));
        }
        Ok((false, format!("Expected {}, got {}.", quoted(&expected), quoted(output))))
    })
}

pub(super) fn contains(expected: Option<String>, ignore_case: bool, absent: bool) -> CodeCheck {
    Arc::new(move |subject| {
        let expected = subject.expected(&expected)?;
        if expected.trim().is_empty() {
            return Err("The expected text is empty, so every answer would contain it.".into());
        }
        let found = comparable(subject.output()?, ignore_case).contains(&comparable(&expected, ignore_case));
        let verb = if found { "contains" } else { "does not contain" };
        Ok((found != absent, format!("The answer {verb} {}.", quoted(&expected))))
    })
}

pub(super) fn regex(pattern: &str, absent: bool) -> Result<CodeCheck, String> {
    let pattern = Regex::new(pattern).map_err(|error| error.to_string())?;
    Ok(Arc::new(move |subject| {
        Ok(match pattern.find(subject.output()?) {
            Some(found) => (!absent, format!("The pattern matches {}.", quoted(found.as_str()))),
            None => (absent, format!("Nothing matches {}.", quoted(pattern.as_str()))),
        })
    }))
}

pub(super) fn fuzzy(expected: Option<String>, min_similarity: Option<f64>) -> Result<CodeCheck, String> {
    let least = min_similarity.unwrap_or(DEFAULT_SIMILARITY);
    if !(0.0..=1.0).contains(&least) {
        return Err("`min_similarity` must be from 0 to 1.".into());
    }
    Ok(Arc::new(move |subject| {
        let plain = |text: &str| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let (output, expected) = (plain(subject.output()?), plain(&subject.expected(&expected)?));
        if output.chars().count().saturating_mul(expected.chars().count()) > MAX_FUZZY_TEXT_LENGTH.pow(2) {
            return Err(format!(
                "A fuzzy match takes texts of up to {MAX_FUZZY_TEXT_LENGTH} characters. Use a judge."
            ));
        }
        let similarity = strsim::normalized_levenshtein(&output, &expected);
        Ok((
            similarity + 1e-12 >= least,
            format!("The similarity is {similarity:.2}; it must reach {least}."),
        ))
    }))
}

pub(super) fn number(expected: Option<f64>, tolerance: f64, relative: f64) -> Result<CodeCheck, String> {
    if !(tolerance >= 0.0 && relative >= 0.0) {
        return Err("a tolerance cannot be negative.".into());
    }
    Ok(Arc::new(move |subject| {
        let wanted = match expected {
            Some(number) => number,
            None => last_number(&subject.expected(&None)?)?.ok_or("The expected answer holds no number.")?,
        };
        let found = match last_number(subject.output()?)? {
            Some(found) => found,
            None => return Ok((false, "The answer holds no number.".into())),
        };
        let allowed = tolerance.max(relative * wanted.abs());
        let rounding = 4.0 * f64::EPSILON * wanted.abs().max(found.abs());
        Ok((
            (found - wanted).abs() <= allowed + rounding,
            format!("Got {found}, expected {wanted} ± {allowed}."),
        ))
    }))
}

/// The last, because a worked answer ends with its result. Commas may only group thousands.
fn last_number(text: &str) -> Result<Option<f64>, String> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?:\B(?<minus>[-−])[$€£]?)?(?<digits>(?:[0-9]+|\B\.[0-9]+)(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let Some(found) = NUMBER.captures_iter(text).last() else { return Ok(None) };
    let digits = &found["digits"];
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let groups_thousands = whole.split(',').skip(1).all(|group| group.len() == 3) && !fraction.contains(',');
    let number =
        digits.replace(',', "").parse::<f64>().ok().filter(|number| groups_thousands && number.is_finite());
    let number = number.ok_or_else(|| format!("{} is not a number with a decimal point.", quoted(digits)))?;
    Ok(Some(if found.name("minus").is_some() { -number } else { number }))
}

/// The validator is built without its resolvers, so a `$ref` can reach no file and no host.
pub(super) fn json_schema(schema: &Value) -> Result<CodeCheck, String> {
    let parsed = schema.as_str().map(serde_json::from_str::<Value>).transpose();
    let parsed = parsed.map_err(|error| format!("the schema is not JSON: {error}."))?;
    let validator = jsonschema::validator_for(parsed.as_ref().unwrap_or(schema))
        .map_err(|error| format!("the schema is not valid: {error}."))?;
    Ok(Arc::new(move |subject| {
        let value: Value = match serde_json::from_str(without_code_fence(subject.output()?)) {
            Ok(value) => value,
            Err(error) => return Ok((false, format!("The answer is not JSON: {error}."))),
        };
        let Err(error) = validator.validate(&value) else {
            return Ok((true, "The answer fits the schema.".into()));
        };
        Ok((false, format!("At `{}`: {}.", error.instance_path(), excerpt(&error.to_string(), 300))))
    }))
}
