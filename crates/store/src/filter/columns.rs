//! Which table's rows can answer a term by themselves, and how.

use spanledger_model::filter::{Comparison, Field, Mark, Measure, Pattern, Term, Test};
use spanledger_model::{Notice, Project, Score};

use super::Table::{self, Calls, Events, Findings, Spans, Traces};
use super::patterns::{all, any, any_matches, contains, matches, sign};
use crate::ledger::DuplicateKeys;
use crate::sql::Sql;

const IS_TOOL_CALL: &str = "kind = 'tool_call'";

/// `None` where the table's rows cannot tell.
pub(super) fn own_condition(project: &Project, table: Table, term: &Term) -> Option<Sql> {
    match term {
        Term::Match(Field::Response, id) => (table == Calls).then(|| {
            Sql::new("response_key = ?")
                .bind(DuplicateKeys::response_key(project, id.literal().unwrap_or_default()))
        }),
        Term::Match(field, pattern) => field_condition(table, *field, pattern),
        Term::Compare(measure, comparison, amount) => {
            Some(compare(measure_column(table, *measure)?, *measure, *comparison, *amount, str::to_owned))
        }
        Term::Failed => match table {
            Traces => Some(Sql::new("errors > 0")),
            Calls => Some(Sql::new("(failed = 1 OR (model_calls = 0 AND errors > 0))")),
            Events | Spans => Some(Sql::new("failed = 1")),
            Findings => None,
        },
        Term::Has(mark) => mark_condition(table, *mark).map(Sql::new),
        Term::Attribute(key, test) => matches!(table, Calls | Spans).then(|| attribute_condition(key, test)),
        Term::Score(..) | Term::Search(_) => None,
    }
}

/// Where only some rows of a table have the field, what tells them apart. The others go by their trace.
pub(super) fn rows_with(table: Table, term: &Term) -> Option<&'static str> {
    let Term::Match(field, _) = term else { return None };
    match (table, field) {
        (Events, Field::Tool | Field::Mcp) => Some(IS_TOOL_CALL),
        (Events, Field::Guardrail) => Some("kind = 'guardrail_hit'"),
        (Events, Field::Error) => Some("(failed = 1 OR kind IN ('error', 'retry', 'fallback'))"),
        (Findings, Field::Tool) => Some("tool != ''"),
        _ => None,
    }
}

fn field_condition(table: Table, field: Field, pattern: &Pattern) -> Option<Sql> {
    let one = |column: &str| Some(matches(column, pattern, field.keeps_case()));
    let several = |column: &str| Some(any_matches(column, pattern));
    match (field, table) {
        (Field::Trace, _) => match pattern.literal().and_then(|id| id.parse().ok()) {
            Some(trace_id) => Some(Sql::trace_in([&trace_id])),
            None => one("hex(trace_id)"),
        },
        (Field::Model, Calls | Spans) => one("model"),
        (Field::Tool, Findings | Spans) => one("tool"),
        (Field::Name, Spans) | (Field::Tool | Field::Guardrail, Events) => one("name"),
        (Field::Kind, Spans) | (Field::Finding, Findings) => one("kind"),
        (_, Spans) => None,
        (Field::Service, _) => one("service"),
        (Field::Release, _) => one("release"),
        (Field::Environment, _) => one("environment"),
        (Field::Traffic, _) => one("traffic"),
        (Field::User, _) => one("user_id"),
        (Field::Session, _) => one("session_key"),
        (Field::Model, Traces) => several("models"),
        (Field::Provider, Traces) => several("providers"),
        (Field::Agent, Traces) => several("agents"),
        (Field::Tool, Traces) => several("tools"),
        (Field::Mcp, Traces) => several("mcp_servers"),
        (Field::PromptVersion, Traces) => several("prompt_versions"),
        (Field::Guardrail, Traces) => several("guardrails"),
        (Field::Finding, Traces) => several("finding_kinds"),
        (Field::Cache, Traces) => several("cache_outcomes"),
        (Field::Tag, Traces) => several("tags"),
        (Field::Document, Traces) => several("documents"),
        // A scope may have no name.
        (Field::Library, Traces) if pattern.literal() == Some("") => Some(Sql::new("has(libraries, '')")),
        (Field::Library, Traces) => several("libraries"),
        (Field::Notice, Calls) if pattern.literal() == Some(Notice::UnreadModelCall.into()) => None,
        (Field::Notice, Traces | Calls) => several("notices"),
        (Field::Agent, _) => one("agent"),
        (Field::Provider, Calls) => one("provider"),
        (Field::Prompt, Calls) if pattern.literal() == Some("") => one("prompt_name"),
        (Field::Prompt, Calls) => Some(any([one("prompt_name")?, one("prompt_version")?])),
        (Field::PromptVersion, Calls) => one("prompt_version"),
        (Field::Cache, Calls) => Some(all([Sql::new("model_calls = 1"), one("cache_outcome")?])),
        (Field::Segment, Calls) => several("segment_kinds"),
        (Field::ToolDefinition, Calls) => {
            several("arrayFilter((label, kind) -> kind = 'tool_definitions', segment_labels, segment_kinds)")
        }
        (Field::Subject, Findings) => one("subject"),
        (Field::Mcp, Events) => one("mcp_server"),
        (Field::Error, Events) => Some(contains("message", pattern)),
        _ => None,
    }
}

