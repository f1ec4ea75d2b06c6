//! Reads cases from CSV and JSON Lines. A file is taken whole or not at all.

use std::collections::HashSet;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::Deserialize;
use serde_json::{Map, Value};
use spanledger_model::long_numbers;
use utoipa::{IntoParams, ToSchema};

use super::{CaseEdit, table};
use crate::error::require;
use crate::text::{listed, non_finite_as_null, value_text};
use crate::{EvalError, Result};

/// In order of preference.
const INPUT_NAMES: [&str; 7] = ["input", "inputs", "question", "prompt", "query", "user_input", "messages"];
const EXPECTED_NAMES: [&str; 10] = [
    "expected",
    "expected_output",
    "expected_answer",
    "reference",
    "ground_truth",
    "ideal",
    "target",
    "answer",
    "output",
    "outputs",
];
const ID_NAMES: [&str; 2] = ["id", "case_id"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    Csv,
    #[default]
    Jsonl,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// The column or key of the input, where it has none of the usual names.
    pub input_column: Option<String>,
    pub expected_column: Option<String>,
    /// For a file that is neither UTF-8 nor UTF-16, such as `shift_jis` or `gbk`.
    pub encoding: Option<String>,
    /// The dataset has these as metadata, so no column of that name is guessed to hold the expected answer.
    #[serde(skip)]
    #[param(ignore)]
    pub metadata_keys: HashSet<String>,
}

/// One row or one JSON object, with the line on which it begins.
pub(super) struct Record {
    pub line: usize,
    pub fields: Map<String, Value>,
}

/// `Expected Output`, `expected-output` and `expectedOutput` are one name.
fn plain(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn find<'a>(names: &[&'a String], chosen: Option<&str>, usual: &[&str]) -> Option<&'a String> {
    let wanted = chosen.as_ref().map_or(usual, std::slice::from_ref);
    wanted.iter().find_map(|wanted| names.iter().copied().find(|name| plain(name) == plain(wanted)))
}

impl ImportOptions {
    pub(super) fn input<'a>(&self, names: &[&'a String]) -> Option<&'a String> {
        find(names, self.input_column.as_deref(), &INPUT_NAMES)
    }

    pub(super) fn expected<'a>(&self, names: &[&'a String]) -> Option<&'a String> {
        let is_free = |name: &&String| {
            self.expected_column.is_some()
                || *name == EXPECTED_NAMES[0]
                || !self.metadata_keys.contains(*name)
        };
        find(
            &Vec::from_iter(names.iter().copied().filter(is_free)),
            self.expected_column.as_deref(),
            &EXPECTED_NAMES,
        )
    }

    /// A file with no input can still fill in the expected answers of cases that it names by id.
    pub(super) fn fills_in_answers(&self, names: &[&String]) -> bool {
        let others = names.iter().filter(|name| !name.trim().is_empty()).count();
        self.input_column.is_none()
            && others == 2
            && find(names, None, &ID_NAMES).and(self.expected(names)).is_some()
    }

    pub(super) fn no_input(&self, names: &[&String]) -> EvalError {
        let wanted = self.input_column.as_deref().unwrap_or("input");
        let found = listed(names.iter().copied().take(20));
        EvalError::Invalid(format!(
            "There is no column `{wanted}`; found {found}. Rename one, or name it in `input_column`."
        ))
    }
}

/// The cases, and what was guessed on the way. The format is told from the content.
pub fn read_cases(bytes: &[u8], options: &ImportOptions) -> Result<(Vec<CaseEdit>, Vec<String>)> {
    let mut warnings = Vec::new();
    let text = decode(bytes, options.encoding.as_deref(), &mut warnings)?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let records = if is_json(&text) {
        json_records(&long_numbers::mark(&non_finite_as_null(&text)))?
    } else {
        table::records(&text, options, &mut warnings)?
    };
    require!(!records.is_empty(), "The file holds no case.");

    let mut seen = HashSet::new();
    let names: Vec<&String> =
        records.iter().flat_map(|record| record.fields.keys()).filter(|name| seen.insert(*name)).collect();
    let needs_input = !options.fills_in_answers(&names);
    if needs_input && options.input(&names).is_none() {
        return Err(options.no_input(&names));
    }
    match (options.expected(&names), &options.expected_column) {
        (None, Some(name)) => {
            return Err(EvalError::Invalid(format!("There is no column `{name}`; found {}.", listed(names))));
        }
        (None, None) => warnings
            .push("No column holds expected answers. If one should, name it in `expected_column`.".into()),
        (Some(_), _) => {}
    }
    Ok((
        records.into_iter().map(|record| case_of(record, options, needs_input)).collect::<Result<_>>()?,
        warnings,
    ))
}

