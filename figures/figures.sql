-- name: UseOf :many
SELECT m.account, today.day_cost, today.day_tokens, m.cost_micros AS month_cost, m.tokens AS month_tokens, paid.day_credit, paid.month_credit
FROM monthly_use m, LATERAL (
    SELECT coalesce(sum(c.cost_micros) FILTER (WHERE c.day = @today::date), 0)::bigint AS day_credit,
           coalesce(sum(c.cost_micros), 0)::bigint AS month_credit
    FROM credit_charges c WHERE c.account = m.account AND c.day >= @month::date
) paid, LATERAL (
    SELECT coalesce(sum(f.cost_micros), 0)::bigint AS day_cost, coalesce(sum(f.input_tokens + f.output_tokens), 0)::bigint AS day_tokens
    FROM figures f WHERE f.account = m.account AND f.day = @today::date
) today
WHERE m.account = ANY(@accounts::uuid[]) AND m.month = @month::date;

-- name: OwnFigures :many
SELECT to_char(day, @period_format::text)::text AS period, assistant,
       sum(requests)::bigint AS requests, sum(estimated_requests)::bigint AS estimated_requests,
       sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
       sum(cached_tokens)::bigint AS cached_tokens, sum(cache_write_tokens)::bigint AS cache_write_tokens,
       sum(reasoning_tokens)::bigint AS reasoning_tokens, sum(cost_micros)::bigint AS cost_micros
FROM figures
WHERE account = @account AND requests > 0
GROUP BY 1, 2
ORDER BY 1 DESC, 2;

-- name: ListFigures :many
-- Walks the people in order and sums each one's rows, so that a page costs the
-- same wherever it lies.
SELECT p.account, p.handle, p.handle_key, f.period, f.assistant, f.requests, f.estimated_requests,
       f.input_tokens, f.output_tokens, f.cached_tokens, f.cache_write_tokens, f.reasoning_tokens, f.cost_micros
FROM people p, LATERAL (
    SELECT to_char(d.day, @period_format::text)::text AS period, d.assistant,
           sum(d.requests)::bigint AS requests, sum(d.estimated_requests)::bigint AS estimated_requests,
           sum(d.input_tokens)::bigint AS input_tokens, sum(d.output_tokens)::bigint AS output_tokens,
           sum(d.cached_tokens)::bigint AS cached_tokens, sum(d.cache_write_tokens)::bigint AS cache_write_tokens,
           sum(d.reasoning_tokens)::bigint AS reasoning_tokens, sum(d.cost_micros)::bigint AS cost_micros
    FROM figures d
    WHERE d.account = p.account AND d.day >= @month::date AND d.day < @next_month::date AND d.requests > 0
      AND (@assistant::text = '' OR d.assistant = @assistant::text)
    GROUP BY 1, 2
) f
WHERE (sqlc.narg(account)::uuid IS NULL OR p.account = sqlc.narg(account)::uuid)
  AND (p.handle_key, p.account) >= (@after_key::text, @after_account::uuid)
  AND (p.account <> @after_account::uuid OR (f.period, f.assistant) > (@after_period::text, @after_assistant::text))
ORDER BY p.handle_key, p.account, f.period, f.assistant
LIMIT @most::bigint;

-- name: TotalFigures :one
SELECT coalesce(sum(requests), 0)::bigint AS requests,
       coalesce(sum(estimated_requests), 0)::bigint AS estimated_requests,
       coalesce(sum(input_tokens), 0)::bigint AS input_tokens,
       coalesce(sum(output_tokens), 0)::bigint AS output_tokens,
       coalesce(sum(cached_tokens), 0)::bigint AS cached_tokens,
       coalesce(sum(cache_write_tokens), 0)::bigint AS cache_write_tokens,
       coalesce(sum(reasoning_tokens), 0)::bigint AS reasoning_tokens,
       coalesce(sum(cost_micros), 0)::bigint AS cost_micros
