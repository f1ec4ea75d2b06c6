-- What the SQL views, the exports and the invoices need. Settling fills the columns of `calls` for older rows.

ALTER TABLE calls
    -- The messages that no earlier call of the trace held, and then the reply. Their texts are in `contents`.
    ADD COLUMN IF NOT EXISTS message_hashes Array(FixedString(16)) CODEC(ZSTD(1)),
    -- Each is `input` or `output`, a role, a kind of block and a tool's name, with a space between them.
    ADD COLUMN IF NOT EXISTS message_labels Array(LowCardinality(String)) CODEC(ZSTD(1)),
    -- The user's question is these bytes of a text. A hash of zeros is none.
    ADD COLUMN IF NOT EXISTS question_hash FixedString(16) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS question_offset UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS question_length UInt32 CODEC(ZSTD(1)),
    -- The answer's place in `message_hashes`, counted from one. Zero is none.
    ADD COLUMN IF NOT EXISTS answer_position UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS web_searches UInt64 CODEC(T64, ZSTD(1));

ALTER TABLE scores
    ADD COLUMN IF NOT EXISTS explanation String
        DEFAULT JSONExtractString(substring(detail, position(detail, '{')), 'explanation') CODEC(ZSTD(1));
