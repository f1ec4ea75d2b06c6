//! The selected calls in order of time, for a reader that walks them all: every one, or those of some sessions.

use foldhash::HashSet;
use serde::Deserialize;
use spanledger_model::{Call, CallRef, Project, Timestamp, TraceId};

use super::Prompts;
use crate::filter::Table;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Ledgers, Result, Selection, TimeRange};

/// About the number of blocks in a prompt, which the time and the memory to read a call follow.
const SIZE: &str = "toUInt64(length(segment_parts))";

#[derive(Clone, Copy, Debug, clickhouse::Row, Deserialize)]
pub struct CallCount {
    pub calls: u64,
    pub sessions: u64,
    pub size: u64,
    pub nanodollars: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct SampledCall {
    pub call: CallRef,
    pub size: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct KeyRow {
    start: i64,
    trace_id: [u8; 16],
    row_id: u64,
    size: u64,
}

fn selected_calls(selection: &Selection) -> Sql {
    Sql::new("FROM calls FINAL WHERE model_calls = 1 AND").append(selection.condition(Table::Calls))
}

impl Ledgers {
    pub async fn count_calls(&self, selection: &Selection) -> Result<CallCount> {
        let sums = format!(
            "SELECT count() AS calls, uniq(session_key) AS sessions, sum({SIZE}) AS size, sum(cost) AS nanodollars"
        );
        self.database.fetch_one(Sql::new(sums).append(selected_calls(selection))).await
    }

    /// The calls of about `share` of the sessions, which a hash of their ids picks.
    pub async fn sample_calls(&self, selection: &Selection, share: f64) -> Result<Vec<SampledCall>> {
        let sql = Sql::new(format!("SELECT start, trace_id, row_id, {SIZE} AS size"))
            .append(selected_calls(selection))
            .then("AND cityHash64(session_key) <= ?")
            .bind((share * u64::MAX as f64) as u64);
        let read = |row: KeyRow| SampledCall {
            call: CallRef {
                start: Timestamp(row.start),
                trace_id: TraceId(row.trace_id),
                id: span_id_of(row.row_id),
            },
            size: row.size,
        };
        let mut calls: Vec<SampledCall> = self.database.fetch_all(sql).await?.into_iter().map(read).collect();
        calls.sort_unstable_by_key(|sampled| sampled.call);
        Ok(calls)
    }

    /// A stretch of a sample, with the prompts.
    pub async fn sampled_calls(&self, project: &Project, sample: &[SampledCall]) -> Result<Vec<Call>> {
        let wanted: HashSet<CallRef> = sample.iter().map(|sampled| sampled.call).collect();
        let Some(starts) = TimeRange::around(wanted.iter().map(|call| call.start)) else {
            return Ok(Vec::new());
        };
        let trace_ids: HashSet<TraceId> = wanted.iter().map(|call| call.trace_id).collect();
        let keys = starts.of_project(project).then("AND").append(Sql::trace_in(&trace_ids));
        let mut calls = self.read_calls(project, keys, "", Prompts::WithoutAttributes).await?;
        calls.retain(|call| wanted.contains(&call.reference()));
        calls.sort_by_cached_key(Call::reference);
        Ok(calls)
    }
}
