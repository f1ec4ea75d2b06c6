//! Writes and lists scores. A score's version is its `created_at`, so writing an old one again undoes no deletion.

use serde::Deserialize;
use spanledger_model::{Project, Scale, Score, ScoreId, ScoreSource, Timestamp, TraceId};

use super::stored::StoredScore;
use super::{fetch_json, from_json, to_json};
use crate::columns::Columns;
use crate::connection::Database;
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Result, Selection};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScoreOutcome {
    Pass,
    Fail,
    Error,
}

/// The last score of a page.
#[derive(Clone, Copy, Debug)]
pub struct ScoreCursor {
    pub start: Timestamp,
    pub id: ScoreId,
}

/// Each field that is set narrows the scores.
#[derive(Clone, Debug, Default)]
pub struct ScoreQuery {
    /// Its time applies to the start of what was judged, and its filter to the trace.
    pub selection: Selection,
    pub id: Option<ScoreId>,
    pub name: Option<String>,
    pub sources: Vec<ScoreSource>,
    pub rule: Option<String>,
    pub grader_version: Option<String>,
    pub trace_ids: Option<Vec<TraceId>>,
    pub session_id: Option<String>,
    /// See `ScoreTarget::key`.
    pub target_key: Option<String>,
    /// Those lie in the first trace of their session.
    pub without_session_scores: bool,
    pub model: Option<String>,
    pub prompt_version: Option<String>,
    pub release: Option<String>,
    pub label: Option<String>,
    pub outcome: Option<ScoreOutcome>,
    /// When they were given: from the first time, and before the second.
    pub created: Option<(Timestamp, Timestamp)>,
    /// Only those whose trace is here, and beside which no person has put a score of the same name.
    pub unreviewed: bool,
    pub without_eval_traffic: bool,
}

impl ScoreQuery {
    pub fn of_project(project: &Project) -> Self {
        Self { selection: Selection { project: project.clone(), ..Selection::default() }, ..Self::default() }
    }

    /// `FROM scores FINAL WHERE …`
    pub(super) fn rows(&self) -> Sql {
        let Selection { project, filter, .. } = &self.selection;
        let mut conditions = vec![self.selection.starts().of_project(project)];
        let texts = [
            ("name", &self.name),
            ("rule", &self.rule),
            ("grader_version", &self.grader_version),
            ("session_key", &self.session_id),
            ("target_key", &self.target_key),
            ("model", &self.model),
            ("prompt_version", &self.prompt_version),
            ("release", &self.release),
            ("label", &self.label),
        ];
        for (column, text) in texts {
            conditions.extend(text.as_ref().map(|text| Sql::new(format!("{column} = ?")).bind(text)));
        }
        conditions
            .extend(self.id.map(|id| Sql::new("id = toFixedString(unhex(?), 16)").bind(id.to_string())));
        conditions.extend(self.trace_ids.as_ref().map(Sql::trace_in));
        conditions.extend(
            self.created.map(|(from, to)| Sql::new("created_at >= ? AND created_at < ?").bind(from).bind(to)),
        );
        conditions.extend(self.outcome.map(|outcome| Sql::new(outcome.condition())));
        if !self.sources.is_empty() {
            conditions.push(Sql::new("source IN ?").bind_all(self.sources.iter().map(<&str>::from)));
        }
        if self.without_session_scores {
            conditions.push(Sql::new("NOT startsWith(target_key, 'session:')"));
        }
        if self.unreviewed {
            let unreviewed =
                "errored = 0 AND session_key != '' AND notEmpty(trace_id) AND (target_key, name) NOT IN
                (SELECT target_key, name FROM scores FINAL WHERE project = ? AND source = 'human'";
            let of_rule = self.rule.as_ref().map(|rule| Sql::new("AND rule IN ('', ?)").bind(rule));
            conditions.push(Sql::new(unreviewed).bind(project).append(of_rule.unwrap_or_default()).then(")"));
        }
        if self.without_eval_traffic {
            let live = "trace_id NOT IN (SELECT trace_id FROM traces WHERE project = ? AND traffic = 'eval')";
            conditions.push(Sql::new(live).bind(project));
        }
        if !filter.is_empty() {
            let traces = Sql::new("trace_id IN (SELECT trace_id FROM traces FINAL WHERE");
            conditions.push(traces.append(self.selection.condition(Table::Traces)).then(")"));
        }
        Sql::new("FROM scores FINAL WHERE").append(Sql::join(conditions, "AND"))
    }
}

impl ScoreOutcome {
    fn condition(self) -> &'static str {
        match self {
            Self::Pass => "verdict = 'pass'",
            Self::Fail => "verdict = 'fail'",
            Self::Error => "errored = 1",
        }
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct ProjectRow {
    project: String,
    detail: String,
}

/// Scores and their statistics.
#[derive(Clone)]
pub struct Scores {
    pub(crate) database: Database,
}

impl Scores {
    pub async fn put(&self, project: &Project, scores: &[Score]) -> Result<()> {
        self.write_scores(project, scores, false).await
    }

    pub async fn delete(&self, project: &Project, scores: &[Score]) -> Result<()> {
        self.write_scores(project, scores, true).await
    }

    /// Newest first, by the start of what was judged.
    pub async fn list(
        &self,
        query: &ScoreQuery,
        after: Option<ScoreCursor>,
        limit: usize,
    ) -> Result<Vec<Score>> {
        let earlier = after.map(|cursor| {
            Sql::new("AND (start, id) < (?, toFixedString(unhex(?), 16))")
                .bind(cursor.start)
                .bind(cursor.id.to_string())
        });
        let sql = Sql::new("SELECT detail").append(query.rows()).append(earlier.unwrap_or_default());
        fetch_json::<StoredScore, _>(
            &self.database,
            sql.then("ORDER BY start DESC, id DESC LIMIT ?").bind(limit),
        )
        .await
    }

