-- Roll-ups of calls, sessions and events, by minute, hour and day. They are derived, and are made again in the background.

DROP TABLE IF EXISTS hourly_calls;
DROP TABLE IF EXISTS hours;

-- How many rows of `calls` and `events` were ever written for each period. Its version is its start plus that count, and
-- its roll-ups hold only while that equals `rolled_version`. Only recent minutes are counted.
CREATE TABLE IF NOT EXISTS periods (
    project LowCardinality(String),
    period_minutes UInt16,
    start Int64,
    writes SimpleAggregateFunction(sum, UInt64),
    written_at SimpleAggregateFunction(max, Int64),
    rolled_version SimpleAggregateFunction(max, Int64)
)
ENGINE = AggregatingMergeTree
ORDER BY (project, period_minutes, start)
TTL toDateTime(intDiv(start, 1000000000), 'UTC') + INTERVAL 1 DAY DELETE WHERE period_minutes = 1;

-- Counting a row twice only makes a roll-up stale.
INSERT INTO periods (project, period_minutes, start, writes)
SELECT project, width, start - start % (width * 60000000000) AS first, count() FROM calls ARRAY JOIN [60, 1440] AS width
GROUP BY project, width, first;
INSERT INTO periods (project, period_minutes, start, writes)
SELECT project, width, start - start % (width * 60000000000) AS first, count() FROM events ARRAY JOIN [60, 1440] AS width
GROUP BY project, width, first;

-- `calls`, added up by period and by the columns that have few values.
CREATE TABLE IF NOT EXISTS rolled_calls (
    project LowCardinality(String),
    period_minutes UInt16,
    start Int64,
    row_id UInt64,
    version Int64,
    first_start Int64,
    last_start Int64,
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    traffic LowCardinality(String),
    agent LowCardinality(String),
    prompt_name LowCardinality(String),
    prompt_version LowCardinality(String),
    provider LowCardinality(String),
    model LowCardinality(String),
    cache_outcome LowCardinality(String),
    notices Array(LowCardinality(String)),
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
    cache_lost_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_lost Int64 CODEC(T64, ZSTD(1)),
    -- Histograms: values, and their counts. A quantile's own state takes over ten times the memory to read.
    latencies Tuple(Array(Float32), Array(UInt64)) CODEC(ZSTD(1)),
    first_token_times Tuple(Array(Float32), Array(UInt64)) CODEC(ZSTD(1)),
    session_hashes AggregateFunction(uniq, String),
    user_hashes AggregateFunction(uniq, String),
    avoidable_findings Array(String),
    avoidable_costs Array(Int64),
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
ENGINE = ReplacingMergeTree(version)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, period_minutes, start, row_id)
TTL toDateTime(intDiv(start, 1000000000), 'UTC') + INTERVAL 1 DAY DELETE WHERE period_minutes = 1
-- A row's distinct counts take up to a megabyte in memory, so few rows are read at a time.
SETTINGS index_granularity = 32, merge_max_block_size = 128;

-- `calls`, added up by period, session and user.
CREATE TABLE IF NOT EXISTS rolled_sessions (
    project LowCardinality(String),
    period_minutes UInt16,
    start Int64,
    row_id UInt64,
    version Int64,
    first_start Int64,
    last_start Int64,
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    traffic LowCardinality(String),
    session_key String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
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
    cache_lost_tokens UInt64 CODEC(T64, ZSTD(1)),
    cache_lost Int64 CODEC(T64, ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, period_minutes, start, row_id)
TTL toDateTime(intDiv(start, 1000000000), 'UTC') + INTERVAL 1 DAY DELETE WHERE period_minutes = 1
SETTINGS index_granularity = 8192;

-- `events`, added up by period. Tool calls are most of them, so theirs are not kept apart by session or user.
CREATE TABLE IF NOT EXISTS rolled_events (
    project LowCardinality(String),
    period_minutes UInt16,
    start Int64,
    row_id UInt64,
    version Int64,
    first_start Int64,
    last_start Int64,
    service LowCardinality(String),
    release LowCardinality(String),
    environment LowCardinality(String),
    traffic LowCardinality(String),
    agent LowCardinality(String),
    kind LowCardinality(String),
    name String CODEC(ZSTD(1)),
    message String CODEC(ZSTD(1)),
    verdict LowCardinality(String),
    mcp_server LowCardinality(String),
    session_key String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    events UInt64,
    failed UInt64,
    cost Int64,
    nanoseconds Float64,
    latencies Tuple(Array(Float32), Array(UInt64)) CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, period_minutes, start, row_id)
TTL toDateTime(intDiv(start, 1000000000), 'UTC') + INTERVAL 1 DAY DELETE WHERE period_minutes = 1
SETTINGS index_granularity = 256;

-- A filter on an attribute skips the calls that lack it.
ALTER TABLE calls ADD INDEX IF NOT EXISTS attributes attribute_keys TYPE bloom_filter(0.001) GRANULARITY 16;
ALTER TABLE calls MATERIALIZE INDEX attributes SETTINGS mutations_sync = 0;

ALTER TABLE traces
    -- The overview asks for the traces with calls that could not be read.
    ADD INDEX IF NOT EXISTS notice_kinds notices TYPE bloom_filter(0.001) GRANULARITY 4,
    -- A search and an erasure ask for traces by id, over all time.
    ADD INDEX IF NOT EXISTS trace_ids trace_id TYPE bloom_filter(0.0002) GRANULARITY 4,
    -- A filter asks for the traces that reach beyond its period.
    ADD INDEX IF NOT EXISTS ends end TYPE minmax GRANULARITY 4;
ALTER TABLE traces MATERIALIZE INDEX notice_kinds, MATERIALIZE INDEX trace_ids, MATERIALIZE INDEX ends
SETTINGS mutations_sync = 0;

-- A look-up reads a granule of every part, and the table is small, so it is worth merging more often.
ALTER TABLE bounds MODIFY SETTING merge_selector_base = 4;
