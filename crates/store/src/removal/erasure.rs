//! Erases a user, a session or a trace. An erasure is recorded before it begins and every step can be repeated, so one
//! that a crash cuts short is finished later.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, TraceId};

use super::{FACT_TABLES, LEDGER_TABLES};
use crate::ledger::read::TraceIdRow;
use crate::sql::Sql;
use crate::{Removal, Result, Share, TraceKey};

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
        self.changes.settled(project).await?;
        let mut trace_ids = self.failed_traces_of(project, &target).await?;
        trace_ids.extend(self.settled_traces_of(project, target).await?);
        let trace_ids = Vec::from_iter(trace_ids);
        if trace_ids.is_empty() {
            return Ok(0);
        }
        let (key, erasure) = (fastrand::u64(..).to_string(), Erasure { trace_ids, quoting: Vec::new() });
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
    async fn settled_traces_of(&self, project: &Project, target: ErasureTarget) -> Result<HashSet<TraceId>> {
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
        Ok(with_duplicates.collect())
    }

    /// A trace that cannot be settled may have no row, so its spans are asked.
    async fn failed_traces_of(&self, project: &Project, target: &ErasureTarget) -> Result<HashSet<TraceId>> {
        let mut found = HashSet::default();
        for change in
            self.changes.failed(Share::ALL).await?.iter().filter(|change| change.project == *project)
        {
            for trace_id in &change.trace_ids {
                let identities =
                    async || self.spans.identities(&TraceKey::new(project, *trace_id), change.starts).await;
                let is_wanted = match target {
                    ErasureTarget::Trace(wanted) => wanted == trace_id,
                    ErasureTarget::Session(wanted) => {
                        *wanted == trace_id.to_string()
                            || identities().await?.iter().any(|(session, _)| session.as_ref() == Some(wanted))
                    }
                    ErasureTarget::User(wanted) => {
                        identities().await?.iter().any(|(_, user)| user.as_ref() == Some(wanted))
                    }
                };
                if is_wanted {
                    found.insert(*trace_id);
                }
            }
        }
        Ok(found)
    }

    async fn carry_out(&self, project: &Project, key: &str, erasure: &Erasure) -> Result<()> {
        let erased = &erasure.trace_ids;
        // A pass that is under way may write back what it had read: ledger rows, scores, or spans read anew. It has
        // ended once the traces are settled again, and no later one finds anything to read.
        for _ in 0..2 {
            // Links go before spans: a span that arrives in between then leaves a spare link, and never lacks one.
            self.delete_traces(
                project,
                erased,
                &[&["content_links"][..], &FACT_TABLES, &LEDGER_TABLES].concat(),
            )
            .await?;
            self.changes.settle_again(project, erased).await?;
        }
        let mut quoting = self.traces_quoting(project, erased).await?;
        quoting.extend(&erasure.quoting);
        if !quoting.is_empty() {
            // Once their rows are gone, only this record says that they must be settled again.
            let erasure = Erasure { trace_ids: erased.clone(), quoting };
            self.documents.put(COLLECTION, Some(project), key, &erasure).await?;
            self.delete_traces(project, &erasure.quoting, &LEDGER_TABLES).await?;
            self.changes.settle_again(project, &erasure.quoting).await?;
        }
        self.sweep(&[project]).await?;
        self.documents.delete(COLLECTION, Some(project), key).await
    }

    async fn delete_traces(&self, project: &Project, trace_ids: &[TraceId], tables: &[&str]) -> Result<()> {
        let rows = Sql::new("project = ? AND").bind(project).append(Sql::trace_in(trace_ids));
        let hours = self.measures.hours_of_calls(project, rows.clone()).await?;
        self.measures.count_writes(&hours).await?;
        for table in tables {
            self.database.delete_where(table, rows.clone()).await?;
        }
        // Again, in case one of them was rolled up just before its rows went.
        self.measures.count_writes(&hours).await
    }

    async fn traces_quoting(&self, project: &Project, erased: &[TraceId]) -> Result<Vec<TraceId>> {
        let sql = Sql::new("SELECT DISTINCT trace_id FROM calls WHERE project = ? AND")
            .bind(project)
            .append(Sql::hex_set("quoted_trace", erased));
        Ok(self
            .database
            .fetch_all::<TraceIdRow>(sql)
            .await?
            .iter()
            .map(|row| TraceId(row.trace_id))
            .collect())
    }
}
