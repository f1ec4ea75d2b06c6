//! Findings across sessions. Those of one kind, subject, service and agent are one group.

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{Finding, FindingKind, Money, Timestamp, TraceId};

use super::relation::Demands;
use super::{Dimension, present};
use crate::codec::blob;
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Measures, Result, Selection, TimeRange};

#[derive(Clone, Debug)]
pub struct FindingGroup {
    /// The most expensive of the group, which lends it its words.
    pub example: Finding,
    pub example_session: String,
    pub service: Option<String>,
    pub sessions: u64,
    pub users: u64,
    pub wasted: Money,
    pub seen: TimeRange,
}

/// What the calls of one service and agent could have saved without one finding. An absent name is empty.
#[derive(Clone, Debug, clickhouse::Row, Deserialize)]
pub struct AvoidableGroup {
    /// See [`FindingKind::key`]. It is empty for calls that were settled before costs were shared out.
    pub finding: String,
    pub owner: String,
    pub caller: String,
    pub nanodollars: i64,
}

#[derive(clickhouse::Row, Deserialize)]
struct GroupRow {
    owner: String,
    sessions: u64,
    users: u64,
    total: i64,
    first: i64,
    last: i64,
    example: (i64, [u8; 16], u64),
}

#[derive(clickhouse::Row, Deserialize)]
struct ExampleRow {
    start: i64,
    trace_id: [u8; 16],
    row_id: u64,
    session_key: String,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
}

impl Measures {
    /// They add up to the avoidable cost of the selected calls.
    pub async fn avoidable_groups(&self, selection: &Selection) -> Result<Vec<AvoidableGroup>> {
        let demands = Demands { dimension: Some(&Dimension::Finding), ..Demands::default() };
        let mut relation = self.relation(selection, demands).await?;
        let share = relation.sum("avoidable");
        let select = Sql::new("SELECT")
            .append(relation.key(&Dimension::Finding))
            .then(format!("AS finding, CAST(service, 'String') AS owner, CAST(agent, 'String') AS caller, {share} AS nanodollars"));
        let groups = Sql::new("AND avoidable > 0 GROUP BY finding, service, agent HAVING nanodollars != 0");
        self.database.fetch_all(relation.query(select, groups)).await
    }

    /// The most expensive first. No `kinds` means all.
    pub async fn finding_groups(
        &self,
        selection: &Selection,
        kinds: &[FindingKind],
        limit: usize,
    ) -> Result<Vec<FindingGroup>> {
        let mut sql = Sql::new(
            "SELECT toString(service) AS owner, uniq(session_key) AS sessions, uniqIf(user_id, user_id != '') AS users,
                    sum(wasted) AS total, min(start) AS first, max(start) AS last,
                    argMax((start, trace_id, row_id), (wasted, start)) AS example
             FROM findings FINAL WHERE",
        )
        .append(selection.condition(Table::Findings));
        if !kinds.is_empty() {
            sql = sql.then("AND kind IN ?").bind_all(kinds.iter().map(<&str>::from));
        }
        let sql = sql.then(
            "GROUP BY kind, subject, service, agent ORDER BY total DESC, sessions DESC, example LIMIT ?",
        );
        let groups: Vec<GroupRow> = self.database.fetch_all(sql.bind(limit)).await?;
        let mut examples = self.examples(selection, &groups).await?;
        let mut found = Vec::new();
        for group in groups {
            // Settling may have replaced it between the two reads.
            let Some(row) = examples.remove(&group.example) else { continue };
            let (trace_id, start) = (TraceId(row.trace_id), Timestamp(row.start));
            found.push(FindingGroup {
                example: Finding { trace_id, start, ..blob::unpack(&row.detail)? },
                example_session: row.session_key,
                service: present(group.owner),
                sessions: group.sessions,
                users: group.users,
                wasted: Money(group.total),
                seen: TimeRange { first: Timestamp(group.first), last: Timestamp(group.last) },
            });
        }
        Ok(found)
    }

    async fn examples(
        &self,
        selection: &Selection,
        groups: &[GroupRow],
    ) -> Result<HashMap<(i64, [u8; 16], u64), ExampleRow>> {
        if groups.is_empty() {
            return Ok(HashMap::default());
        }
        let sql = Sql::new(
            "SELECT start, trace_id, row_id, session_key, detail FROM findings FINAL PREWHERE project = ? AND start IN ?",
        );
        let sql = sql.bind(&selection.project).bind_all(groups.iter().map(|group| group.example.0));
        let rows: Vec<ExampleRow> = self.database.fetch_all(sql).await?;
        Ok(rows.into_iter().map(|row| ((row.start, row.trace_id, row.row_id), row)).collect())
    }
}
