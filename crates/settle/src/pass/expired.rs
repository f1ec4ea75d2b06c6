//! Finds the ledgers whose texts retention has removed, so that what was derived from those can stay.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use spanledger_model::{Call, ContentHash, Position, Project, Timestamp, TraceId, TraceLedger};
use spanledger_store::{Store, TimeRange};

use super::group::{Group, Groups};
use crate::Result;

/// Content is kept for at least this long.
const MIN_RETENTION: Duration = Duration::from_secs(86_400);

/// Sets each group's `expired`.
pub(super) async fn load_expired(store: &Store, groups: &mut Groups) -> Result<()> {
    let oldest = |group: &Group| {
        let own = group.ledgers.iter().map(|ledger| ledger.trace.start);
        own.chain(group.earlier.iter().map(|call| call.start)).min().unwrap_or(Timestamp::MAX)
    };
    if groups.values().all(|group| oldest(group) > Timestamp::now() - MIN_RETENTION) {
        return Ok(());
    }
    for (project, cutoff) in store.removal.content_cutoffs().await? {
        if let Some(group) = groups.get_mut(&project).filter(|group| oldest(group) < cutoff) {
            group.expired = stored_forms(store, &project, group, cutoff).await?;
        }
    }
    Ok(())
}

fn texts_of(call: &Call) -> impl Iterator<Item = ContentHash> {
    call.prompt.iter().chain(&call.reply).filter(|block| block.text.bytes > 0).map(|block| block.text.hash)
}

async fn stored_forms(
    store: &Store,
    project: &Project,
    group: &Group,
    cutoff: Timestamp,
) -> Result<HashMap<usize, TraceLedger>> {
    let Some(starts) =
        TimeRange::around(group.ledgers.iter().flat_map(|ledger| [ledger.trace.start, ledger.trace.end]))
    else {
        return Ok(HashMap::default());
    };
    let trace_ids: Vec<TraceId> = group.trace_ids().collect();
    let (calls, findings) = store.ledgers.calls_and_findings(project, &trace_ids, starts).await?;
    let mut by_trace: HashMap<TraceId, TraceLedger> = HashMap::default();
    for call in calls {
        by_trace.entry(call.trace_id).or_default().calls.push(call);
    }
    for finding in findings {
        by_trace.entry(finding.trace_id).or_default().findings.push(finding);
    }
    let texts_of_ledger = |ledger: &TraceLedger| -> Vec<ContentHash> {
        let of_tools = ledger
            .events
            .iter()
            .flat_map(|event| [event.input, event.output])
            .flatten()
            .filter(|text| text.bytes > 0);
        ledger.calls.iter().flat_map(texts_of).chain(of_tools.map(|text| text.hash)).collect()
    };
    let old = group.ledgers.iter().filter(|ledger| ledger.trace.start < cutoff);
    let present: HashSet<ContentHash> =
        store.contents.present(project, &old.flat_map(texts_of_ledger).collect()).await?;

    let mut expired = HashMap::default();
    for (index, ledger) in group.ledgers.iter().enumerate() {
        let Some(of_trace) = by_trace.get(&ledger.trace.trace_id) else { continue };
        let calls: Vec<Call> =
            of_trace.calls.iter().filter(|call| ledger.holds(call.position())).cloned().collect();
        let has_lost_texts =
            ledger.trace.start < cutoff && texts_of_ledger(ledger).iter().any(|hash| !present.contains(hash));
        let was_compared_with_lost = calls
            .iter()
            .filter_map(|call| call.cache.compared_with)
            .any(|earlier| earlier.start < cutoff && ledger.trace.start >= cutoff);
        if has_lost_texts || was_compared_with_lost {
            let is_own = |start, span_id: Option<_>| {
                ledger.holds(Position { start, span_id: span_id.unwrap_or_default() })
            };
            let findings = of_trace
                .findings
                .iter()
                .filter(|finding| is_own(finding.start, finding.span_ids.last().copied()));
            expired.insert(
                index,
                TraceLedger { calls, findings: findings.cloned().collect(), ..TraceLedger::default() },
            );
        }
    }
    Ok(expired)
}
