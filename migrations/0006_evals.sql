-- Eval traffic, and what a score says beyond its value.

-- `live` or `eval`. Settling marks the older traces of runs.
ALTER TABLE traces ADD COLUMN IF NOT EXISTS traffic LowCardinality(String) DEFAULT 'live';
ALTER TABLE calls ADD COLUMN IF NOT EXISTS traffic LowCardinality(String) DEFAULT 'live';
ALTER TABLE events ADD COLUMN IF NOT EXISTS traffic LowCardinality(String) DEFAULT 'live';
ALTER TABLE findings ADD COLUMN IF NOT EXISTS traffic LowCardinality(String) DEFAULT 'live';
ALTER TABLE hourly_calls ADD COLUMN IF NOT EXISTS traffic LowCardinality(String) DEFAULT 'live';

-- Every dashboard asks whether its project has eval traffic.
ALTER TABLE traces ADD INDEX IF NOT EXISTS traffic_kinds traffic TYPE minmax;

ALTER TABLE scores
    -- `pass`, `fail` or empty. The default is `Score::verdict` for the fields that older rows have.
    ADD COLUMN IF NOT EXISTS verdict LowCardinality(String) DEFAULT multiIf(
        lower(label) IN ('pass', 'fail'), lower(label),
        label != '' OR ifNull(value NOT BETWEEN 0 AND 1, 1), '',
        ifNull(value >= 0.5, 0), 'pass',
        'fail'),
    ADD COLUMN IF NOT EXISTS grader_version LowCardinality(String),
    -- The ends of a declared scale. They are equal where there is none.
    ADD COLUMN IF NOT EXISTS scale_min Float64 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS scale_max Float64 CODEC(ZSTD(1));
