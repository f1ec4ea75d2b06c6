//! Scores added up. Those from different sources, rules or versions of a grader are never averaged together.

use std::time::Duration;

use serde::Deserialize;
use spanledger_model::{Money, Project, Scale, ScoreSource, Timestamp};

use super::ScoreQuery;
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Result, Scores, Selection};

const MAX_GROUPS: usize = 5000;

/// Of the scores that have a value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    pub count: u64,
    pub mean: f64,
    /// The sample variance.
    pub variance: f64,
    /// Every value is 0 or 1.
    pub is_binary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScoreGrouping {
    Nothing,
    /// The key is the start of the step in nanoseconds.
    Time(Duration),
    Model,
    PromptVersion,
    Release,
    Label,
}

#[derive(Clone, Debug)]
pub struct ScoreGroup {
    pub name: String,
    pub source: ScoreSource,
    pub rule: Option<String>,
    pub grader_version: Option<String>,
    pub key: String,
    pub scores: u64,
    pub errors: u64,
    /// Some of them were made up for the demo.
    pub synthetic: bool,
    pub moments: Moments,
    pub scale: Option<Scale>,
    pub passes: u64,
    pub failures: u64,
    /// In order of label.
    pub labels: Vec<(String, u64)>,
    pub last_given: Timestamp,
}

#[derive(clickhouse::Row, Deserialize)]
struct GroupRow {
    name: String,
    source: String,
    rule: String,
    grader_version: String,
    group_key: String,
    scores: u64,
    errors: u64,
    valued: u64,
    mean: f64,
    variance: f64,
    fractions: u64,
    made_up: u64,
    lowest: f64,
    highest: f64,
    passes: u64,
    failures: u64,
    labels: Vec<String>,
    label_counts: Vec<u64>,
    last_given: i64,
}

/// The scores of one name on the traces and calls of one prompt version.
#[derive(Clone, Debug, clickhouse::Row, Deserialize)]
pub struct PromptScore {
    pub prompt: String,
    pub revision: String,
    pub name: String,
    /// Empty for a score of no rule.
    pub rule: String,
    pub scores: u64,
    pub mean: f64,
}

/// What a rule has done since some time.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, utoipa::ToSchema)]
pub struct RuleUsage {
    pub targets: u64,
    pub errors: u64,
    pub cost_usd: Money,
    /// Judgements that are missing from `cost_usd`, because the judge's model has no price.
    pub unpriced: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct UsageRow {
    targets: u64,
    errors: u64,
    spent: i64,
    unpriced: u64,
}

impl Scores {
    /// In order of name, source, rule, version and key.
    pub async fn groups(&self, query: &ScoreQuery, grouping: ScoreGrouping) -> Result<Vec<ScoreGroup>> {
        let key = match grouping {
            ScoreGrouping::Nothing => Sql::new("''"),
            ScoreGrouping::Time(step) => Sql::new("start - start % ?").bind((step.as_nanos() as i64).max(1)),
            ScoreGrouping::Model => Sql::new("model"),
            ScoreGrouping::PromptVersion => Sql::new("prompt_version"),
            ScoreGrouping::Release => Sql::new("release"),
            ScoreGrouping::Label => Sql::new("label"),
        };
        let sql = Sql::new("SELECT name, source, rule, grader_version, toString(")
            .append(key)
            .then(
                ") AS group_key, count() AS scores, countIf(errored = 1) AS errors, count(value) AS valued,
                 ifNull(avg(value), 0) AS mean, ifNull(varSampStable(value), 0) AS variance,
                 countIf(ifNull(value, 0) NOT IN (0, 1)) AS fractions, countIf(synthetic = 1) AS made_up,
                 minIf(scale_min, scale_min < scale_max) AS lowest, maxIf(scale_max, scale_min < scale_max) AS highest,
                 countIf(verdict = 'pass') AS passes, countIf(verdict = 'fail') AS failures,
                 sumMapIf([label], [toUInt64(1)], label != '').1 AS labels,
                 sumMapIf([label], [toUInt64(1)], label != '').2 AS label_counts, max(created_at) AS last_given",
            )
            .append(query.rows())
            .then("GROUP BY ALL ORDER BY name, source, rule, grader_version, group_key LIMIT ?")
            .bind(MAX_GROUPS);
        let read = |row: GroupRow| ScoreGroup {
            name: row.name,
            source: row.source.parse().unwrap_or_default(),
            rule: Some(row.rule).filter(|rule| !rule.is_empty()),
            grader_version: Some(row.grader_version).filter(|version| !version.is_empty()),
            scale: Some(Scale([row.lowest, row.highest])).filter(|scale| scale.is_valid()),
            passes: row.passes,
            failures: row.failures,
            labels: row.labels.into_iter().zip(row.label_counts).collect(),
            last_given: Timestamp(row.last_given),
            key: row.group_key,
            scores: row.scores,
            errors: row.errors,
            synthetic: row.made_up > 0,
            moments: Moments {
                count: row.valued,
                mean: row.mean,
                variance: row.variance,
                is_binary: row.fractions == 0 && row.lowest >= row.highest,
            },
        };
        Ok(self.database.fetch_all(sql).await?.into_iter().map(read).collect())
    }

    /// A trace's score counts for each prompt in it, and a call's for that call's prompt alone. In order of name.
    pub async fn by_prompt_version(&self, selection: &Selection) -> Result<Vec<PromptScore>> {
        let scored = Sql::new("FROM scores FINAL WHERE project = ? AND isNotNull(value) AND NOT startsWith(target_key, 'session:')")
            .bind(&selection.project);
        let sql = Sql::new(
            "SELECT prompt, revision, name, rule, count() AS scores, avg(amount) AS mean FROM (
                 SELECT DISTINCT prompt, revision, id, name, rule, amount FROM (
                     SELECT trace_id, row_id, CAST(prompt_name, 'String') AS prompt, CAST(prompt_version, 'String') AS revision
                     FROM calls FINAL WHERE",
        )
        .append(selection.condition(Table::Calls))
        .then("AND model_calls > 0 AND prompt_version != '' AND trace_id IN (SELECT trace_id")
        .append(scored.clone())
        .then(")) AS called JOIN (SELECT trace_id, id, CAST(name, 'String') AS name, CAST(rule, 'String') AS rule, assumeNotNull(value) AS amount, target_key")
        .append(scored)
        .then(
            ") AS scored USING trace_id
                 WHERE NOT startsWith(target_key, 'call:') OR endsWith(target_key, leftPad(lower(hex(row_id)), 16, '0')))
             GROUP BY prompt, revision, name, rule ORDER BY name, rule LIMIT ?",
        );
        self.database.fetch_all(sql.bind(MAX_GROUPS)).await
    }

    /// It counts scores that were since deleted or replaced, for as long as their rows last: they were paid for.
    pub async fn rule_usage(&self, project: &Project, rule: &str, since: Timestamp) -> Result<RuleUsage> {
        let sql = Sql::new(
            "SELECT uniqExact(target_key) AS targets, countIf(errored = 1) AS errors, ifNull(sum(cost), 0) AS spent,
                 countIf(source = 'judge' AND isNull(cost)) AS unpriced
             FROM (SELECT DISTINCT id, created_at, target_key, errored, source, cost FROM scores
                   WHERE project = ? AND rule = ? AND source != 'human' AND created_at >= ?)",
        );
        let row: UsageRow = self.database.fetch_one(sql.bind(project).bind(rule).bind(since)).await?;
        Ok(RuleUsage {
            targets: row.targets,
            errors: row.errors,
            cost_usd: Money(row.spent),
            unpriced: row.unpriced,
        })
    }
}
