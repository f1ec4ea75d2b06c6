//! Writes cases so that importing them gives the same cases, and so that a spreadsheet takes each cell as text.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use spanledger_model::Case;

use super::FileFormat;

/// Lists, as a JSON array, the columns whose cell in that row is JSON and no plain text.
pub(super) const JSON_COLUMNS: &str = "json_columns";
/// Without it, Excel reads UTF-8 as the system's old encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Whether a spreadsheet would run it as a formula, or save it as something else: `007`, `1/2`, `1e5`, `Mar 3`, `true`.
fn needs_guard(text: &str) -> bool {
    static CONVERTED: LazyLock<Regex> = LazyLock::new(|| {
        let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*";
        let pattern = format!(
            r"(?i)^[\t\r]|^\s*([=+\-@＝＋－＠]|(true|false|[$€£(.]?\d[\d\s.,:/%()etz+\-]*([ap]m)?|{month}[\s\-/]*\d[\d\s,]*|\d+[\s\-/]*{month}[\s\-/\d]*)\s*$)"
        );
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let text = text.trim_start_matches('\'');
    let is_small_integer = text.parse::<u32>().is_ok_and(|number| number.to_string() == text);
    !is_small_integer && CONVERTED.is_match(text)
}

pub(crate) fn guarded(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

pub(super) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

pub fn write_cases(cases: &[Case], format: FileFormat) -> Vec<u8> {
    if format == FileFormat::Jsonl {
        return cases.iter().flat_map(|case| format!("{}\n", serde_json::json!(case)).into_bytes()).collect();
    }
    let keys: BTreeSet<&String> = cases.iter().flat_map(|case| case.metadata.keys()).collect();
    let mut names = ["id", "input", "expected", "trace_id"].map(str::to_owned).to_vec();
    names.extend(keys.iter().map(|key| format!("metadata.{key}")));
    let mut rows: Vec<Vec<String>> = cases.iter().map(|case| row(case, &names, &keys)).collect();
    rows.insert(0, names.iter().cloned().chain([JSON_COLUMNS.to_owned()]).collect());
    let has_json = rows[1..].iter().any(|row| !row[names.len()].is_empty());

    let width = names.len() + usize::from(has_json);
    csv_file(rows.iter().map(|row| row[..width].iter().map(|cell| guarded(cell).into_owned()).collect()))
}

/// Rows of one length, whose texts are [guarded] already.
pub(crate) fn csv_file(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        // A spreadsheet that splits at semicolons or tabs must not find a formula inside a cell.
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(BYTE_ORDER_MARK.as_bytes().to_vec());
    for row in rows {
        writer.write_record(row).expect("rows of one length can be written to memory");
    }
    writer.into_inner().expect("memory can be flushed")
}

/// A cell for each name, and then the cell of `JSON_COLUMNS`.
fn row(case: &Case, names: &[String], keys: &BTreeSet<&String>) -> Vec<String> {
    let (id, trace_id) = (Value::from(case.id.clone()), case.trace_id.map(|id| Value::from(id.to_string())));
    let fixed = [Some(&id), Some(&case.input), case.expected.as_ref(), trace_id.as_ref()];
    let values = fixed.into_iter().chain(keys.iter().map(|key| case.metadata.get(*key)));
    let (mut cells, mut as_json) = (Vec::new(), Vec::new());
    for (name, value) in names.iter().zip(values) {
        cells.push(match value {
            None => String::new(),
            // A blank cell is read as absent, and line ends are made uniform.
            Some(Value::String(text)) if !text.trim().is_empty() && !text.contains('\r') => text.clone(),
            Some(other) => {
                as_json.push(name.as_str());
                other.to_string()
            }
        });
    }
    cells.push(if as_json.is_empty() { String::new() } else { Value::from(as_json).to_string() });
    cells
}