/// Looks past comments and a code fence, so that the error is about them and not about a missing column.
fn is_json(text: &str) -> bool {
    let is_remark = |line: &&str| ["#", "//", "```"].iter().any(|mark| line.starts_with(mark));
    let mut letters = (text.lines().map(str::trim).filter(|line| !is_remark(line)))
        .flat_map(str::chars)
        .filter(|letter| !letter.is_whitespace());
    matches!((letters.next(), letters.next()), (Some('{'), _) | (Some('['), Some('{')))
}

fn decode(bytes: &[u8], label: Option<&str>, warnings: &mut Vec<String>) -> Result<String> {
    require!(
        !bytes.starts_with(b"PK\x03\x04")
            && !bytes.starts_with(b"\xD0\xCF\x11\xE0")
            && !bytes.starts_with(b"\x1f\x8b"),
        "This is a workbook or an archive. Save the sheet as CSV, or unpack the file."
    );
    let unknown = |label| {
        EvalError::Invalid(format!(
            "`{label}` is not a known encoding. Try utf-8, windows-1252, shift_jis or gbk."
        ))
    };
    let named =
        label.map(|label| Encoding::for_label(label.as_bytes()).ok_or_else(|| unknown(label))).transpose()?;
    let encoding = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or(named).unwrap_or_else(|| match bytes {
        [_, 0, ..] => UTF_16LE,
        [0, _, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => {
            warnings.push("The file is not UTF-8, and was read as Windows-1252. If letters look wrong, set `encoding`.".into());
            WINDOWS_1252
        }
    });
    let (text, _, had_errors) = encoding.decode(bytes);
    require!(!had_errors, "The file is not valid {}. Save it as UTF-8, or set `encoding`.", encoding.name());
    // Files that were joined have a byte order mark at each seam, and DOS ended a file with Ctrl-Z.
    Ok(text.replace("\n\u{feff}", "\n").trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').to_owned())
}

/// Objects one after another, on one line each or not, or an array of them.
fn json_records(text: &str) -> Result<Vec<Record>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut records, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let begin = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[counted..begin].matches('\n').count();
        counted = begin;
        let Some(value) = values.next() else { return Ok(records) };
        let value = value.map_err(|error| {
            EvalError::Invalid(format!(
                "The record on line {line} is not JSON: {error}. Correct it, or delete it."
            ))
        })?;
        for item in if let Value::Array(items) = value { items } else { vec![value] } {
            let Value::Object(fields) = item else {
                return Err(EvalError::Invalid(format!(
                    "Line {line} is not a JSON object. Write {{\"input\": …}}."
                )));
            };
            records.push(Record { line, fields });
        }
    }
}

/// A blank cell or a null names its field, and gives it no value.
fn case_of(
    Record { line, mut fields }: Record,
    options: &ImportOptions,
    needs_input: bool,
) -> Result<CaseEdit> {
    let mut take = |pick: &dyn for<'a> Fn(&[&'a String]) -> Option<&'a String>| {
        let name = pick(&fields.keys().collect::<Vec<_>>())?.clone();
        fields.shift_remove(&name).map(|value| Some(value).filter(|value| !value.is_null()))
    };
    let missing = || EvalError::Invalid(format!("Line {line} has no input. Fill it in, or delete the line."));
    let input = take(&|names| options.input(names))
        .flatten()
        .or((!needs_input).then_some(Value::Null))
        .ok_or_else(missing)?;
    let expected = take(&|names| options.expected(names));
    let id = take(&|names| find(names, None, &ID_NAMES))
        .flatten()
        .map(|id| long_numbers::digits(&id).unwrap_or(value_text(&id).trim()).to_owned());
    let trace_id = fields.get("trace_id").and_then(|id| Option::deserialize(id).ok());
    let mut metadata = Map::new();
    for (name, value) in fields {
        match value {
            _ if name == "trace_id" && trace_id.is_some() => {}
            Value::Object(inner) if name == "metadata" => metadata.extend(inner),
            value => drop(metadata.insert(name.strip_prefix("metadata.").unwrap_or(&name).to_owned(), value)),
        }
    }
    Ok(CaseEdit { id: id.unwrap_or_default(), input, expected, metadata, trace_id })
}
