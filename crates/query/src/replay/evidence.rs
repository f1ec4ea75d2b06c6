//! What is known of a phrase in each call's prompt, and why a prompt may have held it unseen.

use foldhash::{HashMap, HashSet};
use spanledger_model::{
    Block, BlockKind, Call, EventKind, Notice, Phrase, Role, SegmentKind, SpanId, SpanKind,
};

use super::Session;
use super::search::{Appearances, CallRun, SearchDoubt, extend_runs};
use super::texts::TextMatches;
use crate::{Reader, Result};

/// Providers add up to this much of their own, such as their instructions for tools.
const MAX_FRAMING_TOKENS: u64 = 1_000;

const NOT_RECORDED: &str = "The prompt was not recorded.";
const CUT: &str = "The library cut the prompt short, or dropped a part of it.";
const NOT_KEPT: &str = "Some of the prompt's text is not kept.";
const REDACTED: &str = "A value in the prompt was redacted before it was stored.";
const MEDIA: &str = "The prompt has an image or a file, which is not searched.";
const UNATTRIBUTED: &str = "The provider billed more input than the telemetry shows.";
const HELD_BY_PROVIDER: &str = "The provider added an earlier conversation that is not in this session.";
const UNREAD_CALLS: &str = "Some model calls of this session could not be read.";
const FAILED_REQUEST: &str =
    "A request failed with no usage. The model may have read its prompt, which is not searched.";
const NO_CALLS: &str = "No model call of this session was traced.";

/// What is known of the phrase and one call.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// In its system prompt or its tools, which a provider doesn't carry over to the next call.
    in_instructions: bool,
    in_conversation: bool,
    pub is_kept_by_provider: bool,
    pub doubt: Option<&'static str>,
}

impl Evidence {
    pub fn carries(self) -> bool {
        self.in_instructions || self.in_conversation
    }
}

/// Without those of passes that the provider made over the same prompt.
pub(super) fn unattributed_tokens(call: &Call) -> u64 {
    let unattributed = call.segments.iter().filter(|segment| segment.kind == SegmentKind::Unattributed);
    unattributed
        .filter(|segment| !spanledger_ledger::is_side_pass(segment))
        .map(|segment| segment.tokens)
        .sum()
}

/// A tool's name is part of the prompt too, though it stands beside the text of its call.
pub(super) fn excerpt(block: &Block, phrase: &Phrase, found: &TextMatches) -> Option<[String; 3]> {
    let in_name = || {
        let name = block.name.as_deref().filter(|_| block.kind == BlockKind::ToolCall)?;
        Some(phrase.find(name)?.in_context(name.len()).map(str::to_owned))
    };
    found.excerpts.get(&block.text.hash).cloned().or_else(in_name)
}

fn doubt_about(call: &Call) -> Option<&'static str> {
    let has = |notices: &[Notice]| call.notices.iter().any(|notice| notices.contains(notice));
    let tolerated = if call.facts.from_transcript { 0 } else { MAX_FRAMING_TOKENS };
    let lacks_parts = unattributed_tokens(call) > tolerated;
    if has(&[Notice::ContentNotCaptured, Notice::ContentNotRead]) {
        Some(NOT_RECORDED)
    } else if has(&[Notice::ContentCut, Notice::AttributesDropped]) {
        Some(CUT)
    } else {
        (lacks_parts || has(&[Notice::UnexplainedTokens])).then_some(UNATTRIBUTED)
    }
}

pub(super) fn weigh(
    session: &Session,
    appearances: &Appearances,
    phrase: &Phrase,
    found: &TextMatches,
) -> Vec<Evidence> {
    let mut evidence = vec![Evidence::default(); session.calls.len()];
    for (index, call) in session.calls.iter().enumerate() {
        let is_empty = appearances.empty_prompts.contains(&index);
        evidence[index].doubt = doubt_about(call).or(is_empty.then_some(NOT_RECORDED));
    }
    for (_, block, carried_by) in &appearances.texts {
        let holds = excerpt(block, phrase, found).is_some();
        let is_instruction = block.role == Role::System || block.kind == BlockKind::ToolDefinition;
        let doubt = match block.kind {
            _ if found.missing.contains(&block.text.hash) && block.text.bytes > 0 => Some(NOT_KEPT),
            _ if block.cut => Some(CUT),
            _ if found.redacted.contains(&block.text.hash) => Some(REDACTED),
            BlockKind::Media => Some(MEDIA),
            _ => None,
        };
        for run in carried_by.iter().filter(|_| holds || doubt.is_some()) {
            for call in &mut evidence[run.first - 1..run.last] {
                call.in_instructions |= holds && is_instruction;
                call.in_conversation |= holds && !is_instruction;
                call.doubt = call.doubt.or(doubt);
            }
        }
    }
    add_what_the_provider_kept(session, phrase, found, &mut evidence);
    evidence
}

