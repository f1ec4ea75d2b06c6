//! The settled calls around those of a pass.
//!
//! A call's cache diagnosis depends on the calls before it. So a pass reads a bounded number of earlier calls, and
//! settles again a bounded number of later traces, of which there are none when spans arrive in order.

use foldhash::{HashMap, HashSet};
use spanledger_ledger::{FAMILY_LOOKBACK, SESSION_LOOKBACK};
use spanledger_model::{Call, CallRef, Position, Project, SpanId, TraceId};
use spanledger_store::{Neighbours, RelatedTrace, SessionKey, SessionTrace, TimeRange, TraceKey};

use super::group::{Group, Groups};
use super::{calls_of, trace_keys};
use crate::Result;

/// Of a trace with more calls, only the last few are read.
const MAX_CALLS_READ_WHOLE: u64 = 256;

/// The sessions of a pass, and their settled traces nearby.
pub(super) struct Sessions {
    /// When each session's ledgers with calls began.
    ranges: HashMap<SessionKey, TimeRange>,
    neighbours: Vec<SessionTrace>,
}

impl Sessions {
    pub async fn of(store: &Neighbours, groups: &Groups) -> Result<Self> {
        let mut ranges: HashMap<SessionKey, TimeRange> = HashMap::default();
        for (project, group) in groups {
            for ledger in group.ledgers.iter().filter(|ledger| !ledger.calls.is_empty()) {
                let Some(session_id) = ledger.trace.context.session_id.clone() else { continue };
                let start = TimeRange::at(ledger.trace.start);
                let range =
                    ranges.entry(SessionKey { project: project.clone(), session_id }).or_insert(start);
                *range = range.union(start);
            }
        }
        let mut neighbours = store.session_traces_near(&ranges, SESSION_LOOKBACK).await?;
        neighbours.retain(|trace| !groups[&trace.session.project].has(trace.trace_id));
        Ok(Self { ranges, neighbours })
    }

    pub fn followers(&self) -> Vec<RelatedTrace> {
        let later = self.neighbours.iter().filter(|trace| trace.end > self.ranges[&trace.session].first);
        within_window(later)
            .iter()
            .map(|trace| RelatedTrace { key: trace.key(), starts: self.ranges[&trace.session] })
            .collect()
    }

    fn predecessors(&self) -> Vec<&SessionTrace> {
        within_window(
            self.neighbours.iter().rev().filter(|trace| trace.start <= self.ranges[&trace.session].last),
        )
    }
}

/// Takes each session's traces until they hold a window's worth of calls.
fn within_window<'a>(traces: impl Iterator<Item = &'a SessionTrace>) -> Vec<&'a SessionTrace> {
    let mut calls_by_session: HashMap<&SessionKey, u64> = HashMap::default();
    let mut selected = Vec::new();
    for trace in traces {
        let calls_so_far = calls_by_session.entry(&trace.session).or_default();
        if *calls_so_far < SESSION_LOOKBACK as u64 {
            selected.push(trace);
        }
        *calls_so_far += trace.calls;
    }
    selected
}

/// Sets each group's `earlier`.
pub(super) async fn load_earlier_calls(
    store: &Neighbours,
    groups: &mut Groups,
    sessions: &Sessions,
) -> Result<()> {
    let (short, long): (Vec<SessionTrace>, Vec<SessionTrace>) =
        sessions.predecessors().into_iter().cloned().partition(|trace| trace.calls <= MAX_CALLS_READ_WHOLE);
    let by_reference = async {
        let first_calls: Vec<_> = groups
            .iter()
            .flat_map(|(project, group)| {
                first_of_each_family(group).into_iter().map(move |call| (project, call))
            })
            .collect();
        let mut references =
            store.latest_of_families(&first_calls, &trace_keys(groups), FAMILY_LOOKBACK).await?;
        for trace in &long {
            let last = calls_of(groups).into_iter().filter(|(project, call)| {
                **project == trace.session.project
                    && call.context.session_id.as_ref() == Some(&trace.session.session_id)
            });
            let before = last
                .map(|(_, call)| call.position())
                .max()
                .unwrap_or(Position { start: trace.end, span_id: SpanId::default() });
            references.extend(store.calls_before(&trace.key(), trace.start, before, SESSION_LOOKBACK).await?);
        }
        for (project, group) in groups.iter() {
            references.extend(calls_before_parts(store, project, group).await?);
        }
        store.calls(&references).await
    };
    let (of_short, by_reference) =
        tokio::try_join!(store.last_calls(&short, SESSION_LOOKBACK), by_reference)?;
    for (project, call) in of_short.into_iter().chain(by_reference) {
        if let Some(group) = groups.get_mut(&project).filter(|group| !group.replaces(&call)) {
            group.earlier.push(call);
        }
    }
    Ok(())
}

/// For each run of chosen parts, the calls of their own trace before it.
async fn calls_before_parts(
    store: &Neighbours,
    project: &Project,
    group: &Group,
) -> spanledger_store::Result<Vec<(Project, CallRef)>> {
    let mut references = Vec::new();
    for (trace_id, large) in &group.large {
        for part in large.chosen.iter().filter(|part| **part > 0 && !large.chosen.contains(&(**part - 1))) {
            let Some(since) = large.division.start_of_earlier_calls(*part) else { continue };
            let (key, first) = (TraceKey::new(project, *trace_id), large.division.parts()[*part].first);
            references.extend(store.calls_before(&key, since.start, first, SESSION_LOOKBACK).await?);
        }
    }
    Ok(references)
}

/// The calls that bring a family of prompts into their session, as far as this group shows.
fn first_of_each_family(group: &Group) -> Vec<&Call> {
    let mut seen = HashSet::default();
    let mut first = Vec::new();
    for ledger in &group.ledgers {
        let session = (ledger.trace.context.session_id.as_deref()).ok_or(ledger.trace.trace_id);
        for call in &ledger.calls {
            let known_families = seen.len();
            seen.extend(call.family_keys.iter().map(|family| (session, *family)));
            if seen.len() > known_families {
                first.push(call);
            }
        }
    }
    first
}

/// The calls that had no earlier prompt in their own session to be compared with.
pub(super) fn first_calls(group: &Group) -> HashSet<CallRef> {
    let session_of: HashMap<TraceId, &str> = group
        .calls()
        .chain(&group.earlier)
        .filter_map(|call| Some((call.trace_id, call.context.session_id.as_deref()?)))
        .collect();
    let continues_its_session = |call: &Call| {
        call.cache.compared_with.is_some_and(|other| {
            other.trace_id == call.trace_id
                || session_of
                    .get(&other.trace_id)
                    .is_some_and(|session| session_of.get(&call.trace_id) == Some(session))
        })
    };
    group.calls().filter(|call| !continues_its_session(call)).map(Call::reference).collect()
}
