//! What a list shows of a trace or a session. A trace is summed up as a session of one.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{Money, Project, Timestamp, Totals, Trace, TraceId};

use super::{List, ListPage, PageRequest};
use crate::area::Area;
use crate::sql::Sql;
use crate::{Lists, Result, Selection, TimeRange};

pub(super) const PREVIEW_CHARACTERS: usize = 240;

#[derive(Clone, Debug)]
pub struct Summary {
    /// The trace that the question is from, with its own times and totals.
    pub first_trace: Trace,
    pub traces: usize,
    pub start: Timestamp,
    pub end: Timestamp,
    pub latest_trace_start: Timestamp,
    pub running_until: Timestamp,
    pub user_id: Option<String>,
    pub models: Vec<String>,
    pub finding_kinds: Vec<String>,
    pub totals: Totals,
    /// The beginnings of the first question and of its answer.
    pub question: Option<Arc<str>>,
    pub answer: Option<Arc<str>>,
    /// The text around a word that the filter looks for.
    pub excerpt: Option<String>,
}

#[derive(clickhouse::Row, Deserialize)]
struct SummaryRow {
    id: String,
    first_trace: (i64, [u8; 16]),
    trace_ids: Vec<[u8; 16]>,
    first_start: i64,
    last_start: i64,
    last_end: i64,
    running: i64,
    user: String,
    all_models: Vec<String>,
    all_findings: Vec<String>,
    sums: Vec<i64>,
}

