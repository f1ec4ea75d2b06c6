//! Finds what a pasted id names.

use serde::Deserialize;
use spanledger_model::{Project, SpanId, TraceId};

use crate::ledger::DuplicateKeys;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Lists, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Trace(TraceId),
    Session(String),
    User(String),
    Call { session_key: String, trace_id: TraceId, call_id: SpanId },
}

#[derive(clickhouse::Row, Deserialize)]
struct CallRow {
    session_key: String,
    trace_id: [u8; 16],
    row_id: u64,
}

impl Lists {
    /// Where an id names several things, the first of these wins: trace, session, response, user.
    pub async fn destination(&self, project: &Project, id: &str) -> Result<Option<Destination>> {
        if id.is_empty() {
            return Ok(None);
        }
        // Some tools show a trace id as a UUID.
        if let Ok(trace_id) = id.replace('-', "").parse::<TraceId>()
            && let Some(starts) = self.bounds.of_traces(project, &[trace_id]).await?
            && self
                .has_trace(starts.of_project(project).then("AND").append(Sql::trace_in([&trace_id])))
                .await?
        {
            return Ok(Some(Destination::Trace(trace_id)));
        }
        if let Some(starts) = self.session_bounds(project, &[id.to_owned()]).await?
            && self.has_trace(starts.of_project(project).then("AND session_key = ?").bind(id)).await?
        {
            return Ok(Some(Destination::Session(id.to_owned())));
        }
        // Most ids are neither, and a search without FINAL shows that soonest.
        let response = Sql::new("project = ? AND response_key = ?")
            .bind(project)
            .bind(DuplicateKeys::response_key(project, id));
        let call = Sql::new("SELECT session_key, trace_id, row_id FROM calls FINAL WHERE start IN (SELECT start FROM calls WHERE")
            .append(response.clone())
            .then(") AND")
            .append(response)
            .then("LIMIT 1");
        let user = Sql::new("project = ? AND user_id = ?").bind(project).bind(id);
        let (mut calls, is_user) =
            tokio::try_join!(self.database.fetch_all::<CallRow>(call), self.has_trace(user))?;
        let call = calls.pop().map(|row| Destination::Call {
            session_key: row.session_key,
            trace_id: TraceId(row.trace_id),
            call_id: span_id_of(row.row_id),
        });
        Ok(call.or(is_user.then(|| Destination::User(id.to_owned()))))
    }

    async fn has_trace(&self, condition: Sql) -> Result<bool> {
        let sql = Sql::new("SELECT start FROM traces FINAL WHERE").append(condition).then("LIMIT 1");
        Ok(!self.database.fetch_all::<i64>(sql).await?.is_empty())
    }
}
