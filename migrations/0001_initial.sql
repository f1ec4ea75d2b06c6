-- Times are nanoseconds since the epoch as plain integers, so the engine's time zone never matters.
-- Money is nano-dollars. An empty string is an absent value. A `detail` column holds the model type as MessagePack;
-- the columns beside it repeat what queries filter, sort and add up.
-- Every statement can be run again, because a migration may be interrupted.

-- Facts ---------------------------------------------------------------------------------------------------------------

-- Spans and log records. Of two copies, the one that ends later stays.
CREATE TABLE IF NOT EXISTS spans (
    project LowCardinality(String),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    span_id UInt64 CODEC(ZSTD(1)),
    parent_span_id UInt64 CODEC(ZSTD(1)),
    start Int64 CODEC(Delta, ZSTD(1)),
    end Int64 CODEC(Delta, ZSTD(1)),
    received_at Int64 CODEC(ZSTD(1)),
    origin LowCardinality(String),
    kind LowCardinality(String),
    name String CODEC(ZSTD(1)),
    failed UInt8,
    model LowCardinality(String),
    tool LowCardinality(String),
    attribute_keys Array(LowCardinality(String)) CODEC(ZSTD(1)),
    attribute_values Array(String) CODEC(ZSTD(1)),
    detail String CODEC(ZSTD(1)),
    prompt String CODEC(ZSTD(1)),
    raw String CODEC(ZSTD(1)),
    INDEX names name TYPE set(1000) GRANULARITY 64
)
ENGINE = ReplacingMergeTree(end)
PARTITION BY intDiv(start, 86400000000000)
ORDER BY (project, trace_id, span_id)
SETTINGS index_granularity = 1024, min_compress_block_size = 262144;

-- Texts, and pages of long lists, each once. `text` is what search sees. `exact` holds the bytes where they differ
-- from that: a page, or a text with base64 or JSON escapes.
CREATE TABLE IF NOT EXISTS contents (
    project LowCardinality(String),
    hash FixedString(16) CODEC(NONE),
    stored_at Int64 CODEC(ZSTD(1)),
    -- A sweep begins a new generation, and takes only content of earlier ones.
    generation UInt64 CODEC(ZSTD(1)),
    text String CODEC(ZSTD(3)),
    exact String CODEC(ZSTD(3)),
    INDEX words text TYPE text(
        tokenizer = splitByNonAlpha,
        posting_list_codec = 'bitpacking',
        preprocessor = lowerUTF8(replaceRegexpAll(text, '([^\\x00-\\x{1FFF}]|[\\x{A0}-\\x{BF}\\x{E00}-\\x{EFF}])', ' \\1 '))
    )
)
ENGINE = ReplacingMergeTree(generation)
ORDER BY (project, hash)
SETTINGS index_granularity = 128, min_compress_block_size = 65536, max_compress_block_size = 262144;

