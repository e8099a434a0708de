-- Plans, groups, credit and blocks; the question log and alerts; holds that wait and grow; turns in parts.
-- It is one transaction that rewrites no table, so replicas of v1 pause once, and briefly.

-- +goose Up

-- All locks or none. Waiting for one while holding another could deadlock with a replica, and
-- waiting behind a long transaction, such as a backup, would stop every question meanwhile.
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '100ms';
    FOR try IN 1..100 LOOP
        BEGIN
            LOCK TABLE instance, people, holds, lapsed_holds, monthly_use, instance_use, conversations, turns IN ACCESS EXCLUSIVE MODE;
            LOCK TABLE figures, agreements IN SHARE ROW EXCLUSIVE MODE;
            SET LOCAL lock_timeout = 0;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.5);
        END;
    END LOOP;
    RAISE 'another transaction, such as a backup or a vacuum, has kept the tables in use for a minute; start again when it has ended';
END
$$;
-- +goose StatementEnd

-- A pool is a budget that people share: a group's, a plan's shared one, or the instance's cap.

-- While a plan has a shared limit, or a group any, its row is also the lock of
-- admissions. They take it after their people's: plans, then groups, by id.
CREATE TABLE plans (
    id                         text COLLATE "C" PRIMARY KEY,
    name                       text NOT NULL,
    assistants                 text[] NOT NULL,
    daily_cost_micros          bigint,
    monthly_cost_micros        bigint,
    daily_tokens               bigint,
    monthly_tokens             bigint,
    shared_daily_cost_micros   bigint,
    shared_monthly_cost_micros bigint,
    shared_daily_tokens        bigint,
    shared_monthly_tokens      bigint,
    -- 0 leaves the ceiling to the assistant.
    max_output_tokens          bigint NOT NULL,
    -- Empty allows all.
    modes                      text[] NOT NULL,
    modes_only                 boolean NOT NULL
);

CREATE TABLE groups (
    id                  text COLLATE "C" PRIMARY KEY,
    name                text NOT NULL,
    daily_cost_micros   bigint,
    monthly_cost_micros bigint,
    daily_tokens        bigint,
    monthly_tokens      bigint
);

ALTER TABLE instance
    ADD COLUMN default_plan      text COLLATE "C" REFERENCES plans,
    ADD COLUMN paused_assistants text[] NOT NULL DEFAULT '{}';

ALTER TABLE people
    ADD COLUMN assigned_plan  text COLLATE "C" REFERENCES plans,
    ADD COLUMN assigned_until timestamptz,
    ADD COLUMN assigned_group text COLLATE "C" REFERENCES groups,
    -- What their newest token names, whether it exists or not, and that token's iat and exp.
    ADD COLUMN claimed_plans  text[] NOT NULL DEFAULT '{}',
    ADD COLUMN claimed_groups text[] NOT NULL DEFAULT '{}',
    ADD COLUMN claimed_at     timestamptz,
    ADD COLUMN claimed_until  timestamptz;
CREATE INDEX people_by_plan ON people (assigned_plan) WHERE assigned_plan IS NOT NULL;
CREATE INDEX people_by_group ON people (assigned_group) WHERE assigned_group IS NOT NULL;
CREATE INDEX people_with_limits ON people (account) WHERE coalesce(daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens) IS NOT NULL;

ALTER TABLE holds
    -- A hold settles into the pools that it was admitted in.
    ADD COLUMN plan_id      text COLLATE "C",
    ADD COLUMN group_id     text COLLATE "C",
    -- By the service's clock. NULL in the hold of a v1 replica, which is in no running sum.
    ADD COLUMN admitted_at  timestamptz,
    -- What the log says of it, since another replica may count it.
    ADD COLUMN model        text NOT NULL DEFAULT '',
    ADD COLUMN host         text NOT NULL DEFAULT '',
    ADD COLUMN label        text NOT NULL DEFAULT '',
    ADD COLUMN prices       text NOT NULL DEFAULT '',
    ADD COLUMN asked_by     text NOT NULL DEFAULT '',
    ADD COLUMN request_key  uuid,
    ADD COLUMN writer       bigint,
    -- From estimated_at on, by the database's clock, the output's estimate grows by output_speed tokens
    -- a second, and by output_room at most, at output_price millionths each.
    ADD COLUMN estimated_at timestamptz,
    ADD COLUMN output_speed float8 NOT NULL DEFAULT 0,
    ADD COLUMN output_room  bigint NOT NULL DEFAULT 0,
    ADD COLUMN output_price float8 NOT NULL DEFAULT 0;