type TotalsField = (&'static str, fn(&mut Totals, i64));

const TOTALS: [TotalsField; 16] = [
    ("spans", |totals, sum| totals.spans = sum as u64),
    ("model_calls", |totals, sum| totals.model_calls = sum as u64),
    ("tool_calls", |totals, sum| totals.tool_calls = sum as u64),
    ("retries", |totals, sum| totals.retries = sum as u64),
    ("guardrail_hits", |totals, sum| totals.guardrail_hits = sum as u64),
    ("errors", |totals, sum| totals.errors = sum as u64),
    ("input_tokens", |totals, sum| totals.input_tokens = sum as u64),
    ("cache_read_tokens", |totals, sum| totals.cache_read_tokens = sum as u64),
    ("cache_write_tokens", |totals, sum| totals.cache_write_tokens = sum as u64),
    ("output_tokens", |totals, sum| totals.output_tokens = sum as u64),
    ("reasoning_tokens", |totals, sum| totals.reasoning_tokens = sum as u64),
    ("cache_reported_tokens", |totals, sum| totals.cache_reported_tokens = sum as u64),
    ("cost", |totals, sum| totals.cost = Money(sum)),
    ("avoidable", |totals, sum| totals.avoidable = Money(sum)),
    ("unpriced_calls", |totals, sum| totals.unpriced_calls = sum as u64),
    ("calls_without_usage", |totals, sum| totals.calls_without_usage = sum as u64),
];

/// A trace with calls tells more of what was asked and answered than one without.
fn summary_query(id: &str, rows: Sql) -> Sql {
    let sums = TOTALS.map(|(column, _)| format!("toInt64(sum({column}))")).join(", ");
    Sql::new(format!(
        "SELECT {id} AS id,
            argMin((start, trace_id), (model_calls = 0, start, trace_id)) AS first_trace,
            groupArray(trace_id) AS trace_ids,
            min(start) AS first_start, max(start) AS last_start, max(end) AS last_end, max(running_until) AS running,
            argMin(user_id, (user_id = '', start)) AS user,
            arraySort(groupUniqArrayArray(models)) AS all_models,
            arraySort(groupUniqArrayArray(finding_kinds)) AS all_findings,
            [{sums}] AS sums
        FROM traces FINAL"
    ))
    .append(rows)
    .then("GROUP BY id")
}

fn preview(text: &str) -> Arc<str> {
    text.chars().take(PREVIEW_CHARACTERS).collect::<String>().into()
}

/// `PREWHERE …`, by the table's key.
fn traces_at(project: &Project, keys: &[(i64, TraceId)]) -> Sql {
    Sql::new("PREWHERE project = ? AND start IN ? AND")
        .bind(project)
        .bind_all(keys.iter().map(|(start, _)| *start))
        .append(Sql::trace_in(keys.iter().map(|(_, trace_id)| trace_id)))
}

impl Lists {
    pub async fn traces(&self, selection: &Selection, request: &PageRequest) -> Result<ListPage<Summary>> {
        let ListPage { rows, next } = self.ranked_page(List::Traces, selection, request).await?;
        let keys: Vec<(i64, TraceId)> =
            rows.iter().filter_map(|row| Some((row.began, row.id.parse().ok()?))).collect();
        let ids: Vec<String> = rows.into_iter().map(|row| row.id).collect();
        let query = summary_query("lower(hex(trace_id))", traces_at(&selection.project, &keys));
        Ok(ListPage { rows: self.summaries(selection, &ids, query).await?, next })
    }

    pub async fn sessions(&self, selection: &Selection, request: &PageRequest) -> Result<ListPage<Summary>> {
        let ListPage { rows, next } = self.ranked_page(List::Sessions, selection, request).await?;
        let known: Option<Vec<TimeRange>> = rows.iter().map(|row| row.within).collect();
        let ids: Vec<String> = rows.into_iter().map(|row| row.id).collect();
        let area = match known {
            Some(ranges) => Area::of(ranges.into_iter().map(|starts| (&selection.project, starts))),
            None => self.session_area(&selection.project, &ids).await?,
        };
        Ok(ListPage { rows: self.sessions_within(selection, &ids, area).await?, next })
    }

    /// In the order of `ids`.
    pub async fn named_sessions(&self, selection: &Selection, ids: &[String]) -> Result<Vec<Summary>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.sessions_within(selection, ids, self.session_area(&selection.project, ids).await?).await
    }

    async fn sessions_within(
        &self,
        selection: &Selection,
        ids: &[String],
        area: Option<Area>,
    ) -> Result<Vec<Summary>> {
        let starts =
            area.map_or_else(|| TimeRange::ALL.of_project(&selection.project), |area| area.condition());
        let rows = Sql::new("WHERE").append(starts).then("AND session_key IN ?");
        self.summaries(selection, ids, summary_query("session_key", rows.bind_all(ids))).await
    }

    /// In the order of `ids`.
    async fn summaries(&self, selection: &Selection, ids: &[String], query: Sql) -> Result<Vec<Summary>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let rows: Vec<SummaryRow> = self.database.fetch_all(query).await?;
        let ((traces, texts), mut excerpts) =
            tokio::try_join!(self.ends_of(&selection.project, &rows), self.excerpts_of(selection, &rows))?;
        let mut rows: HashMap<String, SummaryRow> =
            rows.into_iter().map(|row| (row.id.clone(), row)).collect();
        let summary = |row: SummaryRow| {
            let first_trace = traces.get(&TraceId(row.first_trace.1))?;
            let mut totals = Totals::default();
            TOTALS.iter().zip(row.sums).for_each(|((_, set), sum)| set(&mut totals, sum));
            Some(Summary {
                first_trace: first_trace.clone(),
                start: Timestamp(row.first_start),
                end: Timestamp(row.last_end),
                latest_trace_start: Timestamp(row.last_start),
                running_until: Timestamp(row.running),
                user_id: Some(row.user).filter(|user| !user.is_empty()),
                models: row.all_models,
                finding_kinds: row.all_findings,
                totals,
                question: first_trace
                    .question()
                    .and_then(|question| Some(preview(question.within(texts.get(&question.text.hash)?)))),
                answer: first_trace.answer.and_then(|text| Some(preview(texts.get(&text.hash)?))),
                excerpt: row.trace_ids.iter().find_map(|trace_id| excerpts.remove(&TraceId(*trace_id))),
                traces: row.trace_ids.len(),
            })
        };
        Ok(ids.iter().filter_map(|id| rows.remove(id)).filter_map(summary).collect())
    }

    /// The first traces, with the beginnings of their questions and answers.
    async fn ends_of(
        &self,
        project: &Project,
        rows: &[SummaryRow],
    ) -> Result<(HashMap<TraceId, Trace>, crate::Texts)> {
        let ends = rows.iter().map(|row| row.first_trace);
        let keys: Vec<(i64, TraceId)> = ends.map(|(start, trace_id)| (start, TraceId(trace_id))).collect();
        let traces = self.ledgers.read_traces(traces_at(project, &keys)).await?;
        let traces: HashMap<TraceId, Trace> =
            traces.into_iter().map(|trace| (trace.trace_id, trace)).collect();
        let texts = traces.values().flat_map(|trace| trace.question.into_iter().chain(trace.answer));
        let hashes: Vec<_> = texts.map(|text| text.hash).collect();
        // A character is at least a byte, so this many reach into every question.
        let last_start = traces.values().filter_map(|trace| Some(trace.question_bytes?.0)).max().unwrap_or(0);
        let characters = last_start as usize + PREVIEW_CHARACTERS;
        let texts = self.contents.text_beginnings(project, hashes, Some(characters)).await?;
        Ok((traces, texts))
    }

    async fn excerpts_of(
        &self,
        selection: &Selection,
        rows: &[SummaryRow],
    ) -> Result<HashMap<TraceId, String>> {
        let times =
            TimeRange::around(rows.iter().flat_map(|row| [row.first_start, row.last_start]).map(Timestamp));
        let (Some(pattern), Some(starts)) = (selection.filter.searches().first().copied(), times) else {
            return Ok(HashMap::default());
        };
        let rows_of_traces: HashMap<TraceId, usize> = (rows.iter().enumerate())
            .flat_map(|(position, row)| {
                row.trace_ids.iter().map(move |trace_id| (TraceId(*trace_id), position))
            })
            .collect();
        self.excerpts(selection, starts, &rows_of_traces, pattern).await
    }
}
