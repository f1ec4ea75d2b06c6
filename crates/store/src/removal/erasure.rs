//! Erases a user, a session or a trace. An erasure is recorded before it begins and every step can be repeated, so one
//! that a crash cuts short is finished later.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp, TraceId};

use super::{FACT_TABLES, LEDGER_TABLES};
use crate::ledger::read::TraceIdRow;
use crate::sql::Sql;
use crate::{Removal, Result};

const COLLECTION: &str = "erasures";

pub enum ErasureTarget {
    User(String),
    Session(String),
    Trace(TraceId),
}

#[derive(Serialize, Deserialize)]
struct Erasure {
    trace_ids: Vec<TraceId>,
    /// Traces that stay, but whose ledger quotes an erased one.
    quoting: Vec<TraceId>,
}

impl Removal {
    /// Returns the number of traces that went.
    pub async fn erase(&self, project: &Project, target: ErasureTarget) -> Result<usize> {
        self.changes.settled_up_to(Timestamp::now()).await?;
        let trace_ids = self.traces_of(project, target).await?;
        if trace_ids.is_empty() {
            return Ok(0);
        }
        let quoting = Sql::new("SELECT DISTINCT trace_id FROM calls WHERE project = ? AND")
            .bind(project)
            .append(Sql::hex_set("quoted_trace", &trace_ids))
            .then("AND NOT")
            .append(Sql::trace_in(&trace_ids));
        let quoting = self
            .database
            .fetch_all::<TraceIdRow>(quoting)
            .await?
            .iter()
            .map(|row| TraceId(row.trace_id))
            .collect();
        let (key, erasure) = (fastrand::u64(..).to_string(), Erasure { trace_ids, quoting });
        self.documents.put(COLLECTION, Some(project), &key, &erasure).await?;
        self.carry_out(project, &key, &erasure).await?;
        Ok(erasure.trace_ids.len())
    }

    pub async fn finish_interrupted_erasures(&self) -> Result<()> {
        for document in self.documents.list_of_all_projects::<Erasure>(COLLECTION).await? {
            self.carry_out(&document.project.unwrap_or_default(), &document.key, &document.value).await?;
        }
        Ok(())
    }

    /// With the traces that describe the same calls, and so hold the same prompts.
    async fn traces_of(&self, project: &Project, target: ErasureTarget) -> Result<Vec<TraceId>> {
        let condition = match target {
            ErasureTarget::User(user_id) => {
                // A user's other traces in a session need not repeat the id.
                Sql::new(
                    "user_id != '' AND user_id = ? OR user_id = '' AND session_key IN
                     (SELECT session_key FROM traces FINAL WHERE project = ? AND user_id != '' AND user_id = ?)",
                )
                .bind(&user_id)
                .bind(project)
                .bind(&user_id)
            }
            ErasureTarget::Session(session_key) => Sql::new("session_key = ?").bind(session_key),
            ErasureTarget::Trace(trace_id) => Sql::trace_in([&trace_id]),
        };
        let traces = self
            .ledgers
            .read_traces(Sql::new("WHERE project = ? AND (").bind(project).append(condition).then(")"))
            .await?;
        let with_duplicates =
            traces.into_iter().flat_map(|trace| trace.linked_traces.into_iter().chain([trace.trace_id]));
        Ok(with_duplicates.collect::<HashSet<_>>().into_iter().collect())
    }

    async fn carry_out(&self, project: &Project, key: &str, erasure: &Erasure) -> Result<()> {
        let delete = |trace_ids: &[TraceId]| {
            Sql::new("DELETE WHERE project = ? AND").bind(project).append(Sql::trace_in(trace_ids))
        };
        // Links go before spans: a span that arrives in between then leaves a spare link, and never lacks one.
        for table in ["content_links"].into_iter().chain(FACT_TABLES) {
            self.database.mutate(table, delete(&erasure.trace_ids)).await?;
        }
        // A pass that read the spans before they went would write their rows back.
        self.changes.settle_again(project, &erasure.trace_ids).await?;
        let rewritten = [erasure.trace_ids.as_slice(), &erasure.quoting].concat();
        for table in LEDGER_TABLES {
            self.database.mutate(table, delete(&rewritten)).await?;
        }
        self.changes.settle_again(project, &rewritten).await?;
        self.sweep(project).await?;
        self.documents.delete(COLLECTION, Some(project), key).await
    }
}
