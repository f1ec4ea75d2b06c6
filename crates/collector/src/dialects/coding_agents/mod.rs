//! The telemetry of Claude Code, Codex and Gemini CLI, and the spans that are made from their transcripts.
//!
//! Their log records carry the dependable usage. Their spans repeat it, and the ledger pairs the two.

mod claude_code;
mod codex;
mod events;
mod fields;
mod gemini_cli;

use spanledger_model::SpanKind;

pub(super) use self::events::{event_of, read_event};
use super::Dialect;
use super::reading::Reading;

/// The scope of a transcript's spans is this and the agent's name.
pub(crate) const TRANSCRIPT_SCOPE: &str = "spanledger.transcript.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CodingAgent {
    ClaudeCode,
    Codex,
    GeminiCli,
}

impl CodingAgent {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::GeminiCli => "gemini-cli",
        }
    }

    pub fn provider(self) -> &'static str {
        match self {
            Self::ClaudeCode => "anthropic",
            Self::Codex => "openai",
            Self::GeminiCli => "google",
        }
    }

    fn of_span(reading: &Reading) -> Option<Self> {
        match reading.raw.name.as_str() {
            _ if reading.raw.log_body.is_some() => None,
            name if name.starts_with("claude_code.") => Some(Self::ClaudeCode),
            _ if reading.scope() == Self::GeminiCli.name() => Some(Self::GeminiCli),
            _ => codex::wrote(reading).then_some(Self::Codex),
        }
    }
}

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };
/// Comes after the general conventions, and takes back what they make of attributes that an agent uses in its own way.
pub(super) const CORRECTIONS: Dialect = Dialect { recognises, kind: |_| None, read: correct };

fn recognises(reading: &Reading) -> bool {
    CodingAgent::of_span(reading).is_some() || reading.scope().starts_with(TRANSCRIPT_SCOPE)
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    match CodingAgent::of_span(reading)? {
        CodingAgent::ClaudeCode => Some(claude_code::kind(reading)),
        CodingAgent::Codex => Some(codex::kind(reading)),
        CodingAgent::GeminiCli => gemini_cli::kind(reading),
    }
}

fn read(reading: &mut Reading) {
    let Some(agent) = CodingAgent::of_span(reading) else {
        reading.facts.from_transcript = true;
        reading.facts.is_untimed = reading.raw.end <= reading.raw.start;
        return label_calls(reading, &reading.scope()[TRANSCRIPT_SCOPE.len()..]);
    };
    label_calls(reading, agent.name());
    match agent {
        CodingAgent::ClaudeCode => claude_code::read_span(reading),
        CodingAgent::Codex => codex::read_span(reading),
        CodingAgent::GeminiCli => gemini_cli::read_span(reading),
    }
}

fn correct(reading: &mut Reading) {
    match CodingAgent::of_span(reading) {
        // It lists the tools' names alone, which would pass for tiny definitions.
        Some(CodingAgent::ClaudeCode) => reading.prompt.tools = Default::default(),
        Some(CodingAgent::GeminiCli) => gemini_cli::correct_span(reading),
        Some(CodingAgent::Codex) | None => {}
    }
}

fn label_calls(reading: &mut Reading, agent: &str) {
    reading.facts.from_coding_agent = true;
    reading.span.attributes.push(("coding_agent".to_owned(), agent.to_owned()));
}
