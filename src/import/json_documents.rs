//! Finds the requests in JSON text: one to a line, pretty-printed, or in an array.
//!
//! It only counts brackets. A line that was cut short would swallow all that follows, so a key that only a request's
//! outermost object has always begins a new one.

use std::io::{self, BufRead};

use spanledger_collector::Encoding;

use super::files::{MAX_DOCUMENT_BYTES, Piece, Visit, too_large};

const OUTERMOST_KEYS: [&str; 6] = [
    "resourceSpans",
    "resourceLogs",
    "resourceMetrics",
    "resource_spans",
    "resource_logs",
    "resource_metrics",
];
const CUT_SHORT: &str = "the JSON object that begins here is never closed";

#[derive(Default)]
struct Splitter {
    line: u64,
    /// The last line reported, whose remainder is passed over.
    bad_line: u64,
    document: Vec<u8>,
    first_line: u64,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The offset and line of a brace whose first key has yet to end.
    fresh_object: Option<(usize, u64)>,
}

pub fn split(input: impl BufRead, visit: Visit) -> io::Result<()> {
    let mut splitter = Splitter { line: 1, ..Splitter::default() };
    let mut previous = 0;
    for byte in input.bytes() {
        let byte = byte?;
        splitter.feed(byte, visit)?;
        if byte == b'\r' || byte == b'\n' && previous != b'\r' {
            splitter.line += 1;
        }
        previous = byte;
    }
    if splitter.depth > 0 {
        visit(Piece::BadLine { line: splitter.first_line, problem: CUT_SHORT })?;
    }
    Ok(())
}

impl Splitter {
    fn feed(&mut self, byte: u8, visit: Visit) -> io::Result<()> {
        if self.depth == 0 {
            return self.between_documents(byte, visit);
        }
        if self.document.len() >= MAX_DOCUMENT_BYTES {
            return Err(too_large());
        }
        self.document.push(byte);
        match byte {
            b'\n' | b'\r' => (self.in_string, self.escaped) = (false, false),
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.in_string,
            b'"' if self.in_string => {
                self.in_string = false;
                return self.restart_at_outermost_key(visit);
            }
            b'"' => self.in_string = true,
            _ if self.in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                self.fresh_object = (byte == b'{').then_some((self.document.len() - 1, self.line));
            }
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        if self.depth > 0 {
            return Ok(());
        }
        visit(Piece::Request { bytes: &self.document, encoding: Encoding::Json, line: Some(self.first_line) })
    }

    fn between_documents(&mut self, byte: u8, visit: Visit) -> io::Result<()> {
        match byte {
            _ if self.line == self.bad_line => {}
            b'{' => {
                (self.document, self.depth, self.first_line) = (vec![byte], 1, self.line);
                self.fresh_object = None;
            }
            // Blank space, an array around the requests, and the byte-order marks of files that were joined.
            ..=b' ' | b'[' | b']' | b',' | 0xef | 0xbb | 0xbf => {}
            _ => {
                self.bad_line = self.line;
                visit(Piece::BadLine { line: self.line, problem: "expected a JSON object" })?;
            }
        }
        Ok(())
    }

    fn restart_at_outermost_key(&mut self, visit: Visit) -> io::Result<()> {
        let Some((offset, line)) = self.fresh_object.take() else { return Ok(()) };
        let key = self.document[offset + 1..self.document.len() - 1].trim_ascii_start().strip_prefix(b"\"");
        if !OUTERMOST_KEYS.iter().any(|outermost| key == Some(outermost.as_bytes())) {
            return Ok(());
        }
        let broken_line = std::mem::replace(&mut self.first_line, line);
        self.document.drain(..offset);
        self.depth = 1;
        visit(Piece::BadLine { line: broken_line, problem: CUT_SHORT })
    }
}
