//! A lazy, forgiving view of JSON text.
//!
//! Attributes hold JSON that a length limit cut short, `NaN`, lone surrogates and Python's `repr`, all of which a strict
//! parser refuses whole. This view reads what is there, skips what it is not asked for, and never recurses.
//!
//! In a `repr`, `Name(key=value)` is an object, a tuple is an array, and `<Role.USER: 'user'>` is a string.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Json<'a> {
    text: &'a str,
    /// The text ends before the value does.
    pub is_cut: bool,
}

/// The members of an object, without those that are null.
#[derive(Default)]
pub(crate) struct Object<'a>(Vec<(Cow<'a, str>, Json<'a>)>);

impl<'a> Json<'a> {
    /// The text as an object or an array, if it begins like one.
    pub fn container(text: &'a str) -> Option<Self> {
        let text = text.trim_ascii();
        let closer = match text.as_bytes().first()? {
            b'{' => '}',
            b'[' => ']',
            _ => constructor(text).map(|_| ')')?,
        };
        Some(Self { text, is_cut: !text.ends_with(closer) })
    }

    /// The content of a text that is exactly one JSON string, else the text itself.
    pub fn unquoted(text: &'a str) -> Cow<'a, str> {
        if text.starts_with('"') && string_end(text.as_bytes(), 0) == Some(text.len()) {
            return unescape(&text[1..text.len() - 1]);
        }
        Cow::Borrowed(text)
    }

    pub fn raw(self) -> &'a str {
        self.text
    }

    pub fn is_object(self) -> bool {
        self.text.starts_with('{') || constructor(self.text).is_some()
    }

    pub fn is_array(self) -> bool {
        self.text.starts_with(['[', '('])
    }

    /// The class in a `repr`.
    pub fn class(self) -> Option<&'a str> {
        constructor(self.text)
    }

    pub fn is_string(self) -> bool {
        self.text.starts_with(['"', '\''])
    }

    fn is_null(self) -> bool {
        matches!(self.text, "null" | "None")
    }

    pub fn string(self) -> Option<Cow<'a, str>> {
        if let Some(member) = self.text.strip_prefix('<').and_then(|rest| rest.strip_suffix("'>")) {
            return member.split_once(": '").map(|(_, value)| value.into());
        }
        self.is_string().then(|| unescape(&self.text[1..self.text.len() - usize::from(!self.is_cut)]))
    }

    /// A finite number, also one in quotes.
    pub fn number(self) -> Option<f64> {
        self.text.trim_matches(['"', '\'']).parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn flag(self) -> Option<bool> {
        match self.text {
            "true" | "True" => Some(true),
            "false" | "False" => Some(false),
            _ => None,
        }
    }

    /// A string's content, or any other value as compact JSON.
    pub fn text(self) -> Cow<'a, str> {
        self.string().unwrap_or_else(|| self.compact().into())
    }

    /// Without spaces and needless escapes, so that equal values are equal texts whoever wrote them.
    pub fn compact(self) -> String {
        let bytes = self.text.as_bytes();
        let mut compact = String::with_capacity(bytes.len());
        let mut position = 0;
        while let Some(byte) = bytes.get(position) {
            if byte.is_ascii_whitespace() || b"{}[],:".contains(byte) {
                if !byte.is_ascii_whitespace() {
                    compact.push(char::from(*byte));
                }
                position += 1;
                continue;
            }
            let token = value_at(self.text, position);
            position += token.text.len();
            match token.text {
                "None" => compact.push_str("null"),
                "True" => compact.push_str("true"),
                "False" => compact.push_str("false"),
                plain if !token.is_string() || (plain.starts_with('"') && !plain.contains('\\')) => {
                    compact.push_str(plain);
                }
                _ => compact.push_str(&serde_json::Value::from(token.text()).to_string()),
            }
        }
        compact
    }

    /// An array's elements that are not null. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        self.values(self.is_array()).filter(|item| !item.is_null())
    }

    pub fn first(self) -> Option<Self> {
        self.items().next()
    }

    /// An object's members that are not null. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Json<'a>)> {
        let mut values = self.values(self.is_object());
        let has_bare_keys = self.class().is_some();
        let key = move |key: Json<'a>| if has_bare_keys { Some(key.text.into()) } else { key.string() };
        std::iter::from_fn(move || Some((key(values.next()?)?, values.next()?)))
            .filter(|(_, value)| !value.is_null())
    }

    pub fn object(self) -> Object<'a> {
        Object(self.members().collect())
    }

    /// Follows keys that are joined by dots.
    pub fn get(self, path: &str) -> Option<Self> {
        path.split('.')
            .try_fold(self, |json, key| json.members().find(|(name, _)| name == key).map(|(_, value)| value))
    }

    fn values(self, wanted: bool) -> impl Iterator<Item = Json<'a>> {
        let mut position = if wanted { self.class().map_or(0, str::len) + 1 } else { self.text.len() };
        std::iter::from_fn(move || {
            let rest = &self.text.as_bytes()[position..];
            let gap = rest.iter().position(|byte| !byte.is_ascii_whitespace() && !b",:=".contains(byte))?;
            if b"]})".contains(&rest[gap]) {
                return None;
            }
            let value = value_at(self.text, position + gap);
            position += gap + value.text.len();
            Some(value)
        })
    }
}

