//! A session as a conversation, in which each message stands once: where it first entered a prompt or left a model.

mod sub_agents;
mod writer;

use serde::Serialize;
use spanledger_model::{Money, SpanId, Timestamp, TraceId};
pub use sub_agents::SubAgent;
use utoipa::ToSchema;

use super::{Paging, Passage, PromptPart, Session, Step, ToolUse, fill_passages};
use crate::{Reader, Result, wire};

/// Turns, calls and events.
pub const STEPS_PER_PAGE: usize = 150;
const PREVIEW_BYTES: usize = 1_200;

#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TranscriptItem {
    /// A trace begins, or a person gives a coding agent a prompt.
    Turn {
        number: usize,
        name: String,
        start_time: Timestamp,
        cost_usd: Money,
        unpriced_calls: u64,
    },
    /// Input that no earlier entry shows.
    Message {
        part: PromptPart,
    },
    /// `number` counts the session's calls from one. The tools that the reply asks for have entries of their own.
    Call {
        number: usize,
        call_id: SpanId,
        reply: Vec<PromptPart>,
    },
    Tool {
        tool: ToolUse,
    },
    Event {
        event: wire::Event,
    },
    /// Earlier messages were compacted, cleared or dropped.
    ContextEdit {
        description: String,
    },
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TranscriptEntry {
    /// What the entry comes from.
    #[serde(skip)]
    pub step: Step,
    pub trace_id: TraceId,
    /// An index into `sub_agents`. The entries of one sub-agent stand together.
    pub sub_agent: Option<usize>,
    #[serde(flatten)]
    pub item: TranscriptItem,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Transcript {
    /// Over the session's turns, calls and events.
    pub paging: Paging,
    pub entries: Vec<TranscriptEntry>,
    pub sub_agents: Vec<SubAgent>,
}

impl TranscriptItem {
    fn passages(&mut self) -> Vec<&mut Passage> {
        match self {
            Self::Message { part } => vec![&mut part.content],
            Self::Call { reply, .. } => reply.iter_mut().map(|part| &mut part.content).collect(),
            Self::Tool { tool } => tool.arguments.iter_mut().chain(&mut tool.result).collect(),
            Self::Turn { .. } | Self::Event { .. } | Self::ContextEdit { .. } => Vec::new(),
        }
    }
}

pub async fn transcript(reader: &Reader, session: &Session, page: Option<usize>) -> Result<Transcript> {
    let paging = Paging::new(session.steps.len(), STEPS_PER_PAGE, page);
    let steps = &session.steps[paging.range()];
    let calls =
        steps.iter().filter_map(|step| if let Step::Call(index) = step { Some(*index) } else { None });
    let wanted: foldhash::HashSet<usize> =
        calls.flat_map(|index| session.predecessors[index].into_iter().chain([index])).collect();
    let (prompts, nesting) =
        tokio::try_join!(session.load_prompts(reader, wanted), sub_agents::find(reader, session, steps))?;
    let mut entries = writer::write(session, steps, &prompts, &nesting);
    let passages = entries.iter_mut().flat_map(|entry| entry.item.passages()).collect();
    fill_passages(reader, &session.project, passages, PREVIEW_BYTES).await?;
    Ok(Transcript { paging, entries, sub_agents: nesting.sub_agents })
}