-- Which traces name which content, for search and for sweeping. `hash_prefix` is reinterpretAsUInt64(hash), and
-- `day` the day of the span, counted from the epoch.
CREATE TABLE IF NOT EXISTS content_links (
    project LowCardinality(String),
    hash_prefix UInt64 CODEC(ZSTD(1)),
    day UInt16 CODEC(ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    -- A page of a prompt holds no text, and stays for as long as its span.
    is_prompt_page UInt8 CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree
ORDER BY (project, hash_prefix, day, trace_id)
SETTINGS index_granularity = 2048, min_compress_block_size = 524288;

-- Traces that wait to be settled. A row is written after its spans, and again with done = 1 after their ledger.
CREATE TABLE IF NOT EXISTS changes (
    queued_at Int64,
    nonce UInt64,
    done UInt8,
    project LowCardinality(String),
    trace_ids Array(FixedString(16)),
    -- About how many spans' worth of memory settling them takes.
    weight UInt64,
    first Int64,
    last Int64,
    written DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(done)
ORDER BY (queued_at, nonce)
TTL written + INTERVAL 10 MINUTE DELETE WHERE done = 1
SETTINGS index_granularity = 256, merge_with_ttl_timeout = 600;

-- Keys, accounts, settings and the like, as versioned JSON.
CREATE TABLE IF NOT EXISTS documents (
    collection LowCardinality(String),
    project LowCardinality(String),
    key String,
    version Int64,
    deleted UInt8,
    body String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version, deleted)
ORDER BY (collection, project, key)
SETTINGS index_granularity = 256;

-- Each sweep of the contents adds a row.
CREATE TABLE IF NOT EXISTS generations (
    key UInt64
)
ENGINE = ReplacingMergeTree
ORDER BY key;

-- The ledger ----------------------------------------------------------------------------------------------------------
-- Derived from the facts by settling, and read with FINAL. The four tables after `bounds` begin alike: a key, a
-- digest that lets settling skip an unchanged row, and the context of the row.

-- When a trace or session took place, by a hash of its id. Bounds only widen, so a collision costs only time.
CREATE TABLE IF NOT EXISTS bounds (
    key UInt64 CODEC(NONE),
    first SimpleAggregateFunction(min, Int64) CODEC(ZSTD(1)),
    last SimpleAggregateFunction(max, Int64) CODEC(ZSTD(1))
)
ENGINE = AggregatingMergeTree
ORDER BY key
SETTINGS index_granularity = 256, min_compress_block_size = 2048;

CREATE TABLE IF NOT EXISTS traces (
    project LowCardinality(String),
    start Int64 CODEC(Delta, ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    row_id UInt64 CODEC(ZSTD(1)),
    version Int64 CODEC(ZSTD(1)),
    deleted UInt8,
    digest UInt64 CODEC(NONE),
    end Int64 CODEC(Delta, ZSTD(1)),
    session_key String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    name String CODEC(ZSTD(1)),
    received_at Int64 CODEC(Delta, ZSTD(1)),
    complete_at Int64 CODEC(Delta, ZSTD(1)),
    running_until Int64 CODEC(Delta, ZSTD(1)),
    spans UInt64 CODEC(T64, ZSTD(1)),
    model_calls UInt64 CODEC(T64, ZSTD(1)),
    tool_calls UInt64 CODEC(T64, ZSTD(1)),
    retries UInt64 CODEC(T64, ZSTD(1)),
    guardrail_hits UInt64 CODEC(T64, ZSTD(1)),
    errors UInt64 CODEC(T64, ZSTD(1)),
    input_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_read_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_write_tokens UInt64 CODEC(T64, ZSTD(1)),
    output_tokens UInt64 CODEC(T64, ZSTD(1)),
    reasoning_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_reported_tokens UInt64 CODEC(T64, ZSTD(1)),
    cost Int64 CODEC(T64, ZSTD(1)),
    avoidable Int64 CODEC(T64, ZSTD(1)),
    unpriced_calls UInt64 CODEC(T64, ZSTD(1)),
    calls_without_usage UInt64 CODEC(T64, ZSTD(1)),
    models Array(LowCardinality(String)),
    providers Array(LowCardinality(String)),
    agents Array(LowCardinality(String)),
    prompt_versions Array(LowCardinality(String)),
    tools Array(LowCardinality(String)),
    mcp_servers Array(LowCardinality(String)),
    guardrails Array(LowCardinality(String)),
    event_kinds Array(LowCardinality(String)),
    finding_kinds Array(LowCardinality(String)),
    cache_outcomes Array(LowCardinality(String)),
    notices Array(LowCardinality(String)),
    detail String CODEC(ZSTD(1)),
    -- Eval rules and alerts ask every few seconds what was settled lately.
    INDEX settled version TYPE minmax
)
ENGINE = ReplacingMergeTree(version, deleted)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, start, trace_id, row_id)
SETTINGS index_granularity = 2048;

-- Each row also counts the spans and events up to the next call, and a trace with no call has one row with
-- model_calls = 0. So any grouping of this table alone adds up to the totals of the traces.
CREATE TABLE IF NOT EXISTS calls (
    project LowCardinality(String),
    start Int64 CODEC(Delta, ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    row_id UInt64 CODEC(ZSTD(1)),
    version Int64 CODEC(ZSTD(1)),
    deleted UInt8,
    digest UInt64 CODEC(NONE),
    end Int64 CODEC(Delta, ZSTD(1)),
    session_key String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    agent LowCardinality(String),
    prompt_name LowCardinality(String),
    prompt_version LowCardinality(String),
    provider LowCardinality(String),
    model LowCardinality(String),
    spans UInt64 CODEC(T64, ZSTD(1)),
    model_calls UInt64 CODEC(T64, ZSTD(1)),
    tool_calls UInt64 CODEC(T64, ZSTD(1)),
    retries UInt64 CODEC(T64, ZSTD(1)),
    guardrail_hits UInt64 CODEC(T64, ZSTD(1)),
    errors UInt64 CODEC(T64, ZSTD(1)),
    input_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_read_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_write_tokens UInt64 CODEC(T64, ZSTD(1)),
    output_tokens UInt64 CODEC(T64, ZSTD(1)),
    reasoning_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_reported_tokens UInt64 CODEC(T64, ZSTD(1)),
    cost Int64 CODEC(T64, ZSTD(1)),
    avoidable Int64 CODEC(T64, ZSTD(1)),
    unpriced_calls UInt64 CODEC(T64, ZSTD(1)),
    calls_without_usage UInt64 CODEC(T64, ZSTD(1)),
    failed UInt8,
    -- A bit for each count of tokens that is unknown, and so zero above, from input_tokens (1) to reasoning_tokens (16).
    unknown_counts UInt8 CODEC(ZSTD(1)),
    -- Zero where it is unknown.
    time_to_first_token_ms Float32 CODEC(ZSTD(1)),
    cache_outcome LowCardinality(String),
    cache_lost_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_lost Int64 CODEC(T64, ZSTD(1)),
    notices Array(LowCardinality(String)),
    segment_kinds Array(LowCardinality(String)) CODEC(ZSTD(1)),
    segment_labels Array(String) CODEC(ZSTD(1)),
    segment_mcp_servers Array(LowCardinality(String)) CODEC(ZSTD(1)),
    segment_tokens Array(UInt64) CODEC(T64, ZSTD(1)),
    segment_cache_read_tokens Array(UInt64) CODEC(T64, ZSTD(1)),
    segment_cache_write_tokens Array(UInt64) CODEC(T64, ZSTD(1)),
    segment_costs Array(Int64) CODEC(GCD, T64, ZSTD(1)),
    segment_parts String CODEC(ZSTD(1)),
    -- One entry for each of `tool_calls`.
    called_tools Array(LowCardinality(String)) CODEC(ZSTD(1)),
    called_mcp_servers Array(LowCardinality(String)) CODEC(ZSTD(1)),
    -- The tools that the reply asks for, whether or not a span shows them run.
    requested_tools Array(LowCardinality(String)) CODEC(ZSTD(1)),
    attribute_keys Array(LowCardinality(String)) CODEC(ZSTD(1)),
    attribute_values Array(String) CODEC(ZSTD(1)),
    -- Hashes by which settling finds the calls of other traces that bear on this one. Zero is none.
    response_key UInt64 CODEC(ZSTD(1)),
    usage_key UInt64 CODEC(ZSTD(1)),
    scope_key UInt64 CODEC(ZSTD(1)),
    family_keys Array(UInt64) CODEC(ZSTD(1)),
    -- A late call of another session that starts after this time would be a closer prompt to compare with.
    open_since Int64 CODEC(ZSTD(1)),
    -- Another trace whose prompt the cache diagnosis may quote. Erasing that trace rewrites this row.
    quoted_trace FixedString(16) CODEC(ZSTD(1)),
    detail String CODEC(ZSTD(1)),
    prompt String CODEC(ZSTD(1)),
    INDEX ends end TYPE minmax
)
ENGINE = ReplacingMergeTree(version, deleted)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, start, trace_id, row_id)
SETTINGS index_granularity = 1024, min_compress_block_size = 262144;

-- How many rows of `calls` were ever written for each hour, and how many had been when it was last rolled up.
-- Its rows in `hourly_calls` hold only while the two are equal.
CREATE TABLE IF NOT EXISTS hours (
    project LowCardinality(String),
    start Int64,
    writes SimpleAggregateFunction(sum, UInt64),
    rolled_writes SimpleAggregateFunction(max, UInt64),
    written_at SimpleAggregateFunction(max, Int64)
)
ENGINE = AggregatingMergeTree
ORDER BY (project, start);

-- `calls`, added up by hour and by the columns that have few values. `writes` is that of `hours` at the time.
CREATE TABLE IF NOT EXISTS hourly_calls (
    project LowCardinality(String),
    writes UInt64,
    row_id UInt64,
    start Int64,
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    agent LowCardinality(String),
    prompt_name LowCardinality(String),
    prompt_version LowCardinality(String),
    provider LowCardinality(String),
    model LowCardinality(String),
    cache_outcome LowCardinality(String),
    notices Array(LowCardinality(String)),
    spans UInt64,
    model_calls UInt64,
    tool_calls UInt64,
    retries UInt64,
    guardrail_hits UInt64,
    errors UInt64,
    input_tokens UInt64,
    cache_read_tokens UInt64,
    cache_write_tokens UInt64,
    output_tokens UInt64,
    reasoning_tokens UInt64,
    cache_reported_tokens UInt64,
    cost Int64,
    avoidable Int64,
    unpriced_calls UInt64,
    calls_without_usage UInt64,
    cache_lost_tokens UInt64,
    cache_lost Int64,
    first_start Int64,
    last_start Int64,
    latencies AggregateFunction(quantilesBFloat16(0.5, 0.95, 0.99), Float32),
    first_token_times AggregateFunction(quantilesBFloat16(0.5, 0.95, 0.99), Float32),
    session_hashes AggregateFunction(uniq, String),
    user_hashes AggregateFunction(uniq, String),
    segment_kinds Array(LowCardinality(String)),
    segment_mcp_servers Array(LowCardinality(String)),
    segment_labels Array(LowCardinality(String)),
    segment_tokens Array(UInt64),
    segment_cache_read_tokens Array(UInt64),
    segment_cache_write_tokens Array(UInt64),
    segment_costs Array(Int64),
    called_mcp_servers Array(LowCardinality(String)),
    called_tools Array(LowCardinality(String)),
    called_counts Array(UInt64),
    requested_tools Array(LowCardinality(String))
)
ENGINE = ReplacingMergeTree(writes)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, start, row_id)
SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS events (
    project LowCardinality(String),
    start Int64 CODEC(Delta, ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    row_id UInt64 CODEC(ZSTD(1)),
    version Int64 CODEC(ZSTD(1)),
    deleted UInt8,
    digest UInt64 CODEC(NONE),
    end Int64 CODEC(Delta, ZSTD(1)),
    session_key String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    agent LowCardinality(String),
    kind LowCardinality(String),
    span_id UInt64 CODEC(ZSTD(1)),
    name String CODEC(ZSTD(1)),
    message String CODEC(ZSTD(1)),
    verdict LowCardinality(String),
    mcp_server LowCardinality(String),
    failed UInt8,
    cost Int64 CODEC(T64, ZSTD(1)),
    detail String CODEC(ZSTD(1)),
    INDEX messages message TYPE set(1000) GRANULARITY 16
)
ENGINE = ReplacingMergeTree(version, deleted)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, start, trace_id, row_id)
SETTINGS index_granularity = 2048;

CREATE TABLE IF NOT EXISTS findings (
    project LowCardinality(String),
    start Int64 CODEC(Delta, ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    row_id UInt64 CODEC(ZSTD(1)),
    version Int64 CODEC(ZSTD(1)),
    deleted UInt8,
    digest UInt64 CODEC(NONE),
    end Int64 CODEC(Delta, ZSTD(1)),
    session_key String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    agent LowCardinality(String),
    kind LowCardinality(String),
    subject String CODEC(ZSTD(1)),
    instance UInt64 CODEC(ZSTD(1)),
    tool LowCardinality(String),
    wasted Int64 CODEC(T64, ZSTD(1)),
    is_guess UInt8,
    detail String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version, deleted)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, start, trace_id, row_id)
SETTINGS index_granularity = 2048;

-- Evals ---------------------------------------------------------------------------------------------------------------

-- `start` is that of the call, trace or session judged. A late span can move it, so it is not in the key.
CREATE TABLE IF NOT EXISTS scores (
    project LowCardinality(String),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    id FixedString(16) CODEC(NONE),
    version Int64 CODEC(ZSTD(1)),
    deleted UInt8,
    start Int64 CODEC(ZSTD(1)),
    created_at Int64 CODEC(ZSTD(1)),
    target_key String CODEC(ZSTD(1)),
    session_key String CODEC(ZSTD(1)),
    name LowCardinality(String),
    value Nullable(Float64) CODEC(ZSTD(1)),
    label String CODEC(ZSTD(1)),
    -- The grader gave an error in place of a verdict.
    errored UInt8,
    synthetic UInt8,
    source LowCardinality(String),
    rule LowCardinality(String),
    cost Nullable(Int64) CODEC(ZSTD(1)),
    model LowCardinality(String),
    prompt_version LowCardinality(String),
    release LowCardinality(String),
    detail String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version, deleted)
ORDER BY (project, trace_id, id)
SETTINGS index_granularity = 1024;

-- Rows are only added. Those with one `changed_at` are one insert and make one version of the dataset.
CREATE TABLE IF NOT EXISTS dataset_cases (
    project LowCardinality(String),
    dataset String CODEC(ZSTD(1)),
    changed_at Int64 CODEC(ZSTD(1)),
    position UInt64 CODEC(Delta, ZSTD(1)),
    case_id String CODEC(ZSTD(1)),
    author String CODEC(ZSTD(1)),
    -- 1 adds the case, 0 changes it and -1 removes it.
    growth Int64 CODEC(ZSTD(1)),
    body String CODEC(ZSTD(3))
)
ENGINE = MergeTree
ORDER BY (project, dataset, changed_at, position)
SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS trials (
    project LowCardinality(String),
    run String CODEC(ZSTD(1)),
    case_id String CODEC(ZSTD(1)),
    number UInt64 CODEC(ZSTD(1)),
    version Int64 CODEC(ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    start Int64 CODEC(ZSTD(1)),
    detail String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, run, case_id, number)
SETTINGS index_granularity = 1024;
