//! Takes changes from the queue, and decides what becomes of them when a pass fails or the lease ends.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use spanledger_model::Timestamp;
use spanledger_store::{Change, ChangeId, Setback, StoreError, Tenure, TraceKey};

use crate::task::Task;
use crate::{Result, SettleError, metrics};

/// A span with a short prompt weighs one.
pub(crate) const WEIGHT_PER_PASS: u64 = 16_000;
/// Enough to find one bad trace among a pass's worth. After that, a batch that fails is put off whole.
const MAX_FAILED_PASSES_PER_ROUND: usize = 24;
/// Each takes a pass of its own.
const SET_ASIDE_RETRIES_PER_ROUND: usize = 2;
const MAX_BACKOFF: Duration = Duration::from_secs(600);

/// All that the worker needs of the database and the ledger.
pub(crate) trait Backend {
    fn now(&self) -> Timestamp;
    fn tenure(&self) -> Option<Tenure>;
    fn still_holds(&self, tenure: Tenure) -> bool;
    /// Forgets what it knew, and returns the share's changes that have failed.
    async fn take_over(&mut self, tenure: Tenure) -> Result<Vec<Change>>;
    async fn waiting(&mut self, tenure: Tenure) -> Result<Vec<Change>>;
    /// Returns what is left to do.
    async fn settle(&mut self, tenure: Tenure, tasks: &[Task]) -> Result<Vec<Task>>;
    async fn add(&mut self, changes: &[Change]) -> Result<()>;
    async fn finish(&mut self, ids: &[ChangeId]) -> Result<()>;
    /// Queues a little more of history. Returns whether there was any.
    async fn advance_history(&mut self, tenure: Tenure) -> Result<bool>;
}

#[derive(Debug, Default)]
pub(crate) struct Round {
    pub had_work: bool,
    /// The next round need not wait for new changes.
    pub has_more: bool,
}

pub(crate) struct Worker<B> {
    backend: B,
    tenure: Option<Tenure>,
    /// The queue's changes that have failed. Only the server that holds a project writes them.
    failed: HashMap<TraceKey, Change>,
    /// Traces that this server may have written after its lease ended.
    repairs: Vec<Change>,
    has_started: bool,
}

impl<B: Backend> Worker<B> {
    pub fn new(backend: B) -> Self {
        Self { backend, tenure: None, failed: HashMap::default(), repairs: Vec::new(), has_started: false }
    }

    /// The next round takes over afresh.
    pub fn replace_backend(&mut self, backend: B) {
        (self.backend, self.tenure) = (backend, None);
    }

    pub fn time_to_next_retry(&self) -> Duration {
        let next =
            self.failed.values().filter_map(|change| change.setback).map(|setback| setback.retry_at).min();
        next.filter(|_| self.tenure.is_some()).map_or(Duration::MAX, |next| next.since(self.backend.now()))
    }

    pub async fn round(&mut self) -> Result<Round> {
        let outcome = self.try_round().await;
        if outcome.is_err() {
            // Some of the round's writes to the queue may have landed.
            self.tenure = None;
        }
        outcome
    }

    async fn try_round(&mut self) -> Result<Round> {
        self.backend.add(&self.repairs).await?;
        self.repairs.clear();
        let Some(tenure) = self.backend.tenure() else {
            self.tenure = None;
            return Ok(Round::default());
        };
        if self.tenure != Some(tenure) {
            self.take_over(tenure).await?;
        }
        let mut changes = self.backend.waiting(tenure).await?;
        let is_full = changes.iter().map(|change| change.weight).sum::<u64>() >= WEIGHT_PER_PASS;
        changes.extend(self.failed_to_take(&changes));
        let mut left = Vec::new();
        let batches = self.batches(Task::of(&changes), &mut left);
        self.settle_all(tenure, batches, &mut left).await?;

        let is_unfinished = left.iter().any(|task| task.setback.is_none());
        let has_backlog = left.iter().any(|task| task.setback.is_none() && task.is_backlog());
        let left: Vec<Change> = left.into_iter().map(Task::into_change).collect();
        self.backend.add(&left).await?;
        self.backend.finish(&changes.iter().map(|change| change.id).collect::<Vec<_>>()).await?;
        self.remember_failed(left);
        let has_history = !is_full && !has_backlog && self.backend.advance_history(tenure).await?;
        Ok(Round { had_work: !changes.is_empty(), has_more: is_full || is_unfinished || has_history })
    }

    async fn take_over(&mut self, tenure: Tenure) -> Result<()> {
        let mut failed = self.backend.take_over(tenure).await?;
        if !self.has_started {
            // A new version or configuration may have removed the cause.
            for setback in failed.iter_mut().filter_map(|change| change.setback.as_mut()) {
                setback.retry_at = Timestamp::MIN;
            }
        }
        // A round that was cut short may have left two changes for one trace.
        let tasks = Task::of(&failed);
        if tasks.len() < failed.len() {
            let merged: Vec<Change> = tasks.into_iter().map(Task::into_change).collect();
            self.backend.add(&merged).await?;
            self.backend.finish(&failed.iter().map(|change| change.id).collect::<Vec<_>>()).await?;
            failed = merged;
        }
        self.failed.clear();
        self.remember_failed(failed);
        (self.tenure, self.has_started) = (Some(tenure), true);
        Ok(())
    }

