//! The SQL of `hourly_calls`. One statement makes its rows, both to store them and to stand in for the hours that have
//! none yet, so the two cannot disagree.

use spanledger_model::filter::{Expression, Field, Term};
use spanledger_model::{Filter, Project};

use super::hours::{Coverage, Hour};
use super::relation::{Demands, KNOWN_TIME_TO_FIRST_TOKEN, LATENCY, OF_A_TOOL, PERCENTILES, TIMED_CALL};
use super::usage::TOTALS;
use super::{Bucket, Dimension, Measure, Source};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Selection, TimeRange};

const DIMENSIONS: [&str; 11] = [
    "service",
    "release",
    "environment",
    "traffic",
    "agent",
    "prompt_name",
    "prompt_version",
    "provider",
    "model",
    "cache_outcome",
    "notices",
];
/// Calls stay apart by whether they report their cache use, and by the tools that they carry.
const KEYS_FOR_PARTS: &str = ", cache_reported_tokens = 0,
    arraySort(arrayFilter((label, kind) -> kind = 'tool_definitions', segment_labels, segment_kinds))";

pub(super) fn can_meet(demands: &Demands, filter: &Filter) -> bool {
    use Dimension::{Attribute, Finding, Session, User};
    demands.source == Source::Calls
        && demands.bucket.is_none_or(|bucket| bucket >= Bucket::Hour)
        && demands.dimensions().all(|dimension| !matches!(dimension, User | Session | Attribute(_) | Finding))
        && !demands.measures.contains(&Measure::Traces)
        && filter.expression().is_none_or(names_only_dimensions)
}

fn names_only_dimensions(expression: &Expression) -> bool {
    use Field::{
        Agent, Environment, Model, Notice, Prompt, PromptVersion, Provider, Release, Service, Traffic,
    };
    match expression {
        Expression::All(parts) | Expression::Any(parts) => parts.iter().all(names_only_dimensions),
        Expression::Not(inner) => names_only_dimensions(inner),
        Expression::Term(term) => matches!(
            term,
            Term::Match(
                Service
                    | Release
                    | Environment
                    | Traffic
                    | Agent
                    | Prompt
                    | PromptVersion
                    | Provider
                    | Model
                    | Notice,
                _
            )
        ),
    }
}

/// A column, with how it is made from calls.
type Column = (&'static str, String);

fn figures() -> impl Iterator<Item = Column> {
    let percentiles = format!("quantilesBFloat16StateIf({PERCENTILES})");
    let sums = TOTALS
        .into_iter()
        .chain(["cache_lost_tokens", "cache_lost"])
        .map(|column| (column, format!("sum({column})")));
    let others = [
        ("start", Bucket::Hour.sql()),
        ("first_start", "min(start)".to_owned()),
        ("last_start", "max(start)".to_owned()),
        ("latencies", format!("{percentiles}({LATENCY}, {TIMED_CALL})")),
        ("first_token_times", format!("{percentiles}({KNOWN_TIME_TO_FIRST_TOKEN})")),
        ("session_hashes", "uniqState(session_key)".to_owned()),
        ("user_hashes", "uniqStateIf(user_id, user_id != '')".to_owned()),
    ];
    DIMENSIONS.map(|column| (column, column.to_owned())).into_iter().chain(sums).chain(others)
}

fn segments_and_tools() -> [Column; 11] {
    // The key of a segment is its kind, MCP server and tool. Other labels would be too many.
    let segments = format!(
        "sumMap(arrayMap((kind, server, label) -> concat(kind, '\\0', server, '\\0', if({OF_A_TOOL}, label, '')),
                         segment_kinds, segment_mcp_servers, segment_labels),
                segment_tokens, segment_cache_read_tokens, segment_cache_write_tokens, segment_costs)"
    );
    let called =
        "sumMap(arrayMap((server, tool) -> concat(server, '\\0', tool), called_mcp_servers, called_tools),
                         arrayWithConstant(length(called_tools), toUInt64(1)))";
    let part = |sums: &str, position: usize| {
        format!("arrayMap(key -> splitByChar('\\0', key)[{position}], {sums}.1)")
    };
    [
        ("segment_kinds", part(&segments, 1)),
        ("segment_mcp_servers", part(&segments, 2)),
        ("segment_labels", part(&segments, 3)),
        ("segment_tokens", format!("{segments}.2")),
        ("segment_cache_read_tokens", format!("{segments}.3")),
        ("segment_cache_write_tokens", format!("{segments}.4")),
        ("segment_costs", format!("{segments}.5")),
        ("called_mcp_servers", part(called, 1)),
        ("called_tools", part(called, 2)),
        ("called_counts", format!("{called}.2")),
        ("requested_tools", "groupUniqArrayArray(requested_tools)".to_owned()),
    ]
}

