//! The views that users query. They are a public interface: a column may be added, but never renamed or removed.
//!
//! They run with their maker's rights, so a reader needs none on the tables. `PREWHERE` drops other projects' rows
//! before any of the reader's expressions sees them, and could quote them in an error.

use crate::contents::{AS_STORED, WHOLE_TEXT};

/// Begins the id of a console's query, and the project follows in hex. No SQL can change a query's id.
pub(super) const QUERY_ID_PREFIX: &str = "spanledger-console-";

pub struct View {
    pub name: &'static str,
    pub description: &'static str,
    /// Each name with its SQL, in groups that views share.
    columns: &'static [&'static [(&'static str, &'static str)]],
    /// What follows `FROM`. `{project}` stands for the reader's.
    rows: &'static str,
}

const TRACE_ID: (&str, &str) = ("trace_id", "lower(hex(r.trace_id))");
const SESSION_ID: (&str, &str) = ("session_id", "nullIf(r.session_key, '')");
const CALL_ID: (&str, &str) = ("call_id", "leftPad(lower(hex(r.row_id)), 16, '0')");
const START_TIME: (&str, &str) = ("start_time", "fromUnixTimestamp64Nano(r.start, 'UTC')");
const DURATION: (&str, &str) = ("duration_ms", "(r.end - r.start) / 1e6");
const STATUS: (&str, &str) = ("status", "if(r.failed = 1, 'error', 'ok')");
const MODEL: (&str, &str) = ("model", "nullIf(CAST(r.model, 'String'), '')");
const AGENT: (&str, &str) = ("agent", "nullIf(CAST(r.agent, 'String'), '')");
const ATTRIBUTES: (&str, &str) =
    ("attributes", "CAST((r.attribute_keys, r.attribute_values), 'Map(String, String)')");

const CONTEXT: &[(&str, &str)] = &[
    ("user_id", "nullIf(r.user_id, '')"),
    ("service", "nullIf(CAST(r.service, 'String'), '')"),
    ("release", "nullIf(CAST(r.release, 'String'), '')"),
    ("environment", "nullIf(CAST(r.environment, 'String'), '')"),
    ("traffic", "CAST(r.traffic, 'String')"),
];

const TOTALS: &[(&str, &str)] = &[
    ("spans", "r.spans"),
    ("model_calls", "r.model_calls"),
    ("tool_calls", "r.tool_calls"),
    ("retries", "r.retries"),
    ("guardrail_hits", "r.guardrail_hits"),
    ("errors", "r.errors"),
    ("input_tokens", "r.input_tokens"),
    ("cache_read_tokens", "r.cache_read_tokens"),
    ("cache_write_tokens", "r.cache_write_tokens"),
    ("output_tokens", "r.output_tokens"),
    ("reasoning_tokens", "r.reasoning_tokens"),
    ("cost_usd", "r.cost / 1e9"),
    ("avoidable_usd", "r.avoidable / 1e9"),
    ("unpriced_calls", "r.unpriced_calls"),
];

