//! The rows that a query adds up. It reads only the columns that were asked for.
//!
//! By segment, tool or MCP server, a call becomes several rows: one for each segment, one for each tool call, and one
//! that takes whatever is left of every column. So the sums are those of the calls, exactly.

use std::collections::BTreeSet;

use super::hours::Coverage;
use super::{Bucket, Dimension, Measure, Source, rollup};
use crate::sql::Sql;
use crate::{Measures, Result, Selection};

/// No model answers in no time, so such a call has an unknown duration.
pub(super) const TIMED_CALL: &str = "model_calls = 1 AND end > start";
pub(super) const LATENCY: &str = "toFloat32((end - start) / 1e6)";
pub(super) const KNOWN_TIME_TO_FIRST_TOKEN: &str = "time_to_first_token_ms, time_to_first_token_ms > 0";
pub(super) const PERCENTILES: &str = "0.5, 0.95, 0.99";
pub(super) const OF_A_TOOL: &str = "kind IN ('tool_definitions', 'tool_results')";

pub(super) struct Relation<'a> {
    selection: &'a Selection,
    source: Source,
    dimension: Option<&'a Dimension>,
    /// With it, a row stands for many calls, and has the columns of `hourly_calls`.
    coverage: Option<Coverage>,
    reads_tools: bool,
    shared_columns: BTreeSet<&'static str>,
}

/// What a query will ask of its [`Relation`].
#[derive(Default)]
pub(super) struct Demands<'a> {
    pub source: Source,
    pub dimension: Option<&'a Dimension>,
    pub bucket: Option<Bucket>,
    pub measures: &'a [Measure],
    /// It names the columns of segments and tool calls itself.
    pub reads_tools: bool,
}

impl Measures {
    /// It reads the hourly roll-ups where they can meet the demands.
    pub(super) async fn relation<'a>(
        &self,
        selection: &'a Selection,
        demands: Demands<'a>,
    ) -> Result<Relation<'a>> {
        let coverage = if rollup::can_meet(&demands, &selection.filter) {
            self.coverage(selection).await?
        } else {
            None
        };
        let Demands { source, dimension, reads_tools, .. } = demands;
        Ok(Relation { selection, source, dimension, coverage, reads_tools, shared_columns: BTreeSet::new() })
    }
}

impl Relation<'_> {
    fn either(&self, of_rows: impl Into<String>, of_rollups: impl Into<String>) -> String {
        if self.coverage.is_some() { of_rollups.into() } else { of_rows.into() }
    }

    fn split(&self) -> Option<&Dimension> {
        self.dimension.filter(|dimension| self.source == Source::Calls && dimension.splits_calls())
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
        self.percentile(&format!("{LATENCY}, {counts}"), "latencies", position)
    }

    pub fn time_to_first_token(&self, position: usize) -> String {
        self.percentile(KNOWN_TIME_TO_FIRST_TOKEN, "first_token_times", position)
    }

    fn percentile(&self, value_and_condition: &str, state: &str, position: usize) -> String {
        self.either(
            format!("quantilesBFloat16If({PERCENTILES})({value_and_condition})[{position}]"),
            format!("quantilesBFloat16Merge({PERCENTILES})({state})[{position}]"),
        )
    }

    /// `combinator` is `State` where the count will be merged with others.
    pub fn sessions(&self, combinator: &str) -> String {
        self.either(
            format!("uniq{combinator}(session_key)"),
            format!("uniqMerge{combinator}(session_hashes)"),
        )
    }

    pub fn users(&self, combinator: &str) -> String {
        self.either(
            format!("uniq{combinator}If(user_id, user_id != '')"),
            format!("uniqMerge{combinator}(user_hashes)"),
        )
    }

    pub fn first_start(&self) -> String {
        self.either("min(start)", "min(first_start)")
    }

    pub fn last_start(&self) -> String {
        self.either("max(start)", "max(last_start)")
    }

    /// Selects `all_times`, `all_keys`, `group_time`, `group_key` and `figures`: one row for each bucket and key, one
    /// for each bucket, one for each key, and one for the whole.
    pub fn grouped(&self, bucket: Option<Bucket>, figures: &[String]) -> Sql {
        let key = self.dimension.map(|dimension| match self.split() {
            Some(_) => Sql::new("share_key"),
            None => dimension.sql(self.source),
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
            Sql::new(format!("SELECT {time_columns}, {key_columns}, [{}] AS figures", figures.join(", ")))
                .append(self.rows());
        let slot = bucket.map(|bucket| Sql::new(format!("{} AS slot", bucket.sql())));
        let keys: Vec<Sql> = slot.into_iter().chain(key.map(|key| key.then("AS label"))).collect();
        if keys.is_empty() {
            return select;
        }
        select.then("GROUP BY").append(Sql::join(keys, ",")).then("WITH CUBE")
    }

    /// `FROM … WHERE …`, once the aggregates have been made.
    pub fn rows(&self) -> Sql {
        let (table, array_join) = (self.source.table(), self.array_join());
        if let Some(coverage) = &self.coverage {
            return Sql::new("FROM (")
                .append(rollup::rows(self.selection, coverage, self.reads_tools || self.split().is_some()))
                .then(format!(") {array_join} WHERE 1"));
        }
        Sql::new(format!("FROM {} FINAL {array_join} WHERE {} AND", table.name(), self.source.condition()))
            .append(self.selection.condition(table))
    }

    fn array_join(&self) -> String {
        let Some(dimension) = self.split() else { return String::new() };
        let keys = match dimension {
            Dimension::Segment => "arrayPushBack(segment_kinds, 'output')".to_owned(),
            Dimension::Tool => tool_keys("segment_labels", "called_tools"),
            _ => tool_keys("segment_mcp_servers", "called_mcp_servers"),
        };
        let counts = self.either("arrayWithConstant(length(called_tools), 1)", "called_counts");
        let tool_calls = (*dimension != Dimension::Segment).then_some(counts.as_str());
        let shares = self
            .shared_columns
            .iter()
            .map(|column| format!(", {} AS share_of_{column}", shares(column, tool_calls)));
        format!("ARRAY JOIN {keys} AS share_key {}", shares.collect::<String>())
    }
}

fn tool_keys(of_segments: &str, of_tool_calls: &str) -> String {
    format!(
        "arrayConcat(arrayMap((kind, name) -> if({OF_A_TOOL}, name, ''), segment_kinds, {of_segments}), {of_tool_calls}, [''])"
    )
}

/// The parts of a column, in the order of the keys.
fn shares(column: &str, tool_calls: Option<&str>) -> String {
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
    format!("arrayPushBack({parts}, toInt64({column}) - arraySum({parts}))")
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
