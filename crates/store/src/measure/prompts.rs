//! Prompt versions and releases. Two prompts may both have a version `1`, so a version is known by its prompt's name too.

use serde::Deserialize;
use spanledger_model::{Call, CallRef, Timestamp, TraceId};

use super::relation::Demands;
use super::{Figures, Measure, present};
use crate::filter::Table;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Measures, Result, Selection};

#[derive(Clone, Debug)]
pub struct Version {
    pub name: Option<String>,
    pub version: String,
    /// The agent that uses it most, else the service.
    pub owner: Option<String>,
    pub figures: Figures,
}

#[derive(clickhouse::Row, Deserialize)]
struct VersionRow {
    label: String,
    revision: String,
    owner: String,
    figures: Vec<f64>,
}

#[derive(clickhouse::Row, Deserialize)]
struct ReferenceRow {
    start: i64,
    trace_id: [u8; 16],
    row_id: u64,
}

impl Measures {
    /// The largest by the first measure comes first.
    pub async fn prompt_versions(
        &self,
        selection: &Selection,
        measures: &[Measure],
        limit: usize,
    ) -> Result<Vec<Version>> {
        self.versions(selection, ["prompt_name", "prompt_version"], measures, limit).await
    }

    /// Like [`Self::prompt_versions`]. The name is the service's.
    pub async fn releases(
        &self,
        selection: &Selection,
        measures: &[Measure],
        limit: usize,
    ) -> Result<Vec<Version>> {
        self.versions(selection, ["service", "release"], measures, limit).await
    }

    async fn versions(
        &self,
        selection: &Selection,
        [name, version]: [&str; 2],
        measures: &[Measure],
        limit: usize,
    ) -> Result<Vec<Version>> {
        let mut relation = self.relation(selection, Demands { measures, ..Demands::default() }).await?;
        let figures = Measure::as_floats(measures, &mut relation).join(", ");
        let sql = Sql::new(format!(
            "SELECT CAST({name}, 'String') AS label, CAST({version}, 'String') AS revision,
                    topKWeighted(1)(CAST(if(agent = '', service, agent), 'String'), model_calls)[1] AS owner, [{figures}] AS figures"
        ))
        .append(relation.rows())
        .then(format!("AND {version} != '' AND model_calls > 0 GROUP BY {name}, {version}"))
        .then("ORDER BY figures[1] DESC, label, revision LIMIT ?");
        let rows: Vec<VersionRow> = self.database.fetch_all(sql.bind(limit)).await?;
        let read = |row: VersionRow| Version {
            name: present(row.label),
            version: row.revision,
            owner: present(row.owner),
            figures: Figures::new(measures, &row.figures),
        };
        Ok(rows.into_iter().map(read).collect())
    }

    /// The first call of the selection that shows a system prompt, with its prompt. Keep the selection short.
    pub async fn call_with_instructions(&self, selection: &Selection) -> Result<Option<Call>> {
        let order = Sql::new("ORDER BY has(segment_kinds, 'system') DESC, start LIMIT 1");
        Ok(self.calls_in_order(selection, order).await?.pop())
    }

    /// The last calls of the selection, with their prompts, in order of start.
    pub async fn latest_calls(&self, selection: &Selection, limit: usize) -> Result<Vec<Call>> {
        self.calls_in_order(selection, Sql::new("ORDER BY start DESC LIMIT ?").bind(limit)).await
    }

    async fn calls_in_order(&self, selection: &Selection, order: Sql) -> Result<Vec<Call>> {
        let sql = Sql::new("SELECT start, trace_id, row_id FROM calls FINAL WHERE")
            .append(selection.condition(Table::Calls))
            .then("AND model_calls = 1")
            .append(order);
        let rows: Vec<ReferenceRow> = self.database.fetch_all(sql).await?;
        let reference = |row: &ReferenceRow| CallRef {
            start: Timestamp(row.start),
            trace_id: TraceId(row.trace_id),
            id: span_id_of(row.row_id),
        };
        let references: Vec<CallRef> = rows.iter().map(reference).collect();
        self.ledgers.calls(&selection.project, &references).await
    }
}
