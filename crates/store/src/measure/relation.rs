//! The rows that a query adds up. It reads only the columns that were asked for.
//!
//! By segment, tool, MCP server or finding, a call becomes several rows: one for each segment, one for each tool call, and one
//! that takes whatever is left of every column. So the sums are those of the calls, exactly.

use std::collections::BTreeSet;

use super::coverage::Coverage;
use super::periods::Width;
use super::rollup::Rollup;
use super::{Bucket, Dimension, KeySelection, Measure, Source};
use crate::sql::Sql;
use crate::{Measures, Result, Selection};

/// No model answers in no time, so such a call has an unknown duration.
pub(super) const TIMED_CALL: &str = "model_calls = 1 AND end > start";
pub(super) const LATENCY: &str = "toFloat32((end - start) / 1e6)";
/// As a float, which cannot overflow and adds up exactly to a hundred days.
pub(super) const NANOSECONDS: &str = "toFloat64(end - start)";
pub(super) const TIME_TO_FIRST_TOKEN: &str = "time_to_first_token_ms";
pub(super) const KNOWS_FIRST_TOKEN: &str = "time_to_first_token_ms > 0";
/// A call's `called_tools` lists a tool once for each time that it ran.
pub(super) const CALLED_COUNTS: &str = "arrayWithConstant(length(called_tools), toUInt64(1))";
const PERCENTILES: &str = "0.5, 0.95, 0.99";
pub(super) const OF_A_TOOL: &str = "kind IN ('tool_definitions', 'tool_results')";

#[derive(Clone)]
pub(super) struct Relation<'a> {
    selection: &'a Selection,
    pub source: Source,
    dimension: Option<&'a Dimension>,
    further: &'a [Dimension],
    part: Option<&'a KeySelection>,
    /// Tools with their MCP servers, where calls are split by server.
    mcp_tools: Vec<(String, String)>,
    /// With it, a row stands for many, and has the columns of that roll-up.
    rolled: Option<(Rollup, Coverage)>,
    shared_columns: BTreeSet<&'static str>,
}

/// What a query will ask of its [`Relation`].
#[derive(Default)]
pub(super) struct Demands<'a> {
    pub source: Source,
    pub dimension: Option<&'a Dimension>,
    /// Those that the query groups by itself, with [`Relation::key`].
    pub further: &'a [Dimension],
    pub part: Option<&'a KeySelection>,
    pub bucket: Option<Bucket>,
    pub measures: &'a [Measure],
}

impl Demands<'_> {
    pub fn dimensions(&self) -> impl Iterator<Item = &Dimension> {
        self.dimension.into_iter().chain(self.further).chain(self.part.map(|part| &part.dimension))
    }

    pub fn has_distinct_counts(&self) -> bool {
        use Measure::{CostPerSession, Sessions, Users};
        self.measures.iter().any(|measure| matches!(measure, Sessions | Users | CostPerSession))
    }

    pub fn has_percentiles(&self) -> bool {
        use Measure::{LatencyP50, LatencyP95, LatencyP99, TimeToFirstTokenP50, TimeToFirstTokenP95};
        let percentiles = [LatencyP50, LatencyP95, LatencyP99, TimeToFirstTokenP50, TimeToFirstTokenP95];
        self.measures.iter().any(|measure| percentiles.contains(measure))
    }
}

impl Measures {
    /// It reads the roll-ups where they can meet the demands.
    pub(super) async fn relation<'a>(
        &self,
        selection: &'a Selection,
        demands: Demands<'a>,
    ) -> Result<Relation<'a>> {
        let mut rolled = None;
        if let Some(rollup) = Rollup::that_meets(&demands, &selection.filter) {
            let coverage = self.coverage(selection, Width::within(demands.bucket)).await?;
            rolled = coverage.map(|coverage| (rollup, coverage));
        }
        let mut mcp_tools = Vec::new();
        if demands.source == Source::Calls && demands.dimensions().any(|by| *by == Dimension::McpServer) {
            mcp_tools = Box::pin(self.mcp_tools(selection)).await?;
        }
        let Demands { source, dimension, further, part, .. } = demands;
        let shared_columns = BTreeSet::new();
        Ok(Relation { selection, source, dimension, further, part, mcp_tools, rolled, shared_columns })
    }
}