/// With `previous_response_id`, the model also sees that call's conversation and its reply.
fn add_what_the_provider_kept(
    session: &Session,
    phrase: &Phrase,
    found: &TextMatches,
    evidence: &mut [Evidence],
) {
    let mut by_response: HashMap<&str, usize> = HashMap::default();
    for (index, call) in session.calls.iter().enumerate() {
        let previous = call.facts.context_edit.as_ref().and_then(|edit| edit.previous_response_id.as_deref());
        match previous.map(|id| by_response.get(id).copied()) {
            None => {}
            Some(None) => evidence[index].doubt = Some(HELD_BY_PROVIDER),
            Some(Some(earlier)) => {
                let reply = &session.calls[earlier].reply;
                let was_there = evidence[earlier].in_conversation
                    || reply.iter().any(|block| excerpt(block, phrase, found).is_some());
                let inherited = evidence[earlier].doubt.or(reply.is_empty().then_some(NOT_RECORDED));
                let own = &mut evidence[index];
                own.is_kept_by_provider = was_there && !own.carries();
                own.in_conversation |= was_there;
                own.doubt = own.doubt.filter(|doubt| *doubt != UNATTRIBUTED).or(inherited);
            }
        }
        by_response.extend(call.facts.response_id.as_deref().map(|id| (id, index)));
    }
}

pub(super) fn runs_of(evidence: &[Evidence], is_wanted: impl Fn(Evidence) -> bool) -> Vec<CallRun> {
    let mut runs = Vec::new();
    for (index, _) in evidence.iter().enumerate().filter(|(_, call)| is_wanted(**call)) {
        extend_runs(&mut runs, index + 1);
    }
    runs
}

/// One that was tried again needs no doubt, since the next attempt had its prompt.
async fn has_unbilled_failure(reader: &Reader, session: &Session) -> Result<bool> {
    let errors = session.events.iter().filter(|event| event.kind == EventKind::Error);
    let mut failed: HashSet<SpanId> = errors.flat_map(|event| event.span_ids.iter().copied()).collect();
    for id in session.calls.iter().flat_map(|call| &call.span_ids) {
        failed.remove(id);
    }
    if failed.is_empty() {
        return Ok(false);
    }
    let spans = session.load_spans(reader).await?;
    Ok(spans.iter().any(|span| span.kind == SpanKind::Model && failed.contains(&span.span_id)))
}

pub(super) async fn doubts(
    reader: &Reader,
    session: &Session,
    evidence: &[Evidence],
) -> Result<Vec<SearchDoubt>> {
    let mut doubts = Vec::new();
    for reason in [NOT_RECORDED, NOT_KEPT, CUT, REDACTED, HELD_BY_PROVIDER, UNATTRIBUTED, MEDIA] {
        let calls = runs_of(evidence, |call| !call.carries() && call.doubt == Some(reason));
        doubts.extend((!calls.is_empty()).then_some(SearchDoubt { reason, calls }));
    }
    let has_unread_calls =
        session.traces.iter().any(|trace| crate::wire::UnreadCalls::of(trace).next().is_some());
    let general = if has_unread_calls {
        Some(UNREAD_CALLS)
    } else if !evidence.iter().any(|call| call.carries()) && has_unbilled_failure(reader, session).await? {
        Some(FAILED_REQUEST)
    } else {
        evidence.is_empty().then_some(NO_CALLS)
    };
    doubts.extend(general.map(|reason| SearchDoubt { reason, calls: Vec::new() }));
    Ok(doubts)
}
