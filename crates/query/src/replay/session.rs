//! A session without its prompts.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use spanledger_model::{
    Call, CallRef, Event, Finding, Money, Project, SegmentKind, SpanId, Timestamp, Totals, Trace, TraceId,
    TraceLedger,
};
use spanledger_store::Prompts;
use utoipa::ToSchema;

use super::turns::{Turn, Turns};
use crate::findings::session_findings;
use crate::{QueryError, Reader, Result};

/// An index into a session's turns, calls or events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Turn(usize),
    Call(usize),
    Event(usize),
}

/// It has at least one trace. Traces, calls and events are each in order of start.
#[derive(Debug, Default)]
pub struct Session {
    pub project: Project,
    pub id: String,
    pub traces: Vec<Trace>,
    pub calls: Vec<Call>,
    pub events: Vec<Event>,
    /// The most expensive first.
    pub findings: Vec<Finding>,
    pub totals: Totals,
    turns: Turns,
    /// In reading order: each turn, then what happened in it.
    pub steps: Vec<Step>,
    /// For each call, the earlier one whose conversation it continues.
    pub predecessors: Vec<Option<usize>>,
}

/// How many calls a total leaves out, wholly or in part.
#[derive(Clone, Copy)]
pub struct Gaps {
    pub input: u64,
    pub output: u64,
    pub cost: u64,
}

impl Session {
    pub fn gaps(&self) -> Gaps {
        let count = |lacks: fn(&Call) -> bool| self.calls.iter().filter(|call| lacks(call)).count() as u64;
        Gaps {
            input: count(Call::lacks_input_count),
            output: count(Call::lacks_output_count),
            cost: count(|call| call.cost.is_none() || call.is_priced_in_part()),
        }
    }

    pub async fn load(reader: &Reader, project: &Project, id: &str) -> Result<Self> {
        let ledgers = ledgers(reader, project, id).await?;
        let findings = session_findings(reader, project, &ledgers).await?;
        Ok(Self::new(project, id, ledgers, findings))
    }

    /// Without its findings of unused tools, which take a look at weeks of other sessions.
    pub async fn load_alone(reader: &Reader, project: &Project, id: &str) -> Result<Self> {
        Ok(Self::alone(project, id, ledgers(reader, project, id).await?))
    }

    /// One trace alone, under the id of its session.
    pub async fn of_trace(reader: &Reader, project: &Project, trace_id: TraceId) -> Result<Self> {
        let ledger =
            reader.store.ledgers.trace(project, trace_id, Prompts::Skip).await?.ok_or_else(|| {
                QueryError::not_found(format!(
                    "Project `{project}` has no trace `{trace_id}`. Check the id and `project`."
                ))
            })?;
        Ok(Self::alone(project, &ledger.trace.session_key(), vec![ledger]))
    }

    fn alone(project: &Project, id: &str, ledgers: Vec<TraceLedger>) -> Self {
        let findings = Finding::merge(ledgers.iter().flat_map(|ledger| ledger.findings.iter().cloned()));
        Self::new(project, id, ledgers, findings)
    }

    fn new(project: &Project, id: &str, ledgers: Vec<TraceLedger>, findings: Vec<Finding>) -> Self {
        let mut session = Self { project: project.clone(), id: id.to_owned(), findings, ..Self::default() };
        for ledger in ledgers {
            session.totals += ledger.trace.totals;
            session.traces.push(ledger.trace);
            session.calls.extend(ledger.calls);
            session.events.extend(ledger.events);
        }
        session.calls.sort_by_key(Call::reference);
        session.events.sort_by_key(|event| event.start);
        session.findings.sort_by_key(|finding| (finding.is_guess, std::cmp::Reverse(finding.wasted)));
        session.turns = Turns::new(&session.traces, &session.calls, &session.events);
        session.steps = session.reading_order();
        session.predecessors = session.find_predecessors();
        session
    }

    fn reading_order(&self) -> Vec<Step> {
        let mut steps: Vec<Step> = (0..self.turns().len()).map(Step::Turn).collect();
        steps.extend((0..self.calls.len()).map(Step::Call).chain((0..self.events.len()).map(Step::Event)));
        steps.sort_by_cached_key(|step| {
            let start = match *step {
                Step::Turn(_) => Timestamp::MIN,
                Step::Call(index) => self.calls[index].start,
                Step::Event(index) => self.events[index].start,
            };
            (self.turn_of(*step), start)
        });
        steps
    }

    /// There is at least one.
    pub fn turns(&self) -> &[Turn] {
        &self.turns.list
    }

    pub fn turn_of(&self, step: Step) -> usize {
        match step {
            Step::Turn(index) => index,
            Step::Call(index) => self.turns.of(self.calls[index].trace_id, self.calls[index].start),
            Step::Event(index) => self.turns.of(self.events[index].trace_id, self.events[index].start),
        }
    }

    pub fn turn_of_trace(&self, trace_id: TraceId) -> Option<usize> {
        let trace = self.traces.iter().find(|trace| trace.trace_id == trace_id)?;
        Some(self.turns.of(trace_id, trace.start))
    }

