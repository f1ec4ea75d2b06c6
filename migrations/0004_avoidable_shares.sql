-- The findings that a call's avoidable cost is due to. Settling fills these for older rows.

ALTER TABLE calls
    -- Each is a finding's kind, a colon and its subject.
    ADD COLUMN IF NOT EXISTS avoidable_findings Array(String) CODEC(ZSTD(1)),
    -- They add up to `avoidable`.
    ADD COLUMN IF NOT EXISTS avoidable_costs Array(Int64) CODEC(ZSTD(1));
