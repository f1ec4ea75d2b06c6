//! The names that a filter may use. The parser, completion and the manual all follow these lists.

use serde::Serialize;
use strum::{EnumMessage, VariantArray};

use crate::{CacheOutcome, FindingKind, Notice, SegmentKind, SpanKind, Traffic};

/// Declares names whose doc comments are their help.
macro_rules! documented_names {
    ($item:item) => {
        #[derive(
            Clone,
            Copy,
            Debug,
            PartialEq,
            Eq,
            Hash,
            strum::Display,
            strum::EnumString,
            strum::IntoStaticStr,
            EnumMessage,
            VariantArray,
        )]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        $item
    };
}

documented_names! {
    /// The fields whose values are text.
    pub enum Field {
        /// The model that was called
        Model,
        /// The model's provider
        Provider,
        /// The service that sent the spans
        Service,
        /// The service's version
        Release,
        /// The deployment environment
        #[strum(to_string = "environment", serialize = "env")]
        Environment,
        /// Live traffic, or that of eval runs
        Traffic,
        /// The end user's id
        User,
        /// The session id
        Session,
        /// The trace id
        Trace,
        /// The response id from the provider
        Response,
        /// The agent that made a call
        Agent,
        /// A tool that was called
        Tool,
        /// A tool whose definition was in a prompt
        ToolDefinition,
        /// The MCP server of a tool that was called
        Mcp,
        /// The name or the version of a prompt template
        Prompt,
        /// The version of a prompt template
        PromptVersion,
        /// The name of a span
        Name,
        /// The kind of a span
        Kind,
        /// A guardrail that was triggered
        Guardrail,
        /// The kind of a finding, such as a cache miss
        Finding,
        /// What a finding is about
        Subject,
        /// The prompt cache outcome of a call
        Cache,
        /// A kind of segment in a prompt
        Segment,
        /// A gap in the telemetry of a call
        Notice,
        /// A tag that the app gave the trace
        Tag,
        /// The id of a retrieved document
        Document,
        /// An instrumentation library, by its scope name
        Library,
        /// Part of an error message
        Error,
    }
}

documented_names! {
    /// The fields whose values are numbers.
    pub enum Measure {
        /// The cost in dollars
        Cost,
        /// The part of the cost that was avoidable
        Avoidable,
        /// Input and output tokens
        Tokens,
        /// Input tokens, cached ones included
        InputTokens,
        /// Output tokens, reasoning included
        OutputTokens,
        /// The time from start to end
        Duration,
        /// A call's time to first token
        Ttft,
        /// The number of model calls
        Calls,
        /// The number of tool calls
        ToolCalls,
        /// The number of failed attempts that were retried
        Retries,
        /// The number of spans
        Spans,
    }
}

documented_names! {
    /// The values of `has:`.
    pub enum Mark {
        /// A failure that no retry recovered from
        Error,
        /// A failed attempt that was retried
        Retry,
        /// A retry with another model
        Fallback,
        /// A guardrail hit
        Guardrail,
        /// A finding, such as a cache miss
        Finding,
        /// A call with no price
        Unpriced,
        /// A tool call
        Tool,
        /// A tool call that failed
        ToolError,
        /// A score
        Score,
        /// A user id
        User,
        /// A session id
        Session,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmountUnit {
    Nanodollars,
    Nanoseconds,
    Count,
}

fn names<T: VariantArray + Copy + Into<&'static str>>() -> Vec<&'static str> {
    T::VARIANTS.iter().map(|variant| (*variant).into()).collect()
}

impl Field {
    /// Empty where any text may be a value.
    pub fn choices(self) -> Vec<&'static str> {
        match self {
            Self::Kind => names::<SpanKind>(),
            Self::Finding => names::<FindingKind>(),
            Self::Cache => names::<CacheOutcome>(),
            Self::Segment => names::<SegmentKind>(),
            Self::Traffic => names::<Traffic>(),
            Self::Notice => names::<Notice>(),
            _ => Vec::new(),
        }
    }

    /// Ids that differ in case are different ids.
    pub fn keeps_case(self) -> bool {
        matches!(self, Self::User | Self::Session | Self::Response)
    }
}

impl Measure {
    pub fn unit(self) -> AmountUnit {
        match self {
            Self::Cost | Self::Avoidable => AmountUnit::Nanodollars,
            Self::Duration | Self::Ttft => AmountUnit::Nanoseconds,
            _ => AmountUnit::Count,
        }
    }

    pub(super) fn example(self) -> String {
        let amount = match self {
            Self::Cost | Self::Avoidable => "0.10",
            Self::Duration | Self::Ttft => "2s",
            Self::Tokens | Self::InputTokens | Self::OutputTokens => "10k",
            Self::Calls | Self::ToolCalls | Self::Retries | Self::Spans => "3",
        };
        format!("{self}>{amount}")
    }
}

pub(super) const STATUSES: [&str; 2] = ["ok", "error"];

/// A field that a filter can use.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct FieldInfo {
    pub name: &'static str,
    /// What follows the name: `:`, `>`, or `.` and a key.
    pub operator: &'static str,
    pub help: &'static str,
    /// The allowed values. Empty if the field accepts any value.
    pub choices: Vec<&'static str>,
}

pub fn field_table() -> Vec<FieldInfo> {
    let info = |name, operator, help: Option<&'static str>, choices| FieldInfo {
        name,
        operator,
        help: help.unwrap_or_default(),
        choices,
    };
    let marks = [
        info("status", ":", Some("Whether it failed"), STATUSES.to_vec()),
        info(
            "has",
            ":",
            Some("Something that a trace contains, such as an error or a retry"),
            names::<Mark>(),
        ),
    ];
    let fields = Field::VARIANTS
        .iter()
        .map(|field| info(field.into(), ":", field.get_documentation(), field.choices()));
    let measures = Measure::VARIANTS
        .iter()
        .map(|measure| info(measure.into(), ">", measure.get_documentation(), Vec::new()));
    let keyed = [
        info("attr", ".", Some("An attribute of a span or its resource"), Vec::new()),
        info("score", ".", Some("A score's value or label"), Vec::new()),
    ];
    marks.into_iter().chain(fields).chain(measures).chain(keyed).collect()
}

pub(super) fn mark_names() -> Vec<&'static str> {
    names::<Mark>()
}
