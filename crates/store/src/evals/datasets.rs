//! The cases of datasets, and the trials of runs.

use serde::{Deserialize, Serialize};
use spanledger_model::{Case, Project, Timestamp, Trial};

use super::stored::{StoredCase, StoredTrial};
use super::{fetch_json, to_json};
use crate::Result;
use crate::columns::Columns;
use crate::connection::Database;
use crate::sql::Sql;

#[derive(Clone, Debug)]
pub enum CaseChange {
    Add(Case),
    Replace(Case),
    Remove(String),
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct DatasetVersion {
    /// Counted from 1.
    pub version: u32,
    pub created_at: Timestamp,
    pub author: String,
    pub cases: u64,
    pub added: u64,
    pub changed: u64,
    pub removed: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct VersionRow {
    changed_at: i64,
    changed_by: String,
    added: u64,
    changed: u64,
    removed: u64,
}

fn of_dataset(project: &Project, dataset: &str) -> Sql {
    Sql::new("FROM dataset_cases WHERE project = ? AND dataset = ?").bind(project).bind(dataset)
}

/// The cases of datasets, and the trials of runs.
#[derive(Clone)]
pub struct Datasets {
    pub(crate) database: Database,
}

impl Datasets {
    /// Oldest first.
    pub async fn versions(&self, project: &Project, dataset: &str) -> Result<Vec<DatasetVersion>> {
        let sql = Sql::new(
            "SELECT changed_at, any(author) AS changed_by, countIf(growth = 1) AS added, countIf(growth = 0) AS changed,
                 countIf(growth = -1) AS removed",
        );
        let sql = sql.append(of_dataset(project, dataset)).then("GROUP BY changed_at ORDER BY changed_at");
        let mut cases = 0u64;
        let read = |(row, version): (VersionRow, u32)| {
            cases = (cases + row.added).saturating_sub(row.removed);
            let VersionRow { changed_at, changed_by: author, added, changed, removed } = row;
            DatasetVersion {
                version,
                created_at: Timestamp(changed_at),
                author,
                cases,
                added,
                changed,
                removed,
            }
        };
        Ok(self.database.fetch_all(sql).await?.into_iter().zip(1..).map(read).collect())
    }

    /// The cases as they were at a time, in the order in which they were added. With `case_id`, only that one.
    pub async fn cases(
        &self,
        project: &Project,
        dataset: &str,
        as_of: Timestamp,
        case_id: Option<&str>,
    ) -> Result<Vec<Case>> {
        let sql = Sql::new("SELECT argMax(body, changed_at) AS detail")
            .append(of_dataset(project, dataset))
            .append(Sql::new("AND changed_at <= ?").bind(as_of))
            .append(case_id.map(|id| Sql::new("AND case_id = ?").bind(id)).unwrap_or_default())
            .then("GROUP BY case_id HAVING detail != '' ORDER BY min((changed_at, position))");
        fetch_json::<StoredCase, _>(&self.database, sql).await
    }

    /// Makes one new version.
    pub async fn change(
        &self,
        project: &Project,
        dataset: &str,
        author: &str,
        changes: &[CaseChange],
    ) -> Result<()> {
        // After the last version, so that a clock that is behind cannot change an old one.
        let next = Sql::new("SELECT greatest(max(changed_at) + 1, toUnixTimestamp64Nano(now64(9)))");
        let changed_at: i64 = self.database.fetch_one(next.append(of_dataset(project, dataset))).await?;
        let mut rows: Vec<(u64, &str, i64, String)> = Vec::new();
        for (position, change) in (0..).zip(changes) {
            rows.push(match change {
                CaseChange::Add(case) => (position, &case.id, 1, to_json::<StoredCase>(case.clone())?),
                CaseChange::Replace(case) => (position, &case.id, 0, to_json::<StoredCase>(case.clone())?),
                CaseChange::Remove(id) => (position, id, -1, String::new()),
            });
        }
        let columns = Columns::new(&rows)
            .text("project", |_| project.as_str())
            .text("dataset", |_| dataset)
            .number("changed_at", |_| changed_at)
            .number("position", |(position, ..)| *position)
            .text("case_id", |(_, id, ..)| id)
            .text("author", |_| author)
            .number("growth", |(.., growth, _)| *growth)
            .text("body", |(.., body)| body);
        self.database.insert("dataset_cases", &columns.finish()?).await
    }

    pub async fn delete_cases(&self, project: &Project, dataset: &str) -> Result<()> {
        let delete = Sql::new("DELETE WHERE project = ? AND dataset = ?").bind(project).bind(dataset);
        self.database.mutate("dataset_cases", delete).await
    }

    /// A trial with the case and number of an earlier one replaces it.
    pub async fn put_trials(&self, project: &Project, run: &str, trials: &[Trial]) -> Result<()> {
        let rows: Vec<(&Trial, String)> = trials
            .iter()
            .map(|trial| Ok((trial, to_json::<StoredTrial>(trial.clone())?)))
            .collect::<Result<_>>()?;
        let version = Timestamp::now().0;
        let columns = Columns::new(&rows)
            .text("project", |_| project.as_str())
            .text("run", |_| run)
            .text("case_id", |(trial, _)| &trial.case_id)
            .number("number", |(trial, _)| u64::from(trial.number))
            .number("version", |_| version)
            .id("trace_id", |(trial, _)| trial.trace_id.0)
            .number("start", |(trial, _)| trial.start_time.0)
            .text("detail", |(_, detail)| detail);
        self.database.insert("trials", &columns.finish()?).await
    }

    pub async fn trials(&self, project: &Project, run: &str) -> Result<Vec<Trial>> {
        let sql = Sql::new(
            "SELECT detail FROM trials FINAL WHERE project = ? AND run = ? ORDER BY case_id, number",
        );
        fetch_json::<StoredTrial, _>(&self.database, sql.bind(project).bind(run)).await
    }

    pub async fn delete_trials(&self, project: &Project, runs: &[String]) -> Result<()> {
        let sql = Sql::new("DELETE WHERE project = ? AND run IN ?").bind(project).bind_all(runs);
        self.database.mutate("trials", sql).await
    }
}
