//! Finds the calls, traces and sessions that are complete, sampled and not yet graded.
//!
//! The scores themselves are the record of what is done, so no restart and no second server can lose track.

use std::time::Duration;

use serde::Deserialize;
use spanledger_model::TraceLedger;
use spanledger_model::{Filter, Project, ScoreTarget, TargetKind, Timestamp, TraceId};

use crate::connection::Database;
use crate::filter::Table;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Ledgers, Prompts};
use crate::{Result, Selection, TimeRange};

const SAMPLING_STEPS: u64 = 1_000_000;
/// How far back a session's earlier traces count for its filter.
const SESSION_REACH: Duration = Duration::from_secs(7 * 86_400);
/// How far a late span may move a start without its target being looked at again.
const START_DRIFT: Duration = Duration::from_secs(86_400);

/// The targets to leave out.
#[derive(Clone, Debug, Default)]
pub enum AlreadyGraded {
    #[default]
    Nothing,
    /// Those with any score of this rule.
    ByRule(String),
    /// Those with a score of the rule from each of these graders, by name and version. An error from before
    /// `errors_since` is no score.
    Fully { rule: String, graders: Vec<(String, String)>, errors_since: Timestamp },
    /// Those with a person's score of this name.
    ByPerson(String),
}

#[derive(Clone, Debug)]
pub struct TargetSearch {
    pub selection: Selection,
    pub kind: TargetKind,
    /// By a hash of the target's id alone, so a smaller sample is part of every larger one.
    pub sample_rate: f64,
    /// A session is complete once it has been quiet for this long after its last trace was.
    pub session_quiet: Duration,
    /// Only what became complete since.
    pub completed_since: Timestamp,
    /// Only what was settled since.
    pub settled_since: Timestamp,
    pub skip: AlreadyGraded,
}

#[derive(clickhouse::Row, Deserialize)]
struct TargetRow {
    first_trace: [u8; 16],
    call_id: u64,
    session_key: String,
    began: i64,
}

#[derive(clickhouse::Row, Deserialize)]
struct RangeRow {
    earliest: i64,
    latest: i64,
}

impl TargetSearch {
    /// Selects the columns of `TargetRow`.
    fn rows(&self) -> Sql {
        let Selection { project, filter, .. } = &self.selection;
        let (now, starts) = (Timestamp::now(), self.selection.starts());
        let complete = |column: &str, by: Timestamp| {
            Sql::new(format!("{column} BETWEEN ? AND ?")).bind(self.completed_since).bind(by)
        };
        let settled_traces = |starts: TimeRange| {
            Sql::new("FROM traces FINAL WHERE")
                .append(starts.of_project(project))
                .then("AND version >= ?")
                .bind(self.settled_since)
        };
        match self.kind {
            TargetKind::Trace => Sql::new(
                "SELECT trace_id AS first_trace, toUInt64(0) AS call_id, session_key, start AS began FROM traces FINAL WHERE",
            )
            .append(self.selection.condition(Table::Traces))
            .append(Sql::new("AND version >= ? AND").bind(self.settled_since))
            .append(complete("complete_at", now))
            .append(self.is_due("concat('trace:', lower(hex(trace_id)))")),
            TargetKind::Call => Sql::new(
                "SELECT trace_id AS first_trace, row_id AS call_id, session_key, start AS began FROM calls FINAL WHERE",
            )
            .append(self.selection.condition(Table::Calls))
            .append(self.is_due("concat('call:', lower(hex(trace_id)), ':', leftPad(lower(hex(row_id)), 16, '0'))"))
            .then("AND model_calls = 1 AND trace_id IN (SELECT trace_id")
            .append(settled_traces(TimeRange { first: starts.first - START_DRIFT, ..starts }))
            .then("AND")
            .append(complete("complete_at", now))
            .then(")"),
            TargetKind::Session => {
                let whole = TimeRange { first: starts.first - SESSION_REACH, last: Timestamp::MAX };
                Sql::new(
                    "SELECT argMin(trace_id, (start, trace_id)) AS first_trace, toUInt64(0) AS call_id, session_key,
                         min(start) AS began FROM traces FINAL WHERE",
                )
                .append(whole.of_project(project))
                .append(self.is_due("concat('session:', session_key)"))
                .then("AND session_key IN (SELECT session_key")
                .append(settled_traces(starts))
                .then(") GROUP BY session_key HAVING")
                .append(complete("max(complete_at)", now - self.session_quiet))
                .then("AND")
                .append(self.selection.scope(Table::Traces, whole).session_condition(filter))
            }
        }
    }

