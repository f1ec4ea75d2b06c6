//! Writes cases so that importing them gives the same cases, and so that a spreadsheet takes each cell as text.

use std::collections::BTreeSet;

use serde_json::Value;
use spanledger_model::Case;
use spanledger_query::spreadsheet::{csv_file, guarded};

use super::FileFormat;

/// Lists, as a JSON array, the columns whose cell in that row is JSON and no plain text.
pub(super) const JSON_COLUMNS: &str = "json_columns";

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
