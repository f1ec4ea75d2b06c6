//! Decodes the files' requests and packs their records into parcels of a size that suits the server.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use spanledger_collector::{DecodeError, Decoded, Encoding, Signal, decode_saved};
use spanledger_model::RawSpan;
use tokio::sync::mpsc;

use super::files::{self, Piece};
use super::{Report, counted};

const PARCEL_BYTES: usize = 4 << 20;
const PARCEL_RECORDS: usize = 4_000;

pub struct Parcel {
    pub signal: Signal,
    pub records: Vec<RawSpan>,
    /// Estimated from the size of the requests that the records came in.
    bytes: usize,
}

struct Packer<'a> {
    report: &'a Report,
    queue: &'a mpsc::Sender<Parcel>,
    open_parcels: [Parcel; 2],
    /// A warning is given once for a file.
    warnings: Vec<String>,
}

/// Blocks. Stops early if the queue is closed.
pub fn read_files(paths: &[PathBuf], report: &Report, queue: &mpsc::Sender<Parcel>) {
    let open_parcels = [Signal::Traces, Signal::Logs].map(Parcel::new);
    let mut packer = Packer { report, queue, open_parcels, warnings: Vec::new() };
    for path in paths {
        match packer.read_file(path) {
            Err(_) if queue.is_closed() => return,
            Err(error) => report.problem(&format!("{}: {error}", path.display())),
            Ok(()) => {}
        }
    }
    for parcel in packer.open_parcels.into_iter().filter(|parcel| !parcel.records.is_empty()) {
        queue.blocking_send(parcel).ok();
    }
}

impl Parcel {
    fn new(signal: Signal) -> Self {
        Self { signal, records: Vec::new(), bytes: 0 }
    }
}

impl Packer<'_> {
    fn read_file(&mut self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            return Err(io::Error::other("it is a folder; name the files in it"));
        }
        let file: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        self.warnings.clear();
        let mut is_empty = true;
        files::for_each_piece(&mut self.report.progress.wrap_read(file), &mut |piece| {
            is_empty = false;
            match piece {
                Piece::Request { bytes, encoding, line } => return self.request(path, line, bytes, encoding),
                Piece::BadLine { line, problem } => self.report.problem(&at(path, Some(line), problem)),
            }
            Ok(())
        })?;
        if is_empty {
            self.report.note(&at(path, None, "it is empty"));
        }
        Ok(())
    }

    fn request(
        &mut self,
        path: &Path,
        line: Option<u64>,
        bytes: &[u8],
        encoding: Encoding,
    ) -> io::Result<()> {
        match decode_saved(bytes, encoding) {
            Ok(signals) if signals.is_empty() && encoding == Encoding::Json && bytes.contains(&b'"') => {
                self.report.problem(&at(
                    path,
                    line,
                    "not OTLP: the object has no resourceSpans or resourceLogs",
                ));
            }
            Ok(signals) => {
                for (signal, decoded) in signals {
                    self.tell_reasons(path, line, signal, &decoded);
                    self.pack(signal, decoded.spans, bytes.len())?;
                }
            }
            Err(DecodeError::Malformed { format, problem, offset }) => {
                let line = line.map(|first| {
                    first + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() as u64
                });
                self.report.problem(&at(path, line, &format!("not valid OTLP/{format}: {problem}")));
            }
            Err(error) => self.report.problem(&at(path, line, &error.to_string())),
        }
        Ok(())
    }

    fn tell_reasons(&mut self, path: &Path, line: Option<u64>, signal: Signal, decoded: &Decoded) {
        let reasons = if signal == Signal::Metrics {
            "metrics are not stored".into()
        } else {
            decoded.reasons.join("; ")
        };
        if decoded.rejected > 0 {
            self.report.problem(&at(
                path,
                line,
                &format!("{} left out: {reasons}", counted(decoded.rejected, "span")),
            ));
        } else if !reasons.is_empty() && self.warnings.len() < 20 && !self.warnings.contains(&reasons) {
            self.report.note(&at(path, line, &format!("warning: {reasons}")));
            self.warnings.push(reasons);
        }
    }

    fn pack(&mut self, signal: Signal, records: Vec<RawSpan>, request_bytes: usize) -> io::Result<()> {
        let bytes_each = request_bytes / records.len().max(1);
        let parcel = &mut self.open_parcels[usize::from(signal == Signal::Logs)];
        for record in records {
            parcel.records.push(record);
            parcel.bytes += bytes_each;
            if parcel.bytes >= PARCEL_BYTES || parcel.records.len() >= PARCEL_RECORDS {
                let full = std::mem::replace(parcel, Parcel::new(signal));
                self.queue.blocking_send(full).map_err(|_| io::ErrorKind::BrokenPipe)?;
            }
        }
        Ok(())
    }
}

fn at(path: &Path, line: Option<u64>, message: &str) -> String {
    format!("{}{}: {message}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())
}
