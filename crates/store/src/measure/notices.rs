//! How many calls each gap in the telemetry affects.

use serde::Deserialize;
use spanledger_model::{Notice, Timestamp};

use super::present;
use super::relation::Demands;
use crate::sql::Sql;
use crate::{Measures, Result, Selection};

const MAX_ROWS: usize = 1000;
const MAX_SERVICES: usize = 20;

#[derive(Clone, Debug)]
pub struct NoticeCount {
    pub notice: Notice,
    /// The notices about a price are counted for each model.
    pub model: Option<String>,
    pub calls: u64,
    pub tokens: u64,
    /// In order of name, and at most twenty.
    pub services: Vec<String>,
    pub last_seen: Timestamp,
}

#[derive(clickhouse::Row, Deserialize)]
struct NoticeRow {
    notice: String,
    priced_model: String,
    calls: u64,
    tokens: u64,
    services: Vec<String>,
    last: i64,
}

impl Measures {
    /// The commonest first, and at most a thousand.
    pub async fn notice_counts(&self, selection: &Selection) -> Result<Vec<NoticeCount>> {
        let relation = self.relation(selection, Demands::default()).await?;
        let last = relation.last_start();
        let select = Sql::new(format!(
            "SELECT CAST(arrayJoin(notices), 'String') AS notice, CAST(if(notice IN ('unpriced', 'cost_differs', 'price_uncertain'), model, ''), 'String') AS priced_model,
                    sum(model_calls) AS calls, sum(input_tokens + output_tokens) AS tokens,
                    arraySort(groupUniqArrayIf({MAX_SERVICES})(service, service != '')) AS services, {last} AS last"
        ));
        let groups = Sql::new(format!(
            "GROUP BY notice, priced_model ORDER BY calls DESC, notice, priced_model LIMIT {MAX_ROWS}"
        ));
        let rows: Vec<NoticeRow> = self.database.fetch_all(relation.query(select, groups)).await?;
        let read = |row: NoticeRow| {
            Some(NoticeCount {
                notice: row.notice.parse().ok()?,
                model: present(row.priced_model),
                calls: row.calls,
                tokens: row.tokens,
                services: row.services,
                last_seen: Timestamp(row.last),
            })
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }
}