ALTER TABLE lapsed_holds ADD COLUMN plan_id text COLLATE "C", ADD COLUMN group_id text COLLATE "C", ADD COLUMN admitted_at timestamptz;
CREATE INDEX holds_of_v1 ON holds (day) WHERE admitted_at IS NULL;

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

-- The labels that the person has used in the month, which are bounded in number.
ALTER TABLE monthly_use ADD COLUMN labels text[] NOT NULL DEFAULT '{}';
CREATE INDEX monthly_use_by_month ON monthly_use USING brin (month) WITH (autosummarize = on, pages_per_range = 32);

-- One writer may give back what another held, so only the sum over writers means anything.
ALTER TABLE instance_use ADD COLUMN held_micros bigint NOT NULL DEFAULT 0;

-- What is used and held in each plan and group, by writer as in instance_use. It
-- is written with or without a limit, and outlives deleted people and pools.
CREATE TABLE pool_use (
    kind        text COLLATE "C" NOT NULL,
    pool        text COLLATE "C" NOT NULL,
    monthly     boolean NOT NULL,
    -- The day, or the month's first.
    start       date NOT NULL,
    writer      bigint NOT NULL,
    tokens      bigint NOT NULL DEFAULT 0,
    cost_micros bigint NOT NULL DEFAULT 0,
    held_tokens bigint NOT NULL,
    held_micros bigint NOT NULL,
    PRIMARY KEY (kind, pool, monthly, start, writer)
) WITH (fillfactor = 70);