/// Segments and tools take most of the time, even to plan, so a query that needs neither goes without.
fn names_and_expressions(with_parts: bool) -> (String, String) {
    let parts = with_parts.then(segments_and_tools).into_iter().flatten();
    let (names, expressions): (Vec<&str>, Vec<String>) = figures().chain(parts).unzip();
    (names.join(", "), expressions.join(", "))
}

fn keys(with_parts: bool) -> String {
    let further = if with_parts { KEYS_FOR_PARTS } else { "" };
    format!("{}, {}, model_calls = 0 {further}", Bucket::Hour.sql(), DIMENSIONS.join(", "))
}

/// `FROM … GROUP BY …`
fn grouped_calls(condition: Sql, ranges: &[TimeRange], with_parts: bool) -> Sql {
    let ranges =
        ranges.iter().map(|range| Sql::new("start BETWEEN ? AND ?").bind(range.first).bind(range.last));
    Sql::new("FROM calls FINAL WHERE")
        .append(condition)
        .then("AND (")
        .append(Sql::join(ranges.chain([Sql::new("0")]), "OR"))
        .then(format!(") GROUP BY {}", keys(with_parts)))
}

/// The number of writes that the roll-up of the hour at `start` has seen, and zero for any other hour.
fn writes_of(start: &str, hours: &[Hour]) -> Sql {
    Sql::new(format!("transform({start}, CAST(?, 'Array(Int64)'), CAST(?, 'Array(UInt64)'), toUInt64(0))"))
        .bind_all(hours.iter().map(|hour| hour.start))
        .bind_all(hours.iter().map(|hour| hour.all_writes))
}

/// `ranges` are those of `hours`.
pub(super) fn insert(project: &Project, hours: &[Hour], ranges: &[TimeRange]) -> Sql {
    let (names, expressions) = names_and_expressions(true);
    Sql::new(format!("INSERT INTO hourly_calls (project, writes, row_id, {names}) SELECT ?,"))
        .bind(project)
        .append(writes_of(&Bucket::Hour.sql(), hours))
        .then(format!(", sipHash64(toString(({}))), {expressions}", keys(true)))
        .append(grouped_calls(Sql::new("project = ?").bind(project), ranges, true))
        .then("SETTINGS max_threads = 1, parallel_distributed_insert_select = 0")
}

/// The selected calls, added up by hour.
pub(super) fn rows(selection: &Selection, coverage: &Coverage, with_parts: bool) -> Sql {
    let (names, expressions) = names_and_expressions(with_parts);
    let condition = selection.condition(Table::Calls);
    let stored = Sql::new(format!("SELECT {names} FROM hourly_calls FINAL WHERE"))
        .append(condition.clone())
        .then("AND writes =")
        .append(writes_of("start", &coverage.rolled));
    if coverage.unrolled.is_empty() {
        return stored;
    }
    stored.then(format!("UNION ALL SELECT {expressions}")).append(grouped_calls(
        condition,
        &coverage.unrolled,
        with_parts,
    ))
}
