//! A session's turns. A trace is a turn, unless its sender marks where turns start, as coding agents do.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use spanledger_model::{
    BlockKind, Call, Event, Excerpt, TextRef, Timestamp, Totals, Trace, TraceId, TurnStart,
};

/// How far apart a span, a log record and a transcript may put the start of one turn.
const MAX_REPORTING_GAP: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Turn {
    /// An index into the session's traces: the one in which it starts.
    pub trace: usize,
    pub start: Timestamp,
    pub question: Option<Excerpt>,
    pub answer: Option<TextRef>,
    pub totals: Totals,
    /// Its sender reported the prompt, so it is known even where no call shows it.
    pub is_marked: bool,
}

#[derive(Debug, Default)]
pub(super) struct Turns {
    /// In order of start.
    pub list: Vec<Turn>,
    /// The turns that start in each trace, in order of start.
    by_trace: HashMap<TraceId, Vec<(Timestamp, usize)>>,
    /// The marked turns, to which the agent's other traces belong by their time.
    marked: Vec<(Timestamp, usize)>,
}

impl Turns {
    pub fn new(traces: &[Trace], calls: &[Call], events: &[Event]) -> Self {
        let mut turns = Self::default();
        let mut reporters: Vec<&str> = Vec::new();
        for (start, index, mark) in starts(traces) {
            let trace = &traces[index];
            let question =
                mark.map_or(trace.question(), |mark| mark.question.map(|text| Excerpt { text, bytes: None }));
            let is_reported_again = |last: &&mut Turn| {
                let is_new_reporter = mark.is_some_and(|mark| !reporters.contains(&mark.scope.as_str()));
                last.is_marked && is_new_reporter && start.since(last.start) < MAX_REPORTING_GAP
            };
            if let Some(last) = turns.list.last_mut().filter(is_reported_again) {
                last.question = last.question.or(question);
            } else {
                reporters.clear();
                turns.marked.extend(mark.map(|_| (start, turns.list.len())));
                let (answer, totals) =
                    if mark.is_some() { Default::default() } else { (trace.answer, trace.totals) };
                turns.list.push(Turn {
                    trace: index,
                    start,
                    question,
                    answer,
                    totals,
                    is_marked: mark.is_some(),
                });
            }
            reporters.extend(mark.map(|mark| mark.scope.as_str()));
            turns.by_trace.entry(trace.trace_id).or_default().push((start, turns.list.len() - 1));
        }
        turns.add_up(calls, events);
        turns
    }

    /// The turn of something that starts at this time in this trace.
    pub fn of(&self, trace_id: TraceId, start: Timestamp) -> usize {
        let candidates = self.by_trace.get(&trace_id).unwrap_or(&self.marked);
        let latest = candidates.partition_point(|(began, _)| *began <= start).saturating_sub(1);
        candidates.get(latest).map_or(0, |(_, turn)| *turn)
    }

    fn add_up(&mut self, calls: &[Call], events: &[Event]) {
        for call in calls {
            let index = self.of(call.trace_id, call.start);
            let Some(turn) = self.list.get_mut(index).filter(|turn| turn.is_marked) else { continue };
            turn.totals += Totals::of_call(call);
            let words =
                call.reply.iter().rfind(|block| block.kind == BlockKind::Text && block.text.bytes > 0);
            turn.answer = words.map(|block| block.text).or(turn.answer);
        }
        for event in events {
            let index = self.of(event.trace_id, event.start);
            if let Some(turn) = self.list.get_mut(index).filter(|turn| turn.is_marked) {
                turn.totals += event.totals();
            }
        }
    }
}

/// Each mark, and each trace that doesn't come from a service that marks its turns, with the index of the trace.
fn starts(traces: &[Trace]) -> Vec<(Timestamp, usize, Option<&TurnStart>)> {
    let marking = traces.iter().filter(|trace| !trace.turns.is_empty());
    let services: HashSet<&Option<String>> = marking.map(|trace| &trace.context.service).collect();
    let mut starts = Vec::new();
    for (index, trace) in traces.iter().enumerate() {
        starts.extend(trace.turns.iter().map(|mark| (mark.start, index, Some(mark))));
        let only_repeats =
            !services.is_empty() && trace.totals.model_calls == 0 && !trace.linked_traces.is_empty();
        if !services.contains(&trace.context.service) && !only_repeats {
            starts.push((trace.start, index, None));
        }
    }
    starts.sort_by_key(|(start, index, _)| (*start, *index));
    starts
}
