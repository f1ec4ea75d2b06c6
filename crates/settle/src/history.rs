//! Brings history up to date after a change of prices, rules or dialects: a step at a time, between passes, and only
//! what the change touches.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use spanledger_cpu::compute;
use spanledger_ledger::{Ledger, LedgerRules, ModelNames, RulesChange};
use spanledger_model::{Batch, Project, Record, Timestamp};
use spanledger_store::{Change, PriceNames, Resettling, Rework, Share, SpanCursor, Store, TimeRange};

use crate::backend::Fence;
use crate::{Result, metrics};

const SETTINGS: &str = "settings";
const FINGERPRINT: &str = "ledger_fingerprint";
const RULES: &str = "ledger_rules";
const REVISION: &str = "dialects_revision";
const CALLS_PER_STEP: usize = 1500;
/// Another server may store work for our share, after a change of prices there.
const RELOAD_INTERVAL: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Reads spans from their raw form.
pub trait Dialects: Send + Sync {
    fn revision(&self) -> u16;

    /// The records whose spans now read differently. It blocks.
    fn reread(&self, project: Project, records: Vec<Record>) -> Batch;
}

pub(crate) struct HistoryWork {
    dialects: Arc<dyn Dialects>,
    fingerprint: u64,
    /// Of this server's share. Projects take turns.
    queue: VecDeque<(Project, Rework)>,
    paused_until: Instant,
    loaded_at: Instant,
}

impl HistoryWork {
    /// The work is stored before the rules that it brings in, so a crash in between only repeats it.
    pub async fn plan(store: &Store, ledger: &Ledger, dialects: Arc<dyn Dialects>) -> Result<Self> {
        let (documents, revision) = (&store.documents, dialects.revision());
        let fingerprint = ledger.fingerprint().wrapping_add(revision.into());
        let stored_fingerprint: Option<u64> = documents.get(SETTINGS, None, FINGERPRINT).await?;
        let stored_revision: Option<u16> = documents.get(SETTINGS, None, REVISION).await?;
        let unfinished = store.history.rework().await?;
        let (has_new_rules, has_new_dialects) =
            (stored_fingerprint != Some(ledger.fingerprint()), stored_revision != Some(revision));

        if has_new_rules
            || has_new_dialects
            || unfinished.iter().any(|(_, rework)| rework.fingerprint != fingerprint)
        {
            let mut wanted: BTreeMap<Project, Rework> = BTreeMap::new();
            // Rules of an unknown layout count as different in every way.
            let earlier = documents.get::<LedgerRules>(SETTINGS, None, RULES).await.ok().flatten();
            let change = earlier.and_then(|earlier| ledger.change_since(earlier));
            for names in store.history.price_names().await? {
                let is_pending = |(project, rework): &(Project, Rework)| {
                    *project == names.project
                        && rework.resettling.as_ref().is_some_and(|pending| {
                            pending.only.as_ref().is_none_or(|keys| keys.contains(&names.key))
                        })
                };
                if (has_new_rules && is_touched(change.as_ref(), &names)) || unfinished.iter().any(is_pending)
                {
                    let rework = wanted.entry(names.project).or_default();
                    rework.total += names.calls;
                    let only = &mut rework.resettling.get_or_insert_default().only;
                    if !has_new_rules || change.is_some() {
                        only.get_or_insert_with(BTreeSet::new).insert(names.key);
                    }
                }
            }
            if has_new_dialects || unfinished.iter().any(|(_, rework)| rework.rereading.is_some()) {
                for (project, spans) in store.history.stale_spans(revision).await? {
                    let rework = wanted.entry(project).or_default();
                    (rework.rereading, rework.total) = (Some(SpanCursor::default()), rework.total + spans);
                }
            }
            let requested_at = Timestamp::now();
            for rework in wanted.values_mut() {
                (rework.fingerprint, rework.requested_at) = (fingerprint, requested_at);
            }
            if !wanted.is_empty() {
                tracing::info!(
                    projects = wanted.len(),
                    "prices, rules or dialects have changed; history is being updated"
                );
            }
            store.history.save(&Vec::from_iter(&wanted)).await?;
            for (project, replaced) in
                unfinished.iter().filter(|(_, rework)| rework.fingerprint != fingerprint)
            {
                store.history.remove(project, replaced).await?;
            }
            documents.put(SETTINGS, None, FINGERPRINT, &ledger.fingerprint()).await?;
            documents.put(SETTINGS, None, RULES, ledger.rules()).await?;
            documents.put(SETTINGS, None, REVISION, &revision).await?;
        }
        Ok(Self {
            dialects,
            fingerprint,
            queue: VecDeque::new(),
            paused_until: Instant::now(),
            loaded_at: Instant::now(),
        })
    }

