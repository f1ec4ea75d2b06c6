//! A session's tool calls: those with a span, and those that only a reply shows.

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use spanledger_model::{BlockKind, Event, EventKind, Role, SpanId, Timestamp, TraceId};
use utoipa::ToSchema;

use super::{Paging, Passage, Session, Step, fill_passages};
use crate::{Reader, Result, wire};

pub const TOOL_USES_PER_PAGE: usize = 200;
const PREVIEW_BYTES: usize = 400;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ToolUse {
    /// Its event, or the call that asked for it where it has no span.
    #[serde(skip)]
    pub step: Step,
    pub trace_id: TraceId,
    /// Null where only the model's request for it was traced.
    pub span_id: Option<SpanId>,
    pub tool_call_id: Option<String>,
    pub name: String,
    pub start_time: Timestamp,
    pub duration_ms: Option<f64>,
    pub status: Option<wire::Status>,
    pub error: Option<String>,
    pub arguments: Option<Passage>,
    pub result: Option<Passage>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ToolUses {
    pub paging: Paging,
    pub items: Vec<ToolUse>,
}

fn of_event(index: usize, event: &Event) -> ToolUse {
    ToolUse {
        step: Step::Event(index),
        trace_id: event.trace_id,
        span_id: event.span_ids.first().copied(),
        tool_call_id: event.tool_call_id.clone(),
        name: event.name.clone(),
        start_time: event.start,
        duration_ms: Some(wire::milliseconds(event.end.since(event.start))),
        status: Some(wire::Status::of(event.failed)),
        error: event.message.clone().filter(|_| event.failed),
        arguments: event.input.map(Into::into),
        result: event.output.map(Into::into),
    }
}

/// In order of start. A request is paired with its span by id, else with the next unpaired span of that tool.
pub(super) fn all_tool_uses(session: &Session) -> Vec<ToolUse> {
    let events = session.events.iter().enumerate().filter(|(_, event)| event.kind == EventKind::ToolCall);
    let mut uses: Vec<ToolUse> = events.map(|(index, event)| of_event(index, event)).collect();
    let mut unpaired: HashMap<String, Vec<usize>> = HashMap::default();
    for (position, tool) in uses.iter().enumerate().rev() {
        unpaired.entry(tool.name.clone()).or_default().push(position);
    }
    // A framework may give a span an id of its own, which no request has.
    let requests = session.calls.iter().flat_map(|call| &call.reply);
    let requested_ids: HashSet<&String> = requests.filter_map(|block| block.call_id.as_ref()).collect();
    for (index, call) in session.calls.iter().enumerate() {
        for block in call.reply.iter().filter(|block| block.kind == BlockKind::ToolCall) {
            let name = block.name.clone().unwrap_or_default();
            let candidates = unpaired.entry(name.clone()).or_default();
            let fits = |tool: &ToolUse| match (&tool.tool_call_id, &block.call_id) {
                (Some(ran), Some(asked)) if requested_ids.contains(ran) => ran == asked,
                _ => tool.start_time >= call.start,
            };
            if let Some(found) = candidates.iter().rposition(|position| fits(&uses[*position])) {
                let tool = &mut uses[candidates.remove(found)];
                tool.arguments.get_or_insert_with(|| block.text.into());
                tool.tool_call_id = block.call_id.clone().or(tool.tool_call_id.take());
                continue;
            }
            uses.push(ToolUse {
                step: Step::Call(index),
                trace_id: call.trace_id,
                span_id: None,
                tool_call_id: block.call_id.clone(),
                name,
                start_time: call.end,
                duration_ms: None,
                status: None,
                error: None,
                arguments: Some(block.text.into()),
                result: None,
            });
        }
    }
    uses.sort_by_key(|tool| tool.start_time);
    uses
}

/// A tool with no span, or whose span has no output, shows its result only in the prompt of the next call.
async fn fill_results(reader: &Reader, session: &Session, tools: &mut [ToolUse]) -> Result<()> {
    let next_call = |tool: &ToolUse| {
        let from = session.calls.partition_point(|call| call.start < tool.start_time);
        let from = if let Step::Call(asker) = tool.step { asker + 1 } else { from };
        (from..session.calls.len())
            .find(|index| !session.calls[*index].is_embedding)
            .filter(|_| tool.result.is_none())
    };
    let readers: HashSet<usize> = tools.iter().filter_map(next_call).collect();
    let prompts = session.load_prompts(reader, readers).await?;
    for tool in tools {
        let Some(call) = next_call(tool).and_then(|index| prompts.get(&index)) else { continue };
        let latest = call.prompt.iter().rev().take_while(|block| block.role != Role::Assistant);
        let results = latest.filter(|block| block.kind == BlockKind::ToolResult);
        let by_id =
            results.clone().find(|block| block.call_id.is_some() && block.call_id == tool.tool_call_id);
        let mut of_tool = results.filter(|block| block.name.as_ref() == Some(&tool.name));
        let only_one = of_tool.next().filter(|_| of_tool.next().is_none());
        tool.result = by_id.or(only_one).map(|block| block.text.into());
    }
    Ok(())
}

pub async fn tool_uses(reader: &Reader, session: &Session, page: Option<usize>) -> Result<ToolUses> {
    let mut items = all_tool_uses(session);
    let paging = Paging::new(items.len(), TOOL_USES_PER_PAGE, page);
    let mut items: Vec<ToolUse> = items.drain(paging.range()).collect();
    fill_results(reader, session, &mut items).await?;
    let passages =
        items.iter_mut().flat_map(|tool| tool.arguments.iter_mut().chain(&mut tool.result)).collect();
    fill_passages(reader, &session.project, passages, PREVIEW_BYTES).await?;
    Ok(ToolUses { paging, items })
}
