-- What apps and libraries say about a trace. Settling fills these for older rows.

ALTER TABLE traces
    ADD COLUMN IF NOT EXISTS tags Array(LowCardinality(String)) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS documents Array(String) CODEC(ZSTD(1)),
    -- Each is a key, a line break and a value.
    ADD COLUMN IF NOT EXISTS metadata Array(String) CODEC(ZSTD(1)),
    -- One entry in each of these three for each instrumentation scope. See `LibraryReport`.
    ADD COLUMN IF NOT EXISTS libraries Array(LowCardinality(String)) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS library_signals Array(UInt64) CODEC(ZSTD(1)),
    -- A line for each key.
    ADD COLUMN IF NOT EXISTS library_unread_keys Array(LowCardinality(String)) CODEC(ZSTD(1));
