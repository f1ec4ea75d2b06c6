//! Prompt versions and releases. Two prompts may both have a version `1`, so a version is known by its prompt's name too.

use serde::Deserialize;
use spanledger_model::{Call, CallRef, Timestamp, TraceId};

use super::relation::Demands;
use super::{Figures, Measure, present};
use crate::filter::Table;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Measures, Result, Selection};

const OWNER: &str = "topKWeighted(1)(CAST(if(agent = '', service, agent), 'String'), model_calls)[1]";

#[derive(Clone, Debug)]
pub struct Version {
    pub name: Option<String>,
    pub version: String,
    /// The agent that uses it most, else the service.
    pub owner: Option<String>,
    pub figures: Figures,
}

/// Each has [`Measure::FirstSeen`], and the newest comes first.
#[derive(Default)]
pub struct FirstUses {
    /// Their name is the service's.
    pub releases: Vec<Version>,
    pub prompt_versions: Vec<Version>,
}

#[derive(clickhouse::Row, Deserialize)]
struct VersionRow {
    owner: String,
    figures: Vec<f64>,
    label: String,
    revision: String,
}

impl VersionRow {
    fn read(self, measures: &[Measure]) -> Version {
        Version {
            name: present(self.label),
            version: self.revision,
            owner: present(self.owner),
            figures: Figures::new(measures, &self.figures),
        }
    }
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
        let keys = "CAST(prompt_name, 'String') AS label, CAST(prompt_version, 'String') AS revision";
        let groups =
            Sql::new("AND prompt_version != '' AND model_calls > 0 GROUP BY prompt_name, prompt_version")
                .then("ORDER BY figures[1] DESC, label, revision LIMIT ?");
        let query = self.version_query(selection, measures, keys, groups.bind(limit)).await?;
        let rows: Vec<VersionRow> = self.database.fetch_all(query).await?;
        Ok(rows.into_iter().map(|row| row.read(measures)).collect())
    }

    /// Up to `limit` of each, from one scan.
    pub async fn first_uses(&self, selection: &Selection, limit: usize) -> Result<FirstUses> {
        let measures = &[Measure::FirstSeen];
        let keys = "CAST(if(is_release, service, prompt_name), 'String') AS label,
                    CAST(if(is_release, release, prompt_version), 'String') AS revision,
                    toBool(grouping(prompt_version)) AS is_release";
        let groups = Sql::new(
            "AND (release != '' OR prompt_version != '') AND model_calls > 0
             GROUP BY GROUPING SETS ((service, release), (prompt_name, prompt_version)) HAVING revision != ''
             ORDER BY figures[1] DESC, label, revision LIMIT ? BY is_release",
        );
        let query = self.version_query(selection, measures, keys, groups.bind(limit)).await?;
        let mut uses = FirstUses::default();
        for (row, is_release) in self.database.fetch_all::<(VersionRow, bool)>(query).await? {
            let versions = if is_release { &mut uses.releases } else { &mut uses.prompt_versions };
            versions.push(row.read(measures));
        }
        Ok(uses)
    }

    /// Selects a [`VersionRow`], whose last fields come from `keys`.
    async fn version_query(
        &self,
        selection: &Selection,
        measures: &[Measure],
        keys: &str,
        groups: Sql,
    ) -> Result<Sql> {
        let mut relation = self.relation(selection, Demands { measures, ..Demands::default() }).await?;
        let figures = Measure::as_floats(measures, &mut relation).join(", ");
        Ok(relation
            .query(Sql::new(format!("SELECT {OWNER} AS owner, [{figures}] AS figures, {keys}")), groups))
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