-- Credit is changed only under its person's lock. What is not spent is revoked if
-- there is a revoked_at, else expired from expires_at on, else left.
CREATE TABLE credits (
    account      uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    cost_micros  bigint NOT NULL,
    spent_micros bigint NOT NULL DEFAULT 0 CONSTRAINT credit_not_overdrawn CHECK (spent_micros BETWEEN 0 AND cost_micros),
    added_at     timestamptz NOT NULL,
    expires_at   timestamptz,
    revoked_at   timestamptz,
    -- Credits are kept for good, so texts follow the numbers, where they need no padding.
    id           text COLLATE "C" NOT NULL,
    reason       text NOT NULL,
    -- The holds that were open at the revocation, and so may rely on it.
    in_flight    uuid[],
    PRIMARY KEY (account, id)
-- The credits being spent are the newest, and share pages, so updates move them. Only a vacuum frees the room they leave.
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX credits_by_expiry ON credits (account, coalesce(expires_at, 'infinity'));

-- The part of a day's figures that a credit paid.
CREATE TABLE credit_charges (
    account     uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    day         date NOT NULL,
    credit      text COLLATE "C" NOT NULL,
    cost_micros bigint NOT NULL,
    PRIMARY KEY (account, day, credit)
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.01);

-- A block outlives its person, so it has a keyed hash in place of their subject.
CREATE TABLE blocks (
    key        bytea PRIMARY KEY,
    blocked_at timestamptz NOT NULL
);

-- One row for each question, written by SettleHolds beside the figures, which it adds up to.
-- It has no text of a question or an answer.
CREATE TABLE questions (
    account             uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    -- Rises with the time.
    id                  uuid NOT NULL,
    day                 date NOT NULL,
    -- Each is 1 or 0. No request is left of an estimate for a question that never went out.
    requests            smallint NOT NULL,
    estimated_requests  smallint NOT NULL,
    asked_at            timestamptz NOT NULL,
    input_tokens        bigint NOT NULL,
    output_tokens       bigint NOT NULL,
    cached_tokens       bigint NOT NULL,
    cache_write_tokens  bigint NOT NULL,
    reasoning_tokens    bigint NOT NULL,
    cost_micros         bigint NOT NULL,
    credit_micros       bigint NOT NULL,
    -- A hash of the app's id for it, unless it was rejected.
    request_key         uuid,
    rejected            boolean NOT NULL,
    outcome             text COLLATE "C" NOT NULL,
    assistant           text COLLATE "C" NOT NULL,
    model               text COLLATE "C" NOT NULL,
    host                text COLLATE "C" NOT NULL,
    label               text COLLATE "C" NOT NULL,
    plan_id             text COLLATE "C" NOT NULL,
    group_id            text COLLATE "C" NOT NULL,
    -- Those of input, output, cache reads and cache writes, with spaces between. Empty without prices.
    prices              text NOT NULL,
    provider_request_id text NOT NULL,
    asked_by            text NOT NULL,
    -- Keyed hashes of what the provider counted as input_tokens: the whole question, and
    -- for one of a single turn also its system prompt and tools.
    prefix_key          uuid,
    opening_key         uuid,
    audio_tokens        bigint NOT NULL DEFAULT 0,
    audio_seconds       bigint NOT NULL DEFAULT 0,
    -- Admissions search a person's last questions for a count. Those lie on a page each, so the search
    -- must do with the index, which it can for rows that a vacuum has seen.
    PRIMARY KEY (account, day, id) INCLUDE (prefix_key, opening_key, input_tokens)
) WITH (
    autovacuum_vacuum_insert_scale_factor = 0.01,
    -- The vacuum after retention rewrites a month and its indexes, and questions' commits
    -- wait for the same disk. So it goes at a fifth of the default pace.
    autovacuum_vacuum_cost_delay = 10
);
CREATE INDEX questions_by_day ON questions (day, id);
CREATE INDEX questions_by_request ON questions (account, request_key) WHERE request_key IS NOT NULL;

-- What instance_use does not tell of deleted people's use, summed over all of
-- them. Their requests, tokens and cost are what it has beyond the figures.
CREATE TABLE deleted_use (
    day                date NOT NULL,
    assistant          text COLLATE "C" NOT NULL,
    writer             bigint NOT NULL,
    estimated_requests bigint NOT NULL,
    rejected_requests  bigint NOT NULL,
    input_tokens       bigint NOT NULL,
    output_tokens      bigint NOT NULL,
    cached_tokens      bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens   bigint NOT NULL,
    credit_micros      bigint NOT NULL,
    PRIMARY KEY (day, assistant, writer)
);

-- It takes the table's columns, in their order.
-- +goose StatementBegin
CREATE FUNCTION add_deleted_use(date, text, bigint, bigint, bigint, bigint, bigint, bigint, bigint, bigint, bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO deleted_use AS u VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
    ON CONFLICT (day, assistant, writer) DO UPDATE
    SET estimated_requests = u.estimated_requests + $4, rejected_requests = u.rejected_requests + $5,
        input_tokens = u.input_tokens + $6, output_tokens = u.output_tokens + $7, cached_tokens = u.cached_tokens + $8,
        cache_write_tokens = u.cache_write_tokens + $9, reasoning_tokens = u.reasoning_tokens + $10, credit_micros = u.credit_micros + $11;
    RETURN true;
END
$$;
-- +goose StatementEnd

CREATE TABLE refusals (
    account    uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    day        date NOT NULL,
    reason     text COLLATE "C" NOT NULL,
    scope      text COLLATE "C" NOT NULL,
    limit_name text COLLATE "C" NOT NULL,
    count      bigint NOT NULL,
    first_at   timestamptz NOT NULL,
    last_at    timestamptz NOT NULL,
    PRIMARY KEY (account, day, reason, scope, limit_name)
) WITH (fillfactor = 90);
CREATE INDEX refusals_by_day ON refusals USING brin (day) WITH (autosummarize = on);

CREATE TABLE past_agreements (
    account      uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    number       bigint GENERATED BY DEFAULT AS IDENTITY,
    host         text COLLATE "C" NOT NULL,
    agreed_at    timestamptz NOT NULL,
    withdrawn_at timestamptz NOT NULL,
    revoked      boolean NOT NULL,
    PRIMARY KEY (account, number)
);

-- An alert stays after its delivery, so that it is not raised again.
CREATE TABLE alerts (
    -- Says what it is of: whose limit, in which period, and how far.
    key          text COLLATE "C" PRIMARY KEY,
    id           uuid NOT NULL DEFAULT gen_random_uuid(),
    -- NULL for a pool's.
    account      uuid REFERENCES people ON DELETE CASCADE,
    body         text NOT NULL,
    raised_at    timestamptz NOT NULL,
    attempts     integer NOT NULL DEFAULT 0,
    -- These two are by the database's clock. None is due once it is delivered or given up.
    due_at       timestamptz DEFAULT now(),
    delivered_at timestamptz,
    -- How the last attempt ended, such as "HTTP 500".
    result       text NOT NULL DEFAULT ''
);
CREATE INDEX alerts_by_account ON alerts (account) WHERE account IS NOT NULL;
CREATE INDEX alerts_due ON alerts (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX alerts_by_time ON alerts (raised_at, id);

-- Signed reasoning, for clients that keep only a tool call's id.
-- The key is in the ids of the turn's tool calls, which only the client has. The id is a hash of it.
CREATE TABLE sealed_reasoning (
    account    uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    id         uuid NOT NULL,
    expires_at timestamptz NOT NULL,
    sealed     bytea NOT NULL,
    PRIMARY KEY (account, id)
);
-- Ciphertext does not compress.
ALTER TABLE sealed_reasoning ALTER COLUMN sealed SET STORAGE EXTERNAL;
CREATE INDEX sealed_reasoning_by_expiry ON sealed_reasoning (expires_at);

ALTER TABLE conversations
    ADD COLUMN drop_old_turns boolean NOT NULL DEFAULT false,
    -- Counts the stops that found no turn, for one that still waits for its budget.
    ADD COLUMN idle_stops     bigint NOT NULL DEFAULT 0;

ALTER TABLE turns RENAME TO conversation_turns;
ALTER TABLE conversation_turns
    -- The event with which the result was last saved, or an earlier one.
    ADD COLUMN saved_event       bigint NOT NULL DEFAULT 0,
    ADD COLUMN label             text NOT NULL DEFAULT '',
    -- NULL is not set.
    ADD COLUMN max_output_tokens bigint,
    ADD COLUMN min_output_tokens bigint NOT NULL DEFAULT 0,
    ADD COLUMN wait_ms           bigint,
    -- An AskRequest with only the fields that say what form the answer is to have.
    ADD COLUMN controls          bytea;

-- A result is stored in parts, so that a step writes only what it adds.
-- A turn's `result`, followed by its parts in order, is one encoded Finished. Part 0
-- of a message has its length, and is the only one that is ever written again.
CREATE TABLE result_parts (
    conversation uuid NOT NULL,
    first_event  bigint NOT NULL,
    message      integer NOT NULL,
    part         integer NOT NULL,
    data         bytea NOT NULL,
    PRIMARY KEY (conversation, first_event, message, part),
    FOREIGN KEY (conversation, first_event) REFERENCES conversation_turns ON DELETE CASCADE
);

-- The SQL functions below are each one plain SELECT, so that the planner inlines them.

-- +goose StatementBegin
CREATE FUNCTION block_key(secret bytea, subject text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(secret || convert_to(subject, 'UTF8'))
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION block_of(subject text) RETURNS SETOF blocks LANGUAGE sql STABLE AS $$
    SELECT * FROM blocks WHERE key = block_key((SELECT pseudonym_key FROM instance WHERE single), subject)
$$;
-- +goose StatementEnd

-- A person's plan is the first that exists of the assigned one, the claimed ones and the default.
-- +goose StatementBegin
CREATE FUNCTION plan_of(p people, at timestamptz) RETURNS SETOF plans LANGUAGE sql STABLE AS $$
    SELECT plans.* FROM plans, (
        SELECT CASE WHEN p.assigned_until <= at THEN NULL ELSE p.assigned_plan END
               || p.claimed_plans || (SELECT default_plan FROM instance WHERE single) AS ids
    ) wanted
    WHERE id = ANY(ids) ORDER BY array_position(ids, id) LIMIT 1
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION group_of(p people) RETURNS SETOF groups LANGUAGE sql STABLE AS $$
    SELECT * FROM groups WHERE id = ANY(p.assigned_group || p.claimed_groups)
    ORDER BY array_position(p.assigned_group || p.claimed_groups, id) LIMIT 1
$$;
-- +goose StatementEnd

-- These two give the id of plan_of and of group_of, or NULL. Over many people they are far
-- quicker, since for most they look nothing up.
-- +goose StatementBegin
CREATE FUNCTION plan_id_of(p people, at timestamptz) RETURNS TABLE (id text) LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        CASE WHEN p.assigned_until <= at THEN NULL ELSE p.assigned_plan END,
        CASE WHEN p.claimed_plans[1] IN (SELECT id FROM plans) THEN p.claimed_plans[1]
             WHEN cardinality(p.claimed_plans) > 1 THEN (SELECT id FROM plan_of(p, at)) END,
        (SELECT default_plan FROM instance WHERE single))
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION group_id_of(p people) RETURNS TABLE (id text) LANGUAGE sql STABLE AS $$
    SELECT coalesce(p.assigned_group, CASE WHEN p.claimed_groups <> '{}' THEN (SELECT id FROM group_of(p)) END)
$$;
-- +goose StatementEnd

-- The credits that are neither revoked nor expired.
-- +goose StatementBegin
CREATE FUNCTION live_credits(who uuid, at timestamptz) RETURNS SETOF credits LANGUAGE sql STABLE AS $$
    SELECT * FROM credits WHERE account = who AND coalesce(expires_at, 'infinity') > at AND revoked_at IS NULL
$$;
-- +goose StatementEnd

-- The keys of pool_use under which a hold counts.
-- +goose StatementBegin
CREATE FUNCTION pools_of(plan_id text, group_id text, day date)
RETURNS TABLE (kind text, pool text, monthly boolean, start date) LANGUAGE sql STABLE AS $$
    SELECT * FROM (VALUES ('plan', plan_id, false, day), ('plan', plan_id, true, date_trunc('month', day::timestamp)::date),
                          ('group', group_id, false, day), ('group', group_id, true, date_trunc('month', day::timestamp)::date)) v
    WHERE column2 IS NOT NULL
$$;
-- +goose StatementEnd

-- The moment of a day that is nearest to now. A hold of v1 has only its day.
-- +goose StatementBegin
CREATE FUNCTION moment_in(day date) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT least(greatest(now(), day::timestamp AT TIME ZONE 'UTC'), (day + time '23:59:59') AT TIME ZONE 'UTC')
$$;
-- +goose StatementEnd

-- Charges credit with the part of a hold's cost that its person's limits no longer
-- cover, and returns that part. It must run before the cost is in the figures.
--
-- A credit pays for the holds that were admitted while it lasted, since those may
-- rely on it. A negative cost corrects an estimate, and gives credit back first.
-- +goose StatementBegin
CREATE FUNCTION charge_credit(hold uuid, who uuid, on_day date, plan text, admitted_at timestamptz, cost bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    first_day date := date_trunc('month', on_day::timestamp);
    -- What the limits still cover. It is NULL without any, and negative past one.
    room bigint;
    due bigint;
    part bigint;
    paid bigint := 0;
    c record;
BEGIN
    SELECT least(
        coalesce(p.daily_cost_micros, pl.daily_cost_micros) + charged.by_day
            - (SELECT coalesce(sum(f.cost_micros), 0) FROM figures f WHERE f.account = who AND f.day = on_day),
        coalesce(p.monthly_cost_micros, pl.monthly_cost_micros) + charged.by_month
            - (SELECT coalesce(sum(m.cost_micros), 0) FROM monthly_use m WHERE m.account = who AND m.month = first_day))
    INTO room
    FROM people p LEFT JOIN plans pl ON pl.id = plan, (
        SELECT coalesce(sum(cost_micros) FILTER (WHERE day = on_day), 0) AS by_day, coalesce(sum(cost_micros), 0) AS by_month
        FROM credit_charges WHERE account = who AND day >= first_day AND day < (first_day + interval '1 month')::date
    ) charged
    WHERE p.account = who;

    IF cost > 0 THEN
        due := CASE WHEN room IS NULL THEN 0 ELSE greatest(cost - greatest(room, 0), 0) END;
    ELSE
        due := CASE WHEN room IS NULL THEN cost ELSE least(cost - least(room, 0), 0) END;
    END IF;
    IF due = 0 THEN
        RETURN 0;
    END IF;

    FOR c IN
        SELECT id, most FROM (
            SELECT k.id, k.cost_micros - k.spent_micros AS most,
                   row_number() OVER (ORDER BY k.revoked_at IS NOT NULL, k.expires_at, k.added_at, k.id) AS place
            FROM credits k
            WHERE due > 0 AND k.account = who AND coalesce(k.expires_at, 'infinity') > admitted_at
              AND (k.revoked_at IS NULL OR hold = ANY(k.in_flight))
            UNION ALL
            SELECT k.id, ch.cost_micros, -row_number() OVER (ORDER BY k.revoked_at IS NULL, k.expires_at, k.added_at, k.id)
            FROM credit_charges ch JOIN credits k ON k.account = who AND k.id = ch.credit
            WHERE due < 0 AND ch.account = who AND ch.day = on_day
        ) payers WHERE most > 0 ORDER BY place
    LOOP
        part := greatest(least(due - paid, c.most), -c.most);
        UPDATE credits SET spent_micros = spent_micros + part WHERE account = who AND id = c.id;
        INSERT INTO credit_charges AS ch VALUES (who, on_day, c.id, part)
        ON CONFLICT (account, day, credit) DO UPDATE SET cost_micros = ch.cost_micros + part;
        paid := paid + part;
        EXIT WHEN paid = due;
    END LOOP;
    RETURN paid;
END
$$;
-- +goose StatementEnd

-- All below acts only for replicas of v1, and can go once no such replica is supported.

-- v1 reads and writes results whole, through this view and its trigger.
CREATE VIEW turns AS
SELECT t.conversation, t.first_event, t.id, t.request_id, t.assistant, t.effort, t.message,
       t.result || (SELECT coalesce(string_agg(p.data, ''::bytea ORDER BY p.message, p.part), '') FROM result_parts p
                    WHERE p.conversation = t.conversation AND p.first_event = t.first_event) AS result,
       t.failure
FROM conversation_turns t;

-- +goose StatementBegin
CREATE FUNCTION save_whole_result() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM result_parts WHERE conversation = OLD.conversation AND first_event = OLD.first_event;
    UPDATE conversation_turns SET result = NEW.result, failure = NEW.failure
    WHERE conversation = OLD.conversation AND first_event = OLD.first_event;
    RETURN NEW;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER save_whole_result INSTEAD OF UPDATE ON turns FOR EACH ROW EXECUTE FUNCTION save_whole_result();

-- v1 knows no plan, group, credit or block, so it may admit nothing for a person
-- who has one. It takes the dropped row for a hold that did not fit.
-- +goose StatementBegin
CREATE FUNCTION fence_v1() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM people p WHERE p.account = NEW.account
          AND (EXISTS (SELECT FROM plan_of(p, now())) OR EXISTS (SELECT FROM group_of(p)) OR EXISTS (SELECT FROM block_of(p.subject))
               OR EXISTS (SELECT FROM live_credits(p.account, now()) c WHERE c.spent_micros < c.cost_micros))
    ) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER fence_v1 BEFORE INSERT ON holds FOR EACH ROW WHEN (NEW.admitted_at IS NULL AND NEW.tokens > 0) EXECUTE FUNCTION fence_v1();

-- v1 is about to count the hold of a later replica that fell silent. This does what it leaves out.
-- +goose StatementBegin
CREATE FUNCTION lapse_for_v1() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    h holds;
    -- No other transaction has this writer now, so these rows are no one else's to wait for.
    own bigint := -pg_backend_pid();
BEGIN
    SELECT * INTO h FROM holds WHERE id = NEW.id AND admitted_at IS NOT NULL;
    IF NOT FOUND THEN
        RETURN NEW;
    END IF;
    NEW.plan_id := h.plan_id;
    NEW.group_id := h.group_id;
    NEW.admitted_at := h.admitted_at;
    PERFORM charge_credit(h.id, h.account, h.day, h.plan_id, h.admitted_at, h.estimated_cost_micros);
    INSERT INTO instance_use AS u VALUES (h.day, h.assistant, own, 0, 0, 0, -h.cost_micros)
    ON CONFLICT (day, assistant, writer) DO UPDATE SET held_micros = u.held_micros + excluded.held_micros;
    INSERT INTO pool_use AS u
    SELECT k.*, own, h.estimated_input_tokens + h.estimated_output_tokens, h.estimated_cost_micros, -h.tokens, -h.cost_micros
    FROM pools_of(h.plan_id, h.group_id, h.day) k
    ON CONFLICT (kind, pool, monthly, start, writer) DO UPDATE
    SET tokens = u.tokens + excluded.tokens, cost_micros = u.cost_micros + excluded.cost_micros,
        held_tokens = u.held_tokens + excluded.held_tokens, held_micros = u.held_micros + excluded.held_micros;
    RETURN NEW;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER lapse_for_v1 BEFORE INSERT ON lapsed_holds FOR EACH ROW WHEN (NEW.admitted_at IS NULL) EXECUTE FUNCTION lapse_for_v1();

-- v1 deletes a hold and adds to its person's figures in one statement, which has
-- no person twice. The first trigger notes the hold until the transaction ends, one
-- to a line, and the second logs what was added for it.
-- +goose StatementBegin
CREATE FUNCTION note_hold_for_v1() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('stipend.v1_holds', concat(E'\n', OLD.account, to_jsonb(OLD), current_setting('stipend.v1_holds', true)), true);
    RETURN NULL;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER note_hold_for_v1 AFTER DELETE ON holds FOR EACH ROW
WHEN (current_setting('stipend.after_v1', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION note_hold_for_v1();

-- +goose StatementBegin
CREATE FUNCTION log_for_v1() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    noted text := split_part(split_part(current_setting('stipend.v1_holds', true), E'\n' || NEW.account, 2), E'\n', 1);
    h holds := jsonb_populate_record(NULL::holds, nullif(noted, '')::jsonb);
    added_input bigint := NEW.input_tokens - coalesce(OLD.input_tokens, 0);
    added_output bigint := NEW.output_tokens - coalesce(OLD.output_tokens, 0);
    added_cost bigint := NEW.cost_micros - coalesce(OLD.cost_micros, 0);
    credit_paid bigint := 0;
BEGIN
    IF h.id IS NULL THEN
        RETURN NULL;
    END IF;
    IF h.admitted_at IS NOT NULL THEN -- lapse_for_v1 may have charged credit for it
        credit_paid := (SELECT coalesce(sum(c.cost_micros), 0) FROM credit_charges c WHERE c.account = h.account AND c.day = h.day)
                     - (SELECT coalesce(sum(q.credit_micros), 0) FROM questions q WHERE q.account = h.account AND q.day = h.day);
    END IF;
    INSERT INTO questions AS q (account, day, id, asked_at, assistant, model, host, label, plan_id, group_id, prices, asked_by, request_key,
                                outcome, rejected, provider_request_id, requests, estimated_requests, input_tokens, output_tokens,
                                cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros)
    VALUES (h.account, h.day, h.id, coalesce(h.admitted_at, moment_in(h.day)), h.assistant, h.model, h.host, h.label,
            coalesce(h.plan_id, ''), coalesce(h.group_id, ''), h.prices, h.asked_by, h.request_key,
            CASE WHEN h.admitted_at IS NULL THEN 'UNKNOWN' ELSE 'INTERRUPTED' END, (added_input, added_output, added_cost) = (0, 0, 0), '',
            NEW.requests - coalesce(OLD.requests, 0), NEW.estimated_requests - coalesce(OLD.estimated_requests, 0), added_input, added_output,
            NEW.cached_tokens - coalesce(OLD.cached_tokens, 0), NEW.cache_write_tokens - coalesce(OLD.cache_write_tokens, 0),
            NEW.reasoning_tokens - coalesce(OLD.reasoning_tokens, 0), added_cost, credit_paid)
    ON CONFLICT (account, day, id) DO UPDATE
    SET outcome = excluded.outcome, rejected = (q.input_tokens + added_input, q.output_tokens + added_output, q.cost_micros + added_cost) = (0, 0, 0),
        requests = q.requests + excluded.requests, estimated_requests = q.estimated_requests + excluded.estimated_requests,
        input_tokens = q.input_tokens + added_input, output_tokens = q.output_tokens + added_output, cost_micros = q.cost_micros + added_cost,
        cached_tokens = excluded.cached_tokens, cache_write_tokens = excluded.cache_write_tokens, reasoning_tokens = excluded.reasoning_tokens;
    RETURN NULL;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER log_for_v1 AFTER INSERT OR UPDATE ON figures FOR EACH ROW
WHEN (current_setting('stipend.after_v1', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION log_for_v1();

-- Of v1's statements, only that of a withdrawal names a host. This keeps nothing of someone who is being deleted.
-- +goose StatementBegin
CREATE FUNCTION end_agreement_for_v1() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO past_agreements (account, host, agreed_at, withdrawn_at, revoked)
    SELECT p.account, OLD.host, OLD.agreed_at, now(), current_query() NOT LIKE '%host%' FROM people p WHERE p.account = OLD.account;
    RETURN NULL;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER end_agreement_for_v1 AFTER DELETE ON agreements FOR EACH ROW
WHEN (current_setting('stipend.after_v1', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION end_agreement_for_v1();
