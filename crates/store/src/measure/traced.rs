//! What was traced of one provider's traffic, in the terms of its invoice.

use serde::Deserialize;
use spanledger_model::{Timestamp, Totals};

use super::usage::{TOTALS, totals_of};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Measures, Result, Selection};

/// One model's calls on one day.
#[derive(Clone, Debug)]
pub struct TracedDay {
    pub start: Timestamp,
    /// Empty where the spans name none.
    pub model: String,
    pub totals: Totals,
    pub web_searches: u64,
    /// The cache writes that were priced as short-lived, because their spans don't say.
    pub writes_of_assumed_lifetime: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct DayRow {
    day_start: i64,
    model_name: String,
    figures: Vec<i64>,
    searches: u64,
    assumed_writes: u64,
}

impl Measures {
    /// Days are 24 hours long, and one of them begins at `day_start`.
    pub async fn traced_days(
        &self,
        selection: &Selection,
        provider: &str,
        day_start: Timestamp,
    ) -> Result<Vec<TracedDay>> {
        let (day, sums) =
            (Timestamp::NANOSECONDS_PER_DAY, TOTALS.map(|column| format!("toInt64(sum({column}))")));
        let sql = Sql::new(format!(
            "SELECT toInt64(start - positiveModulo(start - {}, toInt64({day}))) AS day_start, CAST(model, 'String') AS model_name,
                    [{}] AS figures, sum(web_searches) AS searches,
                    sumIf(cache_write_tokens, has(notices, 'cache_lifetime_assumed')) AS assumed_writes
             FROM calls FINAL WHERE model_calls = 1 AND provider = ? AND",
            day_start.0,
            sums.join(", ")
        ))
        .bind(provider)
        .append(selection.condition(Table::Calls))
        .then("GROUP BY day_start, model_name ORDER BY day_start, model_name");
        let read = |row: DayRow| TracedDay {
            start: Timestamp(row.day_start),
            model: row.model_name,
            totals: totals_of(&row.figures),
            web_searches: row.searches,
            writes_of_assumed_lifetime: row.assumed_writes,
        };
        Ok(self.database.fetch_all(sql).await?.into_iter().map(read).collect())
    }
}
