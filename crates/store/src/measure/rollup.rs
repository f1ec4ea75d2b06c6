//! The SQL of the roll-up tables. A row of the ledger counts as a roll-up of itself, both when roll-ups are made and when
//! it is read beside them, so the two cannot disagree.

use foldhash::HashSet;
use spanledger_model::filter::{Expression, Field, Term};
use spanledger_model::{Filter, Notice, Project};

use super::coverage::{Coverage, joined};
use super::dimension::MESSAGE_CHARACTERS;
use super::periods::{Period, Width};
use super::relation::{
    CALLED_COUNTS, Demands, KNOWS_FIRST_TOKEN, LATENCY, NANOSECONDS, OF_A_TOOL, TIME_TO_FIRST_TOKEN,
    TIMED_CALL,
};
use super::usage::TOTALS;
use super::{Dimension, Measure, Source};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Selection, TimeRange};

/// A day may have millions of sessions.
const MAX_GROUPING_BYTES: u64 = 64 << 20;
/// The table's key has left little to filter out, and a PREWHERE step costs time in each part.
const IN_ONE_STEP: &str = "SETTINGS optimize_move_to_prewhere = 0";
/// One granule of `rolled_calls`, for a statement that reads its distinct counts.
const IN_SMALL_BLOCKS: &str = ", max_block_size = 32";
const DISTINCT_COUNTS: [&str; 2] = ["session_hashes", "user_hashes"];
const SHARED_KEYS: [&str; 4] = ["service", "release", "environment", "traffic"];
const CALL_KEYS: [&str; 7] =
    ["agent", "prompt_name", "prompt_version", "provider", "model", "cache_outcome", "notices"];
