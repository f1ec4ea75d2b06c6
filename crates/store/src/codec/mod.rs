//! The stored formats. `docs/architecture.md` gives the reasons for them.

pub(crate) mod blob;
mod json_text;
pub(crate) mod paged;
pub(crate) mod prompt;
mod raw_read;
mod raw_write;
pub(crate) mod segment_parts;
#[cfg(test)]
mod tests;

pub(crate) use raw_read::read_raw;
pub(crate) use raw_write::RawWriter;

use crate::{Result, StoreError};

/// The first byte of each value in a packed span.
mod tag {
    pub const END: u8 = 0;
    pub const EMPTY: u8 = 1;
    pub const STRING: u8 = 2;
    pub const STORED_STRING: u8 = 3;
    pub const FALSE: u8 = 4;
    pub const TRUE: u8 = 5;
    pub const INT: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const BYTES: u8 = 8;
    pub const ARRAY: u8 = 9;
    pub const MAP: u8 = 10;
    /// Pieces to be joined into one string, then END. Each is a STRING, a STORED_STRING or one of the next two.
    pub const PIECES: u8 = 11;
    /// A stored text, to be written as a JSON string with only the escapes that JSON requires.
    pub const QUOTED: u8 = 12;
    /// The same with all but ASCII escaped too, as Python writes it.
    pub const QUOTED_ASCII: u8 = 13;
    /// Comes before each entry of a map, each event and each link.
    pub const ENTRY: u8 = 14;
}

fn write_number(output: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        output.push(number as u8 | 0x80);
        number >>= 7;
    }
    output.push(number as u8);
}

fn write_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    write_number(output, bytes.len() as u64);
    output.extend_from_slice(bytes);
}

fn corrupt(what: &str) -> StoreError {
    StoreError::Corrupt(what.to_owned())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| corrupt("a value ends early"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(corrupt("a number is too long"))
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.number()?;
        self.take(length as usize)
    }

    fn string(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| corrupt("a string is not UTF-8"))
    }
}
