//! Rules as stored, apart from the types that the API sends. A field may be added as an `Option`, but never renamed.
//! Graders are stored as they are written, like filters: their keys are released configuration.

use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, Money, TargetKind, Timestamp};

use super::{Backfill, Rule};
use crate::GraderSpec;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredRule {
    name: String,
    filter: Filter,
    target: TargetKind,
    sample_rate: f64,
    graders: Vec<GraderSpec>,
    daily_budget_usd: Money,
    daily_limit: u64,
    enabled: bool,
}

impl From<Rule> for StoredRule {
    fn from(rule: Rule) -> Self {
        Self {
            name: rule.name,
            filter: rule.filter,
            target: rule.target,
            sample_rate: rule.sample_rate,
            graders: rule.graders,
            daily_budget_usd: rule.daily_budget_usd,
            daily_limit: rule.daily_limit,
            enabled: rule.enabled,
        }
    }
}

impl From<StoredRule> for Rule {
    fn from(stored: StoredRule) -> Self {
        Self {
            name: stored.name,
            filter: stored.filter,
            target: stored.target,
            sample_rate: stored.sample_rate,
            graders: stored.graders,
            daily_budget_usd: stored.daily_budget_usd,
            daily_limit: stored.daily_limit,
            enabled: stored.enabled,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredBackfill {
    from: Option<Timestamp>,
    to: Timestamp,
    requested_at: Timestamp,
}

impl From<Backfill> for StoredBackfill {
    fn from(backfill: Backfill) -> Self {
        Self { from: backfill.from, to: backfill.to, requested_at: backfill.requested_at }
    }
}

impl From<StoredBackfill> for Backfill {
    fn from(stored: StoredBackfill) -> Self {
        Self { from: stored.from, to: stored.to, requested_at: stored.requested_at }
    }
}
