-- The two lists differ in the index that they walk. The zero UUID is any id.

-- name: ListQuestions :many
SELECT sqlc.embed(q), p.subject, p.handle
FROM questions q, LATERAL (SELECT l.subject, l.handle FROM people l WHERE l.account = q.account OFFSET 0) p
WHERE q.day >= @first_day::date AND (q.day, q.id) < (@before_day::date, @before_id::uuid)
  AND (q.requests <> 0 OR q.input_tokens <> 0 OR q.output_tokens <> 0 OR q.cost_micros <> 0)
  AND @label::text IN ('', q.label) AND @assistant::text IN ('', q.assistant) AND @id::uuid IN ('00000000-0000-0000-0000-000000000000', q.id)
ORDER BY q.day DESC, q.id DESC
LIMIT @most::bigint;

-- name: ListQuestionsOf :many
-- The account is compared as part of a row, which keeps the planner from the index by day.
SELECT sqlc.embed(q), p.subject, p.handle
FROM questions q, (SELECT l.subject, l.handle FROM people l WHERE l.account = @account::uuid OFFSET 0) p
WHERE (q.account, q.day) >= (@account::uuid, @first_day::date) AND (q.account, q.day, q.id) < (@account::uuid, @before_day::date, @before_id::uuid)
  AND (q.requests <> 0 OR q.input_tokens <> 0 OR q.output_tokens <> 0 OR q.cost_micros <> 0)
  AND @label::text IN ('', q.label) AND @assistant::text IN ('', q.assistant) AND @id::uuid IN ('00000000-0000-0000-0000-000000000000', q.id)
ORDER BY q.account DESC, q.day DESC, q.id DESC
LIMIT @most::bigint;

-- name: ListSpend :many
-- One statement, so that its parts agree. The figures beyond the log are from before
-- it, and the instance's use beyond the figures is deleted people's. The kinds are
-- the API's; the total comes first, as kind 0.
WITH logged AS MATERIALIZED (
    SELECT q.day, q.assistant,
           CASE WHEN 'model' = ANY(@by::text[]) THEN q.model ELSE '' END AS model, CASE WHEN 'host' = ANY(@by::text[]) THEN q.host ELSE '' END AS host,
           CASE WHEN 'label' = ANY(@by::text[]) THEN q.label ELSE '' END AS label, CASE WHEN 'plan' = ANY(@by::text[]) THEN q.plan_id ELSE '' END AS plan_id,
           CASE WHEN 'group' = ANY(@by::text[]) THEN q.group_id ELSE '' END AS group_id,
           sum(q.requests) AS requests, sum(q.requests * q.rejected::integer) AS rejected, sum(q.estimated_requests) AS estimated,
           sum(q.input_tokens) AS input, sum(q.output_tokens) AS output, sum(q.cached_tokens) AS cached, sum(q.cache_write_tokens) AS cache_write,
           sum(q.reasoning_tokens) AS reasoning, sum(q.cost_micros) AS cost, sum(q.credit_micros) AS credit
    FROM questions q
    WHERE q.day >= @month::date AND q.day < @next_month::date AND (sqlc.narg(account)::uuid IS NULL OR q.account = sqlc.narg(account)::uuid)
    GROUP BY 1, 2, 3, 4, 5, 6, 7
), figured AS MATERIALIZED (
    SELECT f.day, f.assistant, sum(f.requests) AS requests, sum(f.estimated_requests) AS estimated,
           sum(f.input_tokens) AS input, sum(f.output_tokens) AS output, sum(f.cached_tokens) AS cached, sum(f.cache_write_tokens) AS cache_write,
           sum(f.reasoning_tokens) AS reasoning, sum(f.cost_micros) AS cost
    FROM figures f
    WHERE f.day >= @month::date AND f.day < @next_month::date AND (sqlc.narg(account)::uuid IS NULL OR f.account = sqlc.narg(account)::uuid)
    GROUP BY 1, 2
), parts AS (
    SELECT 1 AS kind, l.day, l.assistant, l.model, l.host, l.label, l.plan_id, l.group_id,
           l.requests, l.rejected, l.estimated, l.input + l.output AS tokens, l.input, l.output, l.cached, l.cache_write, l.reasoning, l.cost, l.credit
    FROM logged l
    UNION ALL
    SELECT 2, f.day, f.assistant, '', '', '', '', '', f.requests, 0, f.estimated, f.input + f.output, f.input, f.output, f.cached, f.cache_write, f.reasoning, f.cost, 0
    FROM figured f
    UNION ALL
    SELECT 2, l.day, l.assistant, '', '', '', '', '', -l.requests, 0, -l.estimated, -l.input - l.output, -l.input, -l.output, -l.cached, -l.cache_write, -l.reasoning, -l.cost, 0
    FROM logged l
    UNION ALL
    SELECT 3, u.day, u.assistant, '', '', '', '', '', u.requests, 0, 0, u.tokens, 0, 0, 0, 0, 0, u.cost_micros, 0
    FROM instance_use u WHERE sqlc.narg(account)::uuid IS NULL AND u.day >= @month::date AND u.day < @next_month::date
    UNION ALL
    SELECT 3, f.day, f.assistant, '', '', '', '', '', -f.requests, 0, 0, -f.input - f.output, 0, 0, 0, 0, 0, -f.cost, 0
    FROM figured f WHERE sqlc.narg(account)::uuid IS NULL
    UNION ALL
    SELECT 3, d.day, d.assistant, '', '', '', '', '', 0, d.rejected_requests, d.estimated_requests, 0, d.input_tokens, d.output_tokens,
           d.cached_tokens, d.cache_write_tokens, d.reasoning_tokens, 0, d.credit_micros
    FROM deleted_use d WHERE sqlc.narg(account)::uuid IS NULL AND d.day >= @month::date AND d.day < @next_month::date
), keyed AS (
    SELECT k.key, p.requests, p.rejected, p.estimated, p.tokens, p.input, p.output, p.cached, p.cache_write, p.reasoning, p.cost, p.credit
    FROM parts p, LATERAL (
        SELECT ARRAY[p.kind::text, CASE WHEN 'day' = ANY(@by::text[]) THEN to_char(p.day, 'YYYY-MM-DD') ELSE '' END,
                     CASE WHEN 'assistant' = ANY(@by::text[]) THEN p.assistant ELSE '' END, p.model, p.host, p.label, p.plan_id, p.group_id] AS key
        UNION ALL
        SELECT ARRAY['0', '', '', '', '', '', '', '']
    ) k
    WHERE @assistant::text IN ('', p.assistant)
)
SELECT key::text[] AS key, sum(requests)::bigint AS requests, sum(rejected)::bigint AS rejected_requests, sum(estimated)::bigint AS estimated_requests,
       sum(tokens)::bigint AS tokens, sum(input)::bigint AS input_tokens, sum(output)::bigint AS output_tokens, sum(cached)::bigint AS cached_tokens,
       sum(cache_write)::bigint AS cache_write_tokens, sum(reasoning)::bigint AS reasoning_tokens,
       sum(cost)::bigint AS cost_micros, sum(credit)::bigint AS credit_micros
