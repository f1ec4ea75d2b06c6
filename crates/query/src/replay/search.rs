//! Did the model ever see this? Where a phrase entered the context, which calls carried it, and when it left.

use foldhash::HashMap;
use serde::Serialize;
use spanledger_model::{Block, BlockKind, ContentHash, Notice, Role, SpanId};
use utoipa::ToSchema;

use super::{Session, Step};
use crate::{QueryError, Reader, Result};

/// How many prompts are in memory at once.
const CALLS_PER_READ: usize = 100;
const MAX_SIGHTINGS: usize = 200;
const MAX_PHRASE_CHARACTERS: usize = 2_000;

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

#[derive(Debug, Serialize, ToSchema)]
pub struct SessionSearch {
    /// The calls whose prompt holds the phrase.
    pub carried_by: Vec<CallRun>,
    /// The calls that lack it though they continue a call that had it.
    pub dropped_at: Vec<usize>,
    /// The calls whose prompt is missing or cut, about which nothing can be said.
    pub calls_without_content: usize,
    /// The first 200.
    pub sightings: Vec<Sighting>,
    pub total_sightings: usize,
}

/// Each distinct text of a session, in order of first appearance.
#[derive(Default)]
struct Appearances {
    positions: HashMap<ContentHash, usize>,
    texts: Vec<(Step, Block, Vec<CallRun>)>,
}

impl Appearances {
    fn note(&mut self, step: Step, block: &Block) -> &mut Vec<CallRun> {
        let position = *self.positions.entry(block.text.hash).or_insert(self.texts.len());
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
                call.prompt
                    .iter()
                    .for_each(|block| extend_runs(appearances.note(Step::Call(index), block), index + 1));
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
fn extend_runs(runs: &mut Vec<CallRun>, number: usize) {
    match runs.last_mut() {
        Some(run) if number <= run.last + 1 => run.last = number,
        _ => runs.push(CallRun { first: number, last: number }),
    }
}

pub async fn search_session(reader: &Reader, session: &Session, phrase: &str) -> Result<SessionSearch> {
    if !(1..=MAX_PHRASE_CHARACTERS).contains(&phrase.chars().count()) {
        return Err(QueryError::invalid(format!("Search for 1 to {MAX_PHRASE_CHARACTERS} characters.")));
    }
    let appearances = Appearances::of(reader, session).await?;
    let hashes: Vec<ContentHash> = appearances.positions.keys().copied().collect();
    let mut occurrences = reader.store.contents.find(&session.project, &hashes, phrase).await?;
    let mut carries = vec![false; session.calls.len()];
    let mut sightings = Vec::new();
    for (step, block, carried_by) in appearances.texts {
        let Some(occurrence) = occurrences.remove(&block.text.hash) else { continue };
        carried_by.iter().for_each(|run| carries[run.first - 1..run.last].fill(true));
        sightings.push(Sighting {
            step,
            span_id: session.spans_of(step).first().copied(),
            hash: block.text.hash,
            role: block.role,
            kind: block.kind,
            name: block.name,
            before: occurrence.before,
            found: occurrence.found,
            after: occurrence.after,
            carried_by,
        });
    }
    let lacks_content = |index: &usize| {
        let hides = |notice: &Notice| {
            matches!(notice, Notice::ContentNotCaptured | Notice::ContentCut | Notice::AttributesDropped)
        };
        session.calls[*index].notices.iter().any(hides)
    };
    let mut carried_by = Vec::new();
    (0..carries.len())
        .filter(|index| carries[*index])
        .for_each(|index| extend_runs(&mut carried_by, index + 1));
    let lost_it = |index: &usize| {
        !carries[*index]
            && !lacks_content(index)
            && session.predecessors[*index].is_some_and(|earlier| carries[earlier])
    };
    let total_sightings = sightings.len();
    sightings.truncate(MAX_SIGHTINGS);
    Ok(SessionSearch {
        carried_by,
        dropped_at: (0..carries.len()).filter(lost_it).map(|index| index + 1).collect(),
        calls_without_content: (0..carries.len()).filter(lacks_content).count(),
        sightings,
        total_sightings,
    })
}
