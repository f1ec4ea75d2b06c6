//! The bill that some traffic would have had after a change. The simulator is the ledger's.

mod changes;
mod ranking;
mod report;
mod tally;
mod walk;

pub use changes::{Changes, Lifetime, Tier};
pub use ranking::{AgentSavings, Ranking, Saving, rank};
pub use report::{CallBothWays, Fit, Note, Sample, Side, WhatIf};
use spanledger_model::{Filter, FindingKind};
use spanledger_store::Selection;

use self::walk::{Walk, walk};
use crate::replay::Session;
use crate::{Reader, Result};

/// Beyond this, a sample of whole sessions is simulated.
const MAX_CALLS: u64 = 100_000;

pub async fn what_if(reader: &Reader, selection: &Selection, changes: &Changes) -> Result<WhatIf> {
    let plan = Walk {
        scenarios: vec![changes.scenario(&reader.ledger())?],
        max_calls: MAX_CALLS,
        keeps_calls: false,
    };
    Ok(walk(reader, selection, plan).await?.remove(0))
}

/// With each call both ways.
pub async fn what_if_for_session(reader: &Reader, session: &Session, changes: &Changes) -> Result<WhatIf> {
    let selection = Selection {
        project: session.project.clone(),
        from: session.calls.first().map(|call| call.start),
        to: session.calls.last().map(|call| call.start + std::time::Duration::from_nanos(1)),
        filter: Filter::term("session", &session.id).parse()?,
    };
    let plan = Walk {
        scenarios: vec![changes.scenario(&reader.ledger())?],
        max_calls: MAX_CALLS,
        keeps_calls: true,
    };
    Ok(walk(reader, &selection, plan).await?.remove(0))
}

/// `None` where no change that can be simulated answers the finding.
pub fn changes_for_finding(reader: &Reader, kind: FindingKind, subject: &str, fix: &str) -> Option<Changes> {
    reader.ledger().scenario_for_finding(kind, subject, fix).map(Changes::from)
}