const SESSION_KEYS: [&str; 2] = ["session_key", "user_id"];
const EVENT_KEYS: [&str; 5] = ["agent", "kind", "name", "verdict", "mcp_server"];
/// Calls also stay apart from placeholders, by whether they report their cache use, and by the tools that they carry.
const UNSTORED_CALL_KEYS: [&str; 3] = [
    "model_calls = 0",
    "cache_reported_tokens = 0",
    "arraySort(arrayFilter((label, kind) -> kind = 'tool_definitions', segment_labels, segment_kinds))",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rollup {
    Calls,
    /// Calls by session and user, with their sums alone.
    Sessions,
    Events,
}

/// What a roll-up is made of.
#[derive(Clone, Copy, PartialEq)]
enum Input {
    Ledger,
    /// The same table's narrower periods.
    Rollups,
}

impl Input {
    /// What one of its rows has for a roll-up's column.
    fn value(self, column: &str, rollup: Rollup) -> String {
        let histogram = |value: &str, condition: &str| {
            format!(
                "(arrayResize([toFloat32(toBFloat16({value}))], {condition}), arrayResize([toUInt64(1)], {condition}))"
            )
        };
        match column {
            _ if self == Self::Rollups => column.to_owned(),
            "first_start" | "last_start" => "start".to_owned(),
            "events" => "toUInt64(1)".to_owned(),
            "nanoseconds" => NANOSECONDS.to_owned(),
            "latencies" => histogram(LATENCY, if rollup == Rollup::Calls { TIMED_CALL } else { "1" }),
            "first_token_times" => histogram(TIME_TO_FIRST_TOKEN, KNOWS_FIRST_TOKEN),
            "session_hashes" => "initializeAggregation('uniqState', session_key)".to_owned(),
            "user_hashes" => "initializeAggregation('uniqStateIf', user_id, user_id != '')".to_owned(),
            "called_counts" => CALLED_COUNTS.to_owned(),
            _ => column.to_owned(),
        }
    }
}

/// A column, with how it is made.
type Column = (&'static str, String);

fn as_they_are(names: &[&'static str]) -> impl Iterator<Item = Column> {
    names.iter().map(|name| (*name, (*name).to_owned()))
}

impl Rollup {
    pub const ALL: [Self; 3] = [Self::Calls, Self::Sessions, Self::Events];

    pub fn table(self) -> &'static str {
        match self {
            Self::Calls => "rolled_calls",
            Self::Sessions => "rolled_sessions",
            Self::Events => "rolled_events",
        }
    }

    fn source_table(self) -> Table {
        if self == Self::Events { Table::Events } else { Table::Calls }
    }

    /// The one that gives the same answer as the ledger, if any does.
    pub fn that_meets(demands: &Demands, filter: &Filter) -> Option<Self> {
        use Dimension::{Attribute, Environment, Release, Service, Session, Traffic, User};
        let is_by_session = demands.dimensions().any(|dimension| matches!(dimension, User | Session));
        let (rollup, has_all_columns) = match demands.source {
            Source::Findings => return None,
            Source::Calls if is_by_session => {
                let is_key = |dimension: &Dimension| {
                    matches!(dimension, User | Session | Service | Release | Environment | Traffic)
                };
                (Self::Sessions, demands.dimensions().all(is_key) && !demands.has_percentiles())
            }
            Source::Calls => {
                (Self::Calls, demands.dimensions().all(|dimension| !matches!(dimension, Attribute(_))))
            }
            Source::ToolCalls => (Self::Events, !is_by_session && !demands.has_distinct_counts()),
            Source::Retries | Source::GuardrailHits | Source::Errors | Source::Events => (Self::Events, true),
        };
        let can_filter = filter.expression().is_none_or(|expression| rollup.can_filter(expression));
        (has_all_columns && can_filter && !demands.measures.contains(&Measure::Traces)).then_some(rollup)
    }

    fn can_filter(self, expression: &Expression) -> bool {
        match expression {
            Expression::All(parts) | Expression::Any(parts) => parts.iter().all(|part| self.can_filter(part)),
            Expression::Not(inner) => self.can_filter(inner),
            Expression::Term(Term::Match(field, pattern)) => match field {
                Field::Service | Field::Release | Field::Environment | Field::Traffic => true,
                Field::Agent => self != Self::Sessions,
                Field::User | Field::Session => self == Self::Sessions,
                Field::Prompt | Field::PromptVersion | Field::Provider | Field::Model => self == Self::Calls,
                // That one is a trace's.
                Field::Notice => {
                    self == Self::Calls && pattern.literal() != Some(Notice::UnreadModelCall.into())
                }
                _ => false,
            },
            Expression::Term(_) => false,
        }
    }

    fn key_columns(self, width: Width) -> Vec<Column> {
        let mut columns = vec![("start", width.bucket().sql())];
        columns.extend(as_they_are(&SHARED_KEYS));
        match self {
            Self::Calls => columns.extend(as_they_are(&CALL_KEYS)),
            Self::Sessions => columns.extend(as_they_are(&SESSION_KEYS)),
            Self::Events => {
                columns.extend(as_they_are(&EVENT_KEYS));
                columns.push(("message", format!("leftUTF8(message, {MESSAGE_CHARACTERS})")));
                columns
                    .extend(SESSION_KEYS.map(|name| (name, format!("if(kind = 'tool_call', '', {name})"))));
            }
        }
        columns
    }

    /// What follows `GROUP BY`.
    fn keys(self, width: Width) -> String {
        let mut keys: Vec<String> = self.key_columns(width).into_iter().map(|(_, key)| key).collect();
        if self == Self::Calls {
            keys.extend(UNSTORED_CALL_KEYS.map(str::to_owned));
        }
        keys.join(", ")
    }

    fn columns(self, input: Input, width: Width) -> Vec<Column> {
        let aggregate = |function: &str, name| (name, format!("{function}({})", input.value(name, self)));
        let sum = |name| aggregate("sum", name);
        let mut columns = self.key_columns(width);
        columns.extend([aggregate("min", "first_start"), aggregate("max", "last_start")]);
        if self == Self::Events {
            columns.extend(["events", "failed", "cost", "nanoseconds"].map(sum));
            columns.push(aggregate("sumMap", "latencies"));
        } else {
            columns.extend(TOTALS.into_iter().chain(["cache_lost_tokens", "cache_lost"]).map(sum));
        }
        if self == Self::Calls {
            columns.extend(["latencies", "first_token_times"].map(|name| aggregate("sumMap", name)));
            columns.extend(DISTINCT_COUNTS.map(|name| aggregate("uniqMergeState", name)));
            columns.push(("avoidable_findings", "sumMap(avoidable_findings, avoidable_costs).1".to_owned()));
            columns.push(("avoidable_costs", "sumMap(avoidable_findings, avoidable_costs).2".to_owned()));
            columns.extend(segments_and_tools(input));
        }
        columns
    }

    /// `periods` are in order, and have this width. Days are made of the roll-ups of these `hours`.
    pub fn insert(self, project: &Project, width: Width, periods: &[Period], hours: &[Period]) -> Sql {
        let mut rows = Sql::new("project = ?").bind(project);
        let (mut input, mut table) = (Input::Ledger, self.source_table().name());
        if width == Width::Day {
            (input, table, rows) = (Input::Rollups, self.table(), rows.then("AND").append(rows_of(hours)));
        }
        let (names, expressions): (Vec<&str>, Vec<String>) = self.columns(input, width).into_iter().unzip();
        let (names, expressions, keys) = (names.join(", "), expressions.join(", "), self.keys(width));
        let ranges = joined(periods.iter().map(|period| period.starts()));
        Sql::new(format!(
            "INSERT INTO {} (project, period_minutes, version, row_id, {names})
             SELECT ?, {}, transform({}, CAST(?, 'Array(Int64)'), CAST(?, 'Array(Int64)'), toInt64(0)),
                 sipHash64(toString(({keys}))), {expressions}",
            self.table(),
            width as u16,
            width.bucket().sql()
        ))
        .bind(project)
        .bind_all(periods.iter().map(|period| period.start))
        .bind_all(periods.iter().map(|period| period.version()))
        .append(rows_within(table, rows, &ranges))
        .then(format!("GROUP BY {keys}"))
        .then(format!("SETTINGS max_threads = 1, max_bytes_before_external_group_by = {MAX_GROUPING_BYTES},"))
        .then("parallel_distributed_insert_select = 0")
        .then(if (self, input) == (Self::Calls, Input::Rollups) { IN_SMALL_BLOCKS } else { "" })
    }

    /// The selected rows of the source: those of the roll-ups, and those of the ledger where there are none. Each column
    /// takes time to plan, so they have only those among `wanted`.
    pub fn rows(
        self,
        selection: &Selection,
        source: Source,
        coverage: &Coverage,
        wanted: &HashSet<&str>,
    ) -> Sql {
        let mut names: Vec<&str> =
            self.columns(Input::Rollups, Width::Day).into_iter().map(|(name, _)| name).collect();
        names.retain(|name| *name == "start" || wanted.contains(name));
        let condition = selection.condition(self.source_table()).then("AND").then(source.condition());
        let stored = Sql::new(format!("SELECT {} FROM {} FINAL WHERE", names.join(", "), self.table()))
            .append(condition.clone())
            .then("AND")
            .append(rows_of(&coverage.rolled))
            .then(IN_ONE_STEP)
            .then(if DISTINCT_COUNTS.iter().any(|name| names.contains(name)) { IN_SMALL_BLOCKS } else { "" });
        if coverage.unrolled.is_empty() {
            return stored;
        }
        let values: Vec<String> = names.iter().map(|name| Input::Ledger.value(name, self)).collect();
        stored
            .then(format!("UNION ALL SELECT {}", values.join(", ")))
            .append(rows_within(self.source_table().name(), condition, &coverage.unrolled))
            .then(IN_ONE_STEP)
    }
}

/// `FROM … WHERE …`
fn rows_within(table: &str, condition: Sql, ranges: &[TimeRange]) -> Sql {
    let ranges =
        ranges.iter().map(|range| Sql::new("start BETWEEN ? AND ?").bind(range.first).bind(range.last));
    let rows = Sql::new(format!("FROM {table} FINAL WHERE")).append(condition);
    rows.then("AND (").append(Sql::join(ranges, "OR")).then(")")
}

/// The stored roll-ups of these periods, as of their versions.
fn rows_of(periods: &[Period]) -> Sql {
    let of_width = |width: Width| {
        let periods = || periods.iter().filter(|period| period.width == width);
        periods().next()?;
        let starts: Vec<u64> = periods().map(|period| period.start as u64).collect();
        let versions: Vec<u64> = periods().map(|period| period.version() as u64).collect();
        // The starts are for the table's key.
        let rows = [
            Sql::new(width.condition()),
            Sql::number_in("start", &starts),
            Sql::number_in("version", &versions),
        ];
        Some(Sql::join(rows, "AND"))
    };
    Sql::new("(")
        .append(Sql::join(Width::ALL.into_iter().filter_map(of_width).chain([Sql::new("0")]), "OR"))
        .then(")")
}

fn segments_and_tools(input: Input) -> [Column; 11] {
    // The key of a segment is its kind, MCP server and tool. Other labels would be too many.
    let segments = format!(
        "sumMap(arrayMap((kind, server, label) -> concat(kind, '\\0', server, '\\0', if({OF_A_TOOL}, label, '')),
                         segment_kinds, segment_mcp_servers, segment_labels),
                segment_tokens, segment_cache_read_tokens, segment_cache_write_tokens, segment_costs)"
    );
    let called = format!(
        "sumMap(arrayMap((server, tool) -> concat(server, '\\0', tool), called_mcp_servers, called_tools), {})",
        input.value("called_counts", Rollup::Calls)
    );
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
        ("called_mcp_servers", part(&called, 1)),
        ("called_tools", part(&called, 2)),
        ("called_counts", format!("{called}.2")),
        ("requested_tools", "groupUniqArrayArray(requested_tools)".to_owned()),
    ]
}
