//! Cuts a file into protobuf requests and JSON objects. Its form is told from its first bytes, never from its name.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use spanledger_collector::looks_like;

use super::json_documents;

/// The largest request that a file may hold. The file itself may have any size.
pub const MAX_DOCUMENT_BYTES: usize = 512 << 20;
/// A compressed file of length-prefixed, compressed requests has three.
const MAX_LAYERS: usize = 4;
/// Protobuf has a control character within so many bytes, and JSON has none.
const SNIFFED_BYTES: u64 = 512;

pub enum Piece<'a> {
    Protobuf(&'a [u8]),
    /// `line` is where the object begins.
    Json {
        bytes: &'a [u8],
        line: u64,
    },
    /// Text between objects, with its beginning.
    OtherText {
        head: &'a [u8],
        line: u64,
    },
    /// An object that is never closed. At the end of a file, it may still be being written.
    CutShort {
        line: u64,
        is_last: bool,
    },
}

pub type Visit<'a> = &'a mut dyn FnMut(Piece) -> io::Result<()>;

pub fn for_each_piece(file: &mut dyn Read, visit: Visit) -> io::Result<()> {
    unwrap(file, 0, visit)
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("one request is over {} MiB; save it as several", MAX_DOCUMENT_BYTES >> 20))
}

fn unwrap(input: &mut dyn Read, layer: usize, visit: Visit) -> io::Result<()> {
    let mut head = Vec::new();
    input.take(SNIFFED_BYTES).read_to_end(&mut head)?;
    let is_text = head.iter().all(|byte| *byte >= b' ' || b"\t\n\r\x1a\x1b\x1e".contains(byte));
    let mut input = BufReader::with_capacity(1 << 16, Cursor::new(&head).chain(input));
    match head[..] {
        _ if layer > MAX_LAYERS => Err(io::Error::other("it has too many layers of compression")),
        [0x1f, 0x8b, ..] => unwrap(&mut flate2::bufread::MultiGzDecoder::new(input), layer + 1, visit),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            unwrap(&mut zstd::Decoder::with_buffer(input)?, layer + 1, visit)
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            let utf8 = DecodeReaderBytesBuilder::new().build(input);
            json_documents::split(BufReader::new(utf8), visit)
        }
        [b'\n', ..] if !is_text => protobuf_resources(&mut input, visit),
        [0..=3, ..] => length_prefixed(&mut input, layer, visit),
        _ if (is_text && !head.starts_with(b"%PDF")) || head.trim_ascii_start().starts_with(b"{") => {
            json_documents::split(input, visit)
        }
        _ => Err(io::Error::other(format!("it looks like {}", looks_like(&head)))),
    }
}

/// A protobuf request is a list of resources, each a valid request alone. So is a run of requests.
fn protobuf_resources(input: &mut dyn BufRead, visit: Visit) -> io::Result<()> {
    while let Some(tag) = input.fill_buf()?.first() {
        if *tag != b'\n' {
            return Err(io::Error::other("the rest of it is not OTLP protobuf"));
        }
        let mut request = Vec::new();
        while request.len() < 2 || request.len() < 11 && request[request.len() - 1] >= 0x80 {
            append(input, 1, &mut request)?;
        }
        append(
            input,
            prost::decode_length_delimiter(&request[1..]).map_err(io::Error::other)?,
            &mut request,
        )?;
        visit(Piece::Protobuf(&request))?;
    }
    Ok(())
}

/// The Collector's file exporter puts four bytes of length before each protobuf or compressed request.
fn length_prefixed(input: &mut dyn BufRead, layer: usize, visit: Visit) -> io::Result<()> {
    while !input.fill_buf()?.is_empty() {
        let mut frame = Vec::new();
        append(input, 4, &mut frame)?;
        let length = frame.drain(..).fold(0, |length, byte| length << 8 | usize::from(byte));
        append(input, length, &mut frame)?;
        unwrap(&mut frame.as_slice(), layer + 1, visit)?;
    }
    Ok(())
}

fn append(input: &mut dyn BufRead, length: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    if length > MAX_DOCUMENT_BYTES {
        return Err(too_large());
    }
    if input.take(length as u64).read_to_end(bytes)? < length {
        return Err(io::Error::other("it is cut short, or is not OTLP"));
    }
    Ok(())
}
