//! Finds the objects in JSON text: one to a line, pretty-printed, in an array, or among a program's other output.
//!
//! It only counts brackets. A line that was cut short would swallow all that follows, so an object that begins a line
//! where none can stand begins a new document.

use std::io::{self, BufRead, Read};

use serde::de::IgnoredAny;

use super::files::{MAX_DOCUMENT_BYTES, Piece, Visit, too_large};

/// A longer line is read in pieces, since it may be an array of any size.
const MAX_WHOLE_LINE_BYTES: u64 = 32 << 20;
const HEAD_BYTES: usize = 512;

#[derive(Default)]
struct Splitter {
    line: u64,
    /// The last line of other text, whose remainder is passed over.
    skipped_line: u64,
    document: Vec<u8>,
    first_line: u64,
    depth: usize,
    in_string: bool,
    escaped: bool,
    previous: u8,
    has_whole_lines: bool,
}

pub fn split(mut input: impl BufRead, visit: Visit) -> io::Result<()> {
    let mut splitter = Splitter { line: 1, previous: b'\n', ..Splitter::default() };
    let mut line = Vec::new();
    while (&mut input).take(MAX_WHOLE_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        splitter.read_line(&line, visit)?;
        line.clear();
    }
    if splitter.depth > 0 {
        visit(Piece::CutShort { line: splitter.first_line, is_last: true })?;
    }
    Ok(())
}

impl Splitter {
    fn read_line(&mut self, line: &[u8], visit: Visit) -> io::Result<()> {
        let may_be_whole =
            self.previous == b'\n' && line.starts_with(b"{") && (self.depth == 0 || self.has_whole_lines);
        if may_be_whole && serde_json::from_slice::<IgnoredAny>(line).is_ok() {
            self.abandon_document(visit)?;
            visit(Piece::Json { bytes: line.trim_ascii_end(), line: self.line })?;
            (self.line, self.has_whole_lines) = (self.line + 1, true);
            return Ok(());
        }
        for (position, byte) in line.iter().copied().enumerate() {
            if byte == b'{' && b"\r\n".contains(&self.previous) && !self.expects_value() {
                self.abandon_document(visit)?;
            }
            if self.depth == 0 {
                self.between_documents(&line[position..], visit)?;
            } else {
                self.feed(byte, visit)?;
            }
            if byte == b'\r' || byte == b'\n' && self.previous != b'\r' {
                self.line += 1;
            }
            self.previous = byte;
        }
        Ok(())
    }

    fn expects_value(&self) -> bool {
        matches!(self.document.trim_ascii_end().last(), Some(b'[' | b',' | b':'))
    }

    fn abandon_document(&mut self, visit: Visit) -> io::Result<()> {
        if std::mem::take(&mut self.depth) == 0 {
            return Ok(());
        }
        visit(Piece::CutShort { line: self.first_line, is_last: false })
    }

    fn feed(&mut self, byte: u8, visit: Visit) -> io::Result<()> {
        if self.document.len() >= MAX_DOCUMENT_BYTES {
            return Err(too_large());
        }
        self.document.push(byte);
        match byte {
            b'\n' | b'\r' if self.in_string => return self.abandon_line(visit),
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        if self.depth > 0 {
            return Ok(());
        }
        visit(Piece::Json { bytes: &self.document, line: self.first_line })
    }

    /// No string holds a line break. An object of one line ends there, and a longer one is left to its decoder.
    fn abandon_line(&mut self, visit: Visit) -> io::Result<()> {
        (self.in_string, self.escaped) = (false, false);
        if self.line == self.first_line { self.abandon_document(visit) } else { Ok(()) }
    }

    fn between_documents(&mut self, rest: &[u8], visit: Visit) -> io::Result<()> {
        match rest[0] {
            _ if self.line == self.skipped_line => {}
            b'{' => {
                (self.document, self.depth, self.first_line) = (vec![b'{'], 1, self.line);
                (self.in_string, self.escaped) = (false, false);
            }
            // Blank space, an array around the objects, and the byte-order marks of files that were joined.
            ..=b' ' | b'[' | b']' | b',' | 0xef | 0xbb | 0xbf => {}
            _ => {
                self.skipped_line = self.line;
                visit(Piece::OtherText { head: &rest[..rest.len().min(HEAD_BYTES)], line: self.line })?;
            }
        }
        Ok(())
    }
}
