use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{Money, SpanId, Timestamp, TraceId};

/// A tenth of a cent, and a dollar.
const MINOR_PER_SESSION: Money = Money(1_000_000);
const MINOR_IN_TOTAL: Money = Money(1_000_000_000);

named_enum! {
    pub enum FindingKind {
        #[default]
        RepeatedToolCall,
        OversizedToolResult,
        UnusedTools,
        UnusedRetrieval,
        CacheMiss,
        RetryStorm,
        ContextNearLimit,
        SecretInContext,
        OutputTruncated,
        Refusal,
        InvalidToolCall,
        ErrorLoop,
    }
}

/// Waste or trouble in one trace. A session's findings of one kind and `instance` are one finding, with the costs
/// added, so that settling a trace never needs the whole session.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Finding {
    #[serde(skip)]
    pub trace_id: TraceId,
    #[serde(skip)]
    pub start: Timestamp,
    pub kind: FindingKind,
    /// What it is about, in words that are the same in every session: a tool, or the cause and place of a miss.
    pub subject: String,
    /// Tells apart findings of one kind within a session.
    pub instance: u64,
    pub message: String,
    pub fix: String,
    pub tool: Option<String>,
    pub agent: Option<String>,
    pub wasted: Option<Money>,
    /// A guess stays out of the avoidable total.
    pub is_guess: bool,
    /// The evidence.
    pub span_ids: Vec<SpanId>,
}

/// The part of a call's avoidable cost that is due to one finding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AvoidableShare {
    pub kind: FindingKind,
    pub subject: String,
    pub cost: Money,
}

impl FindingKind {
    /// What costs are grouped by: `cache_miss:A pause longer than the TTL`.
    pub fn key(self, subject: &str) -> String {
        format!("{self}:{subject}")
    }

    /// Whether it does no harm besides its cost, and that is too little to be worth a reader's time.
    pub fn is_minor(self, wasted: Option<Money>, sessions: u64) -> bool {
        let only_costs_money = matches!(
            self,
            Self::RepeatedToolCall
                | Self::OversizedToolResult
                | Self::UnusedTools
                | Self::UnusedRetrieval
                | Self::CacheMiss
        );
        let limit = (MINOR_PER_SESSION.0.saturating_mul(sessions as i64)).min(MINOR_IN_TOTAL.0);
        only_costs_money && wasted.is_some_and(|wasted| wasted.0 < limit)
    }
}

impl Finding {
    /// Joins the findings of a session's traces, given in order of start. The first of each keeps its words.
    pub fn merge(findings: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        let mut positions = foldhash::HashMap::default();
        for finding in findings {
            let position = *positions.entry((finding.kind, finding.instance)).or_insert(merged.len());
            let Some(first) = merged.get_mut(position) else {
                merged.push(finding);
                continue;
            };
            if let Some(cost) = finding.wasted {
                first.wasted = Some(first.wasted.unwrap_or(Money::ZERO) + cost);
            }
            first.span_ids.extend(finding.span_ids);
        }
        merged
    }
}
