//! Scores, the search for what to grade, datasets and trials.

mod datasets;
mod scores;
mod statistics;
mod targets;

pub use datasets::{CaseChange, DatasetVersion};
pub use scores::{ScoreCursor, ScoreOutcome, ScoreQuery};
pub use statistics::{Moments, RuleUsage, ScoreGroup, ScoreGrouping};
pub use targets::{AlreadyGraded, TargetSearch};

use crate::{Result, StoreError};

#[derive(clickhouse::Row, serde::Deserialize)]
struct JsonRow {
    detail: String,
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| StoreError::Internal(error.to_string()))
}

impl crate::Store {
    /// `sql` selects one column of JSON, named `detail`.
    async fn fetch_json<T: serde::de::DeserializeOwned + Send + 'static>(
        &self,
        sql: crate::sql::Sql,
    ) -> Result<Vec<T>> {
        let rows: Vec<JsonRow> = self.database.fetch_all(sql).await?;
        let read = |row: JsonRow| {
            serde_json::from_str(&row.detail).map_err(|error| StoreError::Corrupt(error.to_string()))
        };
        crate::compute(move || rows.into_iter().map(read).collect()).await
    }
}
