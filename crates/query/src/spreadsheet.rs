//! CSV files whose cells a spreadsheet takes as the texts that they are.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use spanledger_model::Money;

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

pub fn guarded(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

/// Rows of one length, whose texts are [guarded] already.
pub fn csv_file(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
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

/// A number's cell. An unknown one is empty.
pub fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn dollars(amount: Money) -> String {
    amount.usd().to_string()
}

pub fn headings(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| guarded(name).into_owned()).collect()
}