    pub async fn reload(&mut self, store: &Store, share: Share) -> Result<()> {
        self.queue = store.history.rework().await?.into();
        self.queue.retain(|(project, rework)| share.holds(project) && rework.fingerprint == self.fingerprint);
        self.loaded_at = Instant::now();
        Ok(())
    }

    pub fn is_due_for_reload(&self) -> bool {
        self.queue.is_empty() && self.loaded_at.elapsed() > RELOAD_INTERVAL
    }

    /// Returns whether there was anything to do. A failure here must not hold up new traffic, so it only pauses this.
    pub async fn advance(&mut self, store: &Store, fence: &Fence<'_>) -> Result<bool> {
        let Some((project, rework)) =
            self.queue.front().filter(|_| self.paused_until <= Instant::now()).cloned()
        else {
            return Ok(false);
        };
        self.queue.rotate_left(1);
        match self.step(store, fence, &project, rework).await {
            Ok(next) => {
                self.queue.pop_back();
                self.queue.extend(next.map(|next| (project, next)));
            }
            Err(error) if error.is_lease_lost() => return Err(error),
            Err(error) => {
                metrics::count_failure("history", &error);
                tracing::warn!(%project, %error, "updating history failed; trying again");
                self.paused_until = Instant::now() + PAUSE_AFTER_FAILURE;
            }
        }
        Ok(true)
    }

    /// Returns what is left.
    async fn step(
        &self,
        store: &Store,
        fence: &Fence<'_>,
        project: &Project,
        mut rework: Rework,
    ) -> Result<Option<Rework>> {
        if let Some(resettling) = rework.resettling.take() {
            let calls = store.history.next_calls(project, &resettling, CALLS_PER_STEP).await?;
            if let Some(starts) = TimeRange::around(calls.iter().map(|(start, _)| *start)) {
                let trace_ids =
                    Vec::from_iter(BTreeSet::from_iter(calls.iter().map(|(_, trace_id)| *trace_id)));
                let change = Change::new(project.clone(), trace_ids, starts, calls.len() as u64).in_backlog();
                store.changes.add(&[Change { redo_before: rework.requested_at, ..change }]).await?;
                rework.resettling = Some(Resettling { after: calls.last().copied(), ..resettling });
            }
            rework.done += calls.len() as u64;
        } else if let Some(cursor) = rework.rereading {
            let stale = store.spans.stale(project, self.dialects.revision(), cursor).await?;
            let (dialects, owner) = (self.dialects.clone(), project.clone());
            let batch = compute(move || dialects.reread(owner, stale.records)).await?;
            let changed = batch.records.len() as u64;
            fence.store()?.ingest.rewrite(batch).await?;
            metrics::REREAD_SPANS.inc_by(changed);
            (rework.rereading, rework.done) = (stale.next, rework.done + stale.passed);
        }
        if rework.resettling.is_none() && rework.rereading.is_none() {
            store.history.remove(project, &rework).await?;
            return Ok(None);
        }
        store.history.save(&[(project, &rework)]).await?;
        Ok(Some(rework))
    }
}

fn is_touched(change: Option<&RulesChange>, names: &PriceNames) -> bool {
    let (provider, model) = (names.provider.as_deref(), names.model.as_deref());
    match change {
        None => true,
        Some(change) if names.is_complete => {
            let (request_model, endpoint) = (names.request_model.as_deref(), names.endpoint.as_deref());
            change.touches(ModelNames { provider, endpoint, model, request_model })
        }
        Some(change) => model.is_some() && change.may_touch(provider, model),
    }
}
