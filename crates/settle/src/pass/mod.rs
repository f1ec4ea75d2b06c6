//! One pass: loads changed traces and those that bear on them, runs the ledger, and replaces their rows.
//!
//! Each step asks the database once for all the projects of the pass, so many small projects cost little more than one.

mod divisions;
mod earlier;
mod experiments;
mod expired;
mod group;
mod load;
mod pace;
mod scores;
mod texts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use divisions::Divisions;
pub(crate) use pace::Pace;
use spanledger_cpu::compute;
use spanledger_ledger::{FAMILY_LOOKBACK, Ledger};
use spanledger_model::{Call, Project, TextSource, Timestamp};
use spanledger_store::{LoadedSpans, RelatedTrace, Settlement, Store, TraceKey};

use self::earlier::Sessions;
use self::group::{Group, Groups};
use self::load::Reason;
use self::texts::with_texts;
use crate::backend::Fence;
use crate::task::Task;
use crate::{Result, metrics};

pub(crate) struct Pass<'a> {
    store: &'a Store,
    ledger: &'a Arc<Ledger>,
    divisions: &'a mut Divisions,
    pace: &'a mut Pace,
    /// A large trace had more to do than the pace allowed.
    is_paced: bool,
    /// Of the spans loaded so far.
    weight: u64,
    /// Of the oldest task. What the pass leaves for later takes that place in the queue.
    queued_at: Timestamp,
    has_settled_traces: bool,
    unfinished: Vec<Task>,
}

fn calls_of(groups: &Groups) -> Vec<(&Project, &Call)> {
    groups.iter().flat_map(|(project, group)| group.calls().map(move |call| (project, call))).collect()
}

fn trace_keys(groups: &Groups) -> Vec<TraceKey> {
    groups
        .iter()
        .flat_map(|(project, group)| group.trace_ids().map(|trace_id| TraceKey::new(project, trace_id)))
        .collect()
}

impl<'a> Pass<'a> {
    pub fn new(
        store: &'a Store,
        ledger: &'a Arc<Ledger>,
        divisions: &'a mut Divisions,
        pace: &'a mut Pace,
    ) -> Self {
        Self {
            store,
            ledger,
            divisions,
            pace,
            is_paced: false,
            weight: 0,
            queued_at: Timestamp::MIN,
            has_settled_traces: false,
            unfinished: Vec::new(),
        }
    }

    /// Returns what did not fit.
    pub async fn run(
        mut self,
        tasks: &[Task],
        fresh: BTreeMap<Project, LoadedSpans>,
        fence: &Fence<'_>,
    ) -> Result<Vec<Task>> {
        let began = Instant::now();
        self.queued_at = tasks.iter().map(|task| task.queued_at).min().unwrap_or_default();
        let neighbours = &self.store.neighbours;
        let mut groups = self.load_groups(tasks.to_vec(), Reason::Changed, fresh, &Groups::new()).await?;

        let (calls, loaded) = (calls_of(&groups), trace_keys(&groups));
        let later = async { Ok(neighbours.later_first_calls(&calls, &loaded, FAMILY_LOOKBACK).await?) };
        let (mut sessions, mut followers) = tokio::try_join!(Sessions::of(neighbours, &groups), later)?;
        followers.extend(sessions.followers());
        if !followers.is_empty() {
            let followers = self.tasks_for(followers);
            for (project, more) in
                self.load_groups(followers, Reason::Follows, BTreeMap::new(), &groups).await?
            {
                groups.entry(project).or_default().extend(more);
            }
            sessions = Sessions::of(neighbours, &groups).await?;
        }
        earlier::load_earlier_calls(neighbours, &mut groups, &sessions).await?;
        if self.has_settled_traces {
            expired::load_expired(self.store, &mut groups).await?;
        }

        let ledger = self.ledger.clone();
        let explain = move |group: &mut Group, texts: &dyn TextSource| {
            ledger.explain_keeping(&mut group.ledgers, &group.expired, &group.earlier, texts);
        };
        let groups = with_texts(&self.store.contents, groups, explain).await?;
        let had_other_traces = groups.values().any(|group| !group.whole.is_empty());
        write(groups, fence).await?;
        if self.is_paced {
            self.pace.adjust(began.elapsed(), had_other_traces);
        }
        Ok(self.unfinished)
    }

