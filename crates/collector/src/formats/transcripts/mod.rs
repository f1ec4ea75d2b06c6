//! The files in which Claude Code, Codex and Gemini CLI keep their sessions, as spans.
//!
//! A turn is a trace, with a span for each request and each tool call. Ids follow from the file's own ids, so reading a
//! file again, or a copy of its lines in another file, gives the same spans.

mod claude_code;
mod codex;
mod conversation;
mod gemini_cli;
mod messages;
mod span;

use std::collections::BTreeMap;

use self::claude_code::ClaudeCode;
use self::codex::Codex;
use self::gemini_cli::GeminiCli;
pub use self::span::TranscriptSpan;
use crate::dialects::{Json, Object};

/// A file that is no transcript could have a new type on every line.
const MAX_UNKNOWN_TYPES: usize = 20;
const MAX_TYPE_BYTES: usize = 60;

/// What the place of a transcript on disk says about it.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub file_stem: String,
    /// Gemini CLI names a sub-agent's session only by the folder that its file is in.
    pub parent_folder: String,
    /// Gemini CLI's `.project_root`.
    pub working_folder: Option<String>,
    /// Claude Code's `.meta.json` beside a sub-agent's file.
    pub sub_agent_json: Option<String>,
}

trait AgentReader: Send {
    /// Returns whether the line is of a known type.
    fn read(&mut self, line: &Object, spans: &mut Vec<TranscriptSpan>) -> bool;

    fn unfinished(&mut self, spans: &mut Vec<TranscriptSpan>);
}

/// One file, read line by line.
pub struct Transcript {
    reader: Box<dyn AgentReader>,
    /// How many lines of each unknown type were skipped.
    pub unknown_types: BTreeMap<String, u64>,
}

impl Transcript {
    /// `None` unless one of the agents wrote this line. The line has yet to be read.
    pub fn beginning_with(line: &str, surroundings: impl FnOnce() -> Surroundings) -> Option<Self> {
        let line = Json::container(line)?.object();
        let reader: Box<dyn AgentReader> = if codex::wrote(&line) {
            Box::new(Codex::new(&surroundings()))
        } else if gemini_cli::wrote(&line) {
            Box::new(GeminiCli::new(surroundings()))
        } else if claude_code::wrote(&line) {
            Box::new(ClaudeCode::new(&surroundings()))
        } else {
            return None;
        };
        Some(Self { reader, unknown_types: BTreeMap::new() })
    }

    /// Adds the spans that this line completes.
    pub fn read(&mut self, line: &str, spans: &mut Vec<TranscriptSpan>) {
        let fields = Json::container(line).map(Json::object).unwrap_or_default();
        if !self.reader.read(&fields, spans) {
            self.count_unknown(line);
        }
    }

    pub fn count_unknown(&mut self, line: &str) {
        let fields = Json::container(line).map(Json::object).unwrap_or_default();
        let name = fields
            .string(&["type"])
            .or_else(|| Some(fields.members().first()?.0.clone()))
            .unwrap_or_default();
        let mut name = name[..name.floor_char_boundary(MAX_TYPE_BYTES)].escape_debug().to_string();
        if self.unknown_types.len() >= MAX_UNKNOWN_TYPES && !self.unknown_types.contains_key(&name) {
            "others".clone_into(&mut name);
        }
        *self.unknown_types.entry(name).or_default() += 1;
    }

    /// Adds the spans that later lines may still add to. They then come again, and replace these.
    pub fn unfinished(&mut self, spans: &mut Vec<TranscriptSpan>) {
        self.reader.unfinished(spans);
    }
}
