//! The keys of the next traces or spans in a window.

use foldhash::HashSet;

use super::paging::{Ranked, Window};
use super::{PageRequest, Sort};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Lists, Result, Selection};

const ROOM_FOR_COPIES: usize = 3;

fn rank(sort: Sort) -> &'static str {
    match sort {
        Sort::Time => "start",
        Sort::Cost => "cost",
        Sort::Tokens => "toInt64(input_tokens + output_tokens)",
        Sort::Duration => "end - start",
    }
}

impl Lists {
    pub(super) async fn rank_traces(
        &self,
        selection: &Selection,
        request: &PageRequest,
        window: Window,
    ) -> Result<Vec<Ranked>> {
        let sql = Sql::new(format!(
            "SELECT {} AS rank, lower(hex(trace_id)) AS id, start AS began FROM traces FINAL WHERE",
            rank(request.sort)
        ))
        .append(window.scope(selection, Table::Traces).condition(&selection.filter))
        .append(request.next_rows(&["trace_id"], request.limit + 1));
        self.database.fetch_all(sql).await
    }

    /// Merging the copies of spans costs ten times the rest, so it is done only when they crowd out a page.
    pub(super) async fn rank_spans(
        &self,
        selection: &Selection,
        request: &PageRequest,
        window: Window,
    ) -> Result<Vec<Ranked>> {
        let matching = window.scope(selection, Table::Spans).condition(&selection.filter);
        let ranked = |span_id: &str, rows: Sql, limit: usize| {
            let id = format!("lower(concat(hex(trace_id), leftPad(hex({span_id}), 16, '0')))");
            Sql::new(format!("SELECT {} AS rank, {id} AS id, start AS began FROM", rank(request.sort)))
                .append(rows)
                .append(request.next_rows(&["trace_id", span_id], limit))
        };
        let (needed, with_copies) = (request.limit + 1, (request.limit + 1) * ROOM_FOR_COPIES);
        // Only a call has a cost and tokens, so those orders list the first span of each call.
        if matches!(request.sort, Sort::Cost | Sort::Tokens) {
            let mut calls = Sql::new("calls FINAL WHERE model_calls = 1 AND")
                .append(window.starts.of_project(&selection.project));
            if !selection.filter.is_empty() {
                calls = calls
                    .then("AND (trace_id, row_id) IN (SELECT trace_id, span_id FROM spans WHERE")
                    .append(matching)
                    .then(")");
            }
            return self.database.fetch_all(ranked("row_id", calls, needed)).await;
        }
        let unmerged = ranked("span_id", Sql::new("spans WHERE").append(matching.clone()), with_copies);
        let mut rows: Vec<Ranked> = self.database.fetch_all(unmerged).await?;
        let (has_more, mut seen) = (rows.len() == with_copies, HashSet::default());
        rows.retain(|row| seen.insert(row.id.clone()));
        if has_more && rows.len() < needed {
            return self
                .database
                .fetch_all(ranked("span_id", Sql::new("spans FINAL WHERE").append(matching), needed))
                .await;
        }
        Ok(rows)
    }
}
