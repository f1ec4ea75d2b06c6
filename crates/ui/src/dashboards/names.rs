//! What measures, keys and marks are called on a page.

use spanledger_query::dashboards::{Column, MarkKind};
use spanledger_query::{Dimension, Measure, Source};

use crate::format;
use crate::widgets::Tone;

pub(crate) fn measure(column: Column) -> String {
    let timed = if column.source == Source::Calls { "Latency" } else { "Duration" };
    match column.measure {
        Measure::Count => format::label(column.source),
        Measure::LatencyP50 => format!("{timed} p50"),
        Measure::LatencyP95 => format!("{timed} p95"),
        Measure::LatencyP99 => format!("{timed} p99"),
        Measure::TimeToFirstTokenP50 => "First token p50".to_owned(),
        Measure::TimeToFirstTokenP95 => "First token p95".to_owned(),
        Measure::UnpricedCalls => "Calls of unknown cost".to_owned(),
        Measure::CacheLostCost => "Lost to cache misses".to_owned(),
        Measure::CacheLostTokens => "Tokens paid again".to_owned(),
        Measure::Users if column.source != Source::Calls => "Users affected".to_owned(),
        other => format::label(other),
    }
}

/// How a rise is to be judged.
pub(super) fn rise(column: Column) -> Tone {
    use Measure::*;
    match column.measure {
        CacheHitRate => Tone::Good,
        Count if column.source == Source::ToolCalls => Tone::Neutral,
        ModelCalls | ToolCalls | Spans | Traces | Sessions | Users | Tokens | InputTokens | OutputTokens
        | ReasoningTokens | CacheReadTokens | CacheWriteTokens => Tone::Neutral,
        _ => Tone::Bad,
    }
}

pub(crate) fn dimension(dimension: &Dimension) -> String {
    match dimension {
        Dimension::PromptAndVersion => "Prompt version".to_owned(),
        Dimension::McpServer => "MCP server".to_owned(),
        Dimension::Attribute(key) => key.strip_prefix("metadata.").map_or_else(|| key.clone(), format::label),
        other => format::label(other),
    }
}

pub(crate) fn key(dimension: &Dimension, key: Option<&str>) -> String {
    match (dimension, key) {
        (_, None) => "(none)".to_owned(),
        (Dimension::Segment | Dimension::CacheOutcome | Dimension::Kind, Some(key)) => format::label(key),
        (_, Some(key)) => key.to_owned(),
    }
}

/// Its class, and what it is called.
pub(super) fn mark(kind: MarkKind) -> (&'static str, &'static str) {
    match kind {
        MarkKind::Release => ("mark-release", "New release"),
        MarkKind::PromptVersion => ("mark-prompt", "New prompt version"),
    }
}
