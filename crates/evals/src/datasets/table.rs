//! Finds the table in what a spreadsheet saved: its delimiter, its header and its rows. Cells stay text.

use serde_json::{Map, Value};
use spanledger_query::spreadsheet::unguarded;

use super::export::JSON_COLUMNS;
use super::import::{ImportOptions, Record};
use crate::error::require;
use crate::{EvalError, Result};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows of titles and notes may stand above the header.
const HEADER_WITHIN: usize = 30;

struct Row {
    line: usize,
    /// Where it begins in the text.
    offset: usize,
    cells: Vec<String>,
}

/// Rows with nothing in them are left out.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().map_while(Result::ok).map(|record| {
        let (line, offset) = record.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
        let blank_lines = text[offset..].bytes().take_while(|byte| *byte == b'\n').count();
        Row {
            line: line + blank_lines,
            offset: offset + blank_lines,
            cells: record.iter().map(str::to_owned).collect(),
        }
    });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.trim().is_empty()))
}

/// The delimiter, and the header's place among the rows: the first row that names the input, unless a later one names
/// the expected answer too, which makes the first a title.
fn find_header(text: &str, options: &ImportOptions) -> Result<(u8, usize)> {
    let mut candidates = Vec::new();
    for delimiter in DELIMITERS {
        for (place, row) in rows(text, delimiter).take(HEADER_WITHIN).enumerate() {
            let names: Vec<&String> = row.cells.iter().collect();
            if options.input(&names).is_some() || options.fills_in_answers(&names) {
                let rank = (options.expected(&names).is_none(), row.line, std::cmp::Reverse(names.len()));
                candidates.push((rank, delimiter, place));
            }
        }
    }
    let best = candidates.into_iter().min_by_key(|(rank, ..)| *rank);
    best.map(|(_, delimiter, place)| (delimiter, place)).ok_or_else(|| {
        let first_rows = DELIMITERS.into_iter().filter_map(|delimiter| rows(text, delimiter).next());
        let Some(widest) = first_rows.max_by_key(|row| row.cells.len()) else {
            return EvalError::Invalid("The file is empty.".into());
        };
        options.no_input(&widest.cells.iter().collect::<Vec<_>>())
    })
}

pub(super) fn records(
    text: &str,
    options: &ImportOptions,
    warnings: &mut Vec<String>,
) -> Result<Vec<Record>> {
    let (delimiter, place) = find_header(text, options)?;
    // Typed by hand, a table has a space after each comma, and quotes after the space.
    let header_line = rows(text, delimiter).nth(place).and_then(|row| text[row.offset..].lines().next());
    let is_spaced = header_line.is_some_and(|line| line.contains(&format!("{} ", delimiter as char)));
    let text = &if is_spaced { without_padding(text, delimiter as char) } else { text.to_owned() };
    let all: Vec<Row> = rows(text, delimiter).collect();
    let [header, body @ ..] = all.get(place..).unwrap_or_default() else { return Ok(Vec::new()) };
    if place > 0 && !text.starts_with("sep=") {
        warnings.push(format!("The header is on line {}. The lines above it were skipped.", header.line));
    }
    let names = column_names(header)?;
    let ends = body.iter().skip(1).map(|row| row.offset).chain([text.len()]);
    body.iter()
        .zip(ends)
        .try_for_each(|(row, end)| check_quotes(&text[row.offset..end], delimiter as char, row.line))?;
    body.iter().filter(|row| row.cells != header.cells).map(|row| record(&names, row)).collect()
}

fn without_padding(text: &str, delimiter: char) -> String {
    let (mut result, mut is_quoted, mut at_start) = (String::new(), false, true);
    for letter in text.chars() {
        if letter == ' ' && at_start {
            continue;
        }
        is_quoted ^= letter == '"' && (at_start || is_quoted || result.ends_with('"'));
        at_start = !is_quoted && (letter == delimiter || letter == '\n');
        if at_start {
            result.truncate(result.trim_end_matches(' ').len());
        }
        result.push(letter);
    }
    result
}

/// A quote that is never closed would swallow the rows after it without a sign.
fn check_quotes(row: &str, delimiter: char, line: usize) -> Result<()> {
    let mut rest = row;
    while !rest.is_empty() {
        let Some(mut inside) = rest.strip_prefix('"') else {
            rest = rest.split_once([delimiter, '\n']).map_or("", |(_, next)| next);
            continue;
        };
        let after = loop {
            match inside.split_once('"').map(|(_, after)| (after, after.strip_prefix('"'))) {
                Some((_, Some(escaped))) => inside = escaped,
                found => break found.map(|(after, _)| after.trim_start_matches(' ')),
            }
        };
        let closed = after.filter(|after| after.is_empty() || after.starts_with([delimiter, '\n']));
        rest = closed.ok_or_else(|| {
            EvalError::Invalid(format!(
                "Line {line} has a stray or unclosed quote. Within a quoted cell, write \" as \"\"."
            ))
        })?;
    }
    Ok(())
}

/// A column with no name, such as the index that pandas writes, has an empty one.
fn column_names(header: &Row) -> Result<Vec<String>> {
    let names: Vec<String> = header.cells.iter().map(|name| unguarded(name.trim()).to_owned()).collect();
    for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        require!(!names[..index].contains(name), "Two columns are named `{name}`. Rename one.");
    }
    Ok(names)
}

fn record(names: &[String], Row { line, cells, .. }: &Row) -> Result<Record> {
    let last_named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |index| index + 1);
    require!(
        cells.iter().skip(last_named).all(|cell| cell.trim().is_empty()),
        "Line {line} has more cells than the header has names. Put quotes around a cell that holds the delimiter."
    );
    let mut fields = Map::new();
    for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let cell = cells.get(index).filter(|cell| !cell.trim().is_empty());
        fields.insert(name.clone(), cell.map(|cell| unguarded(cell)).into());
    }
    let as_json = fields
        .shift_remove(JSON_COLUMNS)
        .and_then(|list| serde_json::from_str::<Vec<String>>(list.as_str()?).ok());
    for name in as_json.unwrap_or_default() {
        let Some(cell) = fields.get_mut(&name).filter(|cell| !cell.is_null()) else { continue };
        *cell = serde_json::from_str::<Value>(&spanledger_model::long_numbers::mark(
            cell.as_str().unwrap_or_default(),
        ))
        .map_err(|error| {
            EvalError::Invalid(format!(
                "On line {line}, `{JSON_COLUMNS}` names `{name}`, but that cell is not JSON: {error}."
            ))
        })?;
    }
    Ok(Record { line: *line, fields })
}