impl<'a> Object<'a> {
    /// Follows keys that are joined by dots.
    pub fn get(&self, path: &str) -> Option<Json<'a>> {
        let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
        let (_, value) = self.0.iter().find(|(name, _)| name == key)?;
        rest.map_or(Some(*value), |rest| value.get(rest))
    }

    /// The first of `paths` that is there.
    pub fn any(&self, paths: &[&str]) -> Option<Json<'a>> {
        paths.iter().find_map(|path| self.get(path))
    }

    /// The first of `paths` that holds a string with something in it.
    pub fn string(&self, paths: &[&str]) -> Option<Cow<'a, str>> {
        paths.iter().find_map(|path| self.get(path)?.string().filter(|text| !text.is_empty()))
    }

    pub fn members(&self) -> &[(Cow<'a, str>, Json<'a>)] {
        &self.0
    }
}

/// The class, if the text begins as `Name(key=`.
fn constructor(text: &str) -> Option<&str> {
    let name_length =
        |text: &str| text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    if !text.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        return None;
    }
    let (class, rest) = text.split_at(name_length(text));
    let arguments = rest.strip_prefix('(')?.trim_ascii_start();
    let key_length = name_length(arguments);
    (key_length > 0 && arguments[key_length..].starts_with('=')).then_some(class)
}

/// The value that begins at `start`. It is never empty.
fn value_at(text: &str, start: usize) -> Json<'_> {
    let bytes = text.as_bytes();
    let end = match bytes[start] {
        b'"' | b'\'' => string_end(bytes, start),
        b'{' | b'[' | b'(' => container_end(bytes, start),
        b'<' => memchr::memchr(b'>', &bytes[start..]).map(|length| start + length + 1),
        _ => match bytes[start + 1..].iter().position(|byte| b",:=()]}'\" \t\r\n".contains(byte)) {
            None => Some(bytes.len()),
            Some(length) => match bytes[start + 1 + length] {
                b'(' => container_end(bytes, start + 1 + length),
                // Python's `b'…'`.
                b'"' | b'\'' => string_end(bytes, start + 1 + length),
                _ => Some(start + 1 + length),
            },
        },
    };
    Json { text: &text[start..end.unwrap_or(bytes.len())], is_cut: end.is_none() }
}

fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut from = start + 1;
    loop {
        let quote = from + memchr::memchr(bytes[start], &bytes[from..])?;
        let backslashes = bytes[from..quote].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Some(quote + 1);
        }
        from = quote + 1;
    }
}

