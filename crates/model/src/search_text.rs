//! The form of a text that search sees.

use std::borrow::Cow;

/// No word, path or key is this long without a space or a dot.
const MIN_BASE64: usize = 400;

/// Leaves out base64, and decodes the escapes of JSON text. Borrowed when there is nothing to change.
pub fn search_text(text: &str) -> Cow<'_, str> {
    let without_base64 = without_base64(text);
    let is_json = without_base64.trim_start().starts_with(['{', '[', '"']);
    if is_json
        && ["\\u", "\\n", "\\t", "\\r", "\\b", "\\f", "\\/"]
            .iter()
            .any(|escape| without_base64.contains(escape))
    {
        return unescaped(&without_base64).into();
    }
    without_base64
}

pub(crate) fn without_base64(text: &str) -> Cow<'_, str> {
    let is_base64 =
        |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=' | b'-' | b'_');
    let (mut kept, mut written, mut start) = (String::new(), 0, 0);
    for run in text.as_bytes().split(|byte| !is_base64(byte)) {
        if run.len() >= MIN_BASE64 {
            kept.push_str(&text[written..start]);
            written = start + run.len();
        }
        start += run.len() + 1;
    }
    if written == 0 { text.into() } else { (kept + &text[written..]).into() }
}

fn unescaped(text: &str) -> String {
    let mut decoded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(backslash) = rest.find('\\') {
        decoded.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        let mut units = Vec::new();
        while let Some(unit) =
            rest.strip_prefix("\\u").and_then(|digits| u16::from_str_radix(digits.get(..4)?, 16).ok())
        {
            units.push(unit);
            rest = &rest[6..];
        }
        if !units.is_empty() {
            decoded.push_str(&String::from_utf16_lossy(&units));
            continue;
        }
        let (character, length) = match rest.as_bytes().get(1) {
            Some(b'n') => ('\n', 2),
            Some(b't') => ('\t', 2),
            Some(b'r') => ('\r', 2),
            Some(b'b') => ('\x08', 2),
            Some(b'f') => ('\x0c', 2),
            Some(plain @ (b'"' | b'/' | b'\\')) => (char::from(*plain), 2),
            _ => ('\\', 1),
        };
        decoded.push(character);
        rest = &rest[length..];
    }
    decoded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_escapes_are_decoded() {
        assert_eq!(
            search_text(r#"{"q":"\u6771\u4eac\nnext \ud83d\ude00 \ud83d \u12é"}"#),
            "{\"q\":\"東京\nnext 😀 \u{fffd} \\u12é\"}"
        );
    }

    #[test]
    fn base64_is_left_out_and_other_text_is_borrowed() {
        assert_eq!(
            search_text(&format!("é data:image/png;base64,{} end", "iVBO".repeat(200))),
            "é data:image/png;base64, end"
        );
        assert!(matches!(search_text(r"C:\new\table.rs"), Cow::Borrowed(_)));
    }
}
