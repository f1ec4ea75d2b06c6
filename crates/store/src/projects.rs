//! Which projects there are. A project exists by having traces.

use serde::Deserialize;
use spanledger_model::{Project, Timestamp};

use crate::sql::Sql;
use crate::{Lists, Result};

#[derive(clickhouse::Row, Deserialize)]
struct ProjectRow {
    name: String,
    latest: i64,
}

impl Lists {
    /// Each project with the start of its latest trace, in order of name.
    pub async fn projects(&self) -> Result<Vec<(Project, Timestamp)>> {
        let sql = Sql::new(
            "SELECT toString(project) AS name, max(start) AS latest FROM traces FINAL GROUP BY project ORDER BY name",
        );
        let rows: Vec<ProjectRow> = self.database.fetch_all(sql).await?;
        Ok(rows.into_iter().filter_map(|row| Some((row.name.parse().ok()?, Timestamp(row.latest)))).collect())
    }
}