    /// Loads traces and all that share their calls, up to the split of their prompts. Those in `taken` are left out.
    async fn load_groups(
        &mut self,
        mut tasks: Vec<Task>,
        first_reason: Reason,
        mut fresh: BTreeMap<Project, LoadedSpans>,
        taken: &Groups,
    ) -> Result<Groups> {
        let (mut groups, mut reason) = (Groups::new(), first_reason);
        while !tasks.is_empty() {
            let weight_before = self.weight;
            let mut related = self.load(&mut groups, tasks, reason, std::mem::take(&mut fresh)).await?;
            if reason != first_reason && self.weight == weight_before {
                break;
            }
            groups = compute(move || {
                groups.values_mut().for_each(Group::find_calls);
                groups
            })
            .await?;
            let ledgers: Vec<_> =
                groups.iter().map(|(project, group)| (project, &group.ledgers[..])).collect();
            // Only around the changed traces, or a run of failures would draw in ever more.
            let changed = if reason == Reason::Changed { &ledgers[..] } else { &[] };
            let calls = calls_of(&groups);
            let (duplicates, attempts, same_tools) = tokio::try_join!(
                self.store.neighbours.duplicate_traces(&calls),
                self.store.neighbours.attempt_traces(changed),
                self.store.neighbours.same_tool_traces(changed)
            )?;
            related.extend(duplicates);
            related.extend(
                attempts
                    .into_iter()
                    .chain(same_tools)
                    .filter(|trace| !groups[&trace.key.project].has(trace.key.trace_id)),
            );
            related.retain(|RelatedTrace { key, .. }| {
                let is_whole =
                    groups.get(&key.project).is_some_and(|group| group.whole.contains(&key.trace_id));
                !is_whole && !taken.get(&key.project).is_some_and(|group| group.has(key.trace_id))
            });
            tasks = self.tasks_for(related);
            reason = if reason == first_reason { Reason::SharesCalls } else { Reason::SharesIndirectly };
        }
        let ledger = self.ledger.clone();
        let price_and_split = move |group: &mut Group, texts: &dyn TextSource| {
            ledger.price_calls(&mut group.ledgers);
            ledger.split_prompts(&mut group.ledgers, &group.spans.spans, texts);
        };
        with_texts(&self.store.contents, groups, price_and_split).await
    }

    /// One for each trace.
    fn tasks_for(&self, related: Vec<RelatedTrace>) -> Vec<Task> {
        let mut tasks: BTreeMap<TraceKey, Task> = BTreeMap::new();
        for task in related.into_iter().map(|trace| Task::redo(trace, self.queued_at)) {
            tasks.entry(task.key.clone()).and_modify(|known| known.absorb(&task)).or_insert(task);
        }
        tasks.into_values().collect()
    }
}

async fn write(groups: Groups, fence: &Fence<'_>) -> Result<()> {
    let (mut settlements, mut run_items) = (Vec::new(), Vec::new());
    for (project, group) in groups {
        let first_calls = earlier::first_calls(&group);
        let Group { stored, spans, ledgers, large, .. } = group;
        metrics::LOADED_SPANS.inc_by(spans.spans.len() as u64);
        if spans.spans.iter().any(|span| !span.scores.is_empty()) {
            let is_large = |trace_id| large.contains_key(&trace_id);
            scores::store_reported_scores(&fence.store()?, &project, &ledgers, &spans.spans, is_large)
                .await?;
        }
        run_items.push((project.clone(), experiments::run_items(&spans.spans)));
        let divided =
            large.into_iter().filter_map(|(trace_id, large)| large.into_divided(trace_id)).collect();
        settlements.push(Settlement { project, stored, spans, ledgers, divided, first_calls });
    }
    let (mut projects, mut trace_ids) = (Vec::new(), Vec::new());
    for settlement in &settlements {
        projects.push(settlement.project.clone());
        trace_ids.extend(settlement.ledgers.iter().map(|ledger| ledger.trace.trace_id));
    }
    fence.store()?.settling.write(settlements).await?;
    scores::retarget_langfuse_scores(&fence.store()?, &projects, &trace_ids).await?;
    // After the ledger, so that whoever sees an item finds its cost.
    for (project, items) in run_items.iter().filter(|(_, items)| !items.is_empty()) {
        fence.store()?.run_items.put(project, items).await?;
    }
    Ok(())
}
