use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{
    Block, CacheDiagnosis, Context, ModelFacts, Money, Position, Segment, SpanId, Timestamp, TraceId, Usage,
    is_default,
};

named_enum! {
    pub enum CostSource {
        #[default]
        PriceList,
        /// A price from the configuration file.
        Configured,
        /// The cost that the instrumentation reported. It is used when the model has no known price.
        Reported,
    }
}

named_enum! {
    /// A gap or a quirk in a call's telemetry that limits what can be reported about it.
    pub enum Notice {
        #[default]
        ContentNotCaptured,
        ContentCut,
        AttributesDropped,
        UsageMissing,
        StreamUsageMissing,
        InputUsageMissing,
        CacheUsageMissing,
        CacheLifetimeAssumed,
        UnexplainedTokens,
        ReportedTwice,
        ContextChangedByProvider,
        Unpriced,
    }
}

/// One billed request to a provider, whatever number of spans describe it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    // The skipped fields are stored in columns of their own.
    #[serde(skip)]
    pub trace_id: TraceId,
    /// Its earliest span, which lies in `trace_id`.
    #[serde(skip)]
    pub id: SpanId,
    #[serde(skip)]
    pub start: Timestamp,
    #[serde(skip)]
    pub end: Timestamp,
    /// The short attributes of its spans, their ancestors and their resource. The nearest span wins.
    #[serde(skip)]
    pub attributes: Vec<(String, String)>,
    #[serde(skip)]
    pub prompt: Vec<Block>,
    #[serde(skip)]
    pub segments: Vec<Segment>,

    /// All the spans that describe it, those in other traces too.
    pub span_ids: Vec<SpanId>,
    /// The distinct instrumentation scopes of those spans, sorted.
    pub scopes: Vec<String>,
    /// The nearest agent span above it.
    pub agent_span_id: Option<SpanId>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_embedding: bool,
    /// With the gaps filled from its ancestors and its trace.
    pub context: Context,
    pub provider: Option<String>,
    /// The response's model, else the request's.
    pub model: Option<String>,
    pub usage: Usage,
    /// What its spans say, merged. The fields above are the verdict on them.
    pub facts: ModelFacts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reply: Vec<Block>,
    /// It was billed, but ended in an error.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    /// `None` when unpriced.
    pub cost: Option<Money>,
    pub cost_source: Option<CostSource>,
    /// The part of the cost that is no segment's: output tokens and fees.
    pub output_cost: Option<Money>,
    /// Hashes of what calls from one prompt template share, such as the masked system prompt and the set of tools.
    /// Calls of other sessions that have one of these are candidates for the cache diagnosis.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub family_keys: Vec<u64>,
    pub cache: CacheDiagnosis,
    /// What certain findings show to be waste, with no token counted twice.
    #[serde(skip_serializing_if = "is_default")]
    pub avoidable: Money,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
}

impl Call {
    /// How far back a prompt is looked for in other sessions. Hardly any provider keeps one for longer.
    pub const FAMILY_HORIZON: Duration = Duration::from_secs(24 * 3600);

    pub fn duration(&self) -> Duration {
        self.end.since(self.start)
    }

    pub fn position(&self) -> Position {
        Position { start: self.start, span_id: self.id }
    }

    pub fn reference(&self) -> CallRef {
        CallRef { start: self.start, trace_id: self.trace_id, id: self.id }
    }
}

/// Identifies a call. References sort by start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallRef {
    pub start: Timestamp,
    pub trace_id: TraceId,
    pub id: SpanId,
}
