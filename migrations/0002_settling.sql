-- Parts of large traces, the index of prompt families, and traces that are set aside.
-- A DEFAULT is what a row of format 1 gets, in the database and from a backup.

ALTER TABLE spans
    -- The version of the dialects that read the span. Zero in format 1, where the next four columns are zero too.
    ADD COLUMN IF NOT EXISTS revision UInt16 CODEC(ZSTD(1)),
    -- See `SpanOutline`.
    ADD COLUMN IF NOT EXISTS traits UInt16 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS response_key UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS usage_key UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS source_key UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS weight UInt32
        DEFAULT 1 + intDiv(length(prompt), 256) + intDiv(byteSize(attribute_values), 2048) CODEC(ZSTD(1)),
    -- For search: the `hash_prefix` of each text of the span, without those of a prompt that is stored in pages.
    -- In format 1, each hash follows the same four bytes of MessagePack.
    ADD COLUMN IF NOT EXISTS has_paged_prompt UInt8 DEFAULT startsWith(prompt, char(1)) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS text_keys Array(UInt64)
        DEFAULT arrayMap(after -> reinterpretAsUInt64(substring(after, 1, 8)),
                         arrayPopFront(splitByString(unhex('a168c410'), concat(detail, prompt)))) CODEC(ZSTD(1));

-- In the background. Until a part is rewritten, reads work its values out.
ALTER TABLE spans MATERIALIZE COLUMN weight, MATERIALIZE COLUMN has_paged_prompt, MATERIALIZE COLUMN text_keys
SETTINGS mutations_sync = 0;

ALTER TABLE changes
    -- The parts of a large trace that were settled before this time are settled again, changed or not.
    ADD COLUMN IF NOT EXISTS redo_before Int64,
    -- Above zero, the change is set aside until `retry_at`.
    ADD COLUMN IF NOT EXISTS failures UInt8,
    ADD COLUMN IF NOT EXISTS retry_at Int64,
    ADD COLUMN IF NOT EXISTS cause LowCardinality(String);

-- A marker must outlive the row that it marks, so `ChangeQueue::purge` removes them. This is only a backstop.
ALTER TABLE changes MODIFY TTL written + INTERVAL 90 DAY DELETE WHERE done = 1 SETTINGS materialize_ttl_after_modify = 0;

-- The stated provider, the model and the requested model, as a JSON array. Empty in format 1.
ALTER TABLE calls ADD COLUMN IF NOT EXISTS price_names LowCardinality(String);

-- With `start`, it says which part of a large trace the finding belongs to.
ALTER TABLE findings ADD COLUMN IF NOT EXISTS span_id UInt64 CODEC(ZSTD(1));

-- The settled parts of large traces, by the position of their first span. `detail` holds what a part adds to the
-- trace's row.
CREATE TABLE IF NOT EXISTS trace_parts (
    project LowCardinality(String),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    start Int64 CODEC(Delta, ZSTD(1)),
    row_id UInt64 CODEC(ZSTD(1)),
    version Int64 CODEC(ZSTD(1)),
    deleted UInt8,
    digest UInt64 CODEC(NONE),
    detail String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version, deleted)
ORDER BY (project, trace_id, start, row_id)
SETTINGS index_granularity = 1024;

-- The keys of `calls`, by prompt family. A call that is gone may stay listed here.
CREATE TABLE IF NOT EXISTS family_calls (
    project LowCardinality(String),
    family UInt64 CODEC(ZSTD(1)),
    start Int64 CODEC(Delta, ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    row_id UInt64 CODEC(ZSTD(1)),
    version Int64 CODEC(ZSTD(1)),
    open_since Int64 CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY intDiv(start, 604800000000000)
ORDER BY (project, family, start, trace_id, row_id)
SETTINGS index_granularity = 512;

INSERT INTO family_calls
SELECT project, family, start, trace_id, row_id, version, open_since FROM calls ARRAY JOIN family_keys AS family;