fn container_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut depth = 0_usize;
    let mut position = start;
    loop {
        match bytes.get(position)? {
            b'"' | b'\'' => position = string_end(bytes, position)? - 1,
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' if depth == 1 => return Some(position + 1),
            b'}' | b']' | b')' => depth -= 1,
            _ => {}
        }
        position += 1;
    }
}

fn unescape(mut escaped: &str) -> Cow<'_, str> {
    let mut text = String::new();
    while let Some(backslash) = memchr::memchr(b'\\', escaped.as_bytes()) {
        text.reserve(escaped.len());
        text.push_str(&escaped[..backslash]);
        let Some((character, length)) = escape(&escaped[backslash + 1..]) else { return text.into() };
        text.push(character);
        escaped = &escaped[backslash + 1 + length..];
    }
    if text.is_empty() { escaped.into() } else { (text + escaped).into() }
}

/// The character that follows a backslash, and how many bytes spell it.
fn escape(text: &str) -> Option<(char, usize)> {
    let hex = |from: usize, digits: usize| u32::from_str_radix(text.get(from..from + digits)?, 16).ok();
    let code_point = |code: Option<u32>, length| match code {
        Some(code) => (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), length),
        None => (char::REPLACEMENT_CHARACTER, 1),
    };
    Some(match text.chars().next()? {
        'n' => ('\n', 1),
        't' => ('\t', 1),
        'r' => ('\r', 1),
        'b' => ('\u{8}', 1),
        'f' => ('\u{c}', 1),
        'x' => code_point(hex(1, 2), 3),
        'U' => code_point(hex(1, 8), 9),
        'u' => match (hex(1, 4), text.get(5..7), hex(7, 4)) {
            (Some(high @ 0xD800..0xDC00), Some("\\u"), Some(low @ 0xDC00..0xE000)) => {
                code_point(Some(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)), 11)
            }
            (code, _, _) => code_point(code, 5),
        },
        other => (other, other.len_utf8()),
    })
}

/// As a JSON string.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json<'_> {
        Json::container(text).unwrap()
    }

    #[test]
    fn compact_text_is_what_a_strict_parser_would_write() {
        let text =
            r#"{ "a": [1, 2.5, true, null], "b\"": {"c": "\u6771\ud83d\udce6 \\ \/ ]}'\n"}, "d": "" }"#;
        let strict: serde_json::Value = serde_json::from_str(text).unwrap();
        assert_eq!(json(text).compact(), strict.to_string());
    }

    #[test]
    fn python_reprs_are_read() {
        let usage = json(r#"{'a': None, 'b': {'c': 3, 'd': True}, 'e': "it's", 'f': 'caf\xe9 \'x\''}"#);
        assert_eq!(usage.get("b.c").unwrap().number(), Some(3.0));
        assert!(usage.get("a").is_none());
        assert_eq!(usage.compact(), r#"{"a":null,"b":{"c":3,"d":true},"e":"it's","f":"café 'x'"}"#);
    }

    #[test]
    fn a_lone_surrogate_or_nan_costs_that_value_alone() {
        let value = json(r#"{"n": NaN, "s": "cut \ud83d", "t": 1}"#);
        assert_eq!(value.get("n").unwrap().number(), None);
        assert_eq!(value.get("s").unwrap().text(), "cut \u{fffd}");
        assert_eq!(value.get("t").unwrap().number(), Some(1.0));
    }

    #[test]
    fn text_that_is_cut_anywhere_gives_what_it_has() {
        let whole = r#"[{"k": "東\u4eac\\"}, {"k": "second"}]"#;
        for (end, _) in whole.char_indices().skip(1) {
            let values: Vec<_> = json(&whole[..end]).items().filter_map(|item| item.get("k")).collect();
            assert!(
                values
                    .iter()
                    .zip(["東京\\", "second"])
                    .all(|(value, text)| value.is_cut || value.text() == text)
            );
        }
        let last = json(&whole[..whole.len() - 5]).items().last().unwrap().get("k").unwrap();
        assert_eq!((last.text().as_ref(), last.is_cut), ("seco", true));
    }
}
