use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{CallRef, Money, SegmentKind};

named_enum! {
    /// Why a call did or did not read from the prompt cache. If several values apply, the first one listed is used.
    pub enum CacheOutcome {
        Hit,
        BelowMinimum,
        NotRequested,
        ModelChanged,
        Expired,
        PrefixChanged,
        Cold,
        #[default]
        Unknown,
    }
}

named_enum! {
    /// What changed the prompt's prefix and caused a cache miss.
    pub enum Culprit {
        Timestamp,
        Identifier,
        ToolsReordered,
        ToolsChanged,
        HistoryEdited,
        HistoryDropped,
        ToolResultsCleared,
        Compaction,
        #[default]
        TextChanged,
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheDiagnosis {
    pub outcome: CacheOutcome,
    /// The earlier call whose prompt this one could have reused.
    pub compared_with: Option<CallRef>,
    pub lost_tokens: Option<u64>,
    pub lost: Option<Money>,
    /// The first of the lost tokens, which stand before the change and so are not explained by it.
    pub unexplained_tokens: Option<u64>,
    pub change: Option<PrefixChange>,
    /// What happened, in a sentence. `None` where the outcome says it all.
    pub explanation: Option<String>,
}

/// The first place where a prompt differs from the one that it could have reused.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrefixChange {
    pub segment: SegmentKind,
    pub label: Option<String>,
    pub culprit: Culprit,
    /// An index into this call's prompt.
    pub block: u32,
    /// Within the block's text, counted from zero.
    pub character: Option<u32>,
    /// Short excerpts around the change.
    pub before: Option<String>,
    pub after: Option<String>,
}