    /// A stretch of [`Self::list`].
    pub async fn page(&self, query: &ScoreQuery, rows: std::ops::Range<usize>) -> Result<Vec<Score>> {
        let sql = Sql::new("SELECT detail")
            .append(query.rows())
            .then("ORDER BY start DESC, id DESC LIMIT ? OFFSET ?");
        fetch_json::<StoredScore, _>(&self.database, sql.bind(rows.len()).bind(rows.start)).await
    }

    pub async fn count(&self, query: &ScoreQuery) -> Result<u64> {
        self.database.fetch_one(Sql::new("SELECT count()").append(query.rows())).await
    }

    pub async fn with_ids(&self, project: &Project, ids: &[ScoreId]) -> Result<Vec<Score>> {
        let sql = Sql::new("SELECT detail FROM scores FINAL WHERE project = ? AND").bind(project);
        fetch_json::<StoredScore, _>(&self.database, sql.append(Sql::hex_set("id", ids))).await
    }

    /// One score for each target, in an order that is fixed but has nothing to do with time or verdict.
    pub async fn shuffled(&self, query: &ScoreQuery, skip: usize, limit: usize) -> Result<Vec<Score>> {
        let sql = Sql::new("SELECT detail").append(query.rows());
        fetch_json::<StoredScore, _>(
            &self.database,
            sql.then("ORDER BY id LIMIT 1 BY target_key LIMIT ? OFFSET ?").bind(limit).bind(skip),
        )
        .await
    }

    /// One score for each target, in the order of [`Self::list`].
    pub async fn latest_of_targets(&self, query: &ScoreQuery, limit: usize) -> Result<Vec<Score>> {
        let sql = Sql::new("SELECT detail").append(query.rows());
        let sql = sql.then("ORDER BY start DESC, id DESC LIMIT 1 BY target_key LIMIT ?").bind(limit);
        fetch_json::<StoredScore, _>(&self.database, sql).await
    }

    pub async fn count_targets(&self, query: &ScoreQuery) -> Result<u64> {
        self.database.fetch_one(Sql::new("SELECT uniqExact(target_key)").append(query.rows())).await
    }

    /// The scores of all projects that came before their trace or session did.
    pub async fn unplaced(&self, created_since: Timestamp, limit: usize) -> Result<Vec<(Project, Score)>> {
        let sql = Sql::new(
            "SELECT project, detail FROM scores FINAL WHERE (session_key = '' OR empty(trace_id)) AND created_at >= ?
             ORDER BY created_at DESC LIMIT ?",
        );
        self.with_projects(sql.bind(created_since).bind(limit)).await
    }

    /// Those of any of these traces, in any of these projects.
    pub async fn of_traces(
        &self,
        projects: &[Project],
        trace_ids: &[TraceId],
    ) -> Result<Vec<(Project, Score)>> {
        if trace_ids.is_empty() {
            return Ok(Vec::new());
        }
        let sql = Sql::new("SELECT project, detail FROM scores FINAL WHERE project IN ? AND");
        self.with_projects(
            sql.bind_all(projects.iter().map(Project::as_str)).append(Sql::trace_in(trace_ids)),
        )
        .await
    }

    async fn with_projects(&self, sql: Sql) -> Result<Vec<(Project, Score)>> {
        let rows: Vec<ProjectRow> = self.database.fetch_all(sql).await?;
        let read = |row: ProjectRow| {
            Some((row.project.parse().ok()?, from_json::<StoredScore, _>(&row.detail).ok()?))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    async fn write_scores(&self, project: &Project, scores: &[Score], deleted: bool) -> Result<()> {
        let rows: Vec<(&Score, String, String)> = scores
            .iter()
            .map(|score| Ok((score, score.target.key(), to_json::<StoredScore>(score.clone())?)))
            .collect::<Result<_>>()?;
        let columns = Columns::new(&rows)
            .text("project", |_| project.as_str())
            .id("trace_id", |(score, ..)| score.target.trace_id.0)
            .id("id", |(score, ..)| score.id.0)
            .number("version", |(score, ..)| score.created_at.0 + i64::from(deleted))
            .flag("deleted", |_| deleted)
            .number("start", |(score, ..)| score.target.start_time.0)
            .number("created_at", |(score, ..)| score.created_at.0)
            .text("target_key", |(_, key, _)| key)
            .text_or_empty("session_key", |(score, ..)| &score.target.session_id)
            .text("name", |(score, ..)| &score.name)
            .number_or_null("value", |(score, ..)| score.value)
            .text_or_empty("label", |(score, ..)| &score.label)
            .text("verdict", |(score, ..)| score.verdict().map_or("", Score::verdict_label))
            .text_or_empty("grader_version", |(score, ..)| &score.grader_version)
            .number("scale_min", |(score, ..)| score.scale.map_or(0.0, Scale::min))
            .number("scale_max", |(score, ..)| score.scale.map_or(0.0, Scale::max))
            .flag("errored", |(score, ..)| score.error.is_some())
            .flag("synthetic", |(score, ..)| score.synthetic)
            .text("source", |(score, ..)| score.source.into())
            .text_or_empty("rule", |(score, ..)| &score.rule)
            .number_or_null("cost", |(score, ..)| score.cost_usd.map(|cost| cost.0))
            .text_or_empty("model", |(score, ..)| &score.target.model)
            .text_or_empty("prompt_version", |(score, ..)| &score.target.prompt_version)
            .text_or_empty("release", |(score, ..)| &score.target.release)
            .text("detail", |(.., detail)| detail);
        self.database.insert("scores", &columns.finish()?).await
    }
}
