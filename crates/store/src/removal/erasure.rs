//! Erases a user, a session or a trace. An erasure is recorded before it begins and every step can be repeated, so one
//! that a crash cuts short is finished later.
//!
//! It has two phases. The first takes the rows out of every answer, and the second waits for their files to be rewritten.

use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Trace, TraceId};
use tokio::sync::OwnedSemaphorePermit;

use super::{ErasedNames, FACT_TABLES, LEDGER_TABLES};
use crate::sql::Sql;
use crate::{Removal, Result, Share, StoredDocument, TimeRange, TraceKey};

const COLLECTION: &str = "erasures";
/// Every read tests the conditions of the erasures whose files are still being rewritten, so they are few.
pub(crate) const MAX_UNFINISHED_ERASURES: usize = 4;
/// It bounds the length of a statement. Each further batch waits for the files of the one before.
const TRACES_PER_DELETION: usize = 50_000;
const FINISH_POLL: Duration = Duration::from_millis(250);

pub enum ErasureTarget {
    User(String),
    Session(String),
    Trace(TraceId),
    /// Those of a run's trials, which may have no spans.
    Trials(Vec<TraceId>),
}

/// One that has begun. Its steps are [`Removal::remove_traces`], what other crates hold, [`Removal::mark_hidden`] and
/// [`Removal::finish_erasure`].
pub struct Erasure {
    pub project: Project,
    pub trace_ids: Vec<TraceId>,
    pub names: ErasedNames,
    key: String,
    /// Traces that stay, but whose ledger quotes an erased one.
    quoting: Vec<TraceId>,
    /// Only the second phase is left.
    pub is_hidden: bool,
    _place: Option<OwnedSemaphorePermit>,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredErasure {
    trace_ids: Vec<TraceId>,
    quoting: Vec<TraceId>,
    #[serde(default)]
    names: ErasedNames,
    #[serde(default)]
    is_hidden: bool,
}

impl Removal {
    pub async fn begin_erasure(&self, project: &Project, target: &ErasureTarget) -> Result<Erasure> {
        let _place = self.erasures.clone().acquire_owned().await.ok();
        self.changes.settled(project).await?;
        let mut trace_ids = self.failed_traces_of(project, target).await?;
        let mut names = ErasedNames::default();
        match target {
            ErasureTarget::User(id) => names.user = Some(id.clone()),
            ErasureTarget::Session(id) => names.sessions.extend([id.clone()]),
            ErasureTarget::Trace(id) => names.sessions.extend([id.to_string()]),
            ErasureTarget::Trials(ids) => trace_ids.extend(ids),
        }
        trace_ids.extend(self.settled_traces_of(project, target).await?);
        let trace_ids = Vec::from_iter(trace_ids);
        if names.user.is_some() && !trace_ids.is_empty() {
            let sql = Sql::new("SELECT DISTINCT session_key FROM traces FINAL PREWHERE project = ? AND")
                .bind(project);
            names
                .sessions
                .extend(self.database.fetch_all::<String>(sql.append(Sql::trace_in(&trace_ids))).await?);
        }
        let key = fastrand::u64(..).to_string();
        let erasure = Erasure {
            project: project.clone(),
            trace_ids,
            names,
            key,
            quoting: Vec::new(),
            is_hidden: false,
            _place,
        };
        self.record(&erasure, &[]).await?;
        Ok(erasure)
    }

    pub async fn unfinished_erasures(&self) -> Result<Vec<Erasure>> {
        let read = |StoredDocument { project, key, value }| {
            let StoredErasure { trace_ids, quoting, names, is_hidden } = value;
            Erasure {
                project: project.unwrap_or_default(),
                trace_ids,
                names,
                key,
                quoting,
                is_hidden,
                _place: None,
            }
        };
        Ok(self.documents.list_of_all_projects(COLLECTION).await?.into_iter().map(read).collect())
    }

    /// Ends the first phase, which a restart then does not repeat.
    pub async fn mark_hidden(&self, erasure: &Erasure) -> Result<()> {
        let stored = StoredErasure { is_hidden: true, ..StoredErasure::default() };
        self.documents.put(COLLECTION, Some(&erasure.project), &erasure.key, &stored).await
    }

    /// Returns once the rows, and the content that no other trace names, have left the database's files.
    pub async fn finish_erasure(&self, erasure: &Erasure) -> Result<()> {
        if erasure.is_hidden || !erasure.trace_ids.is_empty() {
            self.sweep(&[&erasure.project]).await?;
        }
        // The erasure's own record names the user too.
        self.documents.delete(COLLECTION, Some(&erasure.project), &erasure.key).await?;
        self.documents.delete_old_versions(&erasure.project).await
    }

    /// Lets a backup hold nothing of an erasure that was answered. A server must be left to sweep its own engine.
    pub async fn finish_hidden_erasures(&self, is_beside_server: bool) -> Result<()> {
        for erasure in self.unfinished_erasures().await?.iter().filter(|erasure| erasure.is_hidden) {
            if !is_beside_server {
                self.finish_erasure(erasure).await?;
            }
            while self
                .documents
                .get::<StoredErasure>(COLLECTION, Some(&erasure.project), &erasure.key)
                .await?
                .is_some()
            {
                tokio::time::sleep(FINISH_POLL).await;
            }
        }
        Ok(())
    }

    async fn record(&self, erasure: &Erasure, quoting: &[TraceId]) -> Result<()> {
        let (trace_ids, names) = (erasure.trace_ids.clone(), erasure.names.clone());
        let stored = StoredErasure { trace_ids, quoting: quoting.to_vec(), names, is_hidden: false };
        self.documents.put(COLLECTION, Some(&erasure.project), &erasure.key, &stored).await
    }

