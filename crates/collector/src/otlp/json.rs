//! OTLP/JSON, and the near misses that real emitters write: snake-case keys, enum names, base64 ids, numbers with
//! or without quotes, bare `NaN`, lone surrogates and raw control characters.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};

use super::DecodeError;
use super::reader::{FieldNames, Read, Reader, WireNumber};
use super::values::lossy_text;

pub(super) struct JsonReader<'a> {
    input: &'a [u8],
    position: usize,
    first_mismatch: Option<usize>,
}

impl<'a> JsonReader<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let position = if input.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        Self { input, position, first_mismatch: None }
    }

    /// A body may hold several requests in a row, as a JSON Lines file does.
    pub fn has_request(&mut self) -> Read<bool> {
        match self.peek() {
            None => Ok(false),
            Some(b'{') => Ok(true),
            Some(_) => Err(self.malformed("expected an object")),
        }
    }

    fn malformed(&self, problem: &'static str) -> DecodeError {
        let problem = if self.position < self.input.len() { problem } else { "unexpected end of input" };
        DecodeError::Malformed { format: Self::FORMAT, problem, offset: self.position }
    }

    fn rest(&self) -> &'a [u8] {
        self.input.get(self.position..).unwrap_or_default()
    }

    fn peek(&mut self) -> Option<u8> {
        let rest = self.rest().trim_ascii_start();
        self.position = self.input.len() - rest.len();
        rest.first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    fn mismatch<T>(&mut self) -> Option<T> {
        self.first_mismatch.get_or_insert(self.position);
        None
    }

    fn skip_mismatch(&mut self) -> Read {
        self.mismatch::<()>();
        self.skip()
    }

    /// Visits the members of an object or array whose opening bracket has been read.
    fn members(&mut self, closing: u8, mut visit: impl FnMut(&mut Self) -> Read) -> Read {
        if self.eat(closing) {
            return Ok(());
        }
        loop {
            visit(self)?;
            if self.eat(closing) {
                return Ok(());
            }
            if !self.eat(b',') {
                return Err(self.malformed("expected a comma or a closing bracket"));
            }
        }
    }

    fn key(&mut self) -> Read<Cow<'a, [u8]>> {
        if !self.eat(b'"') {
            return Err(self.malformed("expected a key in double quotes"));
        }
        let key = self.string()?;
        if !self.eat(b':') {
            return Err(self.malformed("expected a colon"));
        }
        Ok(key)
    }

    /// Reads a string whose opening quote has been read.
    fn string(&mut self) -> Read<Cow<'a, [u8]>> {
        let mut unescaped = Vec::new();
        loop {
            let rest = self.rest();
            let Some(length) = memchr::memchr2(b'"', b'\\', rest) else {
                return Err(self.malformed("unterminated string"));
            };
            self.position += length + 1;
            if rest[length] == b'"' && unescaped.is_empty() {
                return Ok(Cow::Borrowed(&rest[..length]));
            }
            unescaped.extend_from_slice(&rest[..length]);
            if rest[length] == b'"' {
                unescaped.shrink_to_fit();
                return Ok(Cow::Owned(unescaped));
            }
            let (character, length) = unescape(self.rest());
            self.position += length;
            unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    /// Reads a number or a keyword.
    fn word(&mut self) -> Read<&'a [u8]> {
        let rest = self.rest();
        let length =
            rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let word = &rest[..length];
        if !matches!(word, b"true" | b"false" | b"null") && parse::<f64>(word).is_none() {
            return Err(self.malformed("expected a value"));
        }
        self.position += length;
        Ok(word)
    }

    /// A string's content or a bare word, since emitters disagree on which values take quotes.
    fn scalar(&mut self) -> Read<Option<Cow<'a, [u8]>>> {
        if self.eat(b'"') {
            return self.string().map(Some);
        }
        if matches!(self.peek(), Some(b'{' | b'[')) {
            return self.skip_mismatch().map(|()| None);
        }
        self.word().map(|word| Some(word.into()))
    }

    fn scalar_as<T>(&mut self, convert: impl FnOnce(&[u8]) -> Option<T>) -> Read<Option<T>> {
        Ok(self.scalar()?.and_then(|scalar| convert(&scalar)).or_else(|| self.mismatch()))
    }
}

/// The content of a JSON string in its quotes, read as leniently as a request. `None` if it is never closed.
pub(crate) fn unquote_json(literal: &str) -> Option<Cow<'_, str>> {
    let content = literal.strip_prefix('"')?;
    match (JsonReader { input: content.as_bytes(), position: 0, first_mismatch: None }).string().ok()? {
        Cow::Borrowed(bytes) => content.get(..bytes.len()).map(Cow::Borrowed),
        Cow::Owned(bytes) => Some(lossy_text(bytes).into()),
    }
}

