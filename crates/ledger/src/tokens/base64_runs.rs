//! Finds binary data that was written into a text as base64.

use std::ops::Range;

/// Shorter runs are ids, keys and paths, which a model reads as text.
const MIN_RUN_BYTES: usize = 256;
/// MIME and PEM wrap at 76 and 64 columns.
const MIN_WRAPPED_LINE_BYTES: usize = 60;

/// The byte ranges, in order. They hold only ASCII, so they lie on character boundaries.
pub(super) fn base64_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut position = 0;
    std::iter::from_fn(move || {
        while position + MIN_RUN_BYTES <= bytes.len() {
            // Prose fails within a few bytes of the window's end, so most of it is never looked at.
            let window = &bytes[position..position + MIN_WRAPPED_LINE_BYTES];
            if let Some(last_other) = window.iter().rposition(|byte| !in_alphabet(*byte)) {
                position += last_other + 1;
                continue;
            }
            let run = position..end_of_run(bytes, position);
            position = run.end;
            if run.len() >= MIN_RUN_BYTES
                && (bytes[..run.start].ends_with(b"base64,") || looks_encoded(&bytes[run.clone()]))
            {
                return Some(run);
            }
        }
        None
    })
}

fn in_alphabet(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_' | b'=')
}

fn end_of_run(bytes: &[u8], mut position: usize) -> usize {
    loop {
        let line = bytes[position..].iter().take_while(|byte| in_alphabet(**byte)).count();
        position += line;
        let breaks: [&[u8]; 4] = [b"\r\n", b"\n", b"\\r\\n", b"\\n"];
        match breaks.iter().find(|line_break| bytes[position..].starts_with(line_break)) {
            Some(line_break) if line >= MIN_WRAPPED_LINE_BYTES => position += line_break.len(),
            _ => return position,
        }
    }
}

/// Encoded bytes mix the cases, except for zeros, which become `A`.
fn looks_encoded(run: &[u8]) -> bool {
    let sample = &run[..run.len().min(4096)];
    let percent =
        |test: fn(&u8) -> bool| sample.iter().filter(|byte| test(byte)).count() * 100 / sample.len();
    (percent(u8::is_ascii_uppercase) >= 20 && percent(u8::is_ascii_lowercase) >= 15)
        || percent(|byte| *byte == b'A') >= 60
}