FROM figures
WHERE day >= @month::date AND day < @next_month::date
  AND (sqlc.narg(account)::uuid IS NULL OR account = sqlc.narg(account)::uuid)
  AND (@assistant::text = '' OR assistant = @assistant::text);

-- name: ForgetFigures :execrows
-- By key: a ctid is not unique once an operator partitions the table.
DELETE FROM figures
WHERE day < @before::date AND (account, day, assistant) IN (
    SELECT f.account, f.day, f.assistant FROM figures f WHERE f.day < @before::date LIMIT @most::bigint FOR UPDATE SKIP LOCKED);

-- name: ForgetMonthlyUse :execrows
DELETE FROM monthly_use
WHERE month < @before::date AND (account, month) IN (
    SELECT m.account, m.month FROM monthly_use m WHERE m.month < @before::date LIMIT @most::bigint FOR UPDATE SKIP LOCKED);

-- name: ForgetCreditCharges :execrows
DELETE FROM credit_charges
WHERE day < @before::date AND (account, day, credit) IN (
    SELECT c.account, c.day, c.credit FROM credit_charges c WHERE c.day < @before::date LIMIT @most::bigint FOR UPDATE SKIP LOCKED);

-- name: ForgetPoolUse :execrows
DELETE FROM pool_use
WHERE start < @before::date AND (kind, pool, monthly, start, writer) IN (
    SELECT u.kind, u.pool, u.monthly, u.start, u.writer FROM pool_use u WHERE u.start < @before::date LIMIT @most::bigint FOR UPDATE SKIP LOCKED);

-- name: ForgetQuestions :many
-- Returns the last that went, and how many. The next batch starts there, or it would
-- read through all that are gone, which the index keeps until a vacuum.
WITH gone AS (
    DELETE FROM questions WHERE (day, id) IN (
        SELECT q.day, q.id FROM questions q WHERE q.day < @before::date AND (q.day, q.id) > (@after_day::date, @after_id::uuid)
        ORDER BY q.day, q.id LIMIT @most::bigint FOR UPDATE SKIP LOCKED)
    RETURNING day, id
)
SELECT day, id, count(*) OVER () AS forgotten FROM gone ORDER BY day DESC, id DESC LIMIT 1;

-- name: ForgetRefusals :execrows
DELETE FROM refusals
WHERE day < @before::date AND (account, day, reason, scope, limit_name) IN (
    SELECT r.account, r.day, r.reason, r.scope, r.limit_name FROM refusals r WHERE r.day < @before::date LIMIT @most::bigint FOR UPDATE SKIP LOCKED);

-- name: ForgetAlerts :execrows
DELETE FROM alerts WHERE key IN (SELECT a.key FROM alerts a WHERE a.raised_at < @before::timestamptz LIMIT @most::bigint FOR UPDATE SKIP LOCKED);

-- name: ForgetInstanceUse :exec
WITH deleted AS (DELETE FROM deleted_use WHERE deleted_use.day < @before::date)
DELETE FROM instance_use WHERE instance_use.day < @before::date;

-- name: InstanceUse :many
SELECT day, assistant, sum(requests)::bigint AS requests, sum(tokens)::bigint AS tokens, sum(cost_micros)::bigint AS cost_micros
FROM instance_use WHERE day >= @month::date AND day < @next_month::date
GROUP BY 1, 2 HAVING sum(requests) > 0 ORDER BY 1, 2;

-- name: FirstDayOfUse :many
SELECT day FROM instance_use WHERE requests > 0 ORDER BY day LIMIT 1;

-- name: UseOfDeleted :one
SELECT (u.cost_micros - m.cost_micros)::bigint AS cost_micros, (u.tokens - m.tokens)::bigint AS tokens
FROM (SELECT coalesce(sum(cost_micros), 0) AS cost_micros, coalesce(sum(tokens), 0) AS tokens FROM instance_use WHERE day >= @month::date AND day < @next_month::date) u,
     (SELECT coalesce(sum(cost_micros), 0) AS cost_micros, coalesce(sum(tokens), 0) AS tokens FROM monthly_use WHERE month = @month::date) m;