pub const VIEWS: [View; 8] = [
    View {
        name: "spans",
        description: "One row for each span.",
        columns: &[&[
            TRACE_ID,
            ("span_id", "leftPad(lower(hex(r.span_id)), 16, '0')"),
            ("parent_span_id", "if(r.parent_span_id = 0, NULL, leftPad(lower(hex(r.parent_span_id)), 16, '0'))"),
            ("name", "r.name"),
            ("kind", "CAST(r.kind, 'String')"),
            STATUS,
            START_TIME,
            DURATION,
            MODEL,
            ("tool", "nullIf(CAST(r.tool, 'String'), '')"),
            ATTRIBUTES,
        ]],
        rows: "{database}.spans AS r FINAL PREWHERE r.project = {project} WHERE r.origin != 'log_detail'",
    },
    View {
        name: "traces",
        description: "One row for each trace, with its totals.",
        columns: &[
            &[TRACE_ID, SESSION_ID, ("name", "r.name"), START_TIME, DURATION],
            CONTEXT,
            TOTALS,
            &[("models", "CAST(r.models, 'Array(String)')"), ("tags", "CAST(r.tags, 'Array(String)')")],
        ],
        rows: "{database}.traces AS r FINAL PREWHERE r.project = {project}",
    },
    View {
        name: "sessions",
        description: "One row for each session. A trace with no session id is a session under its trace id.",
        columns: &[&[SESSION_ID, START_TIME, DURATION, ("traces", "r.traces")], CONTEXT, TOTALS],
        rows: "(SELECT t.session_key AS session_key, min(t.start) AS start, max(t.end) AS end, count() AS traces,
                       max(t.user_id) AS user_id, argMin(t.service, t.start) AS service, argMin(t.release, t.start) AS release,
                       argMin(t.environment, t.start) AS environment, min(t.traffic) AS traffic,
                       sum(t.spans) AS spans, sum(t.model_calls) AS model_calls, sum(t.tool_calls) AS tool_calls,
                       sum(t.retries) AS retries, sum(t.guardrail_hits) AS guardrail_hits, sum(t.errors) AS errors,
                       sum(t.input_tokens) AS input_tokens, sum(t.cache_read_tokens) AS cache_read_tokens,
                       sum(t.cache_write_tokens) AS cache_write_tokens, sum(t.output_tokens) AS output_tokens,
                       sum(t.reasoning_tokens) AS reasoning_tokens, sum(t.cost) AS cost, sum(t.avoidable) AS avoidable,
                       sum(t.unpriced_calls) AS unpriced_calls
                FROM {database}.traces AS t FINAL PREWHERE t.project = {project} GROUP BY t.session_key) AS r",
    },
    View {
        name: "calls",
        description: "One row for each billed request, however many spans describe it.",
        columns: &[
            &[TRACE_ID, CALL_ID, SESSION_ID, START_TIME, DURATION, STATUS],
            CONTEXT,
            &[
                AGENT,
                ("prompt_name", "nullIf(CAST(r.prompt_name, 'String'), '')"),
                ("prompt_version", "nullIf(CAST(r.prompt_version, 'String'), '')"),
                ("provider", "nullIf(CAST(r.provider, 'String'), '')"),
                MODEL,
                ("input_tokens", "if(bitTest(r.unknown_counts, 0), NULL, r.input_tokens)"),
                ("cache_read_tokens", "if(bitTest(r.unknown_counts, 1), NULL, r.cache_read_tokens)"),
                ("cache_write_tokens", "if(bitTest(r.unknown_counts, 2), NULL, r.cache_write_tokens)"),
                ("output_tokens", "if(bitTest(r.unknown_counts, 3), NULL, r.output_tokens)"),
                ("reasoning_tokens", "if(bitTest(r.unknown_counts, 4), NULL, r.reasoning_tokens)"),
                ("cost_usd", "if(r.unpriced_calls = 1, NULL, r.cost / 1e9)"),
                ("avoidable_usd", "r.avoidable / 1e9"),
                ("cache_outcome", "CAST(r.cache_outcome, 'String')"),
                ("time_to_first_token_ms", "nullIf(r.time_to_first_token_ms, 0)"),
                ("notices", "CAST(r.notices, 'Array(String)')"),
                ATTRIBUTES,
            ],
        ],
        rows: "{database}.calls AS r FINAL PREWHERE r.project = {project} WHERE r.model_calls = 1",
    },
    View {
        name: "segments",
        description: "The parts of each call's input. They add up to its input tokens.",
        columns: &[&[
            TRACE_ID,
            CALL_ID,
            SESSION_ID,
            START_TIME,
            AGENT,
            MODEL,
            ("kind", "CAST(part_kind, 'String')"),
            ("label", "nullIf(part_label, '')"),
            ("mcp_server", "nullIf(CAST(part_server, 'String'), '')"),
            ("tokens", "part_tokens"),
            ("cache_read_tokens", "part_reads"),
            ("cache_write_tokens", "part_writes"),
            ("cost_usd", "if(r.unpriced_calls = 1, NULL, part_cost / 1e9)"),
        ]],
        rows: "(SELECT * FROM {database}.calls FINAL PREWHERE project = {project} WHERE model_calls = 1) AS r
               ARRAY JOIN r.segment_kinds AS part_kind, r.segment_labels AS part_label, r.segment_mcp_servers AS part_server,
                          r.segment_tokens AS part_tokens, r.segment_cache_read_tokens AS part_reads,
                          r.segment_cache_write_tokens AS part_writes, r.segment_costs AS part_cost",
    },
    View {
        name: "messages",
        description: "Each message of a trace once, with the first call that held it, and every reply.",
        columns: &[&[
            TRACE_ID,
            CALL_ID,
            SESSION_ID,
            START_TIME,
            ("position", "r.place"),
            ("direction", "splitByChar(' ', r.words)[1]"),
            ("role", "splitByChar(' ', r.words)[2]"),
            ("kind", "splitByChar(' ', r.words)[3]"),
            ("tool", "nullIf(arrayStringConcat(arraySlice(splitByChar(' ', r.words), 4), ' '), '')"),
            ("text", "nullIf(texts.body, '')"),
        ]],
        // The texts are on the left, so that they stream past and are never all in memory.
        rows: "(SELECT hash, {whole_text} AS body FROM {database}.contents PREWHERE project = {project} {as_stored}) AS texts
               RIGHT ANY JOIN (
                   SELECT trace_id, row_id, session_key, start, text_hash, CAST(label, 'String') AS words, place
                   FROM (SELECT * FROM {database}.calls FINAL PREWHERE project = {project} WHERE model_calls = 1)
                   ARRAY JOIN message_hashes AS text_hash, message_labels AS label, arrayEnumerate(message_labels) AS place
               ) AS r ON texts.hash = r.text_hash",
    },
    View {
        name: "findings",
        description: "Waste and faults, by trace. Their costs may overlap.",
        columns: &[
            &[TRACE_ID, SESSION_ID, START_TIME],
            CONTEXT,
            &[
                AGENT,
                ("kind", "CAST(r.kind, 'String')"),
                ("subject", "r.subject"),
                ("tool", "nullIf(CAST(r.tool, 'String'), '')"),
                ("wasted_usd", "nullIf(r.wasted, 0) / 1e9"),
                ("is_guess", "toBool(r.is_guess)"),
            ],
        ],
        rows: "{database}.findings AS r FINAL PREWHERE r.project = {project}",
    },
    View {
        name: "scores",
        description: "One row for each score. `start_time` is that of what was judged.",
        columns: &[&[
            ("score_id", "lower(hex(r.id))"),
            TRACE_ID,
            SESSION_ID,
            ("target", "r.target_key"),
            START_TIME,
            ("created_time", "fromUnixTimestamp64Nano(r.created_at, 'UTC')"),
            ("name", "CAST(r.name, 'String')"),
            ("value", "r.value"),
            ("label", "nullIf(r.label, '')"),
            ("verdict", "nullIf(CAST(r.verdict, 'String'), '')"),
            ("explanation", "nullIf(r.explanation, '')"),
            ("status", "if(r.errored = 1, 'error', 'ok')"),
            ("source", "CAST(r.source, 'String')"),
            ("rule", "nullIf(CAST(r.rule, 'String'), '')"),
            ("grader_version", "nullIf(CAST(r.grader_version, 'String'), '')"),
            MODEL,
            ("cost_usd", "r.cost / 1e9"),
        ]],
        rows: "{database}.scores AS r FINAL PREWHERE r.project = {project}",
    },
];

impl View {
    pub fn column_names(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().copied().flatten().map(|(name, _)| *name)
    }

    pub(super) fn create(&self, database: &str) -> String {
        let columns: Vec<String> =
            self.columns.iter().copied().flatten().map(|(name, sql)| format!("{sql} AS `{name}`")).collect();
        // Another reader, such as Grafana, names its project in a setting that every ClickHouse has.
        let project = format!(
            "if(startsWith(initialQueryID(), '{QUERY_ID_PREFIX}'), unhex(splitByChar('-', initialQueryID())[3]), getSetting('log_comment'))"
        );
        let rows = self
            .rows
            .replace("{whole_text}", WHOLE_TEXT)
            .replace("{as_stored}", AS_STORED)
            .replace("{project}", &project);
        format!(
            "CREATE OR REPLACE VIEW `{}`.{} DEFINER = CURRENT_USER SQL SECURITY DEFINER AS SELECT {} FROM {}",
            views_database(database),
            self.name,
            columns.join(", "),
            rows.replace("{database}", &format!("`{database}`"))
        )
    }
}

/// The views have the names of tables, so they have a database of their own.
pub(crate) fn views_database(database: &str) -> String {
    format!("{database}_sql")
}