FROM keyed WHERE key[1] = '0' OR key > @after::text[]
GROUP BY key HAVING sum(requests) <> 0 OR sum(tokens) <> 0 OR sum(cost) <> 0
ORDER BY key
LIMIT @most::bigint;

-- name: DaySplits :many
-- One statement, so that they add up to the instance's use. The kinds are the API's.
WITH logged AS MATERIALIZED (
    SELECT q.day, CASE @by::text WHEN 'model' THEN q.model WHEN 'plan' THEN q.plan_id ELSE q.label END AS value,
           sum(q.cost_micros) AS cost, sum(q.input_tokens + q.output_tokens) AS tokens
    FROM questions q WHERE q.day >= @month::date AND q.day < @next_month::date GROUP BY 1, 2
), top AS (
    SELECT l.value FROM logged l GROUP BY 1 ORDER BY sum(CASE WHEN @by_tokens::boolean THEN l.tokens ELSE l.cost END) DESC, 1 LIMIT @most::bigint
), parts AS (
    SELECT l.day, CASE WHEN t.value IS NULL THEN 2 ELSE 1 END AS kind, coalesce(t.value, '') AS value, l.cost, l.tokens
    FROM logged l LEFT JOIN top t ON t.value = l.value
    UNION ALL
    SELECT l.day, 3, '', -l.cost, -l.tokens FROM logged l
    UNION ALL
    SELECT u.day, 3, '', u.cost_micros, u.tokens FROM instance_use u WHERE u.day >= @month::date AND u.day < @next_month::date
)
SELECT day, kind::integer AS kind, value::text AS value, sum(cost)::bigint AS cost_micros, sum(tokens)::bigint AS tokens
FROM parts GROUP BY 1, 2, 3 HAVING sum(cost) <> 0 OR sum(tokens) <> 0 ORDER BY 1, 2, 3;
