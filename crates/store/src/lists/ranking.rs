//! The keys of the next traces or spans in a window.

use super::paging::Ranked;
use super::{PageRequest, Sort};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Result, Selection, Store, TimeRange};

fn rank(sort: Sort) -> &'static str {
    match sort {
        Sort::Time => "start",
        Sort::Cost => "cost",
        Sort::Tokens => "toInt64(input_tokens + output_tokens)",
        Sort::Duration => "end - start",
    }
}

impl Store {
    pub(super) async fn rank_traces(
        &self,
        selection: &Selection,
        request: &PageRequest,
        window: TimeRange,
    ) -> Result<Vec<Ranked>> {
        let sql = Sql::new(format!(
            "SELECT {} AS rank, lower(hex(trace_id)) AS id, start AS began FROM traces FINAL WHERE",
            rank(request.sort)
        ))
        .append(selection.scope(Table::Traces, window).condition(&selection.filter))
        .append(request.next_rows(&["trace_id"]));
        self.database.fetch_all(sql).await
    }

    /// Only a call has a cost and tokens, so those orders list the first span of each call.
    pub(super) async fn rank_spans(
        &self,
        selection: &Selection,
        request: &PageRequest,
        window: TimeRange,
    ) -> Result<Vec<Ranked>> {
        let spans = Sql::new("FROM spans FINAL WHERE")
            .append(selection.scope(Table::Spans, window).condition(&selection.filter));
        let (span_id, rows) = match request.sort {
            Sort::Time | Sort::Duration => ("span_id", spans),
            Sort::Cost | Sort::Tokens => {
                let matching = (!selection.filter.is_empty()).then(|| {
                    Sql::new("AND (trace_id, row_id) IN (SELECT trace_id, span_id").append(spans).then(")")
                });
                let calls = Sql::new("FROM calls FINAL WHERE model_calls = 1 AND")
                    .append(window.of_project(&selection.project));
                ("row_id", calls.append(matching.unwrap_or_default()))
            }
        };
        let id = format!("lower(concat(hex(trace_id), leftPad(hex({span_id}), 16, '0')))");
        let sql = Sql::new(format!("SELECT {} AS rank, {id} AS id, start AS began", rank(request.sort)));
        self.database.fetch_all(sql.append(rows).append(request.next_rows(&["trace_id", span_id]))).await
    }
}
