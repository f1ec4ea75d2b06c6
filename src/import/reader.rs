//! Reads the files that `import` is given, and says what it can't read.
//!
//! A file in which nothing can be read gets one message. So problems wait until the file has shown that it has a format.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use spanledger_collector::{DecodeError, Decoded, Encoding, Signal, decode_saved, looks_like, read_json};

use super::files::{self, Piece};
use super::folders::files_in;
use super::parcel::Packer;
use super::transcripts::{TranscriptFile, Transcripts};
use super::{Report, counted};

const MAX_PROBLEMS_PER_FILE: usize = 20;
const MAX_WARNINGS_PER_FILE: usize = 20;
/// Of the objects before the first line that shows a file to be a transcript.
const MAX_KEPT_BYTES: usize = 1 << 20;

pub struct Reader<'a> {
    report: &'a Report,
    packer: Packer<'a>,
    pub transcripts: Transcripts,
}

/// What is known of the file being read.
#[derive(Default)]
struct FileState {
    has_format: bool,
    transcript: Option<TranscriptFile>,
    /// The objects in no known format, up to a size.
    unknown: Vec<Vec<u8>>,
    unknown_bytes: usize,
    unknown_lines: Vec<u64>,
    first_text: Option<Vec<u8>>,
    text_lines: Vec<u64>,
    /// A program's console has its own output between the spans.
    is_console_output: bool,
    /// Where something begins with a brace, and is neither JSON nor laid out as the console's spans are.
    stray_lines: HashSet<u64>,
    problems: Vec<(Option<u64>, String)>,
    warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(report: &'a Report, packer: Packer<'a>) -> Self {
        Self { report, packer, transcripts: Transcripts::default() }
    }

    /// Blocks. Fails only if nobody takes the parcels any more.
    pub fn read_all(&mut self, paths: &[PathBuf]) -> io::Result<()> {
        for path in paths {
            if path.is_dir() {
                self.read_folder(path)?;
                continue;
            }
            self.report.progress.inc_length(path.metadata().map_or(0, |about| about.len()));
            if let Some(message) = self.read_file(path)? {
                self.report.problem(&message);
            }
        }
        self.packer.flush()
    }

    /// An agent keeps notes, settings and the output of tools beside its transcripts.
    fn read_folder(&mut self, folder: &Path) -> io::Result<()> {
        let files = files_in(folder, |error| self.report.problem(&error.to_string()));
        self.report.progress.inc_length(files.iter().map(|file| file.bytes).sum());
        let mut unread = Vec::new();
        for file in files.iter().filter(|file| file.bytes > 0) {
            unread.extend(self.read_file(&file.path)?);
        }
        let others = counted(unread.len() as u64, "file");
        match unread.first() {
            _ if files.is_empty() => self.report.problem(&at(folder, None, "the folder has no files")),
            Some(first) if unread.len() == files.iter().filter(|file| file.bytes > 0).count() => {
                self.report.problem(&at(
                    folder,
                    None,
                    &format!("none of its files can be read. The first is {first}"),
                ));
            }
            Some(first) => self.report.note(&at(
                folder,
                None,
                &format!("passed over {others} in no known format. The first is {first}"),
            )),
            None => {}
        }
        Ok(())
    }

    /// Returns the one message for a file in no known format.
    fn read_file(&mut self, path: &Path) -> io::Result<Option<String>> {
        let input: Box<dyn Read> = match File::open(path) {
            _ if path == "-" => Box::new(io::stdin()),
            Ok(file) => Box::new(file),
            Err(error) => {
                self.report.problem(&at(path, None, &error.to_string()));
                return Ok(None);
            }
        };
        let mut file = FileState::default();
        let mut input = self.report.progress.wrap_read(input);
        match files::for_each_piece(&mut input, &mut |piece| self.read_piece(path, &mut file, piece)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Err(error),
            Err(error) => file.problems.push((None, error.to_string())),
            Ok(()) => {}
        }
        if let Some(transcript) = &mut file.transcript {
            self.transcripts.pack_the_rest(transcript, &mut self.packer)?;
        }
        if !file.has_format {
            return Ok(self.describe_unread(path, &file));
        }
        self.tell_problems(path, file);
        Ok(None)
    }

    fn read_piece(&mut self, path: &Path, file: &mut FileState, piece: Piece) -> io::Result<()> {
        match piece {
            Piece::Protobuf(bytes) => {
                self.pack(path, file, None, bytes, decode_saved(bytes, Encoding::Protobuf))?
            }
            Piece::Json { bytes, line } => self.read_object(path, file, bytes, line)?,
            Piece::OtherText { head, line } => {
                file.first_text.get_or_insert_with(|| head.to_vec());
                file.text_lines.push(line);
            }
            Piece::CutShort { line, is_last: true } if file.transcript.is_some() => {
                self.report.note(&at(
                    path,
                    Some(line),
                    "the last line is still being written. Import the file again later",
                ));
            }
            Piece::CutShort { line, .. } => {
                file.problems
                    .push((Some(line), "the JSON object that begins here is never closed".to_owned()));
            }
        }
        Ok(())
    }