/// The character that the text after a backslash stands for, and how many bytes spell it.
fn unescape(rest: &[u8]) -> (char, usize) {
    let code_unit = |at: usize| {
        rest.get(at..at + 4)?
            .iter()
            .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)?))
    };
    let character = match (rest.first(), code_unit(1)) {
        (Some(byte @ (b'"' | b'\\' | b'/')), _) => char::from(*byte),
        (Some(b'n'), _) => '\n',
        (Some(b'r'), _) => '\r',
        (Some(b't'), _) => '\t',
        (Some(b'b'), _) => '\u{8}',
        (Some(b'f'), _) => '\u{c}',
        (Some(b'u'), Some(unit)) => {
            let (code, length) = match (unit, rest.get(5..7), code_unit(7)) {
                (0xD800..0xDC00, Some(b"\\u"), Some(low @ 0xDC00..0xE000)) => {
                    (0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00), 11)
                }
                _ => (unit, 5),
            };
            return (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), length);
        }
        // Not an escape: the backslash stands for itself.
        _ => return ('\\', 0),
    };
    (character, 1)
}

fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    std::str::from_utf8(text).ok()?.parse().ok()
}

fn parse_number(text: &[u8]) -> Option<WireNumber> {
    parse(text).map(WireNumber::Whole).or_else(|| {
        let number: f64 = parse(text)?;
        let is_whole = number.fract() == 0.0 && number.abs() < 1e30;
        Some(if is_whole { WireNumber::Whole(number as i128) } else { WireNumber::Other(number) })
    })
}

/// Base64 must be padded here, or hex that is a few digits short would pass for it.
fn parse_id<const LENGTH: usize>(text: &[u8]) -> Option<[u8; LENGTH]> {
    if text.is_empty() {
        return Some([0; LENGTH]);
    }
    const_hex::decode_to_array(text).ok().or_else(|| {
        BASE64_STANDARD.decode(text).or_else(|_| BASE64_URL_SAFE.decode(text)).ok()?.try_into().ok()
    })
}

fn parse_base64(text: &[u8]) -> Option<Vec<u8>> {
    let unpadded = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).unwrap_or(text);
    BASE64_STANDARD_NO_PAD.decode(unpadded).or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(unpadded)).ok()
}

fn field_named(fields: &FieldNames, key: &[u8]) -> Option<&'static str> {
    let names = || fields.iter().map(|(_, name)| *name);
    let folded_key = || key.iter().filter(|byte| **byte != b'_').map(u8::to_ascii_lowercase);
    names()
        .find(|name| name.as_bytes() == key)
        .or_else(|| names().find(|name| name.bytes().map(|byte| byte.to_ascii_lowercase()).eq(folded_key())))
}

impl Reader for JsonReader<'_> {
    const FORMAT: &'static str = "JSON";

    fn message(
        &mut self,
        fields: &FieldNames,
        mut visit: impl FnMut(&mut Self, &'static str) -> Read,
    ) -> Read {
        if !self.eat(b'{') {
            return self.skip_mismatch();
        }
        self.members(b'}', |reader| {
            let field = field_named(fields, &reader.key()?);
            let is_null = reader.peek() == Some(b'n') && reader.rest().starts_with(b"null");
            match field {
                Some(name) if !is_null => visit(reader, name),
                _ => reader.skip(),
            }
        })
    }

    fn repeated(&mut self, visit: impl FnMut(&mut Self) -> Read) -> Read {
        if !self.eat(b'[') {
            return self.skip_mismatch();
        }
        self.members(b']', visit)
    }

    fn skip(&mut self) -> Read {
        let mut depth = 0_usize;
        loop {
            if self.eat(b'"') {
                self.string()?;
            } else if self.eat(b'{') || self.eat(b'[') {
                depth += 1;
            } else if depth > 0 && (self.eat(b'}') || self.eat(b']')) {
                depth -= 1;
            } else if depth == 0 || !(self.eat(b',') || self.eat(b':')) {
                self.word()?;
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    fn text(&mut self) -> Read<String> {
        Ok(lossy_text(self.scalar()?.unwrap_or_default().into_owned()))
    }

    fn bytes(&mut self) -> Read<Option<Vec<u8>>> {
        self.scalar_as(parse_base64)
    }

    fn id<const LENGTH: usize>(&mut self) -> Read<Option<[u8; LENGTH]>> {
        Ok(self.scalar()?.and_then(|text| parse_id(&text)))
    }

    fn number(&mut self) -> Read<Option<WireNumber>> {
        self.scalar_as(parse_number)
    }

    fn double(&mut self) -> Read<Option<f64>> {
        self.scalar_as(parse)
    }

    fn flag(&mut self) -> Read<Option<bool>> {
        self.scalar_as(parse)
    }

    fn enumeration(&mut self, number_of: fn(&str) -> Option<i32>) -> Read<i32> {
        let by_name = |text: &[u8]| {
            let last_word = std::str::from_utf8(text).ok()?.rsplit(['_', '.']).next()?;
            number_of(&last_word.to_ascii_uppercase())
        };
        Ok(self.scalar_as(|text| parse(text).or_else(|| by_name(text)))?.unwrap_or(0))
    }

    fn first_mismatch(&self) -> Option<usize> {
        self.first_mismatch
    }
}
