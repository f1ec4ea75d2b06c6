//! Scores, the search for what to grade, datasets and trials.

mod datasets;
mod run_items;
mod scores;
mod statistics;
mod stored;
mod targets;

pub use datasets::{CaseChange, CaseRecord, DatasetVersion, Datasets};
pub use run_items::{RunItem, RunItems, RunState};
pub use scores::{ScoreCursor, ScoreOutcome, ScoreQuery, Scores};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use statistics::{Moments, PromptScore, RuleUsage, ScoreGroup, ScoreGrouping};
pub use targets::{AlreadyGraded, TargetSearch, Targets};

use crate::codec::blob;
use crate::connection::Database;
use crate::sql::Sql;
use crate::{Result, compute};

#[derive(clickhouse::Row, serde::Deserialize)]
struct JsonRow {
    detail: String,
}

fn to_json<Stored: Serialize>(value: impl Into<Stored>) -> Result<String> {
    blob::to_json(&value.into())
}

fn from_json<Stored: DeserializeOwned + Into<T>, T>(json: &str) -> Result<T> {
    blob::from_json::<Stored>(json).map(Into::into)
}

/// `sql` selects one column of JSON, named `detail`.
async fn fetch_json<Stored: DeserializeOwned + Into<T>, T: Send + 'static>(
    database: &Database,
    sql: Sql,
) -> Result<Vec<T>> {
    let rows: Vec<JsonRow> = database.fetch_all(sql).await?;
    compute(move || rows.iter().map(|row| from_json::<Stored, T>(&row.detail)).collect()).await
}
