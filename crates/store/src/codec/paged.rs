//! Byte strings whose long stretches are stored once, as pages.
//!
//! Even a list of hashes grows with the square of a session's length. Pages end where the content says, so a list that
//! grows, or loses its head, keeps most of them. The last page of a run is still growing, and stays inline.

use fastcdc::v2020::FastCDC;
use spanledger_model::ContentHash;

use super::{Reader, corrupt, write_bytes};
use crate::Result;

const INLINE: u8 = 0;
const PAGE: u8 = 1;
const PAGE_BYTES: (u32, u32, u32) = (1024, 2048, 8192);
/// A shorter run compresses better beside its neighbours in the table.
const MIN_PAGED_RUN: usize = 4096;

pub(crate) trait PageSink {
    /// `None` keeps the bytes inline.
    fn page(&mut self, bytes: &[u8]) -> Option<ContentHash>;
}

#[derive(Default)]
pub(super) struct PagedWriter {
    output: Vec<u8>,
    /// Write here. The current run is its end, from `run_start`.
    pub pending: Vec<u8>,
    run_start: usize,
}

impl PagedWriter {
    /// Ends a run: a stretch that other spans may repeat or extend.
    pub fn end_run(&mut self, pages: &mut impl PageSink) {
        let run = &self.pending[self.run_start..];
        let mut written = 0;
        if run.len() >= MIN_PAGED_RUN {
            let (shortest, usual, longest) = PAGE_BYTES;
            for chunk in FastCDC::new(run, shortest, usual, longest) {
                let start = self.run_start + chunk.offset;
                let end = start + chunk.length;
                if end < self.pending.len()
                    && let Some(hash) = pages.page(&self.pending[start..end])
                {
                    write_inline(&mut self.output, &self.pending[written..start]);
                    self.output.push(PAGE);
                    self.output.extend(hash.0);
                    written = end;
                }
            }
        }
        self.pending.drain(..written);
        self.run_start = self.pending.len();
    }

    /// Leaves the writer empty.
    pub fn finish(&mut self, pages: &mut impl PageSink) -> Vec<u8> {
        self.end_run(pages);
        write_inline(&mut self.output, &self.pending);
        self.pending.clear();
        self.run_start = 0;
        std::mem::take(&mut self.output)
    }
}

fn write_inline(output: &mut Vec<u8>, bytes: &[u8]) {
    if !bytes.is_empty() {
        output.push(INLINE);
        write_bytes(output, bytes);
    }
}

enum Part<'a> {
    Inline(&'a [u8]),
    Page(ContentHash),
}

fn parts(stored: &[u8]) -> impl Iterator<Item = Result<Part<'_>>> {
    let mut reader = Reader(stored);
    std::iter::from_fn(move || {
        Some(match reader.byte().ok()? {
            INLINE => reader.bytes().map(Part::Inline),
            PAGE => reader.array().map(|hash| Part::Page(ContentHash(hash))),
            _ => Err(corrupt("unknown part of a paged value")),
        })
    })
}

pub(crate) fn page_hashes(stored: &[u8]) -> impl Iterator<Item = ContentHash> {
    parts(stored).map_while(Result::ok).filter_map(|part| match part {
        Part::Page(hash) => Some(hash),
        Part::Inline(_) => None,
    })
}

/// `None` when a page is gone.
pub(crate) fn join<'a>(
    stored: &'a [u8],
    page: impl Fn(ContentHash) -> Option<&'a [u8]>,
) -> Result<Option<Vec<u8>>> {
    let mut joined = Vec::with_capacity(stored.len());
    for part in parts(stored) {
        let bytes = match part? {
            Part::Inline(bytes) => Some(bytes),
            Part::Page(hash) => page(hash),
        };
        let Some(bytes) = bytes else { return Ok(None) };
        joined.extend_from_slice(bytes);
    }
    Ok(Some(joined))
}
