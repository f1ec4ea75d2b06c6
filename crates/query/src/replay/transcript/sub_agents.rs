//! A sub-agent is an agent span beneath a tool, or beneath an agent that makes calls of its own. One within another
//! counts as part of the outer one. A coding agent's may also be a trace of its own, within another trace's turn.

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use spanledger_model::{Money, Span, SpanId, SpanKind, TraceId};
use utoipa::ToSchema;

use crate::replay::{Session, Step};
use crate::{Reader, Result};

/// Ends the walk up a cycle of parents.
const MAX_DEPTH: usize = 1_000;

type SpanKey = (TraceId, SpanId);

#[derive(Debug, Serialize, ToSchema)]
pub struct SubAgent {
    pub span_id: SpanId,
    pub name: String,
    pub model_calls: u64,
    pub cost_usd: Money,
    pub unpriced_calls: u64,
}

#[derive(Default)]
pub(super) struct Nesting {
    pub sub_agents: Vec<SubAgent>,
    by_agent_span: HashMap<SpanKey, usize>,
}

impl Nesting {
    pub fn sub_agent_of(&self, session: &Session, step: Step) -> Option<usize> {
        self.by_agent_span.get(&agent_span(session, step)?).copied()
    }
}

fn agent_span(session: &Session, step: Step) -> Option<SpanKey> {
    let span_id = match step {
        Step::Turn(_) => None,
        Step::Call(index) => session.calls[index].agent_span_id,
        Step::Event(index) => session.events[index].agent_span_id,
    };
    Some((session.trace_of(step), span_id?))
}

/// For the traces that `steps` lie in. Only those in which several agents act need their spans read.
pub(super) async fn find(reader: &Reader, session: &Session, steps: &[Step]) -> Result<Nesting> {
    let shown: HashSet<TraceId> = steps.iter().map(|step| session.trace_of(*step)).collect();
    let mut actors: HashMap<TraceId, HashSet<Option<SpanId>>> = HashMap::default();
    for call in session.calls.iter().filter(|call| shown.contains(&call.trace_id)) {
        actors.entry(call.trace_id).or_default().insert(call.agent_span_id);
    }
    let mut delegated = HashSet::default();
    for trace in
        session.traces.iter().filter(|trace| shown.contains(&trace.trace_id) && trace.turns.is_empty())
    {
        let turn = session.turn_of_trace(trace.trace_id).map(|turn| session.trace_of_turn(turn));
        if turn.is_some_and(|turn| turn.context.agent != trace.context.agent) {
            delegated.insert(trace.trace_id);
        }
    }
    let has_sub_agents = |(id, agents): &(&TraceId, &HashSet<_>)| agents.len() > 1 || delegated.contains(*id);
    let trace_ids: Vec<TraceId> = actors.iter().filter(has_sub_agents).map(|(id, _)| *id).collect();
    if trace_ids.is_empty() {
        return Ok(Nesting::default());
    }
    Ok(nest(session, &reader.store.spans.thin(&session.project, &trace_ids).await?, &delegated))
}

fn nest(session: &Session, spans: &[Span], delegated: &HashSet<TraceId>) -> Nesting {
    let by_id: HashMap<SpanKey, &Span> =
        spans.iter().map(|span| ((span.trace_id, span.span_id), span)).collect();
    let callers: HashSet<SpanKey> =
        session.calls.iter().filter_map(|call| Some((call.trace_id, call.agent_span_id?))).collect();
    let mut nesting = Nesting::default();
    let mut positions: HashMap<SpanKey, usize> = HashMap::default();
    for agent in spans.iter().filter(|span| span.kind == SpanKind::Agent) {
        let parent = |span: &&Span| by_id.get(&(span.trace_id, span.parent_span_id?)).copied();
        let lineage: Vec<&Span> = std::iter::successors(Some(agent), parent).take(MAX_DEPTH).collect();
        let delegates =
            |span: &&Span| span.kind == SpanKind::Tool || callers.contains(&(span.trace_id, span.span_id));
        let is_delegated = delegated.contains(&agent.trace_id);
        let below = &lineage
            [..if is_delegated { lineage.len() } else { lineage.iter().rposition(delegates).unwrap_or(0) }];
        let Some(outer) = below.iter().rfind(|span| span.kind == SpanKind::Agent) else { continue };
        let position = *positions.entry((outer.trace_id, outer.span_id)).or_insert(nesting.sub_agents.len());
        if position == nesting.sub_agents.len() {
            let name = outer.context.agent.clone().unwrap_or_else(|| outer.name.clone());
            let sub_agent = SubAgent {
                span_id: outer.span_id,
                name,
                model_calls: 0,
                cost_usd: Money::ZERO,
                unpriced_calls: 0,
            };
            nesting.sub_agents.push(sub_agent);
        }
        nesting.by_agent_span.insert((agent.trace_id, agent.span_id), position);
    }
    for (index, call) in session.calls.iter().enumerate() {
        let Some(position) = nesting.sub_agent_of(session, Step::Call(index)) else { continue };
        let sub_agent = &mut nesting.sub_agents[position];
        sub_agent.model_calls += 1;
        sub_agent.cost_usd += call.cost.unwrap_or_default();
        sub_agent.unpriced_calls += u64::from(call.cost.is_none());
    }
    nesting
}
