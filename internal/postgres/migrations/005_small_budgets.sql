-- Tighter holds, questions that wait for holds to end, and estimates that grow with the time.

-- +goose Up

-- As in the migration before.
LOCK TABLE people IN EXCLUSIVE MODE;

-- Keyed hashes of what the provider counted as input_tokens: the whole question, and
-- for one of a single turn also its system prompt and tools.
ALTER TABLE questions ADD COLUMN prefix_key uuid, ADD COLUMN opening_key uuid;

-- From estimated_at on, by the database's clock, the output's estimate grows by output_speed tokens
-- a second, and by output_room at most, at output_price millionths each.
ALTER TABLE holds
    ADD COLUMN writer       bigint,
    ADD COLUMN estimated_at timestamptz,
    ADD COLUMN output_speed float8 NOT NULL DEFAULT 0,
    ADD COLUMN output_room  bigint NOT NULL DEFAULT 0,
    ADD COLUMN output_price float8 NOT NULL DEFAULT 0;

-- When each replica with holds was last alive. That is one row to write, so it can be far more often than a renewal.
CREATE TABLE writers (
    writer  bigint PRIMARY KEY,
    seen_at timestamptz NOT NULL
) WITH (fillfactor = 30);

-- A question that waits for holds to end, and what it will take of the budget that it waits for.
CREATE TABLE waiters (
    account     uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    -- Rises with the time at which it came.
    id          uuid NOT NULL,
    scope       text COLLATE "C" NOT NULL,
    pool        text COLLATE "C" NOT NULL,
    tokens      bigint NOT NULL,
    cost_micros bigint NOT NULL,
    lease_until timestamptz NOT NULL,
    PRIMARY KEY (account, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500, vacuum_truncate = false);
CREATE INDEX waiters_for_pools ON waiters (id) WHERE scope <> 'person';

-- What overruns have shown of an assistant, for as long as it is set up in the same way.
CREATE TABLE allowances (
    assistant     text COLLATE "C" PRIMARY KEY,
    set_up        text NOT NULL,
    -- For a prompt that its provider puts before every question, and before one with tools.
    hidden_tokens bigint NOT NULL,
    tool_tokens   bigint NOT NULL,
    writes_cache  boolean NOT NULL,
    raised_at     timestamptz NOT NULL
);

-- idle_stops counts the stops that found no turn, for one that still waits for its budget.
ALTER TABLE conversations ADD COLUMN drop_old_turns boolean NOT NULL DEFAULT false, ADD COLUMN idle_stops bigint NOT NULL DEFAULT 0;
-- NULL is not set.
ALTER TABLE conversation_turns
    ADD COLUMN max_output_tokens bigint,
    ADD COLUMN min_output_tokens bigint NOT NULL DEFAULT 0,
    ADD COLUMN wait_ms           bigint;