impl Relation<'_> {
    fn either(&self, of_rows: impl Into<String>, of_rollups: impl Into<String>) -> String {
        if self.rolled.is_some() { of_rollups.into() } else { of_rows.into() }
    }

    fn reads(&self, wanted: Rollup) -> bool {
        self.rolled.as_ref().is_some_and(|(rollup, _)| *rollup == wanted)
    }

    /// Of the events or findings that meet the condition.
    pub fn count(&self, condition: &str) -> String {
        self.either(format!("countIf({condition})"), format!("sumIf(events, {condition})"))
    }

    pub fn total_nanoseconds(&self) -> String {
        self.either(format!("sum({NANOSECONDS})"), "sum(nanoseconds)")
    }

    fn split(&self) -> Option<&Dimension> {
        let mut dimensions =
            self.dimension.into_iter().chain(self.further).chain(self.part.map(|part| &part.dimension));
        dimensions.find(|dimension| self.source == Source::Calls && dimension.splits_calls())
    }

    pub fn key(&self, dimension: &Dimension) -> Sql {
        if self.split() == Some(dimension) { Sql::new("share_key") } else { dimension.sql(self.source) }
    }

    pub fn sum(&mut self, column: &'static str) -> String {
        if self.split().is_none() {
            return format!("sum({column})");
        }
        self.shared_columns.insert(column);
        format!("sum(share_of_{column})")
    }

    /// `position` counts in [`PERCENTILES`] from one. The engine computes equal aggregates once.
    pub fn latency(&self, position: usize) -> String {
        let counts = if self.source == Source::Calls { TIMED_CALL } else { "1" };
        self.percentile(LATENCY, counts, "latencies", position)
    }

    pub fn time_to_first_token(&self, position: usize) -> String {
        self.percentile(TIME_TO_FIRST_TOKEN, KNOWS_FIRST_TOKEN, "first_token_times", position)
    }

    fn percentile(&self, value: &str, condition: &str, histogram: &str, position: usize) -> String {
        self.either(
            format!("quantilesBFloat16If({PERCENTILES})({value}, {condition})[{position}]"),
            format!(
                "quantilesBFloat16WeightedArray({PERCENTILES})({histogram}.1, {histogram}.2)[{position}]"
            ),
        )
    }

    /// Of the rows that meet the condition. `combinator` is `State` where the count will be merged with others.
    pub fn sessions(&self, combinator: &str, condition: &str) -> String {
        match self.reads(Rollup::Calls) {
            true => format!("uniqMerge{combinator}If(session_hashes, {condition})"),
            false => format!("uniq{combinator}If(session_key, {condition})"),
        }
    }

    pub fn users(&self, combinator: &str, condition: &str) -> String {
        match self.reads(Rollup::Calls) {
            true => format!("uniqMerge{combinator}If(user_hashes, {condition})"),
            false => format!("uniq{combinator}If(user_id, user_id != '' AND {condition})"),
        }
    }

    pub fn first_start(&self) -> String {
        self.either("min(start)", "min(first_start)")
    }

    pub fn last_start(&self) -> String {
        self.either("max(start)", "max(last_start)")
    }

    /// Selects `all_times`, `all_keys`, `group_time`, `group_key` and `figures`: one row for each bucket and key, one
    /// for each bucket, one for each key, and one for the whole. All keys but `only_keys` make one group, which is a NUL.
    pub fn grouped(&self, bucket: Option<Bucket>, figures: &[String], only_keys: Option<&[String]>) -> Sql {
        let key = self.dimension.map(|dimension| match only_keys {
            None => self.key(dimension),
            Some(keys) => {
                let (is_wanted, key) = (self.has_key_among(dimension, keys), self.text_key(dimension));
                Sql::new("if(").append(is_wanted).then(",").append(key).then(", char(0))")
            }
        });
        let time_columns = match bucket {
            Some(_) => "toBool(grouping(slot)) AS all_times, toInt64(slot) AS group_time",
            None => "true AS all_times, toInt64(0) AS group_time",
        };
        let key_columns = match key {
            Some(_) => "toBool(grouping(label)) AS all_keys, CAST(label, 'String') AS group_key",
            None => "true AS all_keys, '' AS group_key",
        };
        let select =
            Sql::new(format!("SELECT {time_columns}, {key_columns}, [{}] AS figures", figures.join(", ")));
        let slot = bucket.map(|bucket| Sql::new(format!("{} AS slot", bucket.sql())));
        let keys: Vec<Sql> = slot.into_iter().chain(key.map(|key| key.then("AS label"))).collect();
        if keys.is_empty() {
            return self.query(select, Sql::default());
        }
        let keys = Sql::join(keys, ",");
        // A cube reads each row once, but it then needs all its groups in memory.
        let has_many_groups =
            only_keys.is_none() && self.dimension.is_some_and(Dimension::may_have_many_keys);
        let groups = match has_many_groups && bucket.is_none() {
            true => Sql::new("GROUP BY GROUPING SETS ((").append(keys).then("), ())"),
            false => Sql::new("GROUP BY").append(keys).then("WITH CUBE"),
        };
        self.query(select, groups)
    }

    /// Puts `FROM … WHERE …` between the two, once the aggregates have been made. `rest` may begin with `AND`.
    pub fn query(&self, select: Sql, rest: Sql) -> Sql {
        let (array_join, rest) = (self.array_join(), self.part_condition().append(rest));
        let table = self.source.table();
        let rows = match &self.rolled {
            Some((rollup, coverage)) => {
                let named = [&select, &array_join, &rest].into_iter().flat_map(Sql::words).collect();
                let rows = rollup.rows(self.selection, self.source, coverage, &named);
                Sql::new("FROM (").append(rows).then(")").append(array_join).then("WHERE 1")
            }
            None => Sql::new(format!("FROM {} FINAL", table.name()))
                .append(array_join)
                .then(format!("WHERE {} AND", self.source.condition()))
                .append(self.selection.condition(table)),
        };
        select.append(rows).append(rest)
    }

    fn part_condition(&self) -> Sql {
        let Some(part) = self.part else { return Sql::default() };
        Sql::new(if part.is_excluded { "AND NOT (" } else { "AND (" })
            .append(self.has_key_among(&part.dimension, &part.keys))
            .then(")")
    }

    fn text_key(&self, dimension: &Dimension) -> Sql {
        Sql::new("CAST(").append(self.key(dimension)).then(", 'String')")
    }

    fn has_key_among(&self, dimension: &Dimension, keys: &[String]) -> Sql {
        self.text_key(dimension).then("IN CAST(?, 'Array(String)')").bind_all(keys)
    }

    fn array_join(&self) -> Sql {
        let Some(dimension) = self.split() else { return Sql::default() };
        let keys = match dimension {
            Dimension::Finding => Sql::new("arrayPushBack(avoidable_findings, '')"),
            Dimension::Segment => Sql::new("arrayPushBack(segment_kinds, 'output')"),
            Dimension::Tool => Sql::new(tool_keys("segment_labels", "called_tools")),
            _ if self.mcp_tools.is_empty() => {
                Sql::new(tool_keys("segment_mcp_servers", "called_mcp_servers"))
            }
            // A trace knows a tool's server only if it ran the tool.
            _ => Sql::new(tool_keys(
                "arrayMap((known, tool) -> if(known = '', transform(tool, ?, ?, ''), CAST(known, 'String')),
                          segment_mcp_servers, segment_labels)",
                "called_mcp_servers",
            ))
            .bind_all(self.mcp_tools.iter().map(|(tool, _)| tool))
            .bind_all(self.mcp_tools.iter().map(|(_, server)| server)),
        };
        let counts = self.either(CALLED_COUNTS, "called_counts");
        let share = |column: &&str| {
            let parts = match dimension {
                Dimension::Finding if *column == "avoidable" => "avoidable_costs".to_owned(),
                Dimension::Finding => "arrayMap(cost -> toInt64(0), avoidable_costs)".to_owned(),
                Dimension::Segment => parts(column, None),
                _ => parts(column, Some(&counts)),
            };
            format!(", arrayPushBack({parts}, toInt64({column}) - arraySum({parts})) AS share_of_{column}")
        };
        let shares: String = self.shared_columns.iter().map(share).collect();
        Sql::new("ARRAY JOIN").append(keys).then(format!("AS share_key {shares}"))
    }
}

