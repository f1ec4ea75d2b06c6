//! Transcripts in the forms that the recordings lack: older versions, forks, sub-agents and compaction.

mod claude_code;
mod codex;
mod gemini_cli;

use serde_json::Value;
use spanledger_model::{BlockKind, Call, Project};

use super::{Normalised, TOKENS, settle};
use crate::{Surroundings, Transcript, TranscriptSpan, normalise, reread};

fn spans_of(lines: &[Value], surroundings: &Surroundings) -> Vec<TranscriptSpan> {
    let mut transcript = Transcript::beginning_with(&lines[0].to_string(), || surroundings.clone()).unwrap();
    let mut spans = Vec::new();
    for line in lines {
        transcript.read(&line.to_string(), &mut spans);
    }
    transcript.unfinished(&mut spans);
    assert!(transcript.unknown_types.is_empty(), "{:?}", transcript.unknown_types);
    spans
}

/// Each file is a request of its own.
fn import(files: &[&[Value]]) -> Normalised {
    settle(files.iter().map(|lines| TranscriptSpan::to_otlp(&spans_of(lines, &Surroundings::default()))))
        .explained()
}

impl Normalised {
    fn calls_in_order(&self) -> Vec<&Call> {
        let mut calls = self.calls();
        calls.sort_by_key(|call| call.start);
        calls
    }

    /// Each call's session, input and output.
    fn usage_by_call(&self) -> Vec<(&str, u64, u64)> {
        let calls = self.calls_in_order().into_iter();
        calls
            .map(|call| {
                (
                    call.context.session_id.as_deref().unwrap(),
                    call.usage.input_tokens.unwrap_or(0),
                    call.usage.output_tokens.unwrap_or(0),
                )
            })
            .collect()
    }

    fn prompt(&self, call: usize) -> Vec<&str> {
        let blocks =
            self.calls_in_order()[call].prompt.iter().filter(|block| block.kind != BlockKind::ToolCall);
        blocks.map(|block| self.text(block.text)).collect()
    }

    fn questions(&self) -> Vec<&str> {
        let turns = self.ledgers.iter().flat_map(|ledger| &ledger.trace.turns);
        turns.map(|turn| turn.question.map_or("", |text| self.text(text))).collect()
    }
}

#[test]
fn a_prompt_is_the_same_however_the_spans_are_divided_into_requests() {
    let spans = spans_of(&claude_code::long_session(30), &Surroundings::default());
    let prompts = |size: usize| {
        let outcome = settle(spans.chunks(size).map(TranscriptSpan::to_otlp));
        outcome.calls_in_order().iter().map(|call| call.prompt.clone()).collect::<Vec<_>>()
    };
    assert_eq!(prompts(1)[29].len(), 59);
    assert!(prompts(1) == prompts(7) && prompts(1) == prompts(1000));
}

#[test]
fn a_prompt_without_its_base_is_marked_as_cut_and_reading_it_again_keeps_it() {
    let raws = TranscriptSpan::to_otlp(&spans_of(&claude_code::long_session(3), &Surroundings::default()));
    let last_call = raws.iter().rfind(|raw| !raw.links.is_empty()).unwrap().clone();
    assert!(settle([vec![last_call]]).calls()[0].prompt[0].cut);

    let stored = normalise(Project::default(), raws, &TOKENS).records;
    assert!(reread(Project::default(), stored, &TOKENS).records.is_empty());
}
