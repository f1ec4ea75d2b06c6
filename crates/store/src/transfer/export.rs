//! ClickHouse writes the table formats itself. Columns may be added to an export, but never renamed.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use serde::Deserialize;
use spanledger_model::{RawSpan, Timestamp, TraceId};

use crate::contents::{AS_STORED, WHOLE_TEXT};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Result, Selection, StoreError, Transfer};

const TRACES_PER_PAGE: usize = 2000;
/// Unpacked, each span holds its whole prompt again. A larger trace is read in several parts.
const SPANS_PER_PART: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum ExportTable {
    Spans,
    Calls,
    Scores,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    Parquet,
    Arrow,
    Csv,
    JsonLines,
}

/// An exported column, by the SQL that makes it.
enum Column {
    /// Users' text, which is null where it is empty.
    Text(&'static str),
    Time(&'static str),
    /// A map or an array, which is JSON in a CSV file.
    Nested(&'static str),
    Plain(&'static str),
}

use Column::{Nested, Plain, Text, Time};

const TRACE_ID: (&str, Column) = ("trace_id", Plain("lower(hex(trace_id))"));
const START_TIME: (&str, Column) = ("start_time", Time("start"));
const DURATION: (&str, Column) = ("duration_ms", Plain("(end - start) / 1e6"));
const STATUS: (&str, Column) = ("status", Plain("if(failed = 1, 'error', 'ok')"));
const ATTRIBUTES: (&str, Column) =
    ("attributes", Nested("CAST((attribute_keys, attribute_values), 'Map(String, String)')"));

const SPANS: &[(&str, Column)] = &[
    TRACE_ID,
    ("span_id", Plain("leftPad(lower(hex(span_id)), 16, '0')")),
    ("parent_span_id", Plain("if(parent_span_id = 0, NULL, leftPad(lower(hex(parent_span_id)), 16, '0'))")),
    ("name", Text("name")),
    ("kind", Text("kind")),
    STATUS,
    START_TIME,
    DURATION,
    ("model", Text("model")),
    ("tool", Text("tool")),
    ATTRIBUTES,
];

const CALLS: &[(&str, Column)] = &[
    TRACE_ID,
    ("call_id", Plain("leftPad(lower(hex(row_id)), 16, '0')")),
    ("session_id", Text("session_key")),
    ("user_id", Text("user_id")),
    ("service", Text("service")),
    ("release", Text("release")),
    ("environment", Text("environment")),
    ("agent", Text("agent")),
    ("prompt_version", Text("prompt_version")),
    ("provider", Text("provider")),
    ("model", Text("model")),
    STATUS,
    START_TIME,
    DURATION,
    ("time_to_first_token_ms", Plain("nullIf(time_to_first_token_ms, 0)")),
    ("input_tokens", Plain("if(bitTest(unknown_counts, 0), NULL, input_tokens)")),
    ("cache_read_tokens", Plain("if(bitTest(unknown_counts, 1), NULL, cache_read_tokens)")),
    ("cache_write_tokens", Plain("if(bitTest(unknown_counts, 2), NULL, cache_write_tokens)")),
    ("output_tokens", Plain("if(bitTest(unknown_counts, 3), NULL, output_tokens)")),
    ("reasoning_tokens", Plain("if(bitTest(unknown_counts, 4), NULL, reasoning_tokens)")),
    ("cost_usd", Plain("if(unpriced_calls = 1, NULL, cost / 1e9)")),
    ("avoidable_usd", Plain("avoidable / 1e9")),
    ("cache_outcome", Text("cache_outcome")),
    (
        "segment_tokens",
        Nested(
            "arrayReduce('sumMap', [mapFromArrays(CAST(segment_kinds, 'Array(String)'), segment_tokens)])",
        ),
    ),
    ATTRIBUTES,
    ("question", Text("substring(question_source, question_offset + 1, question_length)")),
    ("answer", Text("answer_source")),
];

const SCORES: &[(&str, Column)] = &[
    TRACE_ID,
    ("score_id", Plain("lower(hex(id))")),
    ("session_id", Text("session_key")),
    ("target", Text("target_key")),
    START_TIME,
    ("created_time", Time("created_at")),
    ("name", Text("name")),
    ("value", Plain("value")),
    ("label", Text("label")),
    ("status", Plain("if(errored = 1, 'error', 'ok')")),
    ("source", Text("source")),
    ("rule", Text("rule")),
    ("cost_usd", Plain("cost / 1e9")),
    ("verdict", Text("verdict")),
    ("grader_version", Text("grader_version")),
    ("explanation", Text("explanation")),
];

impl Column {
    fn sql(&self, format: TableFormat) -> String {
        let is_csv = format == TableFormat::Csv;
        match self {
            // An apostrophe keeps a spreadsheet from taking text for a formula.
            Text(column) if is_csv => {
                format!(r"replaceRegexpOne(toString({column}), '^[-=+@\\t\\r]', '''\\0')")
            }
            Text(column) => format!("nullIf(toString({column}), '')"),
            Time(column) => format!("fromUnixTimestamp64Nano({column}, 'UTC')"),
            Nested(expression) if is_csv => format!("toJSONString({expression})"),
            Nested(expression) | Plain(expression) => (*expression).to_owned(),
        }
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct TraceKey {
    start: i64,
    trace_id: [u8; 16],
    spans: u64,
}

impl Transfer {
    /// In no particular order, since sorting would take memory.
    pub fn export(
        &self,
        selection: &Selection,
        table: ExportTable,
        format: TableFormat,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        // The filter names columns that the export's aliases would hide, so it stands in a query of its own.
        let all_of = |rows: Sql| Sql::new("(SELECT * FROM").append(rows).then(")");
        let (columns, rows) = match table {
            ExportTable::Spans => {
                let spans = Sql::new("spans FINAL WHERE origin != 'log_detail' AND");
                (SPANS, all_of(spans.append(selection.condition(Table::Spans))))
            }
            ExportTable::Calls => (CALLS, calls_with_texts(selection)),
            ExportTable::Scores => (SCORES, all_of(scores_of(selection))),
        };
        let columns: Vec<String> =
            columns.iter().map(|(name, column)| format!("{} AS `{name}`", column.sql(format))).collect();
        let sql = Sql::new(format!("SELECT {} FROM", columns.join(", "))).append(rows).then(
            "SETTINGS prefer_column_name_to_alias = 1, max_threads = 1, max_block_size = 8192, date_time_output_format = 'iso',
               join_algorithm = 'grace_hash', max_bytes_in_join = 67108864, query_plan_join_swap_table = 0,
               output_format_json_quote_64bit_integers = 0, output_format_json_escape_forward_slashes = 0,
               output_format_parquet_row_group_size = 100000, output_format_arrow_compression_method = 'none', format_csv_null_representation = ''",
        );
        let format = match format {
            TableFormat::Parquet => "Parquet",
            TableFormat::Arrow => "ArrowStream",
            TableFormat::Csv => "CSVWithNames",
            TableFormat::JsonLines => "JSONEachRow",
        };
        self.database.stream(sql, format)
    }

    /// The selected traces whole, in order of start.
    pub fn export_raw_spans(&self, selection: Selection) -> impl Stream<Item = Result<Vec<RawSpan>>> + use<> {
        let (transfer, project) = (self.clone(), selection.project.clone());
        let pages =
            stream::try_unfold((self.clone(), selection, None), async |(transfer, selection, after)| {
                let page = transfer.traces_after(&selection, after).await?;
                let last = page.last().map(|trace| (Timestamp(trace.start), TraceId(trace.trace_id)));
                Ok::<_, StoreError>(last.map(|last| {
                    (
                        stream::iter(parts(&page).into_iter().map(Ok::<_, StoreError>)),
                        (transfer, selection, Some(last)),
                    )
                }))
            });
        pages.try_flatten().and_then(move |(trace_ids, share)| {
            let (transfer, project) = (transfer.clone(), project.clone());
            async move { transfer.spans.raw_where(&project, &trace_ids, share).await }
        })
    }

    async fn traces_after(
        &self,
        selection: &Selection,
        after: Option<(Timestamp, TraceId)>,
    ) -> Result<Vec<TraceKey>> {
        let mut sql = Sql::new("SELECT start, trace_id, spans FROM traces FINAL WHERE")
            .append(selection.condition(Table::Traces));
        if let Some((start, trace_id)) = after {
            sql = sql
                .then("AND start >= ? AND (start > ? OR trace_id > toFixedString(unhex(?), 16))")
                .bind(start)
                .bind(start)
                .bind(trace_id.to_string());
        }
        self.database.fetch_all(sql.then(format!("ORDER BY start, trace_id LIMIT {TRACES_PER_PAGE}"))).await
    }
}

/// The joins go to disk once their texts outgrow `max_bytes_in_join`.
fn calls_with_texts(selection: &Selection) -> Sql {
    let calls =
        || Sql::new("FROM calls FINAL WHERE model_calls = 1 AND").append(selection.condition(Table::Calls));
    let join = |name: &str, hash: &str| {
        Sql::new(format!(
            "LEFT ANY JOIN (SELECT hash AS {name}_key, {WHOLE_TEXT} AS {name}_source FROM contents
             PREWHERE project = ? AND hash IN (SELECT {hash}"
        ))
        .bind(&selection.project)
        .append(calls())
        .then(format!(") {AS_STORED}) AS {name}s ON {name}_hash = {name}_key"))
    };
    let answer_hash = "message_hashes[answer_position]";
    Sql::new(format!("(SELECT *, {answer_hash} AS answer_hash"))
        .append(calls())
        .then(") AS selected")
        .append(join("question", "question_hash"))
        .append(join("answer", answer_hash))
}

fn scores_of(selection: &Selection) -> Sql {
    let of_project = Sql::new("scores FINAL WHERE").append(selection.starts().of_project(&selection.project));
    let traces = Selection { from: None, to: None, ..selection.clone() }.condition(Table::Traces);
    if selection.filter == spanledger_model::Filter::default() {
        return of_project;
    }
    of_project.then("AND trace_id IN (SELECT trace_id FROM traces FINAL WHERE").append(traces).then(")")
}

/// Groups small traces and splits large ones. Each part comes with a condition on its spans.
fn parts(traces: &[TraceKey]) -> Vec<(Vec<TraceId>, Sql)> {
    let (mut parts, mut group, mut spans) = (Vec::new(), Vec::new(), 0);
    for trace in traces {
        if spans + trace.spans as usize > SPANS_PER_PART && !group.is_empty() {
            parts.push((std::mem::take(&mut group), Sql::default()));
            spans = 0;
        }
        let shares = trace.spans.div_ceil(SPANS_PER_PART as u64);
        if shares > 1 {
            let share = |share| {
                (
                    vec![TraceId(trace.trace_id)],
                    Sql::new("AND cityHash64(span_id) % ? = ?").bind(shares).bind(share),
                )
            };
            parts.extend((0..shares).map(share));
            continue;
        }
        group.push(TraceId(trace.trace_id));
        spans += trace.spans as usize;
    }
    parts.extend((!group.is_empty()).then(|| (group, Sql::default())));
    parts
}
