//! One pass over the changed traces of one project.
//!
//! A call's cache diagnosis depends on the calls before it. So a pass reads a bounded number of earlier calls, and
//! settles again a bounded number of later traces, of which there are none when spans arrive in order.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use spanledger_ledger::{FAMILY_LOOKBACK, SESSION_LOOKBACK};
use spanledger_model::{Call, CallRef, Project, TraceId};
use spanledger_store::{Result, SessionTrace, Settlement, TimeRange};

use super::Settler;
use super::group::{Arrivals, TraceGroup};

impl Settler {
    pub(super) async fn settle(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        arrivals: Arrivals,
    ) -> Result<()> {
        let mut group =
            self.load_group(project, trace_ids.to_vec(), Some(arrivals), &HashSet::default()).await?;
        let mut sessions = Sessions::of(&group);
        let calls: Vec<&Call> = group.calls().collect();
        let (mut neighbours, mut followers) = tokio::try_join!(
            self.store.neighbours.session_traces_near(project, &sessions.0, SESSION_LOOKBACK),
            self.store.neighbours.later_first_calls(project, &calls),
        )?;
        followers.extend(sessions.followers(&neighbours));
        followers.retain(|trace_id| !group.trace_ids.contains(trace_id));
        if !followers.is_empty() {
            group.extend(
                self.load_group(project, followers.into_iter().collect(), None, &group.trace_ids).await?,
            );
            sessions = Sessions::of(&group);
            neighbours =
                self.store.neighbours.session_traces_near(project, &sessions.0, SESSION_LOOKBACK).await?;
        }
        neighbours.retain(|trace| !group.trace_ids.contains(&trace.trace_id));

        let earlier =
            Arc::new(self.earlier_calls(project, &group, &sessions.predecessors(neighbours)).await?);
        let (ledger, known) = (self.ledger.clone(), earlier.clone());
        let explain = self.with_texts(project, group, move |group, texts| {
            ledger.explain(&mut group.ledgers, &known, texts);
        });
        let group = explain.await?;
        let first_calls = first_calls(&group, &earlier);
        let TraceGroup { stored, spans, ledgers, .. } = group;
        spanledger_evals::store_reported_scores(&self.store, project, &ledgers, &spans.spans).await?;
        self.store
            .settling
            .write_settlement(Settlement { project: project.clone(), stored, spans, ledgers, first_calls })
            .await
    }

    async fn earlier_calls(
        &self,
        project: &Project,
        group: &TraceGroup,
        predecessors: &[SessionTrace],
    ) -> Result<Vec<Call>> {
        let of_other_sessions = async {
            let in_group: Vec<TraceId> = group.trace_ids.iter().copied().collect();
            let latest = self
                .store
                .neighbours
                .latest_of_families(project, &first_of_each_family(group), &in_group, FAMILY_LOOKBACK)
                .await?;
            self.store.ledgers.calls(project, &latest).await
        };
        let (mut calls, others) = tokio::try_join!(
            self.store.neighbours.last_calls(project, predecessors, SESSION_LOOKBACK),
            of_other_sessions
        )?;
        calls.extend(others);
        calls.sort_by_key(Call::reference);
        calls.dedup_by_key(|call| call.reference());
        Ok(calls)
    }
}

/// For each session, when its traces with calls in the group began.
struct Sessions(HashMap<String, TimeRange>);

impl Sessions {
    fn of(group: &TraceGroup) -> Self {
        let mut ranges: HashMap<String, TimeRange> = HashMap::default();
        for ledger in group.ledgers.iter().filter(|ledger| !ledger.calls.is_empty()) {
            let Some(session_id) = &ledger.trace.context.session_id else { continue };
            let start = TimeRange::at(ledger.trace.start);
            ranges.entry(session_id.clone()).and_modify(|range| *range = range.union(start)).or_insert(start);
        }
        Self(ranges)
    }

    fn followers(&self, neighbours: &[SessionTrace]) -> Vec<TraceId> {
        let later = neighbours
            .iter()
            .filter(|trace| self.0.get(&trace.session_id).is_some_and(|range| trace.end > range.first));
        within_window(later).iter().map(|trace| trace.trace_id).collect()
    }

    fn predecessors(&self, neighbours: Vec<SessionTrace>) -> Vec<SessionTrace> {
        let is_earlier = |trace: &&SessionTrace| {
            self.0.get(&trace.session_id).is_some_and(|range| trace.start <= range.last)
        };
        within_window(neighbours.iter().rev().filter(is_earlier)).into_iter().cloned().collect()
    }
}

/// Takes each session's traces until they hold a window's worth of calls.
fn within_window<'a>(traces: impl Iterator<Item = &'a SessionTrace>) -> Vec<&'a SessionTrace> {
    let mut calls_by_session: HashMap<&str, u64> = HashMap::default();
    let mut selected = Vec::new();
    for trace in traces {
        let calls_so_far = calls_by_session.entry(&trace.session_id).or_default();
        if *calls_so_far < SESSION_LOOKBACK as u64 {
            selected.push(trace);
        }
        *calls_so_far += trace.calls;
    }
    selected
}

/// The calls that bring a family of prompts into their session, as far as this group shows.
fn first_of_each_family(group: &TraceGroup) -> Vec<&Call> {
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

fn first_calls(group: &TraceGroup, earlier: &[Call]) -> HashSet<CallRef> {
    let session_of: HashMap<TraceId, &str> = group
        .calls()
        .chain(earlier)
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
