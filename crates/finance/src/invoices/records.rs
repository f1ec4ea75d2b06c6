//! Turns a CSV or JSON export into flat records whose fields are found by name.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{Result, invalid};

/// A header has one of these.
pub(super) const TIME_FIELDS: [&str; 4] = ["start_time", "start_time_iso", "usage_date_utc", "starting_at"];
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows of titles and notes may stand above the header.
const HEADER_WITHIN: usize = 30;
/// They only wrap fields that other exports have at the top.
const WRAPPERS: [&str; 2] = ["group", "usage"];

pub(super) struct Record {
    /// `line 7` or `result 7`.
    pub place: String,
    fields: BTreeMap<String, String>,
}

pub(super) struct Records {
    pub all: Vec<Record>,
    /// `None` for JSON.
    pub delimiter: Option<u8>,
    /// The API had another page.
    pub has_more: bool,
}

/// `Cost USD`, `cost_usd` and `cost.usd` are one name.
fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

impl Record {
    pub fn has(&self, name: &str) -> bool {
        self.fields.contains_key(&plain(name))
    }

    /// The first of these fields that is not empty, with its name.
    pub fn field<'n>(&self, names: &[&'n str]) -> Option<(&'n str, &str)> {
        let value = |name: &&'n str| Some((*name, self.fields.get(&plain(name))?.as_str()));
        names.iter().filter_map(value).find(|(_, value)| !value.is_empty())
    }

    pub fn text(&self, names: &[&str]) -> &str {
        self.field(names).map_or("", |(_, value)| value)
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.fields.values().map(String::as_str).filter(|value| !value.is_empty())
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Records> {
    if [&b"PK\x03\x04"[..], b"\xD0\xCF\x11\xE0", b"\x1f\x8b", b"%PDF"]
        .iter()
        .any(|mark| bytes.starts_with(mark))
    {
        return Err(invalid(
            "This is a workbook, an archive or a PDF. Upload the CSV or JSON that the provider exports.",
        ));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    match text.trim_start().chars().next() {
        None => Err(invalid("The file is empty.")),
        _ if text.contains('\0') => Err(invalid("The file is not UTF-8 text. Save it as CSV UTF-8.")),
        Some('{' | '[') => from_json(text),
        Some(_) => from_csv(text),
    }
}

fn cell(text: &str) -> String {
    let text =
        text.trim_matches(|letter: char| letter.is_whitespace() || "'\"\u{feff}\u{200b}".contains(letter));
    let is_blank =
        ["--", "-", "null", "none", "nan", "n/a", "na"].iter().any(|blank| text.eq_ignore_ascii_case(blank));
    if is_blank { String::new() } else { text.to_owned() }
}

/// Each with its line.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, Vec<String>)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().map_while(Result::ok);
    rows.map(|row| (row.position().map_or(0, csv::Position::line), row.iter().map(cell).collect()))
}

fn from_csv(text: &str) -> Result<Records> {
    let is_header = |cells: &[String]| {
        cells.len() > 1 && cells.iter().any(|name| TIME_FIELDS.map(plain).contains(&plain(name)))
    };
    let header_at = |delimiter| {
        Some((delimiter, rows(text, delimiter).take(HEADER_WITHIN).position(|(_, cells)| is_header(&cells))?))
    };
    let (delimiter, above) = DELIMITERS.into_iter().find_map(header_at).ok_or_else(|| {
        invalid("There is no column `start_time` or `usage_date_utc`. Upload OpenAI's or Anthropic's usage or cost export, with its header.")
    })?;
    let (mut names, mut all) = (Vec::new(), Vec::new());
    for (line, cells) in rows(text, delimiter).skip(above) {
        // Files that were joined have a header each.
        if is_header(&cells) {
            names = column_names(&cells)?;
        } else if cells.iter().skip(names.len()).any(|extra| !extra.is_empty()) {
            return Err(invalid(format!(
                "Line {line} has more cells than the header. Put quotes around a cell that holds the delimiter."
            )));
        } else if cells.iter().any(|cell| cell.contains('\n') && cell.contains(char::from(delimiter))) {
            return Err(invalid(format!("Line {line} has a quote that is not closed. Take it out.")));
        } else {
            let padded = cells.into_iter().chain(std::iter::repeat(String::new()));
            let fields = names.iter().cloned().zip(padded).filter(|(name, _)| !name.is_empty()).collect();
            all.push(Record { place: format!("line {line}"), fields });
        }
    }
    Ok(Records { all, delimiter: Some(delimiter), has_more: false })
}

fn column_names(header: &[String]) -> Result<Vec<String>> {
    let names: Vec<String> = header.iter().map(|name| plain(name)).collect();
    match (0..names.len()).find(|index| !names[*index].is_empty() && names[..*index].contains(&names[*index]))
    {
        Some(index) => Err(invalid(format!("Two columns are named `{}`. Remove one.", header[index]))),
        None => Ok(names),
    }
}

/// A page of the API, or several, one after another or in an array.
fn from_json(text: &str) -> Result<Records> {
    let mut records = Records { all: Vec::new(), delimiter: None, has_more: false };
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        let value = value.map_err(|error| {
            invalid(format!("The file is not JSON: {error}. Save the API's answer as it came."))
        })?;
        add_buckets(&value, &mut records);
    }
    if records.all.is_empty() {
        return Err(invalid(
            "The JSON has no `data` with `start_time` or `starting_at`. Upload the answer of the provider's usage or cost API.",
        ));
    }
    Ok(records)
}

fn add_buckets(value: &Value, records: &mut Records) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_buckets(item, records)),
        Value::Object(bucket) if TIME_FIELDS.iter().any(|name| bucket.contains_key(*name)) => {
            let results = bucket.get("results").or(bucket.get("result")).and_then(Value::as_array);
            let results: Vec<Option<&Map<_, _>>> =
                results.into_iter().flatten().map(Value::as_object).collect();
            // A bucket with no results still says that its time is covered.
            for result in if results.is_empty() { vec![None] } else { results } {
                let mut fields = BTreeMap::new();
                [bucket].into_iter().chain(result).for_each(|object| flatten("", object, &mut fields));
                records.all.push(Record { place: format!("result {}", records.all.len() + 1), fields });
            }
        }
        Value::Object(page) => {
            records.has_more = page.get("has_more") == Some(&Value::Bool(true));
            page.get("data").into_iter().for_each(|data| add_buckets(data, records));
        }
        _ => {}
    }
}

fn flatten(prefix: &str, object: &Map<String, Value>, fields: &mut BTreeMap<String, String>) {
    for (key, value) in object {
        let name = format!("{prefix}{}", plain(key));
        match value {
            Value::Object(inner) if WRAPPERS.contains(&name.as_str()) => flatten("", inner, fields),
            Value::Object(inner) => flatten(&name, inner, fields),
            Value::Array(_) => {}
            Value::String(text) => drop(fields.insert(name, cell(text))),
            other => drop(fields.insert(name, cell(&other.to_string()))),
        }
    }
}