fn tool_keys(of_segments: &str, of_tool_calls: &str) -> String {
    format!(
        "arrayConcat(arrayMap((kind, name) -> if({OF_A_TOOL}, name, ''), segment_kinds, {of_segments}), {of_tool_calls}, [''])"
    )
}

/// The parts of a column, in the order of the keys.
fn parts(column: &str, tool_calls: Option<&str>) -> String {
    let of_segments = match column {
        "cost" => "segment_costs",
        "input_tokens" => "segment_tokens",
        "cache_read_tokens" => "segment_cache_read_tokens",
        "cache_write_tokens" => "segment_cache_write_tokens",
        "cache_reported_tokens" => "arrayMap(tokens -> tokens * (cache_reported_tokens > 0), segment_tokens)",
        _ => "arrayWithConstant(length(segment_kinds), 0)",
    };
    let mut parts = format!("CAST({of_segments}, 'Array(Int64)')");
    if let Some(counts) = tool_calls {
        let counts =
            if column == "tool_calls" { counts } else { "arrayWithConstant(length(called_tools), 0)" };
        parts = format!("arrayConcat({parts}, CAST({counts}, 'Array(Int64)'))");
    }
    parts
}

/// A row of [`Relation::grouped`].
#[derive(clickhouse::Row, serde::Deserialize)]
pub(super) struct GroupRow<Number> {
    pub all_times: bool,
    pub group_time: i64,
    pub all_keys: bool,
    pub group_key: String,
    pub figures: Vec<Number>,
}