-- name: UsedMost :many
SELECT account, cost_micros, tokens FROM monthly_use
WHERE month = @month::date AND (tokens > 0 OR cost_micros > 0)
ORDER BY CASE WHEN @by_tokens::boolean THEN tokens ELSE cost_micros END DESC, tokens DESC, account
LIMIT @most::bigint;

-- name: SmallestLimits :one
-- Of anyone's and any plan's. Each is 1e18 where no one has it.
SELECT coalesce(min(nullif(daily_cost_micros, 0)), 1e18)::bigint AS daily_cost_micros, coalesce(min(nullif(daily_tokens, 0)), 1e18)::bigint AS daily_tokens,
       coalesce(min(nullif(monthly_cost_micros, 0)), 1e18)::bigint AS monthly_cost_micros, coalesce(min(nullif(monthly_tokens, 0)), 1e18)::bigint AS monthly_tokens,
       (SELECT count(DISTINCT u.assistant) FROM instance_use u WHERE u.day = @today::date) AS assistants_today
FROM (
    SELECT p.daily_cost_micros, p.daily_tokens, p.monthly_cost_micros, p.monthly_tokens FROM people p
    WHERE coalesce(p.daily_cost_micros, p.monthly_cost_micros, p.daily_tokens, p.monthly_tokens) IS NOT NULL
    UNION ALL
    SELECT pl.daily_cost_micros, pl.daily_tokens, pl.monthly_cost_micros, pl.monthly_tokens FROM plans pl
) limits;

-- name: NearLimit :many
-- Looks only at people with a row of at least one of the four amounts, in a form whose size the planner can tell.
-- A limit of zero is a ban, which no one comes near. What credit paid does not count.
WITH busy AS MATERIALIZED (
    SELECT u.account FROM monthly_use u WHERE u.month = @month::date AND (u.cost_micros >= @month_cost::bigint OR u.tokens >= @month_tokens::bigint)
    UNION
    SELECT f.account FROM figures f
    WHERE f.day = @today::date AND (f.cost_micros >= @day_cost::bigint OR f.input_tokens >= @half_day_tokens::bigint OR f.output_tokens >= @half_day_tokens::bigint)
)
SELECT n.account, count(*) OVER () AS in_all
FROM (
    SELECT p.account, greatest(
        (m.cost_micros - coalesce(c.by_month, 0)) / nullif(coalesce(p.monthly_cost_micros, pl.monthly_cost_micros), 0),
        m.tokens::float8 / nullif(coalesce(p.monthly_tokens, pl.monthly_tokens), 0),
        (d.cost_micros - coalesce(c.by_day, 0)) / nullif(coalesce(p.daily_cost_micros, pl.daily_cost_micros), 0),
        d.tokens / nullif(coalesce(p.daily_tokens, pl.daily_tokens), 0)) AS share
    FROM busy
    JOIN monthly_use m ON m.account = busy.account AND m.month = @month::date
    JOIN people p ON p.account = m.account
    CROSS JOIN plan_id_of(p, @now::timestamptz) pid
    LEFT JOIN plans pl ON pl.id = pid.id
    LEFT JOIN (
        SELECT k.account, sum(k.cost_micros::float8) FILTER (WHERE k.day = @today::date) AS by_day, sum(k.cost_micros::float8) AS by_month
        FROM credit_charges k WHERE k.day >= @month::date GROUP BY k.account
    ) c ON c.account = m.account
    LEFT JOIN (
        SELECT f.account, sum(f.cost_micros::float8) AS cost_micros, sum((f.input_tokens + f.output_tokens)::float8) AS tokens
        FROM busy JOIN figures f ON f.account = busy.account AND f.day = @today::date GROUP BY f.account
    ) d ON d.account = m.account
) n
WHERE n.share >= @near::float8
ORDER BY n.share DESC, n.account
LIMIT @most::bigint;