    fn remember_failed(&mut self, changes: Vec<Change>) {
        for change in changes.into_iter().filter(|change| change.setback.is_some()) {
            self.failed.insert(TraceKey::new(&change.project, change.trace_ids[0]), change);
        }
    }

    /// The failed changes that are due, and those of traces that have changed again.
    fn failed_to_take(&mut self, waiting: &[Change]) -> Vec<Change> {
        if self.failed.is_empty() {
            return Vec::new();
        }
        let now = self.backend.now();
        let setbacks = self.failed.iter().filter_map(|(key, change)| Some((key, change.setback?)));
        let (mut set_aside, recent): (Vec<_>, Vec<_>) = setbacks
            .filter(|(_, setback)| setback.retry_at <= now)
            .partition(|(_, setback)| setback.is_set_aside());
        set_aside.sort_by_key(|(_, setback)| setback.retry_at);
        set_aside.truncate(SET_ASIDE_RETRIES_PER_ROUND);
        let mut keys: HashSet<TraceKey> =
            recent.into_iter().chain(set_aside).map(|(key, _)| key.clone()).collect();
        let mut redone = HashSet::default();
        for change in waiting {
            let traces = || change.trace_ids.iter().map(|trace_id| TraceKey::new(&change.project, *trace_id));
            keys.extend(traces());
            if change.redo_before > Timestamp::MIN {
                redone.extend(traces());
            }
        }
        let mut taken = Vec::new();
        for key in keys {
            let Some(mut change) = self.failed.remove(&key) else { continue };
            // An erasure must not wait for the next retry.
            if let Some(setback) = change.setback.as_mut().filter(|_| redone.contains(&key)) {
                setback.retry_at = Timestamp::MIN;
            }
            taken.push(change);
        }
        taken
    }

    /// Traces that have failed go apart from the others, and after them. Those that are not due go to `left`.
    fn batches(&self, tasks: Vec<Task>, left: &mut Vec<Task>) -> VecDeque<Vec<Task>> {
        let (mut sound, mut suspect, mut alone) = (Vec::new(), Vec::new(), Vec::new());
        let now = self.backend.now();
        for task in tasks {
            match task.setback {
                None => sound.push(task),
                Some(setback) if setback.retry_at > now => left.push(task),
                Some(setback) if setback.is_set_aside() => alone.push(vec![task]),
                Some(_) => suspect.push(task),
            }
        }
        [sound, suspect].into_iter().chain(alone).filter(|batch| !batch.is_empty()).collect()
    }

    /// A batch that fails is halved until the bad trace is alone.
    async fn settle_all(
        &mut self,
        tenure: Tenure,
        mut batches: VecDeque<Vec<Task>>,
        left: &mut Vec<Task>,
    ) -> Result<()> {
        let mut failed_passes = 0;
        while let Some(mut batch) = batches.pop_front() {
            let outcome = self.backend.settle(tenure, &batch).await;
            if !self.backend.still_holds(tenure) {
                self.note_repairs(batch);
                return Err(StoreError::LeaseLost.into());
            }
            let error = match outcome {
                Ok(unfinished) => {
                    left.extend(unfinished.into_iter().map(|task| Task { setback: None, ..task }));
                    continue;
                }
                Err(error) if error.is_lease_lost() => return Err(error),
                Err(error) => error,
            };
            metrics::count_failure("pass", &error);
            // While the database takes no writes, no trace is to blame. This marks a change that never was.
            self.backend.finish(&[ChangeId::new(Timestamp::MIN)]).await?;
            failed_passes += 1;
            if batch.len() > 1 && failed_passes < MAX_FAILED_PASSES_PER_ROUND {
                batch.sort_by(|left, right| left.key.project.cmp(&right.key.project));
                let second = batch.split_off(batch.len() / 2);
                batches.extend([batch, second]);
            } else {
                left.extend(self.put_off(batch, &error));
            }
        }
        Ok(())
    }

    /// The fence refuses late writes, except one that was checked just before the database itself froze.
    fn note_repairs(&mut self, tasks: Vec<Task>) {
        let now = self.backend.now();
        self.repairs.extend(
            tasks.into_iter().map(|task| Task { redo_before: now, setback: None, ..task }.into_change()),
        );
    }

    fn put_off(&self, mut tasks: Vec<Task>, error: &SettleError) -> Vec<Task> {
        let is_alone = tasks.len() == 1;
        for task in &mut tasks {
            let failures = task.setback.map_or(0, |setback| setback.failures).saturating_add(1);
            let pause = Duration::from_secs(4_u64.saturating_pow(u32::from(failures) - 1)).min(MAX_BACKOFF);
            let setback = Setback { failures, retry_at: self.backend.now() + pause, cause: error.cause() };
            if is_alone && setback.is_set_aside() {
                let TraceKey { project, trace_id } = &task.key;
                tracing::error!(%project, %trace_id, %error, failures, "this trace cannot be settled, and is set aside");
            }
            task.setback = Some(setback);
        }
        tasks
    }
}
