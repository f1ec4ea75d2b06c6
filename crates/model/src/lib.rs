//! The vocabulary that every other crate shares. No I/O.
//!
//! [`Span`], [`Call`], [`Event`], [`Finding`] and [`Trace`] are stored as MessagePack with their field names. A field may be
//! added with a default. An unknown field is an error, so one that is renamed needs `#[serde(alias)]`.

mod batch;
mod cache;
mod call;
mod content;
mod dataset;
mod event;
pub mod filter;
mod finding;
mod ids;
mod library;
pub mod long_numbers;
mod maybe_boxed;
mod media;
mod money;
mod names;
mod outline;
mod phrase;
mod raw;
mod score;
mod search_text;
mod segment;
mod span;
mod template;
mod time;
mod trace;
mod usage;
mod zone;

pub use batch::{Batch, Record, TextSet};
pub use cache::{CacheDiagnosis, CacheOutcome, Culprit, PrefixChange};
pub use call::{Call, CallRef, CostSource, Notice};
pub use content::{Block, BlockKind, ContentHash, Excerpt, Role, TextRef, TextSource};
pub use dataset::{Case, Grade, RunScore, Trial};
pub use event::{Event, EventKind};
pub use filter::{Filter, FilterError};
pub use finding::{AvoidableShare, Finding, FindingKind};
pub use ids::{InvalidId, InvalidProject, Project, SpanId, TraceId};
pub use library::{LibraryReport, Signal};
pub use maybe_boxed::MaybeBoxed;
pub use media::MediaReference;
pub use money::Money;
pub use outline::{Position, SpanOutline, TracePart, Traits};
pub use phrase::{Occurrence, Phrase};
pub use raw::{Attributes, RawEvent, RawLink, RawSource, RawSpan, Value};
pub use score::{Scale, Score, ScoreId, ScoreSource, ScoreTarget, ScoreType, TargetKind};
pub use search_text::search_text;
pub use segment::{Segment, SegmentKind, SegmentLabel, SegmentPart};
pub use span::{
    Context, ContextEdit, Coverage, Document, ExperimentItem, Failure, GuardrailCheck, ModelFacts, Origin,
    ReportedScore, Span, SpanKind, ToolFacts, Traffic, Unread,
};
pub use template::{Template, TemplateMessage, TemplatePiece};
pub use time::Timestamp;
pub use trace::{Trace, TraceLabels, TraceLedger, TurnStart};
pub use usage::{BilledPass, Billing, Modality, ModalityUsage, Totals, Usage};
pub use zone::{UnknownZone, Zone};

/// Keeps absent values out of stored rows.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
