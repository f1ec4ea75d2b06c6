//! What reading transcripts needs beyond one file's lines: its surroundings, and which spans other files gave.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use foldhash::HashMap;
use serde::de::IgnoredAny;
use spanledger_collector::{Surroundings, Transcript, TranscriptSpan};
use spanledger_model::SpanId;

use super::counted;
use super::parcel::Packer;

pub const API_PRICES: &str = "Costs are at API prices, whatever the subscription.";

/// What all the transcripts so far have given.
#[derive(Default)]
pub struct Transcripts {
    /// The file that gave each span first.
    owners: HashMap<SpanId, u64>,
    pub files: u64,
    calls: u64,
    pub unknown_types: BTreeMap<String, u64>,
}

pub struct TranscriptFile {
    transcript: Transcript,
    /// Tells it from other files.
    key: u64,
    spans: Vec<TranscriptSpan>,
    unpacked_bytes: usize,
}

impl TranscriptFile {
    /// `None` unless this is a line of a transcript. It has yet to be read.
    pub fn beginning_with(line: &[u8], path: &Path) -> Option<Self> {
        let transcript = Transcript::beginning_with(&String::from_utf8_lossy(line), || surroundings(path))?;
        let key = std::hash::BuildHasher::hash_one(&foldhash::fast::FixedState::default(), path);
        Some(Self { transcript, key, spans: Vec::new(), unpacked_bytes: 0 })
    }

    /// Returns whether the line is JSON.
    pub fn read(&mut self, line: &[u8]) -> bool {
        let line = String::from_utf8_lossy(line);
        // The reader is lenient, and would take two lines that a crash has joined for one.
        let is_json = serde_json::from_str::<IgnoredAny>(&line).is_ok();
        if is_json {
            self.unpacked_bytes += line.len();
            self.transcript.read(&line, &mut self.spans);
        }
        is_json
    }

    pub fn count_unknown(&mut self, line: &[u8]) {
        self.transcript.count_unknown(&String::from_utf8_lossy(line));
    }
}

impl Transcripts {
    /// Packs the spans that the file has completed, unless they are copies.
    pub fn pack(&mut self, file: &mut TranscriptFile, packer: &mut Packer) -> io::Result<()> {
        if file.spans.is_empty() {
            return Ok(());
        }
        let mut own = Vec::new();
        for span in file.spans.drain(..) {
            self.calls += u64::from(span.is_call() && !self.owners.contains_key(&span.id()));
            if *self.owners.entry(span.id()).or_insert(file.key) == file.key {
                own.push(span);
            }
        }
        packer.add_transcript(own, std::mem::take(&mut file.unpacked_bytes))
    }

    /// For spans that were stored by an earlier run.
    pub fn pass_over(&mut self, file: &mut TranscriptFile) {
        for span in file.spans.drain(..) {
            self.owners.entry(span.id()).or_insert(file.key);
        }
        file.unpacked_bytes = 0;
        file.transcript.unknown_types.clear();
    }

    /// At the end of what has been written so far.
    pub fn pack_the_rest(&mut self, file: &mut TranscriptFile, packer: &mut Packer) -> io::Result<()> {
        file.transcript.unfinished(&mut file.spans);
        for (kind, lines) in std::mem::take(&mut file.transcript.unknown_types) {
            *self.unknown_types.entry(kind).or_default() += lines;
        }
        self.files += 1;
        self.pack(file, packer)
    }

    pub fn summary(&self) -> String {
        let mut summary = format!(
            "Read {} from {}. {API_PRICES}",
            counted(self.calls, "model call"),
            counted(self.files, "transcript")
        );
        if !self.unknown_types.is_empty() {
            let types: Vec<String> =
                self.unknown_types.iter().map(|(kind, lines)| format!("`{kind}` ({lines})")).collect();
            let lines = counted(self.unknown_types.values().sum(), "line");
            summary += &format!("\nSkipped {lines} of an unknown type: {}.", types.join(", "));
        }
        summary
    }
}

fn surroundings(path: &Path) -> Surroundings {
    let name = |name: Option<&std::ffi::OsStr>| name.unwrap_or_default().to_string_lossy().into_owned();
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let chats = path.ancestors().take(3).find(|folder| folder.ends_with("chats"));
    let working_folder =
        chats.and_then(|chats| std::fs::read_to_string(chats.with_file_name(".project_root")).ok());
    Surroundings {
        file_stem: name(path.file_stem()),
        parent_folder: name(path.parent().and_then(Path::file_name)),
        working_folder: working_folder.map(|folder| folder.trim().to_owned()),
        sub_agent_json: std::fs::read_to_string(path.with_extension("meta.json")).ok(),
    }
}
