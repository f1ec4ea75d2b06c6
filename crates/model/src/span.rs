//! A span in our own terms, whichever library wrote it. It holds what the span says alone; whatever depends on other
//! spans is the ledger's to decide.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{
    Billing, Block, ContentHash, Position, SegmentLabel, SpanId, TargetKind, TextRef, Timestamp, TraceId,
    Usage, is_default,
};

named_enum! {
    pub enum SpanKind {
        Model,
        Embedding,
        Tool,
        Retrieval,
        Guardrail,
        Agent,
        #[default]
        Other,
    }
}

named_enum! {
    pub enum Origin {
        #[default]
        Span,
        /// A log record that stands for a span, such as a coding agent's usage event. Its ids are derived.
        LogEvent,
        /// A log record that adds to the span in `parent_span_id`, or a coding agent's internal span, which adds to none.
        /// It is stored, but not counted or drawn as a span.
        LogDetail,
    }
}

named_enum! {
    /// One span of an eval run makes its whole trace eval traffic.
    pub enum Traffic {
        #[default]
        Live,
        Eval,
    }
}

impl Traffic {
    /// The attribute that marks a span or a resource as part of a run. Its value is the run's id.
    pub const RUN_ATTRIBUTE: &str = "spanledger.eval.run";
}

named_enum! {
    /// How much of a request a model span describes.
    pub enum Coverage {
        #[default]
        Whole,
        /// It adds to another span of the same request. With no usage it is no call by itself.
        Part,
        /// It was written after a stream ended, and completes an earlier sibling that is a `Part`.
        Ending,
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Span {
    // The skipped fields are stored in columns of their own.
    #[serde(skip)]
    pub trace_id: TraceId,
    #[serde(skip)]
    pub span_id: SpanId,
    #[serde(skip)]
    pub start: Timestamp,
    #[serde(skip)]
    pub end: Timestamp,
    /// Set by the store.
    #[serde(skip)]
    pub received_at: Timestamp,
    /// The short scalar attributes of the span and its resource, to filter and group by.
    #[serde(skip)]
    pub attributes: Vec<(String, String)>,
    #[serde(skip)]
    pub prompt: Vec<Block>,

    pub parent_span_id: Option<SpanId>,
    pub name: String,
    pub kind: SpanKind,
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// The name of the instrumentation scope.
    pub scope: String,
    pub context: Context,
    pub failure: Option<Failure>,
    /// On model and embedding spans, and on any other span that carries usage.
    pub model: Option<Box<ModelFacts>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reply: Vec<Block>,
    pub tool: Option<ToolFacts>,
    /// What went in, on spans other than model calls: a tool's arguments, a query, an agent's task.
    pub input: Option<TextRef>,
    pub output: Option<TextRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Document>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guardrails: Vec<GuardrailCheck>,
    /// They apply to this span's prompt and to the prompts beneath it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub segment_labels: Vec<SegmentLabel>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<ReportedScore>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The app's name for the whole trace.
    pub trace_name: Option<String>,
    /// It begins with a person's prompt, which is its `input`.
    #[serde(skip_serializing_if = "is_default")]
    pub starts_turn: bool,
    pub unread: Option<Box<Unread>>,
    /// On the span that runs one item of an experiment.
    pub experiment: Option<Box<ExperimentItem>>,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped_attributes: u32,
    /// On a log record that holds one message of several: its place among those with the same time.
    pub message_order: Option<u32>,
}

impl Span {
    pub fn position(&self) -> Position {
        Position { start: self.start, span_id: self.span_id }
    }

    pub fn duration(&self) -> Duration {
        self.end.since(self.start)
    }

    pub fn known_duration(&self) -> Option<Duration> {
        self.model.as_ref().is_none_or(|facts| !facts.is_untimed).then(|| self.duration())
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut TextRef> {
        let blocks = self.prompt.iter_mut().chain(&mut self.reply).map(|block| &mut block.text);
        let documents = self.documents.iter_mut().filter_map(|document| document.text.as_mut());
        let labels = self.segment_labels.iter_mut().filter_map(|label| label.text.as_mut());
        let expected = self.experiment.iter_mut().filter_map(|item| item.expected.as_mut());
        blocks.chain(&mut self.input).chain(&mut self.output).chain(documents).chain(labels).chain(expected)
    }

    /// Every text that the span names. The store keeps each for as long as the span.
    pub fn text_hashes(&self) -> impl Iterator<Item = ContentHash> {
        let blocks = self.prompt.iter().chain(&self.reply).map(|block| block.text);
        let documents = self.documents.iter().filter_map(|document| document.text);
        let labels = self.segment_labels.iter().filter_map(|label| label.text);
        let expected = self.experiment.iter().filter_map(|item| item.expected);
        let texts = blocks.chain(self.input).chain(self.output).chain(documents).chain(labels);
        texts.chain(expected).map(|text| text.hash)
    }
}

/// The keys of attributes that look like parts of a model call, and that no dialect could read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unread {
    pub model: Vec<String>,
    pub usage: Vec<String>,
    pub messages: Vec<String>,
}

impl Unread {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.model.iter().chain(&self.usage).chain(&self.messages)
    }
}

/// Who and what a span or call belongs to.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    pub service: Option<String>,
    pub release: Option<String>,
    pub environment: Option<String>,
    pub session_id: Option<String>,
    pub user_id: Option<String>,
    pub agent: Option<String>,
    pub prompt_name: Option<String>,
    pub prompt_version: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub traffic: Traffic,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Failure {
    /// An exception's class or an error code.
    pub error_type: Option<String>,
    pub message: String,
    pub http_status: Option<u16>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelFacts {
    pub provider: Option<String>,
    /// Where the request went: a host, with its port and path where they are known.
    pub endpoint: Option<String>,
    pub request_model: Option<String>,
    pub response_model: Option<String>,
    pub response_id: Option<String>,
    pub usage: Usage,
    #[serde(skip_serializing_if = "is_default")]
    pub billing: Billing,
    /// `stop`, `length`, `tool_call`, `content_filter` or `refusal`; any other reason as it was sent.
    pub finish_reason: Option<String>,
    pub streamed: Option<bool>,
    pub time_to_first_token_ms: Option<f64>,
    /// How often the request was sent again within this span.
    pub resend_count: Option<u32>,
    pub max_output_tokens: Option<u64>,
    /// The request's other settings, such as temperature and tool choice, as a JSON object.
    pub settings: Option<String>,
    pub context_edit: Option<ContextEdit>,
    /// The span was written by the provider's own SDK, whose usage wins.
    #[serde(skip_serializing_if = "is_default")]
    pub from_provider_sdk: bool,
    /// The library records cache breakpoints, so a prompt without one asked for none.
    #[serde(skip_serializing_if = "is_default")]
    pub shows_cache_breakpoints: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub coverage: Coverage,
    /// A coding agent made the request, perhaps under a subscription.
    #[serde(skip_serializing_if = "is_default")]
    pub from_coding_agent: bool,
    /// The prompt was rebuilt from a transcript, which may lack the system prompt and the tools.
    #[serde(skip_serializing_if = "is_default")]
    pub from_transcript: bool,
    /// Its times tell when the request ended, and not how long it took.
    #[serde(skip_serializing_if = "is_default")]
    pub is_untimed: bool,
    /// What ties the record of a request's body to that of its response.
    pub request_body_id: Option<String>,
}

/// How the provider changed the context, so that the text sent is not what the model saw.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContextEdit {
    pub previous_response_id: Option<String>,
    pub cleared_tokens: Option<u64>,
    pub cleared_tool_uses: Option<u64>,
    pub compacted: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolFacts {
    pub name: String,
    pub call_id: Option<String>,
    pub mcp_server: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Document {
    pub id: Option<String>,
    pub score: Option<f64>,
    pub text: Option<TextRef>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GuardrailCheck {
    pub name: String,
    pub verdict: Option<String>,
    /// It blocked, changed or flagged something.
    pub hit: bool,
    pub reason: Option<String>,
}

/// A score that came with the telemetry.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReportedScore {
    pub name: String,
    pub value: Option<f64>,
    pub label: Option<String>,
    pub explanation: Option<String>,
    /// Who gave it, where the app says so: `user` for an end user's feedback.
    pub source: Option<String>,
    /// `None` is the span that carries it.
    pub target: Option<TargetKind>,
    /// The response that it judges, where it names one.
    pub response_id: Option<String>,
}

/// What an app says of an experiment that it runs by itself.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExperimentItem {
    pub run_id: String,
    pub run_name: Option<String>,
    /// `None` where the items come from the app's own code.
    pub dataset_id: Option<String>,
    pub dataset_as_of: Option<Timestamp>,
    pub item_id: String,
    pub expected: Option<TextRef>,
}
