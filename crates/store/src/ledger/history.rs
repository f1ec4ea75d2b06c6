//! The work of bringing history up to date with new prices, rules or dialects, and how far it has come.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use spanledger_model::{Call, Project, Timestamp, TraceId};

use crate::area::read_project;
use crate::connection::Database;
use crate::sql::Sql;
use crate::{Documents, Result, SpanCursor, StoredDocument};

const COLLECTION: &str = "rework";

/// What one project's history still needs. It is stored, so the work goes on after a restart.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rework {
    /// Of the prices, rules and dialects that it brings in. A server with others leaves it alone.
    pub fingerprint: u64,
    pub requested_at: Timestamp,
    pub resettling: Option<Resettling>,
    pub rereading: Option<SpanCursor>,
    /// In calls to settle and spans to read.
    pub done: u64,
    pub total: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resettling {
    /// The [`PriceNames::key`] of the calls to settle again. `None` is all.
    pub only: Option<BTreeSet<String>>,
    pub after: Option<(Timestamp, TraceId)>,
}

/// The names by which some of a project's calls were priced.
pub struct PriceNames {
    pub project: Project,
    pub key: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub request_model: Option<String>,
    pub endpoint: Option<String>,
    /// False for calls of format 1, of which only the resolved provider and the model are known.
    pub is_complete: bool,
    pub calls: u64,
}

impl PriceNames {
    pub(super) fn stored_form(call: &Call) -> String {
        serde_json::to_string(&[
            &call.facts.provider,
            &call.model,
            &call.facts.request_model,
            &call.facts.endpoint,
        ])
        .unwrap_or_default()
    }
}

const PRICE_KEY: &str =
    "if(price_names = '', toJSONString([toString(provider), toString(model)]), toString(price_names))";

#[derive(clickhouse::Row, Deserialize)]
struct CountRow {
    project: String,
    key: String,
    count: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct CallKeyRow {
    start: i64,
    trace_id: [u8; 16],
}

/// Finds what in history a change touches.
#[derive(Clone)]
pub struct History {
    pub(crate) database: Database,
    pub(crate) documents: Documents,
}

impl History {
    pub async fn rework(&self) -> Result<Vec<(Project, Rework)>> {
        let documents: Vec<StoredDocument<Rework>> = self.documents.list_of_all_projects(COLLECTION).await?;
        Ok(documents.into_iter().filter_map(|document| Some((document.project?, document.value))).collect())
    }

    /// All must have one fingerprint. It is the key, so a server with older rules cannot overwrite newer work.
    pub async fn save(&self, rework: &[(&Project, &Rework)]) -> Result<()> {
        let Some((_, first)) = rework.first() else { return Ok(()) };
        self.documents.put_for_each(COLLECTION, &first.fingerprint.to_string(), rework).await
    }

    pub async fn remove(&self, project: &Project, rework: &Rework) -> Result<()> {
        self.documents.delete(COLLECTION, Some(project), &rework.fingerprint.to_string()).await
    }

    pub async fn price_names(&self) -> Result<Vec<PriceNames>> {
        let sql = format!(
            "SELECT project, {PRICE_KEY} AS key, count() AS count FROM calls WHERE deleted = 0 GROUP BY project, key"
        );
        let read = |row: CountRow| {
            let names: Vec<Option<String>> = serde_json::from_str(&row.key).unwrap_or_default();
            let name = |index: usize| names.get(index).cloned().flatten().filter(|name| !name.is_empty());
            Ok(PriceNames {
                project: read_project(&row.project)?,
                provider: name(0),
                model: name(1),
                request_model: name(2),
                endpoint: name(3),
                is_complete: names.len() >= 3,
                calls: row.count,
                key: row.key,
            })
        };
        self.database.fetch_all(Sql::new(sql)).await?.into_iter().map(read).collect()
    }

    /// For each project, how many spans older dialects read.
    pub async fn stale_spans(&self, revision: u16) -> Result<Vec<(Project, u64)>> {
        let sql = Sql::new(
            "SELECT project, '' AS key, count() AS count FROM spans WHERE revision < ? GROUP BY project",
        );
        let rows: Vec<CountRow> = self.database.fetch_all(sql.bind(u64::from(revision))).await?;
        rows.into_iter().map(|row| Ok((read_project(&row.project)?, row.count))).collect()
    }

    /// The start and the trace of the next calls to settle again, in order.
    pub async fn next_calls(
        &self,
        project: &Project,
        resettling: &Resettling,
        limit: usize,
    ) -> Result<Vec<(Timestamp, TraceId)>> {
        let mut sql =
            Sql::new("SELECT start, trace_id FROM calls WHERE project = ? AND deleted = 0").bind(project);
        if let Some((start, trace_id)) = resettling.after {
            sql = sql
                .then("AND start >= ? AND (start > ? OR trace_id > toFixedString(unhex(?), 16))")
                .bind(start)
                .bind(start)
                .bind(trace_id.to_string());
        }
        if let Some(keys) = &resettling.only {
            sql = sql.then(format!("AND {PRICE_KEY} IN ?")).bind_all(keys);
        }
        let rows: Vec<CallKeyRow> =
            self.database.fetch_all(sql.then("ORDER BY start, trace_id LIMIT ?").bind(limit)).await?;
        Ok(rows.into_iter().map(|row| (Timestamp(row.start), TraceId(row.trace_id))).collect())
    }
}
