//! The SQL of the roll-up tables. One statement makes a table's rows, both to store them and to stand in for the periods
//! that have none yet, so the two cannot disagree.

use spanledger_model::filter::{Expression, Field, Term};
use spanledger_model::{Filter, Notice, Project};

use super::coverage::{Coverage, joined};
use super::dimension::MESSAGE_CHARACTERS;
use super::periods::{Period, Width};
use super::relation::{
    Demands, KNOWS_FIRST_TOKEN, LATENCY, NANOSECONDS, OF_A_TOOL, TIME_TO_FIRST_TOKEN, TIMED_CALL,
};
use super::usage::TOTALS;
use super::{Dimension, Measure, Source};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Selection, TimeRange};

/// A day may have millions of sessions.
const MAX_GROUPING_BYTES: u64 = 64 << 20;
const SHARED_KEYS: [&str; 4] = ["service", "release", "environment", "traffic"];
const CALL_KEYS: [&str; 7] =
    ["agent", "prompt_name", "prompt_version", "provider", "model", "cache_outcome", "notices"];
const SESSION_KEYS: [&str; 2] = ["session_key", "user_id"];
const EVENT_KEYS: [&str; 5] = ["agent", "kind", "name", "verdict", "mcp_server"];
/// Calls stay apart by whether they report their cache use, and by the tools that they carry.
const KEYS_FOR_PARTS: [&str; 2] = [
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

/// Which of a roll-up's costly columns a query reads. They take most of its time, even to plan.
#[derive(Clone, Copy)]
pub(super) struct Extras {
    pub segments_and_tools: bool,
    pub findings: bool,
    pub distinct_counts: bool,
    pub percentiles: bool,
}

/// What a roll-up is made of.
#[derive(Clone, Copy)]
enum Input {
    Ledger,
    /// The same table's narrower periods.
    Rollups,
}

impl Input {
    fn either(self, of_ledger: impl Into<String>, of_rollups: impl Into<String>) -> String {
        match self {
            Self::Ledger => of_ledger.into(),
            Self::Rollups => of_rollups.into(),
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
                (Self::Sessions, demands.dimensions().all(is_key) && !demands.extras().percentiles)
            }
            Source::Calls => {
                (Self::Calls, demands.dimensions().all(|dimension| !matches!(dimension, Attribute(_))))
            }
            Source::ToolCalls => (Self::Events, !is_by_session && !demands.extras().distinct_counts),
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
    fn keys(self, width: Width, extras: Extras) -> String {
        let mut keys: Vec<String> = self.key_columns(width).into_iter().map(|(_, key)| key).collect();
        if self == Self::Calls {
            keys.push("model_calls = 0".to_owned());
            keys.extend(KEYS_FOR_PARTS.into_iter().filter(|_| extras.segments_and_tools).map(str::to_owned));
        }
        keys.join(", ")
    }

    /// The names of the columns, and their expressions.
    fn columns(self, input: Input, width: Width, extras: Extras) -> (String, String) {
        let sum = |name: &'static str| (name, format!("sum({name})"));
        let histogram = |name, value: &str, condition: &str| {
            let of_ledger = format!("sumMapIf([toFloat32(toBFloat16({value}))], [toUInt64(1)], {condition})");
            (name, input.either(of_ledger, format!("sumMap({name})")))
        };
        let distinct =
            |name, of_ledger: &str| (name, input.either(of_ledger, format!("uniqMergeState({name})")));
        let mut columns = self.key_columns(width);
        columns.push(("first_start", input.either("min(start)", "min(first_start)")));
        columns.push(("last_start", input.either("max(start)", "max(last_start)")));
        if self == Self::Events {
            columns.extend([("events", input.either("count()", "sum(events)")), sum("failed"), sum("cost")]);
            columns.push(("nanoseconds", input.either(format!("sum({NANOSECONDS})"), "sum(nanoseconds)")));
            columns.extend(extras.percentiles.then(|| histogram("latencies", LATENCY, "1")));
        } else {
            columns.extend(TOTALS.into_iter().chain(["cache_lost_tokens", "cache_lost"]).map(sum));
        }
        if self == Self::Calls {
            if extras.percentiles {
                columns.push(histogram("latencies", LATENCY, TIMED_CALL));
                columns.push(histogram("first_token_times", TIME_TO_FIRST_TOKEN, KNOWS_FIRST_TOKEN));
            }
            if extras.distinct_counts {
                columns.push(distinct("session_hashes", "uniqState(session_key)"));
                columns.push(distinct("user_hashes", "uniqStateIf(user_id, user_id != '')"));
            }
            if extras.findings {
                columns
                    .push(("avoidable_findings", "sumMap(avoidable_findings, avoidable_costs).1".to_owned()));
                columns.push(("avoidable_costs", "sumMap(avoidable_findings, avoidable_costs).2".to_owned()));
            }
            if extras.segments_and_tools {
                columns.extend(segments_and_tools(input));
            }
        }
        let (names, expressions): (Vec<&str>, Vec<String>) = columns.into_iter().unzip();
        (names.join(", "), expressions.join(", "))
    }

    /// `periods` are in order, and have this width. Days are made of the roll-ups of these `hours`.
    pub fn insert(self, project: &Project, width: Width, periods: &[Period], hours: &[Period]) -> Sql {
        let all =
            Extras { segments_and_tools: true, findings: true, distinct_counts: true, percentiles: true };
        let mut rows = Sql::new("project = ?").bind(project);
        let (mut input, mut table) = (Input::Ledger, self.source_table().name());
        if width == Width::Day {
            (input, table, rows) = (Input::Rollups, self.table(), rows.then("AND").append(rows_of(hours)));
        }
        let ((names, expressions), keys) = (self.columns(input, width, all), self.keys(width, all));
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
        .append(grouped_rows(table, rows, &ranges, &keys))
        .then(format!("SETTINGS max_threads = 1, max_bytes_before_external_group_by = {MAX_GROUPING_BYTES},"))
        .then("parallel_distributed_insert_select = 0")
    }

    /// The selected rows of the source, added up by period.
    pub fn rows(self, selection: &Selection, source: Source, coverage: &Coverage, extras: Extras) -> Sql {
        let (names, expressions) = self.columns(Input::Ledger, coverage.widest, extras);
        let condition = selection.condition(self.source_table()).then("AND").then(source.condition());
        let stored = Sql::new(format!("SELECT {names} FROM {} FINAL WHERE", self.table()))
            .append(condition.clone())
            .then("AND")
            .append(rows_of(&coverage.rolled));
        if coverage.unrolled.is_empty() {
            return stored;
        }
        let (table, keys) = (self.source_table().name(), self.keys(coverage.widest, extras));
        stored.then(format!("UNION ALL SELECT {expressions}")).append(grouped_rows(
            table,
            condition,
            &coverage.unrolled,
            &keys,
        ))
    }
}

fn within(ranges: &[TimeRange]) -> Sql {
    let ranges =
        ranges.iter().map(|range| Sql::new("start BETWEEN ? AND ?").bind(range.first).bind(range.last));
    Sql::new("(").append(Sql::join(ranges, "OR")).then(")")
}

/// `FROM … GROUP BY …`
fn grouped_rows(table: &str, condition: Sql, ranges: &[TimeRange], keys: &str) -> Sql {
    let rows = Sql::new(format!("FROM {table} FINAL WHERE")).append(condition);
    rows.then("AND").append(within(ranges)).then(format!("GROUP BY {keys}"))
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
        input.either("arrayWithConstant(length(called_tools), toUInt64(1))", "called_counts")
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
