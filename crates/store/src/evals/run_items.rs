//! Which traces belong to the runs that apps make by themselves.

use serde::Deserialize;
use spanledger_model::{Project, SpanId, Timestamp, TraceId};

use crate::Result;
use crate::columns::Columns;
use crate::connection::Database;
use crate::spans::{span_id_of, span_number};
use crate::sql::Sql;

#[derive(Clone, Debug, Default)]
pub struct RunItem {
    pub run_id: String,
    pub run_name: Option<String>,
    pub dataset_id: Option<String>,
    pub dataset_as_of: Option<Timestamp>,
    pub item_id: String,
    pub trace_id: TraceId,
    /// `None` is the whole trace.
    pub span_id: Option<SpanId>,
    pub start: Timestamp,
    pub received_at: Timestamp,
    /// A request linked it, and not its span's attributes.
    pub is_linked: bool,
}

#[derive(Clone, Debug, clickhouse::Row, Deserialize)]
pub struct RunState {
    pub run: String,
    /// Changes with its items and their scores.
    pub digest: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct ItemRow {
    trace_id: [u8; 16],
    item_id: String,
    span: u64,
    name: String,
    dataset: String,
    as_of: i64,
    first_start: i64,
    first_received: i64,
    linked: u8,
}

#[derive(Clone)]
pub struct RunItems {
    pub(crate) database: Database,
}

impl RunItems {
    pub async fn put(&self, project: &Project, items: &[RunItem]) -> Result<()> {
        let version = Timestamp::now().0;
        let columns = Columns::new(items)
            .text("project", |_| project.as_str())
            .text("run", |item| &item.run_id)
            .id("trace_id", |item| item.trace_id.0)
            .text("item_id", |item| &item.item_id)
            .flag("is_linked", |item| item.is_linked)
            .number("version", |_| version)
            .number("start", |item| item.start.0)
            .number("received_at", |item| item.received_at.0)
            .number("span_id", |item| item.span_id.map_or(0, span_number))
            .text_or_empty("run_name", |item| &item.run_name)
            .text_or_empty("dataset_id", |item| &item.dataset_id)
            .number("dataset_as_of", |item| item.dataset_as_of.unwrap_or_default().0);
        self.database.insert("run_items", &columns.finish()?).await
    }

    /// In order of start. An item that came both ways is listed once.
    pub async fn of_run(&self, project: &Project, run_id: &str) -> Result<Vec<RunItem>> {
        let sql = Sql::new(
            "SELECT trace_id, item_id, max(span_id) AS span, max(run_name) AS name, max(dataset_id) AS dataset,
                 max(dataset_as_of) AS as_of, min(start) AS first_start, min(received_at) AS first_received,
                 min(is_linked) AS linked
             FROM run_items FINAL WHERE project = ? AND run = ? GROUP BY trace_id, item_id ORDER BY first_start, trace_id",
        );
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        let read = |row: ItemRow| RunItem {
            run_id: run_id.to_owned(),
            run_name: given(row.name),
            dataset_id: given(row.dataset),
            dataset_as_of: (row.as_of != 0).then_some(Timestamp(row.as_of)),
            item_id: row.item_id,
            trace_id: TraceId(row.trace_id),
            span_id: (row.span != 0).then(|| span_id_of(row.span)),
            start: Timestamp(row.first_start),
            received_at: Timestamp(row.first_received),
            is_linked: row.linked != 0,
        };
        Ok(self.database.fetch_all(sql.bind(project).bind(run_id)).await?.into_iter().map(read).collect())
    }

    pub async fn states(&self, project: &Project) -> Result<Vec<RunState>> {
        let sql = Sql::new(
            "SELECT run, sum(cityHash64(trace_id, version, score_digest)) AS digest FROM run_items FINAL
             LEFT JOIN (SELECT trace_id, sum(cityHash64(id, version)) AS score_digest FROM scores FINAL
                        WHERE project = ? AND trace_id IN (SELECT trace_id FROM run_items WHERE project = ?)
                        GROUP BY trace_id) AS scored USING trace_id
             WHERE project = ? GROUP BY run",
        );
        self.database.fetch_all(sql.bind(project).bind(project).bind(project)).await
    }

    pub async fn delete(&self, project: &Project, run_ids: &[String]) -> Result<()> {
        let rows = Sql::new("project = ? AND run IN ?").bind(project).bind_all(run_ids);
        self.database.delete_where("run_items", rows).await
    }
}
