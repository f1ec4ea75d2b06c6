//! The figures that can be asked for, and the SQL of each.

use super::relation::Relation;
use super::{Dimension, Source};

/// A percentile is within 1% of a real value.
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
    strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    Cost,
    AvoidableCost,
    /// Of the cost.
    AvoidableShare,
    CostPerCall,
    CostPerSession,
    ModelCalls,
    UnpricedCalls,
    ToolCalls,
    Retries,
    GuardrailHits,
    Errors,
    /// Errors for each model or tool call.
    ErrorRate,
    Spans,
    Tokens,
    InputTokens,
    InputTokensPerCall,
    OutputTokens,
    ReasoningTokens,
    CacheReadTokens,
    CacheWriteTokens,
    CacheHitRate,
    CacheLostTokens,
    CacheLostCost,
    #[strum(serialize = "latency_p50")]
    LatencyP50,
    #[strum(serialize = "latency_p95")]
    LatencyP95,
    #[strum(serialize = "latency_p99")]
    LatencyP99,
    #[strum(serialize = "time_to_first_token_p50")]
    TimeToFirstTokenP50,
    #[strum(serialize = "time_to_first_token_p95")]
    TimeToFirstTokenP95,
    /// The number of events or findings.
    Count,
    Failures,
    FailureRate,
    TotalTime,
    /// What findings show to be waste. They may overlap, and some are guesses.
    WastedCost,
    Traces,
    Sessions,
    Users,
    FirstSeen,
    LastSeen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    Usd,
    Count,
    Tokens,
    /// A fraction: 1 is 100%.
    Ratio,
    Milliseconds,
    UnixSeconds,
}

impl Measure {
    pub fn unit(self) -> Unit {
        use Measure::*;
        match self {
            Cost | AvoidableCost | CostPerCall | CostPerSession | CacheLostCost | WastedCost => Unit::Usd,
            Tokens | InputTokens | InputTokensPerCall | OutputTokens | ReasoningTokens | CacheReadTokens
            | CacheWriteTokens | CacheLostTokens => Unit::Tokens,
            AvoidableShare | CacheHitRate | ErrorRate | FailureRate => Unit::Ratio,
            LatencyP50 | LatencyP95 | LatencyP99 | TimeToFirstTokenP50 | TimeToFirstTokenP95 | TotalTime => {
                Unit::Milliseconds
            }
            FirstSeen | LastSeen => Unit::UnixSeconds,
            ModelCalls | UnpricedCalls | ToolCalls | Retries | GuardrailHits | Errors | Spans | Count
            | Failures | Traces | Sessions | Users => Unit::Count,
        }
    }

    /// Whether the values of the groups add up to that of the whole.
    pub fn is_additive(self) -> bool {
        use Measure::*;
        match self.unit() {
            Unit::Ratio | Unit::UnixSeconds => false,
            Unit::Milliseconds => self == TotalTime,
            _ => {
                !matches!(self, CostPerCall | CostPerSession | InputTokensPerCall | Traces | Sessions | Users)
            }
        }
    }

    /// Whether it is zero, and not unknown, where there are no rows.
    pub fn is_count_or_sum(self) -> bool {
        self.is_additive() || matches!(self, Self::Traces | Self::Sessions | Self::Users)
    }

    /// Whether it means something for this source, split this way.
    pub fn applies(self, source: Source, dimension: Option<&Dimension>) -> bool {
        use Measure::*;
        let is_split = dimension.is_some_and(Dimension::splits_calls);
        let of_events = !matches!(source, Source::Calls | Source::Findings);
        match self {
            Traces | Sessions | Users | FirstSeen | LastSeen => true,
            _ if dimension == Some(&Dimension::Finding) => self == AvoidableCost,
            Errors | Retries | GuardrailHits if source == Source::Events => true,
            Count => source != Source::Calls,
            WastedCost => source == Source::Findings,
            Failures | FailureRate => source == Source::ToolCalls,
            TotalTime => of_events,
            Cost => {
                matches!(source, Source::Calls | Source::Retries | Source::Errors | Source::GuardrailHits)
            }
            LatencyP50 | LatencyP95 | LatencyP99 => of_events || (source == Source::Calls && !is_split),
            CostPerSession | ToolCalls | Tokens | InputTokens | OutputTokens | ReasoningTokens
            | CacheReadTokens | CacheWriteTokens | CacheHitRate => source == Source::Calls,
            _ => source == Source::Calls && !is_split,
        }
    }

    /// Aggregates that are not finite where the value is unknown.
    pub(super) fn as_floats(measures: &[Self], relation: &mut Relation) -> Vec<String> {
        measures.iter().map(|measure| format!("toFloat64({})", measure.sql(relation))).collect()
    }

    fn sql(self, relation: &mut Relation) -> String {
        use Measure::*;
        let seconds = |instant: String| format!("if(count() = 0, nan, intDiv({instant}, 1000000) / 1e3)");
        match self {
            Errors if relation.source == Source::Events => relation.count(Source::Errors.condition()),
            Retries if relation.source == Source::Events => relation.count(Source::Retries.condition()),
            GuardrailHits if relation.source == Source::Events => {
                relation.count(Source::GuardrailHits.condition())
            }
            Cost => format!("{} / 1e9", relation.sum("cost")),
            AvoidableCost => format!("{} / 1e9", relation.sum("avoidable")),
            AvoidableShare => "sum(avoidable) / sum(cost)".into(),
            CacheLostCost => format!("{} / 1e9", relation.sum("cache_lost")),
            WastedCost => "sum(wasted) / 1e9".into(),
            CostPerCall => "sum(cost) / 1e9 / (sum(model_calls) - sum(unpriced_calls))".into(),
            CostPerSession => format!("{} / {}", Cost.sql(relation), Sessions.sql(relation)),
            ErrorRate => "sum(errors) / (sum(model_calls) + sum(tool_calls))".into(),
            Tokens => format!("{} + {}", relation.sum("input_tokens"), relation.sum("output_tokens")),
            InputTokensPerCall => "sum(input_tokens) / (sum(model_calls) - sum(calls_without_usage))".into(),
            CacheHitRate => {
                format!("{} / {}", relation.sum("cache_read_tokens"), relation.sum("cache_reported_tokens"))
            }
            LatencyP50 => relation.latency(1),
            LatencyP95 => relation.latency(2),
            LatencyP99 => relation.latency(3),
            TimeToFirstTokenP50 => relation.time_to_first_token(1),
            TimeToFirstTokenP95 => relation.time_to_first_token(2),
            Count => relation.count("1"),
            Failures => "sum(failed)".into(),
            FailureRate => format!("sum(failed) / {}", relation.count("1")),
            TotalTime => format!("{} / 1e6", relation.total_nanoseconds()),
            Traces => "uniq(trace_id)".into(),
            Sessions => relation.sessions("", "1"),
            Users => relation.users("", "1"),
            FirstSeen => seconds(relation.first_start()),
            LastSeen => seconds(relation.last_start()),
            ModelCalls | UnpricedCalls | ToolCalls | Retries | GuardrailHits | Errors | Spans
            | InputTokens | OutputTokens | ReasoningTokens | CacheReadTokens | CacheWriteTokens
            | CacheLostTokens => relation.sum(self.into()),
        }
    }
}
