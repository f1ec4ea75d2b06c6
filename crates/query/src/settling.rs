//! What keeps a project's figures from being whole: traces that cannot be settled, and history that is being updated.

use std::time::{Duration, Instant};

use serde::Serialize;
use spanledger_model::{Project, Timestamp, TraceId};
use spanledger_store::{Change, FailureCause, Rework, Share};
use utoipa::ToSchema;

use crate::{Reader, Result};

/// Every list and dashboard asks, and the answer is nearly always that all is well.
const FRESH_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct SettlingReport {
    /// Their spans are stored, but their newest calls and costs are missing from every figure.
    pub set_aside: Vec<SetAsideTrace>,
    /// Null unless a change of prices, rules or dialects is being applied to history.
    pub history: Option<HistoryProgress>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SetAsideTrace {
    pub trace_id: TraceId,
    /// The server's log has the details.
    pub cause: &'static str,
    pub failures: u8,
    pub next_attempt_at: Timestamp,
}

/// In calls to settle again and spans to read again.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct HistoryProgress {
    pub done: u64,
    pub total: u64,
}

/// Of all projects.
pub(crate) struct Snapshot {
    taken_at: Instant,
    failed: Vec<Change>,
    rework: Vec<(Project, Rework)>,
}

pub async fn settling_report(reader: &Reader, project: &Project) -> Result<SettlingReport> {
    let mut cached = reader.settling.lock().await;
    let snapshot = match cached.take().filter(|snapshot| snapshot.taken_at.elapsed() < FRESH_FOR) {
        Some(snapshot) => snapshot,
        None => {
            let (failed, rework) =
                tokio::try_join!(reader.store.changes.failed(Share::ALL), reader.store.history.rework())?;
            Snapshot { taken_at: Instant::now(), failed, rework }
        }
    };
    let Snapshot { failed, rework, .. } = cached.insert(snapshot);
    let progress =
        |rework: &Rework| HistoryProgress { done: rework.done.min(rework.total), total: rework.total };
    Ok(SettlingReport {
        set_aside: failed.iter().filter(|change| change.project == *project).filter_map(set_aside).collect(),
        history: rework.iter().find(|(owner, _)| owner == project).map(|(_, rework)| progress(rework)),
    })
}

fn set_aside(change: &Change) -> Option<SetAsideTrace> {
    let setback = change.setback.filter(|setback| setback.is_set_aside())?;
    let cause = match setback.cause {
        FailureCause::Unreadable => "One of its stored rows cannot be read.",
        FailureCause::TooLarge => "It is too large for the memory or for a limit.",
        FailureCause::Database => "The database fails on it.",
        FailureCause::Panic => "Spanledger fails on it. Please report this as a bug.",
    };
    Some(SetAsideTrace {
        trace_id: *change.trace_ids.first()?,
        cause,
        failures: setback.failures,
        next_attempt_at: setback.retry_at,
    })
}