    pub fn trace_of_turn(&self, turn: usize) -> &Trace {
        &self.traces[self.turns()[turn].trace]
    }

    fn find_predecessors(&self) -> Vec<Option<usize>> {
        let (mut by_agent, mut by_agent_and_model) = (HashMap::default(), HashMap::default());
        let mut predecessors = vec![None; self.calls.len()];
        for (index, call) in self.calls.iter().enumerate().filter(|(_, call)| !call.is_embedding) {
            let compared = call.cache.compared_with.and_then(|reference| self.call_index(reference));
            let same_model = by_agent_and_model.insert((&call.context.agent, &call.model), index);
            let same_agent = by_agent.insert(&call.context.agent, index);
            predecessors[index] = compared.or(same_model).or(same_agent);
        }
        predecessors
    }

    pub fn call_index(&self, reference: CallRef) -> Option<usize> {
        self.calls.binary_search_by_key(&reference, Call::reference).ok()
    }

    /// The call to show changes against. It may lie in another session.
    pub fn baseline(&self, call: usize) -> Option<CallRef> {
        let earlier =
            self.predecessors[call].or(call.checked_sub(1)).map(|index| self.calls[index].reference());
        self.calls[call].cache.compared_with.or(earlier)
    }

    pub fn trace_of(&self, step: Step) -> TraceId {
        match step {
            Step::Turn(index) => self.trace_of_turn(index).trace_id,
            Step::Call(index) => self.calls[index].trace_id,
            Step::Event(index) => self.events[index].trace_id,
        }
    }

    pub fn spans_of(&self, step: Step) -> &[SpanId] {
        match step {
            Step::Turn(_) => &[],
            Step::Call(index) => &self.calls[index].span_ids,
            Step::Event(index) => &self.events[index].span_ids,
        }
    }

    /// The call that a span describes, else its event.
    pub fn step_of_span(&self, trace_id: Option<TraceId>, span_id: SpanId) -> Option<Step> {
        let mut steps = (0..self.calls.len()).map(Step::Call).chain((0..self.events.len()).map(Step::Event));
        steps.find(|step| {
            self.spans_of(*step).contains(&span_id) && trace_id.is_none_or(|id| id == self.trace_of(*step))
        })
    }

    pub fn user_id(&self) -> Option<&str> {
        self.traces.iter().find_map(|trace| trace.context.user_id.as_deref())
    }

    pub fn start(&self) -> Timestamp {
        self.traces.iter().map(|trace| trace.start).min().unwrap_or_default()
    }

    pub fn end(&self) -> Timestamp {
        self.traces.iter().map(|trace| trace.end).max().unwrap_or_default()
    }

    pub fn is_running(&self) -> bool {
        let now = Timestamp::now();
        self.traces.iter().any(|trace| trace.running_until() > now)
    }

    /// These calls with their prompts, by index.
    pub async fn load_prompts(
        &self,
        reader: &Reader,
        indexes: impl IntoIterator<Item = usize>,
    ) -> Result<HashMap<usize, Call>> {
        let references: Vec<CallRef> =
            indexes.into_iter().map(|index| self.calls[index].reference()).collect();
        let calls = reader.store.ledgers.calls(&self.project, &references).await?;
        Ok(calls.into_iter().filter_map(|call| Some((self.call_index(call.reference())?, call))).collect())
    }
}

async fn ledgers(reader: &Reader, project: &Project, id: &str) -> Result<Vec<TraceLedger>> {
    let ledgers = reader.store.ledgers.session(project, id, Prompts::Skip).await?;
    if ledgers.is_empty() {
        let message = format!("Project `{project}` has no session `{id}`. Check the id and `project`.");
        return Err(QueryError::not_found(message));
    }
    Ok(ledgers)
}

/// All the input of one kind.
#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct SegmentTotal {
    pub kind: SegmentKind,
    pub tokens: u64,
    pub cache_read_tokens: u64,
    pub cost_usd: Option<Money>,
}

/// In the usual order of a prompt.
pub fn segment_totals<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Vec<SegmentTotal> {
    let mut totals: BTreeMap<u8, SegmentTotal> = BTreeMap::new();
    for segment in calls.into_iter().flat_map(|call| &call.segments) {
        let total = totals.entry(place_in_prompt(segment.kind)).or_default();
        total.kind = segment.kind;
        total.tokens += segment.tokens;
        total.cache_read_tokens += segment.cache_read_tokens;
        total.cost_usd = total.cost_usd.into_iter().chain(segment.cost).reduce(|sum, cost| sum + cost);
    }
    totals.into_values().collect()
}

fn place_in_prompt(kind: SegmentKind) -> u8 {
    match kind {
        SegmentKind::ToolDefinitions => 0,
        SegmentKind::System => 1,
        SegmentKind::Skills => 2,
        SegmentKind::Examples => 3,
        SegmentKind::Memory => 4,
        SegmentKind::History => 5,
        SegmentKind::ToolResults => 6,
        SegmentKind::Retrieved => 7,
        SegmentKind::Media => 8,
        SegmentKind::UserInput => 9,
        SegmentKind::Unattributed => 10,
    }
}
