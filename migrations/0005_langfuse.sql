-- The items of experiments that apps run by themselves, and locks between servers.

-- Which traces belong to which run. A row comes from a span's attributes, or else from a request that links the two.
CREATE TABLE IF NOT EXISTS run_items (
    project LowCardinality(String),
    run String CODEC(ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    item_id String CODEC(ZSTD(1)),
    is_linked UInt8,
    version Int64 CODEC(ZSTD(1)),
    start Int64 CODEC(ZSTD(1)),
    received_at Int64 CODEC(ZSTD(1)),
    span_id UInt64 CODEC(ZSTD(1)),
    run_name String CODEC(ZSTD(1)),
    dataset_id String CODEC(ZSTD(1)),
    -- Zero where the run names no version of its dataset.
    dataset_as_of Int64 CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, run, trace_id, item_id, is_linked)
SETTINGS index_granularity = 1024;

-- A holder writes a row when it asks for a lock, and again when it lets go.
CREATE TABLE IF NOT EXISTS locks (
    key UInt64,
    released UInt8,
    subjects Array(UInt64),
    written DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(released)
ORDER BY key
TTL written + INTERVAL 10 MINUTE
SETTINGS merge_with_ttl_timeout = 600;
