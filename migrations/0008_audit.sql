-- Who did what, and when. No retention applies, and a row holds no content and no secret.
CREATE TABLE IF NOT EXISTS audit_log (
    time Int64,
    nonce UInt64,
    actor String,
    action LowCardinality(String),
    -- Empty for what concerns the whole server.
    project LowCardinality(String),
    subject String
)
ENGINE = ReplacingMergeTree
ORDER BY (time, nonce)
SETTINGS index_granularity = 1024;
