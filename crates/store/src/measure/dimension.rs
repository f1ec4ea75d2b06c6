//! What is added up, and by what it can be split.

use std::fmt;
use std::str::FromStr;

use crate::filter::Table;
use crate::sql::Sql;

/// Ids and long numbers tell one occurrence of an error from the next. A number of three digits is often a status.
const VARYING_IN_MESSAGES: &str = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\b[a-z]+_\w*\d\w{7,}|\b[0-9a-f]{12,}\b|\d+([.:,-]\d+)+|\d{4,}|\b\d{1,2}(ms|s)?\b";
pub(super) const MESSAGE_CHARACTERS: usize = 300;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    /// Model calls, with the counts of everything else in their traces.
    #[default]
    Calls,
    ToolCalls,
    /// Fallbacks too.
    Retries,
    GuardrailHits,
    Errors,
    /// Errors, retries and guardrail hits together.
    Events,
    Findings,
}

impl Source {
    pub(super) fn table(self) -> Table {
        match self {
            Self::Calls => Table::Calls,
            Self::Findings => Table::Findings,
            _ => Table::Events,
        }
    }

    pub(super) fn condition(self) -> &'static str {
        match self {
            Self::Calls | Self::Findings => "1",
            Self::ToolCalls => "kind = 'tool_call'",
            Self::Retries => "kind IN ('retry', 'fallback')",
            Self::GuardrailHits => "kind = 'guardrail_hit'",
            Self::Errors => "kind = 'error'",
            Self::Events => "kind != 'tool_call'",
        }
    }

    /// Those that it can be split by, besides an attribute of calls.
    pub fn dimensions(self) -> Vec<Dimension> {
        use Dimension::*;
        let own: &[Dimension] = match self {
            Self::Calls => &[
                Model,
                Provider,
                Tool,
                McpServer,
                Segment,
                PromptVersion,
                PromptName,
                PromptAndVersion,
                CacheOutcome,
                Finding,
            ],
            Self::ToolCalls => &[Tool, McpServer, Message],
            Self::Retries => &[Name, Kind, Message],
            Self::GuardrailHits => &[Guardrail, Verdict, Message],
            Self::Errors => &[Name, Message],
            Self::Events => &[],
            Self::Findings => &[Kind, Subject, Tool],
        };
        [own, &[Service, Release, Environment, Traffic, User, Session, Agent]].concat()
    }

    pub fn has(self, dimension: &Dimension) -> bool {
        matches!((self, dimension), (Self::Calls, Dimension::Attribute(_)))
            || self.dimensions().contains(dimension)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Dimension {
    Model,
    Provider,
    Service,
    Release,
    Environment,
    /// `live` or `eval`.
    Traffic,
    User,
    /// A trace with no session id is a session under its trace id.
    Session,
    Agent,
    Tool,
    McpServer,
    /// The kinds of segment, and `output`.
    Segment,
    PromptVersion,
    PromptName,
    /// Keeps apart two prompts that both have a `v3`.
    PromptAndVersion,
    /// What an avoidable cost is due to: a finding's kind, a colon and its subject.
    Finding,
    CacheOutcome,
    Guardrail,
    Verdict,
    /// Of the model, tool or span that failed.
    Name,
    /// With `*` for ids and numbers.
    Message,
    Kind,
    Subject,
    Attribute(String),
}

impl Dimension {
    pub const BETWEEN_PROMPT_AND_VERSION: &str = " · ";

    /// Whether one call is shared out among several keys.
    pub fn splits_calls(&self) -> bool {
        matches!(self, Self::Segment | Self::Tool | Self::McpServer | Self::Finding)
    }

    /// Whether it may have millions.
    pub(super) fn may_have_many_keys(&self) -> bool {
        matches!(self, Self::User | Self::Session | Self::Attribute(_))
    }

    /// The key of a row that is not shared out. It is empty where the value is absent.
    pub(super) fn sql(&self, source: Source) -> Sql {
        match self {
            Self::User => Sql::new("user_id"),
            Self::Session => Sql::new("session_key"),
            Self::Tool if source == Source::Findings => Sql::new("tool"),
            Self::Tool | Self::Guardrail => Sql::new("name"),
            // The row of a trace with no call has an outcome too.
            Self::CacheOutcome => Sql::new("if(model_calls = 0, '', cache_outcome)"),
            Self::PromptAndVersion => Sql::new(
                "CAST(if(prompt_name = '' OR prompt_version = '', prompt_version, concat(prompt_name, ?, prompt_version)), 'String')",
            )
            .bind(Self::BETWEEN_PROMPT_AND_VERSION),
            Self::Message => {
                Sql::new(format!("replaceRegexpAll(leftUTF8(message, {MESSAGE_CHARACTERS}), ?, '*')"))
                    .bind(VARYING_IN_MESSAGES)
            }
            Self::Attribute(key) => Sql::new("attribute_values[indexOf(attribute_keys, ?)]").bind(key),
            column => Sql::new(<&str>::from(column)),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attribute(key) => write!(formatter, "attr.{key}"),
            other => formatter.write_str(other.into()),
        }
    }
}

impl FromStr for Dimension {
    type Err = strum::ParseError;

    fn from_str(text: &str) -> Result<Self, strum::ParseError> {
        let prefixes = ["attr.", "attribute.", "attributes.", "attr:", "attribute:"];
        if let Some(key) =
            prefixes.iter().find_map(|prefix| text.strip_prefix(prefix).filter(|key| !key.is_empty()))
        {
            return Ok(Self::Attribute(key.to_owned()));
        }
        let spelled = text.to_ascii_lowercase().replace(['-', ' '], "_");
        let name = match spelled.as_str() {
            "user_id" => "user",
            "session_id" => "session",
            "env" => "environment",
            "mcp" => "mcp_server",
            "prompt" => "prompt_version",
            "segment_kind" => "segment",
            "tool_name" => "tool",
            "cache" => "cache_outcome",
            name => name,
        };
        let mut known =
            <Source as strum::VariantArray>::VARIANTS.iter().flat_map(|source| source.dimensions());
        known.find(|dimension| <&str>::from(dimension) == name).ok_or(strum::ParseError::VariantNotFound)
    }
}
