//! Prompt versions, listed and compared.

mod forecast;

use std::time::Duration;

pub use forecast::{
    CacheWarning, Forecast, KnownVersion, Replayed, SeenVersion, cache_warnings, forecast, traffic_filter,
};
use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};
use spanledger_cpu::compute;
use spanledger_model::{BlockKind, Call, Filter, Money, Project, Role, Timestamp};
use spanledger_store::{Bucket, Dimension, Measure, MeasureQuery, PromptScore, Selection, Source};
use utoipa::{IntoParams, ToSchema};

use crate::usage::row_limit;
use crate::{QueryError, Reader, Result, wire};

const DEFAULT_VERSIONS: usize = 200;
const MAX_VERSIONS: usize = 10_000;
/// After this, the diff is still right but may not be the shortest.
const DIFF_PATIENCE: Duration = Duration::from_secs(1);
const MEASURES: [Measure; 13] = [
    Measure::FirstSeen,
    Measure::LastSeen,
    Measure::ModelCalls,
    Measure::UnpricedCalls,
    Measure::Sessions,
    Measure::Cost,
    Measure::CostPerCall,
    Measure::InputTokensPerCall,
    Measure::CacheHitRate,
    Measure::LatencyP50,
    Measure::LatencyP95,
    Measure::TimeToFirstTokenP50,
    Measure::ErrorRate,
];

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PromptVersions {
    /// The newest first.
    pub items: Vec<PromptVersion>,
    pub has_more: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PromptVersion {
    /// Null unless the app names its prompts.
    pub name: Option<String>,
    /// One that was detected from the system prompt begins with `auto-`.
    pub version: String,
    /// The agent that uses it most, else the service.
    pub used_by: Option<String>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub model_calls: u64,
    pub unpriced_calls: u64,
    pub sessions: u64,
    pub cost_usd: Money,
    pub cost_per_call_usd: Option<Money>,
    pub input_tokens_per_call: Option<f64>,
    pub cache_hit_rate: Option<f64>,
    pub latency_p50_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
    pub time_to_first_token_p50_ms: Option<f64>,
    pub error_rate: Option<f64>,
    /// In order of name.
    pub scores: Vec<VersionScore>,
    /// The filter that finds its calls.
    pub q: String,
}

/// The scores of one name on a version's calls, and on the traces that hold them.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct VersionScore {
    /// `RULE/NAME` for the scores of a rule, where others have the same name.
    pub name: String,
    pub scores: u64,
    pub mean: f64,
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ComparedVersions {
    /// The earlier version.
    pub a: String,
    /// The later version.
    pub b: String,
    /// The prompt that `a` belongs to, where several have such a version.
    pub a_name: Option<String>,
    pub b_name: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PromptComparison {
    pub a: ComparedVersion,
    pub b: ComparedVersion,
    /// From the text of `a` to that of `b`. Empty unless both have one.
    pub diff: Vec<PromptDiffLine>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ComparedVersion {
    #[serde(flatten)]
    pub summary: PromptVersion,
    /// For the average call, the most expensive first. They include `output`.
    pub segments: Vec<SegmentPerCall>,
    /// The system prompt and the tool definitions of `example`. Null where content was not captured.
    pub text: Option<String>,
    pub example: Option<wire::CallRef>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SegmentPerCall {
    pub kind: String,
    pub tokens: f64,
    pub cost_usd: Option<Money>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineChange {
    Same,
    Removed,
    Added,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PromptDiffLine {
    pub change: LineChange,
    pub text: String,
}

pub async fn list(reader: &Reader, selection: &Selection, limit: Option<usize>) -> Result<PromptVersions> {
    let limit = row_limit(limit, DEFAULT_VERSIONS, MAX_VERSIONS)?;
    let selection = &reader.store.measures.live_unless_asked(selection).await?;
    let mut items = summaries(reader, selection, &selection.filter, limit + 1).await?;
    let has_more = items.len() > limit;
    items.truncate(limit);
    Ok(PromptVersions { items, has_more })
}

pub async fn compare(
    reader: &Reader,
    selection: &Selection,
    versions: &ComparedVersions,
) -> Result<PromptComparison> {
    let selection = &reader.store.measures.live_unless_asked(selection).await?;
    let (a, b) = tokio::try_join!(
        side(reader, selection, versions.a_name.as_deref(), &versions.a),
        side(reader, selection, versions.b_name.as_deref(), &versions.b)
    )?;
    let with_diff = move || {
        let diff = a
            .text
            .as_deref()
            .zip(b.text.as_deref())
            .map(|(before, after)| diff(before, after))
            .unwrap_or_default();
        PromptComparison { a, b, diff }
    };
    Ok(compute(with_diff).await?)
}

pub(crate) fn terms(name: Option<&str>, version: &str) -> String {
    let version = Filter::term("prompt_version", version);
    name.map_or_else(|| version.clone(), |name| format!("{} {version}", Filter::term("prompt", name)))
}

/// The versions of `selection`, with links that keep `filter`.
async fn summaries(
    reader: &Reader,
    selection: &Selection,
    filter: &Filter,
    limit: usize,
) -> Result<Vec<PromptVersion>> {
    let (found, scores) = tokio::try_join!(
        reader.store.measures.prompt_versions(selection, &MEASURES, limit),
        reader.store.scores.by_prompt_version(selection)
    )?;
    Ok(found.into_iter().map(|version| summary(version, &scores, filter)).collect())
}

fn summary(found: spanledger_store::Version, scores: &[PromptScore], filter: &Filter) -> PromptVersion {
    let is_own = |score: &&PromptScore| {
        score.prompt == found.name.as_deref().unwrap_or_default() && score.revision == found.version
    };
    let is_ambiguous = |score: &PromptScore| {
        !score.rule.is_empty()
            && scores.iter().any(|other| other.name == score.name && other.rule != score.rule)
    };
    let mean = |score: &PromptScore| VersionScore {
        name: if is_ambiguous(score) { format!("{}/{}", score.rule, score.name) } else { score.name.clone() },
        scores: score.scores,
        mean: score.mean,
    };
    let figure = |measure| found.figures.get(measure);
    let count = |measure| figure(measure).unwrap_or_default() as u64;
    PromptVersion {
        q: filter.and(&terms(found.name.as_deref(), &found.version)),
        first_seen: found.figures.time(Measure::FirstSeen).unwrap_or_default(),
        last_seen: found.figures.time(Measure::LastSeen).unwrap_or_default(),
        model_calls: count(Measure::ModelCalls),
        unpriced_calls: count(Measure::UnpricedCalls),
        sessions: count(Measure::Sessions),
        cost_usd: Money::from_usd(figure(Measure::Cost).unwrap_or_default()),
        cost_per_call_usd: figure(Measure::CostPerCall).map(Money::from_usd),
        input_tokens_per_call: figure(Measure::InputTokensPerCall),
        cache_hit_rate: figure(Measure::CacheHitRate),
        latency_p50_ms: figure(Measure::LatencyP50),
        latency_p95_ms: figure(Measure::LatencyP95),
        time_to_first_token_p50_ms: figure(Measure::TimeToFirstTokenP50),
        error_rate: figure(Measure::ErrorRate),
        scores: scores.iter().filter(is_own).map(mean).collect(),
        name: found.name,
        version: found.version,
        used_by: found.owner,
    }
}

pub fn narrowed(selection: &Selection, terms: &str) -> Result<Selection> {
    let filter = selection.filter.and(terms).parse();
    let filter = filter.map_err(|error| {
        QueryError::invalid(format!("Combined with the prompt version, the filter has a mistake {error}"))
    })?;
    Ok(Selection { filter, ..selection.clone() })
}

async fn find(
    reader: &Reader,
    selection: &Selection,
    name: Option<&str>,
    version: &str,
) -> Result<PromptVersion> {
    let name = name.filter(|name| !name.is_empty());
    let mut found =
        summaries(reader, &narrowed(selection, &terms(name, version))?, &selection.filter, MAX_VERSIONS)
            .await?;
    found.retain(|found| found.version == version);
    if let Some(exact) = found.iter().position(|found| found.name.as_deref() == name) {
        found = vec![found.swap_remove(exact)];
    }
    if found.len() > 1 {
        let names: Vec<&str> = found.iter().filter_map(|found| found.name.as_deref()).collect();
        return Err(QueryError::invalid(format!(
            "Several prompts have a version `{version}`: {}. Choose with `a_name` and `b_name`.",
            names.join(", ")
        )));
    }
    found.pop().ok_or_else(|| {
        QueryError::not_found(format!(
            "No call here has the prompt version `{version}`. Check it, the time and `project`."
        ))
    })
}

async fn side(
    reader: &Reader,
    selection: &Selection,
    name: Option<&str>,
    version: &str,
) -> Result<ComparedVersion> {
    let summary = find(reader, selection, name, version).await?;
    let calls = narrowed(selection, &terms(Some(summary.name.as_deref().unwrap_or_default()), version))?;
    let by_segment = MeasureQuery::new(Source::Calls, [Measure::Cost, Measure::Tokens])
        .by(Dimension::Segment, usize::from(u8::MAX));
    let (segments, example) = tokio::try_join!(
        reader.store.measures.measure(&calls, &by_segment),
        recent_call(reader, &calls, summary.last_seen)
    )?;
    let priced_calls = summary.model_calls.saturating_sub(summary.unpriced_calls);
    let per_call = |group: spanledger_store::MeasuredGroup| SegmentPerCall {
        tokens: group.figures.get(Measure::Tokens).unwrap_or_default() / summary.model_calls as f64,
        cost_usd: group
            .figures
            .get(Measure::Cost)
            .filter(|_| priced_calls > 0)
            .map(|usd| Money::from_usd(usd / priced_calls as f64)),
        kind: group.key.unwrap_or_default(),
    };
    let segments = segments.groups.into_iter().map(per_call).collect();
    let text = match &example {
        Some(call) => instructions(reader, selection, call).await?,
        None => None,
    };
    Ok(ComparedVersion {
        summary,
        segments,
        text,
        example: example.as_ref().map(|call| call.reference().into()),
    })
}

async fn recent_call(
    reader: &Reader,
    calls: &Selection,
    last_seen: Timestamp,
) -> spanledger_store::Result<Option<Call>> {
    let from = Some(last_seen - Bucket::Hour.length()).max(calls.from);
    let last_hour = Selection { from, to: Some(Bucket::Minute.end_of(last_seen)), ..calls.clone() };
    reader.store.measures.call_with_instructions(&last_hour).await
}

/// A recent call of a version, with its prompt.
pub async fn example_call(reader: &Reader, project: &Project, seen: &SeenVersion) -> Result<Call> {
    let all = Selection { project: project.clone(), ..Selection::default() };
    let summary = find(reader, &all, seen.name.as_deref(), &seen.version).await?;
    let call = recent_call(reader, &narrowed(&all, &seen.terms())?, summary.last_seen).await?;
    call.ok_or_else(|| QueryError::not_found("No call of this prompt version is kept."))
}

/// The system text, then one line for each tool. Tools are sorted, since their order is no part of a version.
async fn instructions(reader: &Reader, selection: &Selection, call: &Call) -> Result<Option<String>> {
    let is_tool = |kind| kind == BlockKind::ToolDefinition;
    let instructions =
        call.prompt.iter().take_while(|block| block.role == Role::System || is_tool(block.kind));
    let mut blocks: Vec<_> = instructions.filter(|block| block.kind != BlockKind::Media).collect();
    blocks.sort_by_key(|block| is_tool(block.kind).then_some(&block.name));
    let hashes: Vec<_> = blocks.iter().map(|block| block.text.hash).collect();
    let texts = reader.store.contents.texts(&selection.project, hashes.clone()).await?;
    let lines: String = hashes
        .iter()
        .filter_map(|hash| texts.get(hash))
        .map(|text| format!("{}\n", text.trim_end()))
        .collect();
    Ok(Some(lines).filter(|lines| !lines.is_empty()))
}

pub fn diff(before: &str, after: &str) -> Vec<PromptDiffLine> {
    let lines = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(before, after);
    let line = |line: similar::Change<&str>| PromptDiffLine {
        change: match line.tag() {
            ChangeTag::Equal => LineChange::Same,
            ChangeTag::Delete => LineChange::Removed,
            ChangeTag::Insert => LineChange::Added,
        },
        text: line.value().trim_end_matches(['\r', '\n']).to_owned(),
    };
    lines.iter_all_changes().map(line).collect()
}