    fn read_object(&mut self, path: &Path, file: &mut FileState, bytes: &[u8], line: u64) -> io::Result<()> {
        if !file.has_format
            && let Some(mut transcript) = TranscriptFile::beginning_with(bytes, path)
        {
            for earlier in file.unknown.drain(..) {
                transcript.count_unknown(&earlier);
            }
            file.unknown_lines.clear();
            (file.transcript, file.has_format) = (Some(transcript), true);
        }
        if let Some(transcript) = &mut file.transcript {
            if !transcript.read(bytes) {
                file.problems.push((Some(line), "not valid JSON".to_owned()));
            }
            return self.transcripts.pack(transcript, &mut self.packer);
        }
        match read_json(bytes) {
            // An empty object is an empty request.
            Ok(signals) if signals.is_empty() && bytes.contains(&b'"') => {
                file.unknown_lines.push(line);
                if file.unknown_bytes < MAX_KEPT_BYTES {
                    file.unknown_bytes += bytes.len();
                    file.unknown.push(bytes.to_vec());
                }
                Ok(())
            }
            signals => {
                let is_printed_span = bytes.starts_with(b"{\n    \"") || bytes.starts_with(b"{\r\n    \"");
                file.is_console_output |= is_printed_span;
                if signals.is_err() && !is_printed_span {
                    file.stray_lines.insert(line);
                }
                self.pack(path, file, Some(line), bytes, signals)
            }
        }
    }

    fn pack(
        &mut self,
        path: &Path,
        file: &mut FileState,
        line: Option<u64>,
        bytes: &[u8],
        signals: Result<Vec<(Signal, Decoded)>, DecodeError>,
    ) -> io::Result<()> {
        match signals {
            Ok(signals) => {
                file.has_format |= !signals.is_empty();
                let bytes_each = bytes.len() / signals.len().max(1);
                for (signal, decoded) in signals {
                    self.tell_reasons(path, file, line, signal, &decoded);
                    self.packer.add_otlp(signal, decoded.spans, bytes_each)?;
                }
            }
            Err(DecodeError::Malformed { format, problem, offset }) => {
                let lines_before = bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() as u64;
                file.problems
                    .push((line.map(|first| first + lines_before), format!("not valid {format}: {problem}")));
            }
            Err(error) => file.problems.push((line, error.to_string())),
        }
        Ok(())
    }

    fn tell_reasons(
        &self,
        path: &Path,
        file: &mut FileState,
        line: Option<u64>,
        signal: Signal,
        decoded: &Decoded,
    ) {
        let reasons = if signal == Signal::Metrics {
            "metrics are not stored".into()
        } else {
            decoded.reasons.join("; ")
        };
        if decoded.rejected > 0 {
            file.problems.push((line, format!("{} left out: {reasons}", counted(decoded.rejected, "span"))));
        } else if !reasons.is_empty()
            && file.warnings.len() < MAX_WARNINGS_PER_FILE
            && !file.warnings.contains(&reasons)
        {
            self.report.note(&at(path, line, &format!("warning: {reasons}")));
            file.warnings.push(reasons);
        }
    }

    fn describe_unread(&self, path: &Path, file: &FileState) -> Option<String> {
        let is_mostly_text = file.text_lines.len() > file.unknown_lines.len() + file.problems.len();
        let is_text_first = file.text_lines.first() == Some(&1) && file.unknown_lines.first() != Some(&1);
        let text = file
            .first_text
            .as_ref()
            .filter(|_| is_text_first || (is_mostly_text && file.problems.is_empty()));
        match (text.or(file.unknown.first()), file.problems.first()) {
            (Some(head), _) => Some(at(path, None, &format!("it looks like {}", looks_like(head)))),
            (None, Some((line, problem))) => Some(at(path, *line, problem)),
            (None, None) => {
                self.report.note(&at(path, None, "it is empty"));
                None
            }
        }
    }

    fn tell_problems(&self, path: &Path, mut file: FileState) {
        if file.is_console_output {
            file.problems.retain(|(line, _)| line.is_none_or(|line| !file.stray_lines.contains(&line)));
            let lines = file.text_lines.len() + file.unknown_lines.len() + file.stray_lines.len();
            file.text_lines.clear();
            file.unknown_lines.clear();
            if lines > 0 {
                self.report.note(&at(
                    path,
                    None,
                    &format!("passed over {} of other output", counted(lines as u64, "line")),
                ));
            }
        }
        let others = [
            (&file.text_lines, "expected a JSON object"),
            (&file.unknown_lines, "the object is in no known format"),
        ];
        for (lines, problem) in others {
            let Some(first) = lines.first() else { continue };
            let all = counted(lines.len() as u64, "line");
            match lines.len() {
                1 => file.problems.push((Some(*first), problem.to_owned())),
                _ => file.problems.push((Some(*first), format!("{problem}, in the first of {all}"))),
            }
        }
        file.problems.sort_by_key(|(line, _)| line.unwrap_or(u64::MAX));
        for (line, problem) in file.problems.iter().take(MAX_PROBLEMS_PER_FILE) {
            self.report.problem(&at(path, *line, problem));
        }
        if let Some(more) = file.problems.len().checked_sub(MAX_PROBLEMS_PER_FILE).filter(|more| *more > 0) {
            self.report.note(&at(path, None, &format!("and {more} more")));
        }
    }
}

fn at(path: &Path, line: Option<u64>, message: &str) -> String {
    format!("{}{}: {message}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())
}
