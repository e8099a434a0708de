-- These run in one transaction, in this order.
--
-- Their plans are made once, perhaps while the tables are empty, and must stay
-- right as they fill. So there is no join for the planner to turn around: each
-- row is looked up by key in a subquery, which OFFSET 0 keeps as it is written.

-- name: LockCap :exec
-- Under a cap, admissions that cost money run one batch at a time over all replicas.
SELECT FROM instance WHERE single FOR NO KEY UPDATE;

-- name: BeginBatch :exec
-- Comes before any statement below, also outside a batch: PostgreSQL could else spend seconds on
-- compiling one, under the cap's lock. The settings end with the transaction, so they are safe behind a pooler.
SELECT set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true),
       set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true),
       -- The locks span a round trip, and a frozen replica must not keep them.
       set_config('idle_in_transaction_session_timeout', '1s', true),
       -- For any row that a session outside Stipend has locked.
       set_config('lock_timeout', '250ms', true),
       -- As in SkipV1Triggers.
       set_config('stipend.after_v1', 'on', true);

-- name: TryLockPeople :many
-- Locks those of the people who are free, and waits for no one. It has a row for
-- each person who exists.
SELECT p.subject, EXISTS (SELECT FROM people l WHERE l.subject = p.subject FOR NO KEY UPDATE SKIP LOCKED)::boolean AS locked
FROM people p WHERE p.subject = ANY(@subjects::text[]);