    /// With the traces that describe the same calls, and so hold the same prompts.
    async fn settled_traces_of(&self, project: &Project, target: &ErasureTarget) -> Result<HashSet<TraceId>> {
        let condition = match target {
            ErasureTarget::User(user_id) => Sql::new("user_id != '' AND user_id = ?").bind(user_id),
            ErasureTarget::Session(session_key) => Sql::new("session_key = ?").bind(session_key),
            ErasureTarget::Trace(trace_id) => Sql::trace_in([trace_id]),
            ErasureTarget::Trials(trace_ids) => Sql::trace_in(trace_ids),
        };
        let mut traces = self.traces_where(project, condition).await?;
        if matches!(target, ErasureTarget::User(_)) && !traces.is_empty() {
            // A user's other traces in a session need not repeat the id.
            let sessions: HashSet<String> = traces.iter().map(Trace::session_key).collect();
            let unnamed = Sql::new("user_id = '' AND session_key IN ?").bind_all(sessions);
            traces.extend(self.traces_where(project, unnamed).await?);
        }
        let with_duplicates =
            traces.into_iter().flat_map(|trace| trace.linked_traces.into_iter().chain([trace.trace_id]));
        Ok(with_duplicates.collect())
    }

    /// Merging a table's rows takes several times longer than testing them, so only those that may match are merged.
    async fn traces_where(&self, project: &Project, condition: Sql) -> Result<Vec<Trace>> {
        let clauses = Sql::new(
            "PREWHERE project = ? AND (start, trace_id) IN (SELECT start, trace_id FROM traces WHERE project = ? AND",
        );
        let clauses = clauses.bind(project).bind(project).append(condition.clone()).then(") WHERE");
        self.ledgers.read_traces(clauses.append(condition)).await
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
                    ErasureTarget::Trials(wanted) => wanted.contains(trace_id),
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

    /// Takes them out of every answer, with their scores.
    pub async fn remove_traces(&self, erasure: &Erasure) -> Result<()> {
        let (project, erased) = (&erasure.project, &erasure.trace_ids);
        if erased.is_empty() {
            return Ok(());
        }
        let keys: Vec<TraceKey> = erased.iter().map(|trace_id| TraceKey::new(project, *trace_id)).collect();
        let settled = self.changes.bounds.by_trace(&Vec::from_iter(&keys)).await?;
        let failed = self.changes.failed(Share::ALL).await?;
        let failed: HashSet<&TraceId> = failed.iter().flat_map(|change| &change.trace_ids).collect();
        // The worker remembers only large traces and those that have failed.
        let is_remembered = |key: &&TraceKey| {
            failed.contains(&key.trace_id) || settled.get(*key).is_some_and(|before| before.is_divided)
        };
        let remembered: Vec<TraceId> = keys.iter().filter(is_remembered).map(|key| key.trace_id).collect();
        // A pass that is under way may write back what it had read: ledger rows, scores, or spans read anew. It has
        // ended once a later one has, and no later one finds anything to read.
        for _ in 0..2 {
            // Links go before spans: a span that arrives in between then leaves a spare link, and never lacks one.
            self.delete_traces(project, erased, &[&["content_links"], &FACT_TABLES, &LEDGER_TABLES]).await?;
            self.changes.settle_again(project, &remembered).await?;
        }
        let mut quoting = self.traces_quoting(project, erased).await?;
        quoting.extend(&erasure.quoting);
        if !quoting.is_empty() {
            // Once their rows are gone, only this record says that they must be settled again.
            self.record(erasure, &quoting).await?;
            self.delete_traces(project, &quoting, &[&LEDGER_TABLES]).await?;
            self.changes.settle_again(project, &quoting).await?;
        }
        if !erasure.names.sessions.is_empty() {
            // A session's score may stand under a trace of someone else.
            let targets = erasure.names.sessions.iter().map(|id| format!("session:{id}"));
            let scores = Sql::new("project = ? AND target_key IN ?").bind(project).bind_all(targets);
            let any = Sql::new("SELECT 1 FROM scores WHERE").append(scores.clone()).then("LIMIT 1");
            // The statement stays in the database's list of mutations, and names the sessions.
            if !self.database.fetch_all::<u8>(any).await?.is_empty() {
                self.database.delete_in_background("scores", scores).await?;
            }
        }
        Ok(())
    }

    /// Each step names the tables that are done together.
    async fn delete_traces(&self, project: &Project, trace_ids: &[TraceId], steps: &[&[&str]]) -> Result<()> {
        for (position, batch) in trace_ids.chunks(TRACES_PER_DELETION).enumerate() {
            if position > 0 {
                self.database.finish_mutations().await?;
            }
            let rows = Sql::new("project = ? AND").bind(project).append(Sql::hex_literals("trace_id", batch));
            for tables in steps {
                try_join_all(
                    tables.iter().map(|table| self.database.delete_in_background(table, rows.clone())),
                )
                .await?;
            }
        }
        let keys: Vec<TraceKey> =
            trace_ids.iter().map(|trace_id| TraceKey::new(project, *trace_id)).collect();
        let settled = self.changes.bounds.by_trace(&Vec::from_iter(&keys)).await?;
        let ranges: Vec<TimeRange> = settled.values().map(|before| before.starts).collect();
        self.measures.discard_rollups(project, &ranges).await
    }

    async fn traces_quoting(&self, project: &Project, erased: &[TraceId]) -> Result<Vec<TraceId>> {
        let sql = Sql::new("SELECT DISTINCT trace_id FROM calls WHERE project = ? AND")
            .bind(project)
            .append(Sql::hex_set("quoted_trace", erased));
        self.database.fetch_trace_ids(sql).await
    }
}
