//! The rows that a query adds up. It reads only the columns that were asked for.
//!
//! By segment, tool or MCP server, a call becomes several rows: one for each segment, one for each tool call, and one
//! that takes whatever is left of every column. So the sums are those of the calls, exactly.

use std::collections::BTreeSet;

use super::{Bucket, Dimension, Source};
use crate::Selection;
use crate::sql::Sql;

const PERCENTILES: &str = "0.5, 0.95, 0.99";
const OF_A_TOOL: &str = "kind IN ('tool_definitions', 'tool_results')";

pub(super) struct Relation<'a> {
    source: Source,
    dimension: Option<&'a Dimension>,
    shared_columns: BTreeSet<&'static str>,
}

impl<'a> Relation<'a> {
    pub fn new(source: Source, dimension: Option<&'a Dimension>) -> Self {
        Self { source, dimension, shared_columns: BTreeSet::new() }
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
        let counts = if self.source == Source::Calls { "model_calls = 1" } else { "1" };
        format!("quantilesBFloat16If({PERCENTILES})(toFloat32((end - start) / 1e6), {counts})[{position}]")
    }

    pub fn time_to_first_token(&self, position: usize) -> String {
        let column = "time_to_first_token_ms";
        format!("quantilesBFloat16If({PERCENTILES})({column}, {column} > 0)[{position}]")
    }

    /// Selects `all_times`, `all_keys`, `group_time`, `group_key` and `figures`: one row for each bucket and key, one
    /// for each bucket, one for each key, and one for the whole.
    pub fn grouped(&self, selection: &Selection, bucket: Option<Bucket>, figures: &[String]) -> Sql {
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
                .append(self.rows(selection));
        let slot = bucket.map(|bucket| Sql::new(format!("{} AS slot", bucket.sql())));
        let keys: Vec<Sql> = slot.into_iter().chain(key.map(|key| key.then("AS label"))).collect();
        if keys.is_empty() {
            return select;
        }
        select.then("GROUP BY").append(Sql::join(keys, ",")).then("WITH CUBE")
    }

    /// `FROM … WHERE …`, once the aggregates have been made.
    pub fn rows(&self, selection: &Selection) -> Sql {
        let table = self.source.table();
        Sql::new(format!(
            "FROM {} FINAL {} WHERE {} AND",
            table.name(),
            self.array_join(),
            self.source.condition()
        ))
        .append(selection.condition(table))
    }

    fn array_join(&self) -> String {
        let Some(dimension) = self.split() else { return String::new() };
        let keys = match dimension {
            Dimension::Segment => "arrayPushBack(segment_kinds, 'output')".to_owned(),
            Dimension::Tool => tool_keys("segment_labels", "called_tools"),
            _ => tool_keys("segment_mcp_servers", "called_mcp_servers"),
        };
        let with_tool_calls = *dimension != Dimension::Segment;
        let shares = self
            .shared_columns
            .iter()
            .map(|column| format!(", {} AS share_of_{column}", shares(column, with_tool_calls)));
        format!("ARRAY JOIN {keys} AS share_key {}", shares.collect::<String>())
    }
}

fn tool_keys(of_segments: &str, of_tool_calls: &str) -> String {
    format!(
        "arrayConcat(arrayMap((kind, name) -> if({OF_A_TOOL}, name, ''), segment_kinds, {of_segments}), {of_tool_calls}, [''])"
    )
}

/// The parts of a column, in the order of the keys.
fn shares(column: &str, with_tool_calls: bool) -> String {
    let of_segments = match column {
        "cost" => "segment_costs",
        "input_tokens" => "segment_tokens",
        "cache_read_tokens" => "segment_cache_read_tokens",
        "cache_write_tokens" => "segment_cache_write_tokens",
        "cache_reported_tokens" => "arrayMap(tokens -> tokens * (cache_reported_tokens > 0), segment_tokens)",
        _ => "arrayWithConstant(length(segment_kinds), 0)",
    };
    let mut parts = format!("CAST({of_segments}, 'Array(Int64)')");
    if with_tool_calls {
        let each = u8::from(column == "tool_calls");
        parts = format!("arrayConcat({parts}, arrayWithConstant(length(called_tools), toInt64({each})))");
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
