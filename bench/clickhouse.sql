-- Laid out for the benchmark's queries: by day and time, with a Bloom filter on each id that is looked up.
CREATE TABLE events (
    occurredAt     Int64  CODEC(Delta, ZSTD),
    sequence       UInt64 CODEC(Delta, ZSTD),
    sourceSequence UInt32 CODEC(ZSTD),
    eventId        UUID,
    runId          String CODEC(ZSTD),
    sessionKey     String CODEC(ZSTD),
    toolCallId     String CODEC(ZSTD),
    origin         LowCardinality(String),
    agentId        LowCardinality(String),
    toolName       LowCardinality(String),
    kind           LowCardinality(String),
    action         LowCardinality(String),
    status         LowCardinality(String),
    errorCode      LowCardinality(String),
    INDEX by_run     runId      TYPE bloom_filter(0.001),
    INDEX by_session sessionKey TYPE bloom_filter(0.001),
    INDEX by_tool    toolName   TYPE bloom_filter(0.001)
)
ENGINE = MergeTree
PARTITION BY intDiv(occurredAt, 24 * 60 * 60 * 1000)
ORDER BY (occurredAt, sequence)