-- name: SettleHolds :many
-- Turns holds into figures and rows of the log, and returns each with its person's use
-- before this statement. A hold that is gone counts nothing, so a repeat is harmless. One
-- whose person another transaction has locked stays. No person may be in it twice.
WITH gone AS (
    DELETE FROM holds h WHERE h.id = ANY(@ids::uuid[])
      AND (h.account IS NULL OR EXISTS (SELECT FROM people p WHERE p.account = h.account FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING h.id, h.account, h.day, h.assistant, h.plan_id, h.group_id, h.admitted_at, h.tokens AS held_tokens, h.cost_micros AS held_micros,
              h.model, h.host, h.label, h.prices, h.request_key, h.asked_by, array_position(@ids::uuid[], h.id) AS n
), settled AS MATERIALIZED (
    SELECT id, account, day, assistant, plan_id, group_id, admitted_at, held_tokens, held_micros, model, host, request_key, asked_by,
           CASE WHEN label <> '' AND (SELECT cardinality(m.labels) >= @most_labels::integer AND label <> ALL(m.labels) FROM monthly_use m
                                      WHERE m.account = gone.account AND m.month = date_trunc('month', day::timestamp)::date)
                THEN '(other)' ELSE label END AS label,
           coalesce(nullif((@prices::text[])[n], ''), prices) AS prices, (@outcomes::text[])[n] AS outcome,
           nullif((@prefix_keys::uuid[])[n], '00000000-0000-0000-0000-000000000000') AS prefix_key,
           nullif((@opening_keys::uuid[])[n], '00000000-0000-0000-0000-000000000000') AS opening_key,
           (@audio_tokens::bigint[])[n] AS audio_tokens, (@audio_seconds::bigint[])[n] AS audio_seconds,
           (@rejected::boolean[])[n] AS rejected, (@provider_request_ids::text[])[n] AS provider_request_id,
           CASE WHEN admitted_at IS NOT NULL AND EXISTS (SELECT FROM credits c WHERE c.account = gone.account OFFSET 0)
                THEN charge_credit(id, account, day, plan_id, admitted_at, (@cost_micros::bigint[])[n]) ELSE 0 END AS credit_micros,
           (@requests::bigint[])[n] AS requests, (@estimated_requests::bigint[])[n] AS estimated_requests,
           (@input_tokens::bigint[])[n] AS input_tokens, (@output_tokens::bigint[])[n] AS output_tokens,
           (@cached_tokens::bigint[])[n] AS cached_tokens, (@cache_write_tokens::bigint[])[n] AS cache_write_tokens,
           (@reasoning_tokens::bigint[])[n] AS reasoning_tokens, (@cost_micros::bigint[])[n] AS cost_micros
    FROM gone
), counted AS NOT MATERIALIZED (
    SELECT * FROM settled WHERE (requests, estimated_requests, input_tokens, output_tokens, cost_micros) <> (0, 0, 0, 0, 0)
), logged AS (
    -- The row is there already where a true count replaces a lapsed hold's estimate.
    INSERT INTO questions AS q (account, day, id, asked_at, assistant, model, host, label, plan_id, group_id, prices, asked_by, request_key,
                                outcome, rejected, provider_request_id, requests, estimated_requests, input_tokens, output_tokens,
                                cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, prefix_key, opening_key,
                                audio_tokens, audio_seconds)
    SELECT account, day, id, coalesce(admitted_at, moment_in(day)), assistant, model, host, label, coalesce(plan_id, ''), coalesce(group_id, ''),
           prices, asked_by, CASE WHEN NOT rejected THEN request_key END,
           outcome, rejected, provider_request_id, requests, estimated_requests, input_tokens, output_tokens,
           cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, prefix_key, opening_key, audio_tokens, audio_seconds
    FROM counted WHERE account IS NOT NULL
    ON CONFLICT (account, day, id) DO UPDATE
    SET outcome = excluded.outcome, rejected = excluded.rejected, provider_request_id = excluded.provider_request_id,
        prefix_key = excluded.prefix_key, opening_key = excluded.opening_key, audio_tokens = excluded.audio_tokens, audio_seconds = excluded.audio_seconds,
        prices = excluded.prices, request_key = CASE WHEN NOT excluded.rejected THEN q.request_key END,
        requests = q.requests + excluded.requests, estimated_requests = q.estimated_requests + excluded.estimated_requests,
        input_tokens = q.input_tokens + excluded.input_tokens, output_tokens = q.output_tokens + excluded.output_tokens,
        cached_tokens = excluded.cached_tokens, cache_write_tokens = excluded.cache_write_tokens, reasoning_tokens = excluded.reasoning_tokens,
        cost_micros = q.cost_micros + excluded.cost_micros, credit_micros = q.credit_micros + excluded.credit_micros
), by_day AS (
    INSERT INTO figures AS f (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens,
                              cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros)
    SELECT account, day, assistant, requests, estimated_requests, input_tokens, output_tokens,
           cached_tokens, cache_write_tokens, reasoning_tokens, cost_micros
    FROM counted WHERE account IS NOT NULL
    ON CONFLICT (account, day, assistant) DO UPDATE
    SET requests = f.requests + excluded.requests,
        estimated_requests = f.estimated_requests + excluded.estimated_requests,
        input_tokens = f.input_tokens + excluded.input_tokens,
        output_tokens = f.output_tokens + excluded.output_tokens,
        cached_tokens = f.cached_tokens + excluded.cached_tokens,
        cache_write_tokens = f.cache_write_tokens + excluded.cache_write_tokens,
        reasoning_tokens = f.reasoning_tokens + excluded.reasoning_tokens,
        cost_micros = f.cost_micros + excluded.cost_micros
), by_month AS (
    INSERT INTO monthly_use AS m (account, month, tokens, cost_micros, labels)
    SELECT account, date_trunc('month', day::timestamp)::date, input_tokens + output_tokens, cost_micros, array_remove(ARRAY[label], '')
    FROM settled WHERE account IS NOT NULL
    ON CONFLICT (account, month) DO UPDATE
    SET tokens = m.tokens + excluded.tokens, cost_micros = m.cost_micros + excluded.cost_micros,
        labels = CASE WHEN m.labels @> excluded.labels THEN m.labels ELSE m.labels || excluded.labels END
), by_all AS (
    INSERT INTO instance_use AS u (day, assistant, writer, requests, tokens, cost_micros, held_micros)
    SELECT day, assistant, @writer::bigint, sum(requests), sum(input_tokens + output_tokens), sum(cost_micros),
           coalesce(-sum(held_micros) FILTER (WHERE admitted_at IS NOT NULL), 0)
    FROM settled GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (day, assistant, writer) DO UPDATE
    SET requests = u.requests + excluded.requests, tokens = u.tokens + excluded.tokens, cost_micros = u.cost_micros + excluded.cost_micros,
        held_micros = u.held_micros + excluded.held_micros
), by_pool AS (
    INSERT INTO pool_use AS u (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros)
    SELECT k.kind, k.pool, k.monthly, k.start, @writer::bigint, sum(input_tokens + output_tokens), sum(cost_micros), -sum(held_tokens), -sum(held_micros)
    FROM settled, pools_of(plan_id, group_id, day) k GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
    ON CONFLICT (kind, pool, monthly, start, writer) DO UPDATE
    SET tokens = u.tokens + excluded.tokens, cost_micros = u.cost_micros + excluded.cost_micros,
        held_tokens = u.held_tokens + excluded.held_tokens, held_micros = u.held_micros + excluded.held_micros
)
SELECT s.id, s.account, s.credit_micros::bigint AS credit_micros,
       (CASE WHEN s.account IS NULL
             THEN add_deleted_use(s.day, s.assistant, @writer::bigint, s.estimated_requests, s.requests * s.rejected::integer, s.input_tokens,
                                  s.output_tokens, s.cached_tokens, s.cache_write_tokens, s.reasoning_tokens, 0)
             ELSE false END)::boolean AS of_deleted,
       today.cost_micros AS day_cost, today.tokens AS day_tokens,
       coalesce(m.cost_micros, 0)::bigint AS month_cost, coalesce(m.tokens, 0)::bigint AS month_tokens, paid.day_credit, paid.month_credit
FROM settled s
LEFT JOIN LATERAL (SELECT * FROM monthly_use u WHERE u.account = s.account AND u.month = @month::date OFFSET 0) m ON true
CROSS JOIN LATERAL (
    SELECT coalesce(sum(f.cost_micros), 0)::bigint AS cost_micros, coalesce(sum(f.input_tokens + f.output_tokens), 0)::bigint AS tokens
    FROM figures f WHERE f.account = s.account AND f.day = @today::date
) today
CROSS JOIN LATERAL (
    SELECT coalesce(sum(c.cost_micros) FILTER (WHERE c.day = @today::date), 0)::bigint AS day_credit,
           coalesce(sum(c.cost_micros), 0)::bigint AS month_credit
    FROM credit_charges c WHERE c.account = s.account AND c.day >= @month::date
) paid;

-- name: ReadBalances :many
-- Returns all that decides the people's admissions. It must follow their locks as
-- a statement of its own, or it would read what stood before them.
SELECT p.subject, p.account, p.welcomed, p.claimed_plans, p.claimed_groups, p.claimed_at, p.claimed_until,
       EXISTS (SELECT FROM block_of(p.subject) OFFSET 0)::boolean AS blocked,
       p.daily_cost_micros, p.monthly_cost_micros, p.daily_tokens, p.monthly_tokens,
       coalesce(pl.id, '')::text AS plan_id, coalesce(pl.max_output_tokens, 0)::bigint AS max_output_tokens,
       pl.modes, coalesce(pl.modes_only, false)::boolean AS modes_only,
       pl.daily_cost_micros AS plan_daily_cost_micros, pl.monthly_cost_micros AS plan_monthly_cost_micros,
       pl.daily_tokens AS plan_daily_tokens, pl.monthly_tokens AS plan_monthly_tokens,
       pl.shared_daily_cost_micros, pl.shared_monthly_cost_micros, pl.shared_daily_tokens, pl.shared_monthly_tokens,
       coalesce(gr.id, '')::text AS group_id,
       gr.daily_cost_micros AS group_daily_cost_micros, gr.monthly_cost_micros AS group_monthly_cost_micros,
       gr.daily_tokens AS group_daily_tokens, gr.monthly_tokens AS group_monthly_tokens,
       (SELECT least(coalesce(sum(c.cost_micros - c.spent_micros), 0), 1e18) FROM live_credits(p.account, @now::timestamptz) c)::bigint AS credit,
       (CASE WHEN @alerting::boolean THEN (SELECT count(*) FROM credits c WHERE c.account = p.account) ELSE 0 END)::bigint AS credits_ever,
       paid.day_credit, paid.month_credit,
       (ARRAY(SELECT g.assistant FROM grants g WHERE g.account = p.account) || pl.assistants)::text[] AS granted,
       ARRAY(SELECT a.host FROM agreements a WHERE a.account = p.account)::text[] AS agreed,
       today.day_cost, today.day_tokens,
       coalesce(m.cost_micros, 0)::bigint AS month_cost, coalesce(m.tokens, 0)::bigint AS month_tokens,
       held.questions, held.held_cost, held.held_tokens, held.held_day_cost, held.held_day_tokens, held.held_month_cost, held.held_month_tokens,
       i.currency, i.paused, i.paused_assistants, i.daily_cap_micros, i.monthly_cap_micros
FROM people p
LEFT JOIN LATERAL plan_of(p, @now::timestamptz) pl ON true
LEFT JOIN LATERAL group_of(p) gr ON true
LEFT JOIN LATERAL (SELECT * FROM monthly_use u WHERE u.account = p.account AND u.month = @month::date OFFSET 0) m ON true,
LATERAL (
    SELECT coalesce(sum(c.cost_micros) FILTER (WHERE c.day = @today::date), 0)::bigint AS day_credit,
           coalesce(sum(c.cost_micros), 0)::bigint AS month_credit
    FROM credit_charges c WHERE c.account = p.account AND c.day >= @month::date
) paid,
LATERAL (
    SELECT coalesce(sum(f.cost_micros), 0)::bigint AS day_cost, coalesce(sum(f.input_tokens + f.output_tokens), 0)::bigint AS day_tokens
    FROM figures f WHERE f.account = p.account AND f.day = @today::date
) today,
LATERAL (
    SELECT count(*) AS questions, coalesce(sum(h.cost_micros), 0)::bigint AS held_cost, coalesce(sum(h.tokens), 0)::bigint AS held_tokens,
           coalesce(sum(h.cost_micros) FILTER (WHERE h.day = @today::date), 0)::bigint AS held_day_cost,
           coalesce(sum(h.tokens) FILTER (WHERE h.day = @today::date), 0)::bigint AS held_day_tokens,
           coalesce(sum(h.cost_micros) FILTER (WHERE h.day >= @month::date), 0)::bigint AS held_month_cost,
           coalesce(sum(h.tokens) FILTER (WHERE h.day >= @month::date), 0)::bigint AS held_month_tokens
    FROM holds h WHERE h.account = p.account
) held,
(SELECT * FROM instance WHERE single OFFSET 0) i
WHERE p.subject = ANY(@subjects::text[]);

-- name: FindRequests :many
-- Returns the questions that have these keys, and are in flight or cost something.
SELECT wanted.key::uuid AS key, found.id, found.in_flight::boolean AS in_flight
FROM (SELECT unnest(@subjects::text[]) AS subject, unnest(@keys::uuid[]) AS key) wanted,
LATERAL (SELECT p.account FROM people p WHERE p.subject = wanted.subject OFFSET 0) person,
LATERAL (
    SELECT h.id, true AS in_flight FROM holds h WHERE h.account = person.account AND h.request_key = wanted.key
    UNION ALL
    SELECT q.id, false FROM questions q WHERE q.account = person.account AND q.request_key = wanted.key
    LIMIT 1
) found;

-- name: ReadInstanceUse :one
-- Returns what a cap is measured against. Only the holds of v1 replicas are in no running sum.
SELECT coalesce(sum(u.used) FILTER (WHERE u.day = @today::date), 0)::bigint AS day_cost, coalesce(sum(u.used), 0)::bigint AS month_cost,
       coalesce(sum(u.held) FILTER (WHERE u.day = @today::date), 0)::bigint AS held_day_cost, coalesce(sum(u.held), 0)::bigint AS held_month_cost
FROM (
    SELECT i.day, i.cost_micros AS used, i.held_micros AS held FROM instance_use i WHERE i.day >= @month::date
    UNION ALL
    SELECT h.day, 0, h.cost_micros FROM holds h WHERE h.day >= @month::date AND h.admitted_at IS NULL
) u;

-- name: LockPlans :exec
SELECT FROM plans WHERE id = ANY(@ids::text[]) ORDER BY id FOR NO KEY UPDATE;

-- name: LockGroups :exec
SELECT FROM groups WHERE id = ANY(@ids::text[]) ORDER BY id FOR NO KEY UPDATE;

-- name: ReadPoolUse :many
-- Returns what is used and held in plans or groups, this day and this month.
SELECT wanted.pool::text AS pool, d.cost AS day_cost, d.tokens AS day_tokens, d.held_cost AS held_day_cost, d.held_tokens AS held_day_tokens,
       m.cost AS month_cost, m.tokens AS month_tokens, m.held_cost AS held_month_cost, m.held_tokens AS held_month_tokens
FROM unnest(@pools::text[]) wanted (pool), LATERAL (
    SELECT coalesce(sum(u.cost_micros), 0)::bigint AS cost, coalesce(sum(u.tokens), 0)::bigint AS tokens,
           coalesce(sum(u.held_micros), 0)::bigint AS held_cost, coalesce(sum(u.held_tokens), 0)::bigint AS held_tokens
    FROM pool_use u WHERE u.kind = @kind::text AND u.pool = wanted.pool AND NOT u.monthly AND u.start = @today::date
) d, LATERAL (
    SELECT coalesce(sum(u.cost_micros), 0)::bigint AS cost, coalesce(sum(u.tokens), 0)::bigint AS tokens,
           coalesce(sum(u.held_micros), 0)::bigint AS held_cost, coalesce(sum(u.held_tokens), 0)::bigint AS held_tokens
    FROM pool_use u WHERE u.kind = @kind::text AND u.pool = wanted.pool AND u.monthly AND u.start = @month::date
) m;

-- name: InsertHolds :exec
WITH stored AS (
    INSERT INTO holds (id, account, day, assistant, tokens, cost_micros,
                       estimated_input_tokens, estimated_output_tokens, estimated_cost_micros, lease_until, plan_id, group_id, admitted_at,
                       model, host, label, prices, asked_by, request_key, writer, estimated_at, output_speed, output_room, output_price)
    SELECT unnest(@ids::uuid[]), unnest(@accounts::uuid[]), @today::date, unnest(@assistants::text[]),
           unnest(@tokens::bigint[]), unnest(@cost_micros::bigint[]),
           unnest(@estimated_input_tokens::bigint[]), unnest(@estimated_output_tokens::bigint[]), unnest(@estimated_cost_micros::bigint[]),
           clock_timestamp() + make_interval(secs => @lease_seconds::float8),
           nullif(unnest(@plans::text[]), ''), nullif(unnest(@groups::text[]), ''), @now::timestamptz,
           unnest(@models::text[]), unnest(@hosts::text[]), unnest(@labels::text[]), unnest(@prices::text[]), unnest(@asked_by::text[]),
           nullif(unnest(@request_keys::uuid[]), '00000000-0000-0000-0000-000000000000'),
           @writer::bigint, clock_timestamp(), unnest(@output_speeds::float8[]), unnest(@output_rooms::bigint[]), unnest(@output_prices::float8[])
    RETURNING day, assistant, tokens, cost_micros, plan_id, group_id
), by_pool AS (
    INSERT INTO pool_use AS u (kind, pool, monthly, start, writer, held_tokens, held_micros)
    SELECT k.kind, k.pool, k.monthly, k.start, @writer::bigint, sum(tokens), sum(cost_micros)
    FROM stored, pools_of(plan_id, group_id, day) k GROUP BY 1, 2, 3, 4
    ON CONFLICT (kind, pool, monthly, start, writer) DO UPDATE
    SET held_tokens = u.held_tokens + excluded.held_tokens, held_micros = u.held_micros + excluded.held_micros
)
INSERT INTO instance_use AS u (day, assistant, writer, requests, tokens, cost_micros, held_micros)
SELECT day, assistant, @writer::bigint, 0, 0, 0, sum(cost_micros) FROM stored WHERE cost_micros > 0 GROUP BY 1, 2
ON CONFLICT (day, assistant, writer) DO UPDATE SET held_micros = u.held_micros + excluded.held_micros;
