use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{
    Block, BlockKind, CacheDiagnosis, Context, Excerpt, ModelFacts, Money, Position, Role, Segment,
    SegmentPart, SpanId, TextRef, Timestamp, TraceId, Usage, is_default,
};

named_enum! {
    pub enum CostSource {
        #[default]
        PriceList,
        /// A price from the configuration file.
        Configured,
        /// The cost that the emitter reported. It is used when the emitter is the biller, when its token counts are
        /// partial, and when the model has no known price.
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
        StreamInterrupted,
        ContentNotRead,
        UsageNotRead,
        PriceUncertain,
        CostDiffers,
        /// It applies to a trace, since there is no call to carry it.
        UnreadModelCall,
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
    /// Where the cost came from, in a sentence.
    pub price_basis: Option<String>,
    /// Why the cost may be wrong, a sentence for each reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub price_doubts: Vec<String>,
    /// What the usage costs at our prices, where the emitter's figure was used instead.
    pub computed_cost: Option<Money>,
    /// The keys that may hold the usage or the messages that are missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread_keys: Vec<String>,
    /// See [`Call::question`]. `None` is the whole of the user's last text.
    pub question_part: Option<SegmentPart>,
    /// The other blocks of the question's message that hold nothing of the user's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub injected_blocks: Vec<u32>,
    /// The part of the cost that is no segment's: output tokens and fees.
    pub output_cost: Option<Money>,
    /// Hashes of what calls from one prompt template share, such as the masked system prompt and the set of tools.
    /// Calls of other sessions that have one of these are candidates for the cache diagnosis.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub family_keys: Vec<u64>,
    /// The system blocks that hold a clock or an id, each by its index and with the hash of its text without them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub masked_blocks: Vec<(u32, u64)>,
    pub cache: CacheDiagnosis,
    /// What certain findings show to be waste, with no token counted twice.
    #[serde(skip_serializing_if = "is_default")]
    pub avoidable: Money,
    /// They add up to `avoidable`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avoidable_shares: Vec<crate::AvoidableShare>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
}

impl Call {
    /// How far back a prompt is looked for in other sessions. Hardly any provider keeps one for longer.
    pub const FAMILY_HORIZON: Duration = Duration::from_secs(24 * 3600);

    /// How far apart the clocks of two reporters of one call may be.
    pub const MAX_CLOCK_SKEW: Duration = Duration::from_secs(15 * 60);

    pub fn duration(&self) -> Duration {
        self.end.since(self.start)
    }

    pub fn lacks_input_count(&self) -> bool {
        self.usage.input_tokens.is_none() || self.notices.contains(&Notice::InputUsageMissing)
    }

    pub fn lacks_output_count(&self) -> bool {
        self.usage.output_tokens.is_none() && !self.is_embedding
    }

    /// Whether its cost is that of its input or its output alone.
    pub fn is_priced_in_part(&self) -> bool {
        let is_computed = self.cost.is_some() && self.cost_source != Some(CostSource::Reported);
        is_computed && self.usage.is_known() && (self.lacks_input_count() || self.lacks_output_count())
    }

    pub fn known_duration(&self) -> Option<Duration> {
        (!self.facts.is_untimed).then(|| self.duration())
    }

    /// Where in the prompt the user's question stands, without what was retrieved or injected around it.
    pub fn question(&self) -> Option<SegmentPart> {
        let is_said = |block: &Block| block.is_from_user() && block.kind == BlockKind::Text;
        let last = || Some(SegmentPart { block: self.prompt.iter().rposition(is_said)? as u32, bytes: None });
        self.question_part.filter(|part| (part.block as usize) < self.prompt.len()).or_else(last)
    }

    pub fn question_text(&self) -> Option<Excerpt> {
        self.question().map(|part| Excerpt { text: self.prompt[part.block as usize].text, bytes: part.bytes })
    }

    /// The last text of the reply.
    pub fn answer(&self) -> Option<TextRef> {
        let is_said = |block: &&Block| {
            block.role == Role::Assistant && block.kind == BlockKind::Text && block.text.bytes > 0
        };
        self.reply.iter().rfind(is_said).map(|block| block.text)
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
