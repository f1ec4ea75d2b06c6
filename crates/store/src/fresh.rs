//! Hands the spans that this server just stored to its own settle loop, which then need not read them back.
//!
//! This only saves work. Whatever is not here, after a restart or on another server, is read from the database.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use spanledger_model::{Project, TraceId};
use tokio::sync::Notify;

use crate::Share;
use crate::changes::{Change, ChangeId};
use crate::{LoadedSpans, Settling};

/// In the weight of changes, where a span with a short prompt weighs one.
const MAX_WEIGHT: u64 = 24_000;
/// Ingest that outruns settling is slowed by up to this, so that the ledger stays close behind and cheap to make.
const BACKPRESSURE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct FreshSpans {
    held: Mutex<Held>,
    taken: Notify,
}

#[derive(Default)]
struct Held {
    /// The projects that this server settles.
    share: Share,
    weight: u64,
    changes: HashMap<ChangeId, (u64, LoadedSpans)>,
}

impl FreshSpans {
    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn wait_for_room(&self) {
        let taken = self.taken.notified();
        if self.held().weight >= MAX_WEIGHT {
            let _ = tokio::time::timeout(BACKPRESSURE_TIMEOUT, taken).await;
        }
    }

    /// The next pass should not wait, or ingest soon will.
    pub fn are_piling_up(&self) -> bool {
        self.held().weight >= MAX_WEIGHT / 2
    }

    /// Before the changes are queued, so that none is settled first and leaves its spans here for good.
    pub fn hold(&self, changes: &[Change], spans: Vec<LoadedSpans>) {
        let mut held = self.held();
        if held.weight >= MAX_WEIGHT {
            return;
        }
        for (change, spans) in changes.iter().zip(spans) {
            if held.share.holds(&change.project) {
                held.weight += change.weight;
                held.changes.insert(change.id, (change.weight, spans));
            }
        }
    }

    /// For spans that were replaced. Whatever came with them is then read from the database.
    pub fn forget(&self, trace_ids: &[TraceId]) {
        let mut held = self.held();
        held.changes
            .retain(|_, (_, loaded)| !loaded.spans.iter().any(|span| trace_ids.contains(&span.trace_id)));
        held.weight = held.changes.values().map(|(weight, _)| weight).sum();
    }

    pub fn take(&self, id: ChangeId) -> Option<LoadedSpans> {
        let mut held = self.held();
        let (weight, spans) = held.changes.remove(&id)?;
        held.weight -= weight;
        Some(spans)
    }
}

impl Settling {
    /// Drops what is held, and from now on holds the spans of these projects.
    pub fn hold_fresh_spans(&self, share: Share) {
        *self.fresh.held() = Held { share, ..Held::default() };
    }

    /// What these changes brought, for each trace of which it is all at hand.
    pub fn take_fresh_spans(&self, changes: &[Change]) -> BTreeMap<Project, LoadedSpans> {
        let mut taken: BTreeMap<Project, Vec<LoadedSpans>> = BTreeMap::new();
        let mut partial: HashMap<&Project, HashSet<TraceId>> = HashMap::default();
        for change in changes {
            match self.fresh.take(change.id) {
                Some(spans) => taken.entry(change.project.clone()).or_default().push(spans),
                None => partial.entry(&change.project).or_default().extend(&change.trace_ids),
            }
        }
        let mut fresh: BTreeMap<Project, LoadedSpans> =
            taken.into_iter().map(|(project, parts)| (project, LoadedSpans::joined(parts))).collect();
        self.fresh.taken.notify_waiters();
        for (project, trace_ids) in partial {
            if let Some(loaded) = fresh.get_mut(project) {
                loaded.spans.retain(|span| !trace_ids.contains(&span.trace_id));
            }
        }
        fresh
    }
}