pub(super) fn measure_column(table: Table, measure: Measure) -> Option<&'static str> {
    match (measure, table) {
        (Measure::Cost, Traces | Calls) => Some("cost"),
        (Measure::Avoidable, Traces | Calls) => Some("avoidable"),
        (Measure::Tokens, Traces | Calls) => Some("input_tokens + output_tokens"),
        (Measure::InputTokens, Traces | Calls) => Some("input_tokens"),
        (Measure::OutputTokens, Traces | Calls) => Some("output_tokens"),
        (Measure::Duration, Traces | Calls | Events | Spans) => Some("end - start"),
        (Measure::Ttft, Calls) => Some("time_to_first_token_ms * 1000000"),
        (Measure::Calls, Traces) => Some("model_calls"),
        (Measure::ToolCalls, Traces) => Some("tool_calls"),
        (Measure::Retries, Traces) => Some("retries"),
        (Measure::Spans, Traces) => Some("spans"),
        _ => None,
    }
}

/// Unknown is not zero: a sum with a part missing can be shown to be large, but not to be small.
pub(super) fn compare(
    value: &str,
    measure: Measure,
    comparison: Comparison,
    amount: i64,
    total_of: fn(&str) -> String,
) -> Sql {
    let compared = Sql::new(format!("{value} {} ?", sign(comparison))).bind(amount);
    let is_lower_bound = matches!(comparison, Comparison::Greater | Comparison::AtLeast);
    let known = match measure {
        Measure::Ttft => "time_to_first_token_ms > 0".to_owned(),
        _ if is_lower_bound => return compared,
        Measure::Cost => format!("{} = 0", total_of("unpriced_calls")),
        Measure::Tokens | Measure::InputTokens | Measure::OutputTokens => {
            format!("{} = 0", total_of("calls_without_usage"))
        }
        _ => return compared,
    };
    all([compared, Sql::new(known)])
}

fn mark_condition(table: Table, mark: Mark) -> Option<&'static str> {
    match (mark, table) {
        (Mark::Error, Traces) => Some("errors > 0"),
        (Mark::Retry, Traces) => Some("retries > 0"),
        (Mark::Fallback, Traces) => Some("has(event_kinds, 'fallback')"),
        (Mark::Guardrail, Traces) => Some("guardrail_hits > 0"),
        (Mark::Finding, Traces) => Some("notEmpty(finding_kinds)"),
        (Mark::Unpriced, Traces | Calls) => Some("unpriced_calls > 0"),
        (Mark::Tool, Traces) => Some("tool_calls > 0"),
        (Mark::ToolError, Events) => Some("(kind = 'tool_call' AND failed = 1)"),
        (Mark::User, Traces) => Some("user_id != ''"),
        (Mark::Session, Traces) => Some("session_key != lower(hex(trace_id))"),
        _ => None,
    }
}

fn attribute_condition(key: &str, test: &Test) -> Sql {
    let is_there = Sql::new("has(attribute_keys, ?)").bind(key);
    let passes = match test {
        Test::Match(pattern) if pattern.literal() == Some("") => {
            return Sql::new("attribute_values[indexOf(attribute_keys, ?)] = ''").bind(key);
        }
        // Format 1 kept the quotes that some libraries put around a string, and filters were written with them.
        Test::Match(pattern) if pattern.literal().is_some_and(|text| text.starts_with('"')) => any([
            matches("item", pattern, false),
            matches("concat(char(34), item, char(34))", pattern, false),
        ]),
        Test::Match(pattern) => matches("item", pattern, false),
        Test::Compare(comparison, number) => {
            Sql::new(format!("ifNull(toFloat64OrNull(item) {} ?, 0)", sign(*comparison))).bind(*number)
        }
    };
    let value = Sql::new(", [attribute_values[indexOf(attribute_keys, ?)]])").bind(key);
    all([is_there, Sql::new("arrayExists(item ->").append(passes).append(value)])
}

/// On the table `scores`.
pub(super) fn score_condition(name: &str, test: &Test) -> Sql {
    let value = |comparison, number: f64| Sql::new(format!("value {} ?", sign(comparison))).bind(number);
    let passes = match test {
        Test::Compare(comparison, number) => value(*comparison, *number),
        Test::Match(pattern) if pattern.is_only_wildcards() => Sql::new("1"),
        Test::Match(pattern) => {
            let number = pattern
                .literal()
                .and_then(|text| text.parse().ok())
                .filter(|number: &f64| number.is_finite());
            let equal = number.map(|number| value(Comparison::Equal, number));
            let verdict = pattern.literal().and_then(Score::verdict_of_label).map(Score::verdict_label);
            let verdict = verdict.map(|verdict| Sql::new("verdict = ?").bind(verdict));
            any(equal.into_iter().chain(verdict).chain([matches("label", pattern, false)]))
        }
    };
    // Two rules may give scores of one name.
    let is_named =
        if name.contains('/') { "has([toString(name), concat(rule, '/', name)], ?)" } else { "name = ?" };
    all([Sql::new(is_named).bind(name), passes])
}
