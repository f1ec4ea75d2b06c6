//! Lists of scores, and their means.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use spanledger_model::{Scale, Score, ScoreSource, Timestamp, TraceId};
use spanledger_store::{
    Moments, ScoreCursor, ScoreGroup, ScoreGrouping, ScoreOutcome, ScoreQuery, Selection,
};
use utoipa::{IntoParams, ToSchema};

use crate::statistics::Estimate;
use crate::{QueryError, Reader, Result};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 1000;
const MAX_LABELS: usize = 100;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ScoreFilter {
    pub name: Option<String>,
    pub source: Option<ScoreSource>,
    pub rule: Option<String>,
    pub grader_version: Option<String>,
    pub trace_id: Option<TraceId>,
    /// The scores of the session, and of its traces and calls.
    pub session_id: Option<String>,
    pub model: Option<String>,
    pub prompt_version: Option<String>,
    pub release: Option<String>,
    pub label: Option<String>,
    #[param(inline)]
    pub outcome: Option<ScoreOutcome>,
}

impl ScoreFilter {
    pub fn query(self, selection: Selection) -> ScoreQuery {
        let Self {
            name,
            source,
            rule,
            grader_version,
            trace_id,
            session_id,
            model,
            prompt_version,
            release,
            label,
            outcome,
        } = self;
        let (sources, trace_ids) = (Vec::from_iter(source), trace_id.map(|id| vec![id]));
        ScoreQuery {
            selection,
            name,
            sources,
            rule,
            grader_version,
            trace_ids,
            session_id,
            model,
            prompt_version,
            release,
            label,
            outcome,
            ..ScoreQuery::default()
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct ScoreList {
    pub items: Vec<Score>,
    pub next_cursor: Option<String>,
}

pub async fn scores(
    reader: &Reader,
    query: &ScoreQuery,
    cursor: Option<&str>,
    limit: Option<usize>,
) -> Result<ScoreList> {
    let read = |cursor: &str| {
        let (start, id) = cursor.split_once('.')?;
        Some(ScoreCursor { start: Timestamp(start.parse().ok()?), id: id.parse().ok()? })
    };
    let refusal = || {
        QueryError::invalid("`cursor` is not valid. Pass the `next_cursor` of the previous page, unchanged.")
    };
    let after = cursor.map(|cursor| read(cursor).ok_or_else(refusal)).transpose()?;
    let limit = limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE);
    let mut items = reader.store.scores.list(query, after, limit + 1).await?;
    let last = items.get(limit - 1).filter(|_| items.len() > limit);
    let next_cursor = last.map(|score| format!("{}.{}", score.target.start_time.0, score.id));
    items.truncate(limit);
    Ok(ScoreList { items, next_cursor })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SummaryBy {
    Hour,
    Day,
    Model,
    PromptVersion,
    Release,
    Label,
}

impl SummaryBy {
    pub fn grouping(self) -> ScoreGrouping {
        match self {
            Self::Hour => ScoreGrouping::Time(Duration::from_secs(3600)),
            Self::Day => ScoreGrouping::Time(Duration::from_secs(86_400)),
            Self::Model => ScoreGrouping::Model,
            Self::PromptVersion => ScoreGrouping::PromptVersion,
            Self::Release => ScoreGrouping::Release,
            Self::Label => ScoreGrouping::Label,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScoreKind {
    PassFail,
    Scale,
    Label,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct LabelCount {
    pub label: String,
    pub count: u64,
    /// Of the scores that have a label.
    pub share: Estimate,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ScoreSummary {
    pub name: String,
    pub source: ScoreSource,
    pub rule: Option<String>,
    pub grader_version: Option<String>,
    /// For an hour or a day, its start in UTC.
    pub key: Option<String>,
    #[serde(rename = "type")]
    pub kind: ScoreKind,
    pub scale: Option<Scale>,
    pub scores: u64,
    /// They count in no mean.
    pub errors: u64,
    /// Every value is 0 or 1, so the mean is a pass rate.
    pub binary: bool,
    /// Some of them were made up for the demo.
    pub synthetic: bool,
    /// The mean of the values.
    pub estimate: Estimate,
    /// Of the scores that are a pass or a failure.
    pub pass_rate: Estimate,
    /// The 100 most frequent, the most frequent first.
    pub labels: Vec<LabelCount>,
    pub last_given_at: Timestamp,
}

impl ScoreSummary {
    fn new(group: ScoreGroup, key: Option<String>) -> Self {
        let (labelled, decided) =
            (group.labels.iter().map(|(_, count)| count).sum(), group.passes + group.failures);
        let has_own_labels = group.labels.iter().any(|(label, _)| Score::verdict_of_label(label).is_none());
        let kind = match group.moments {
            Moments { is_binary: false, .. } => ScoreKind::Scale,
            Moments { count: 0, .. } if has_own_labels => ScoreKind::Label,
            _ => ScoreKind::PassFail,
        };
        let share = |count: u64, of: u64| Estimate::of_share(count as f64 / of.max(1) as f64, of);
        let count = |(label, count)| LabelCount { label, count, share: share(count, labelled) };
        let mut labels: Vec<LabelCount> = group.labels.into_iter().map(count).collect();
        labels.sort_by_key(|label| std::cmp::Reverse(label.count));
        labels.truncate(MAX_LABELS);
        Self {
            name: group.name,
            source: group.source,
            rule: group.rule,
            grader_version: group.grader_version,
            key,
            kind,
            scale: group.scale,
            scores: group.scores,
            errors: group.errors,
            binary: group.moments.is_binary,
            synthetic: group.synthetic,
            estimate: Estimate::of_moments(group.moments).within(group.scale),
            pass_rate: share(group.passes, decided),
            labels,
            last_given_at: group.last_given,
        }
    }

    /// The pass rate of passes and failures, and else the mean.
    pub fn figure(&self) -> Estimate {
        if self.kind == ScoreKind::PassFail && self.pass_rate.samples >= self.estimate.samples {
            self.pass_rate
        } else {
            self.estimate
        }
    }

    /// Whether both are of one source, rule and version.
    pub fn has_origin_of(&self, other: &Self) -> bool {
        (self.source, &self.rule, &self.grader_version) == (other.source, &other.rule, &other.grader_version)
    }
}

pub async fn score_summaries(
    reader: &Reader,
    query: &ScoreQuery,
    by: Option<SummaryBy>,
) -> Result<Vec<ScoreSummary>> {
    let grouping = by.map_or(ScoreGrouping::Nothing, SummaryBy::grouping);
    let summarise = |group: ScoreGroup| {
        let key = match grouping {
            ScoreGrouping::Time(_) => {
                group.key.parse().ok().map(|nanoseconds| Timestamp(nanoseconds).to_string())
            }
            _ => Some(group.key.clone()).filter(|key| !key.is_empty()),
        };
        ScoreSummary::new(group, key)
    };
    Ok(reader.store.scores.groups(query, grouping).await?.into_iter().map(summarise).collect())
}