    /// `AND …`, where `key` spells `ScoreTarget::key`.
    fn is_due(&self, key: &str) -> Sql {
        let steps = (self.sample_rate * SAMPLING_STEPS as f64).round() as u64;
        let sampled = Sql::new(format!("AND sipHash64({key}) % {SAMPLING_STEPS} < ?")).bind(steps);
        let graded = match &self.skip {
            AlreadyGraded::Nothing => return sampled,
            AlreadyGraded::ByRule(rule) => Sql::new("rule = ? AND source != 'human'").bind(rule),
            AlreadyGraded::ByPerson(name) => Sql::new("source = 'human' AND name = ?").bind(name),
            AlreadyGraded::Fully { rule, graders, errors_since } => Sql::new(
                "rule = ? AND concat(name, ' ', grader_version) IN ? AND (errored = 0 OR created_at >= ?)
                 GROUP BY target_key HAVING uniqExact(name) = ?",
            )
            .bind(rule)
            .bind_all(graders.iter().map(|(name, version)| format!("{name} {version}")))
            .bind(*errors_since)
            .bind(graders.len()),
        };
        let first = if self.kind == TargetKind::Session {
            Timestamp::MIN
        } else {
            self.selection.starts().first - START_DRIFT
        };
        sampled
            .then(format!("AND {key} NOT IN (SELECT target_key FROM scores FINAL WHERE"))
            .append(TimeRange { first, last: Timestamp::MAX }.of_project(&self.selection.project))
            .then("AND")
            .append(graded)
            .then(")")
    }
}

/// How long before a score its call is looked for.
const MAX_FEEDBACK_DELAY: Duration = Duration::from_secs(7 * 86_400);

/// Finds what rules and alerts look at.
#[derive(Clone)]
pub struct Targets {
    pub(crate) database: Database,
    pub(crate) ledgers: Ledgers,
}

impl Targets {
    /// Newest first. The targets have their ids and start, and nothing else.
    pub async fn find(&self, search: &TargetSearch, skip: usize, limit: usize) -> Result<Vec<ScoreTarget>> {
        let sql = search
            .rows()
            .then("ORDER BY began DESC, first_trace, call_id LIMIT ? OFFSET ?")
            .bind(limit)
            .bind(skip);
        let read = |row: TargetRow| ScoreTarget {
            kind: search.kind,
            trace_id: TraceId(row.first_trace),
            span_id: (search.kind == TargetKind::Call).then(|| span_id_of(row.call_id)),
            session_id: Some(row.session_key),
            start_time: Timestamp(row.began),
            ..ScoreTarget::default()
        };
        Ok(self.database.fetch_all(sql).await?.into_iter().map(read).collect())
    }

    pub async fn count(&self, search: &TargetSearch) -> Result<u64> {
        self.database.fetch_one(Sql::new("SELECT count() FROM (").append(search.rows()).then(")")).await
    }

    /// When the traces that were settled since then took place. It keeps a search for new targets narrow.
    pub async fn span_of_settled(&self, project: &Project, since: Timestamp) -> Result<Option<TimeRange>> {
        let sql = Sql::new(
            "SELECT min(start) AS earliest, max(end) AS latest FROM traces
             WHERE project = ? AND version >= ? AND deleted = 0 HAVING count() > 0",
        );
        let rows: Vec<RangeRow> = self.database.fetch_all(sql.bind(project).bind(since)).await?;
        Ok(rows.first().map(|row| TimeRange { first: Timestamp(row.earliest), last: Timestamp(row.latest) }))
    }

    /// Whether a span of a matching trace has arrived since then.
    pub async fn has_received(&self, project: &Project, filter: &Filter, since: Timestamp) -> Result<bool> {
        let Some(TimeRange { first, last }) = self.span_of_settled(project, since).await? else {
            return Ok(false);
        };
        let selection = Selection {
            project: project.clone(),
            from: Some(first),
            to: Some(Timestamp(last.0 + 1)),
            filter: filter.clone(),
        };
        let sql = Sql::new("SELECT count() FROM traces FINAL WHERE received_at >= ? AND").bind(since);
        Ok(self.database.fetch_one::<u64>(sql.append(selection.condition(Table::Traces))).await? > 0)
    }

    /// The trace with the call that a score names by its response id.
    pub async fn trace_of_response(
        &self,
        project: &Project,
        response_id: &str,
        scored_at: Timestamp,
    ) -> Result<Option<TraceLedger>> {
        let Ok(filter) = Filter::term("response", response_id).parse() else { return Ok(None) };
        let selection = Selection {
            project: project.clone(),
            from: Some(scored_at - MAX_FEEDBACK_DELAY),
            to: None,
            filter,
        };
        let Some(trace_id) = self.trace_of_call(&selection).await? else { return Ok(None) };
        self.ledgers.trace(project, trace_id, Prompts::Skip).await
    }

    async fn trace_of_call(&self, selection: &Selection) -> Result<Option<TraceId>> {
        let sql =
            Sql::new("SELECT trace_id FROM calls FINAL WHERE").append(selection.condition(Table::Calls));
        let rows: Vec<crate::ledger::read::TraceIdRow> =
            self.database.fetch_all(sql.then("ORDER BY start DESC LIMIT 1")).await?;
        Ok(rows.first().map(|row| TraceId(row.trace_id)))
    }
}
