//! The cases of datasets, and the trials of runs.

use serde::{Deserialize, Serialize};
use spanledger_model::{Case, Project, Timestamp, TraceId, Trial};

use super::stored::{StoredCase, StoredTrial};
use super::{fetch_json, from_json, to_json};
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

/// A case with its history.
#[derive(Clone, Debug)]
pub struct CaseRecord {
    pub dataset: String,
    /// As it last was.
    pub case: Case,
    pub is_removed: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(clickhouse::Row, Deserialize)]
struct RecordRow {
    dataset: String,
    detail: String,
    removed: u8,
    created_at: i64,
    updated_at: i64,
}

#[derive(clickhouse::Row, Deserialize)]
struct CaseRow {
    dataset: String,
    case_id: String,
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

    /// The cases as they were at a time, in the order in which they were added. With `ids`, only those.
    pub async fn cases(
        &self,
        project: &Project,
        dataset: &str,
        as_of: Timestamp,
        ids: Option<&[&str]>,
    ) -> Result<Vec<Case>> {
        let sql = Sql::new("SELECT argMax(body, changed_at) AS detail")
            .append(of_dataset(project, dataset))
            .append(Sql::new("AND changed_at <= ?").bind(as_of))
            .append(
                ids.map(|ids| Sql::new("AND case_id IN ?").bind_all(ids.iter().copied())).unwrap_or_default(),
            )
            .then("GROUP BY case_id HAVING detail != '' ORDER BY min((changed_at, position))");
        fetch_json::<StoredCase, _>(&self.database, sql).await
    }

    /// The cases with these ids, in any dataset.
    pub async fn records_with_ids(&self, project: &Project, ids: &[String]) -> Result<Vec<CaseRecord>> {
        let rows =
            Sql::new("FROM dataset_cases WHERE project = ? AND case_id IN ?").bind(project).bind_all(ids);
        self.records(rows.then("GROUP BY dataset, case_id")).await
    }

    /// A page of [`Self::cases`].
    pub async fn record_page(
        &self,
        project: &Project,
        dataset: &str,
        as_of: Timestamp,
        rows: std::ops::Range<usize>,
    ) -> Result<Vec<CaseRecord>> {
        let until = || of_dataset(project, dataset).then("AND changed_at <= ?").bind(as_of);
        // The ids first, so that only the bodies of this page are read.
        let ids = Sql::new("SELECT case_id").append(until()).then(
            "GROUP BY case_id HAVING argMax(growth, changed_at) != -1 ORDER BY min((changed_at, position)) LIMIT ? OFFSET ?",
        );
        let ids: Vec<String> = self.database.fetch_all(ids.bind(rows.len()).bind(rows.start)).await?;
        let page =
            until().then("AND case_id IN ? GROUP BY dataset, case_id ORDER BY min((changed_at, position))");
        self.records(page.bind_all(ids)).await
    }

    async fn records(&self, clauses: Sql) -> Result<Vec<CaseRecord>> {
        let sql = Sql::new(
            "SELECT dataset, argMaxIf(body, changed_at, growth != -1) AS detail, argMax(growth, changed_at) = -1 AS removed,
                 min(changed_at) AS created_at, max(changed_at) AS updated_at",
        );
        let read = |row: RecordRow| {
            Ok(CaseRecord {
                dataset: row.dataset,
                case: from_json::<StoredCase, _>(&row.detail)?,
                is_removed: row.removed != 0,
                created_at: Timestamp(row.created_at),
                updated_at: Timestamp(row.updated_at),
            })
        };
        self.database.fetch_all(sql.append(clauses)).await?.into_iter().map(read).collect()
    }

    pub async fn count_cases(&self, project: &Project, dataset: &str, as_of: Timestamp) -> Result<usize> {
        let sql = Sql::new("SELECT sum(growth)").append(of_dataset(project, dataset));
        let count: i64 = self.database.fetch_one(sql.then("AND changed_at <= ?").bind(as_of)).await?;
        Ok(usize::try_from(count).unwrap_or_default())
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
        // In whole milliseconds, so that any client can name the version by its time.
        let next = Sql::new(
            "SELECT greatest(intDiv(max(changed_at), 1000000) + 1, toUnixTimestamp64Milli(now64(3))) * 1000000",
        );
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

    /// The dataset and the id of each case that was made from one of these traces, in any version.
    pub async fn cases_from(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
    ) -> Result<Vec<(String, String)>> {
        let sql = Sql::new(
            "SELECT DISTINCT dataset, case_id FROM dataset_cases WHERE project = ?
             AND JSONExtractString(substring(body, position(body, '{')), 'trace_id') IN ? ORDER BY dataset, case_id",
        );
        let rows: Vec<CaseRow> = self
            .database
            .fetch_all(sql.bind(project).bind_all(trace_ids.iter().map(ToString::to_string)))
            .await?;
        Ok(rows.into_iter().map(|row| (row.dataset, row.case_id)).collect())
    }

    /// Takes their content out of every version. The rows stay, since the versions are counted from them.
    pub async fn blank_cases(&self, project: &Project, dataset: &str, ids: &[&str]) -> Result<()> {
        let blank = |id: &&str| {
            let (id, input) = (id.to_string(), "(erased)".into());
            to_json::<StoredCase>(Case {
                id,
                input,
                expected: None,
                metadata: Default::default(),
                trace_id: None,
            })
        };
        let update = Sql::new("UPDATE body = transform(case_id, ?, ?, body) WHERE body != '' AND project = ? AND dataset = ? AND case_id IN ?")
            .bind_all(ids.iter().copied())
            .bind_all(ids.iter().map(blank).collect::<Result<Vec<_>>>()?);
        self.database
            .mutate("dataset_cases", update.bind(project).bind(dataset).bind_all(ids.iter().copied()))
            .await
    }

    /// The traces in which these runs tried these cases.
    pub async fn trial_traces(&self, project: &Project, runs: &[&str], ids: &[&str]) -> Result<Vec<TraceId>> {
        let select = |table: &str, column: &str| {
            let sql = Sql::new(format!(
                "SELECT trace_id FROM {table} WHERE project = ? AND run IN ? AND {column} IN ?"
            ));
            sql.bind(project).bind_all(runs.iter().copied()).bind_all(ids.iter().copied())
        };
        let sql = select("trials", "case_id").then("UNION DISTINCT").append(select("run_items", "item_id"));
        self.database.fetch_trace_ids(sql).await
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
