//! Did the model ever see this? Where a phrase entered the context, which calls carried it, and when it left.
//!
//! The answer is no only where all of every prompt could be read.

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use spanledger_model::{Block, BlockKind, Call, ContentHash, Notice, Phrase, Role, SpanId};
use utoipa::ToSchema;

use super::evidence::{Evidence, doubts, excerpt, runs_of, unattributed_tokens, weigh};
use super::texts::{compile, find_in_texts};
use super::{Session, Step};
use crate::{Reader, Result};

/// How many prompts are in memory at once.
const CALLS_PER_READ: usize = 100;
const MAX_SIGHTINGS: usize = 200;

/// Consecutive calls, by their numbers in the session, which count from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct CallRun {
    pub first: usize,
    pub last: usize,
}

/// One text that holds the phrase.
#[derive(Debug, Serialize, ToSchema)]
pub struct Sighting {
    /// Where it first appears.
    #[serde(skip)]
    pub step: Step,
    pub span_id: Option<SpanId>,
    pub hash: ContentHash,
    pub role: Role,
    pub kind: BlockKind,
    pub name: Option<String>,
    pub before: String,
    pub found: String,
    pub after: String,
    /// Empty for a reply or a tool's result that no prompt held in this form.
    pub carried_by: Vec<CallRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SearchAnswer {
    Yes,
    No,
    Unknown,
}

/// Why some prompts may have held the phrase although it wasn't found there.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SearchDoubt {
    pub reason: &'static str,
    /// Empty where it is about no call in particular.
    pub calls: Vec<CallRun>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SessionSearch {
    pub answer: SearchAnswer,
    pub doubts: Vec<SearchDoubt>,
    /// The calls whose prompt holds the phrase.
    pub carried_by: Vec<CallRun>,
    /// The calls for which the provider kept it from an earlier response. They are in `carried_by` too.
    pub kept_by_provider: Vec<CallRun>,
    /// The calls that lack it though they continue a call that had it.
    pub dropped_at: Vec<usize>,
    /// The calls about which nothing can be said.
    pub calls_without_content: usize,
    /// The most tokens that one call was billed beyond its recorded prompt. Above 1,000 they are a doubt.
    pub unattributed_tokens: u64,
    /// The first 200.
    pub sightings: Vec<Sighting>,
    pub total_sightings: usize,
}

/// Each distinct text of a session, in order of first appearance.
#[derive(Default)]
pub(super) struct Appearances {
    /// By the text, and for a tool call also by its tool.
    positions: HashMap<(ContentHash, Option<String>), usize>,
    pub texts: Vec<(Step, Block, Vec<CallRun>)>,
    /// The calls whose prompt has no block at all.
    pub empty_prompts: HashSet<usize>,
}

impl Appearances {
    fn note(&mut self, step: Step, block: &Block) -> &mut Vec<CallRun> {
        let tool = block.name.as_ref().filter(|_| block.kind == BlockKind::ToolCall).cloned();
        let position = *self.positions.entry((block.text.hash, tool)).or_insert(self.texts.len());
        if position == self.texts.len() {
            self.texts.push((step, block.clone(), Vec::new()));
        }
        &mut self.texts[position].2
    }

    async fn of(reader: &Reader, session: &Session) -> Result<Self> {
        let mut appearances = Self::default();
        for first in (0..session.calls.len()).step_by(CALLS_PER_READ) {
            let indexes = first..(first + CALLS_PER_READ).min(session.calls.len());
            let calls = session.load_prompts(reader, indexes.clone()).await?;
            for (index, call) in indexes.filter_map(|index| Some((index, calls.get(&index)?))) {
                appearances.empty_prompts.extend(call.prompt.is_empty().then_some(index));
                for (block, is_seen) in call.prompt.iter().zip(seen_blocks(call)) {
                    let runs = appearances.note(Step::Call(index), block);
                    if is_seen {
                        extend_runs(runs, index + 1);
                    }
                }
                for block in &call.reply {
                    appearances.note(Step::Call(index), block);
                }
            }
        }
        for (index, event) in session.events.iter().enumerate() {
            for (kind, text) in [(BlockKind::ToolCall, event.input), (BlockKind::ToolResult, event.output)] {
                let Some(text) = text else { continue };
                let block = Block {
                    role: Role::Tool,
                    kind,
                    text,
                    name: Some(event.name.clone()),
                    ..Block::default()
                };
                appearances.note(Step::Event(index), &block);
            }
        }
        Ok(appearances)
    }
}

/// Numbers come in rising order.
pub(super) fn extend_runs(runs: &mut Vec<CallRun>, number: usize) {
    match runs.last_mut() {
        Some(run) if number <= run.last + 1 => run.last = number,
        _ => runs.push(CallRun { first: number, last: number }),
    }
}

/// What the provider cleared or compacted was sent, but is in no segment.
fn seen_blocks(call: &Call) -> Vec<bool> {
    let parts = || call.segments.iter().flat_map(|segment| &segment.parts);
    let was_edited = call.notices.contains(&Notice::ContextChangedByProvider) && parts().next().is_some();
    let mut seen = vec![!was_edited; call.prompt.len()];
    for part in parts() {
        if let Some(is_seen) = seen.get_mut(part.block as usize) {
            *is_seen = true;
        }
    }
    seen
}

pub async fn search_session(reader: &Reader, session: &Session, phrase: &str) -> Result<SessionSearch> {
    search_compiled(reader, session, &compile(phrase).await?).await
}

pub(super) async fn search_compiled(
    reader: &Reader,
    session: &Session,
    phrase: &Phrase,
) -> Result<SessionSearch> {
    let appearances = Appearances::of(reader, session).await?;
    let hashes = appearances.positions.keys().map(|(hash, _)| *hash).collect();
    let found = find_in_texts(reader, &session.project, hashes, phrase).await?;
    let evidence = weigh(session, &appearances, phrase, &found);
    let mut sightings = Vec::new();
    for (step, block, carried_by) in appearances.texts {
        let Some([before, found, after]) = excerpt(&block, phrase, &found) else { continue };
        sightings.push(Sighting {
            step,
            span_id: session.spans_of(step).first().copied(),
            hash: block.text.hash,
            role: block.role,
            kind: block.kind,
            name: block.name,
            before,
            found,
            after,
            carried_by,
        });
    }
    let (carried_by, doubts) =
        (runs_of(&evidence, Evidence::carries), doubts(reader, session, &evidence).await?);
    let lost_it = |index: &usize| {
        let had_it = session.predecessors[*index].is_some_and(|earlier| evidence[earlier].carries());
        had_it && !evidence[*index].carries() && evidence[*index].doubt.is_none()
    };
    let total_sightings = sightings.len();
    sightings.truncate(MAX_SIGHTINGS);
    Ok(SessionSearch {
        answer: match (carried_by.is_empty(), doubts.is_empty()) {
            (false, _) => SearchAnswer::Yes,
            (true, true) => SearchAnswer::No,
            (true, false) => SearchAnswer::Unknown,
        },
        doubts,
        carried_by,
        kept_by_provider: runs_of(&evidence, |call| call.is_kept_by_provider),
        dropped_at: (0..evidence.len()).filter(lost_it).map(|index| index + 1).collect(),
        calls_without_content: evidence.iter().filter(|call| !call.carries() && call.doubt.is_some()).count(),
        unattributed_tokens: session.calls.iter().map(unattributed_tokens).max().unwrap_or(0),
        sightings,
        total_sightings,
    })
}
