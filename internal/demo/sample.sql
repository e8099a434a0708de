-- Two months of made-up use for the demo's throwaway database, so that the
-- console has something to show. All of it is named "sample".
SET timezone = 'UTC';
SELECT setseed(0.25);

INSERT INTO plans (id, name, assistants, daily_tokens, monthly_cost_micros, shared_monthly_cost_micros, max_output_tokens, modes, modes_only)
VALUES ('sample-free', 'Sample Free', '{sample_small}', 150000, 3000000, 100000000, 2000, '{}', false),
       ('sample-pro', 'Sample Pro', '{sample_large,sample_medium,sample_small}', NULL, 25000000, NULL, 0, '{}', false);
INSERT INTO groups (id, name, monthly_cost_micros) VALUES ('sample-family', 'Sample Family', 40000000), ('sample-school', 'Sample School', 150000000);
UPDATE instance SET monthly_cap_micros = 500000000;

CREATE TEMPORARY TABLE sample AS
SELECT gen_random_uuid() AS account, 'sample-' || to_char(n, 'FM00') AS name, n, 0.15 + 2 * random() ^ 3 AS activity,
       CASE WHEN n % 3 = 0 THEN 'sample-pro' ELSE 'sample-free' END AS plan_id,
       CASE WHEN n <= 4 THEN 'sample-family' WHEN n % 5 = 0 THEN 'sample-school' END AS group_id
FROM generate_series(1, 60) n;

INSERT INTO people (account, subject, handle, handle_key, handle_given, welcomed, assigned_plan, assigned_until, assigned_group)
SELECT account, name, name, name, true, true, plan_id, CASE WHEN n % 9 = 0 THEN current_date + 30 END, group_id FROM sample;
INSERT INTO agreements SELECT account, '127.0.0.1', now() - interval '62 days' FROM sample;

INSERT INTO questions (account, id, day, requests, estimated_requests, asked_at, input_tokens, output_tokens, cached_tokens, cache_write_tokens,
                       reasoning_tokens, cost_micros, credit_micros, rejected, outcome, assistant, model, host, label, plan_id, group_id,
                       prices, provider_request_id, asked_by)
SELECT account, (lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0') || '7' || substr(md5(random()::text), 1, 19))::uuid, at::date, 1, 0, at,
       input, output, 0, 0, 0, round((input + 5 * output) * price), 0, false, 'OK', assistant, replace(assistant, '_', '-'), '127.0.0.1',
       label, plan_id, coalesce(group_id, ''), concat_ws(' ', price, 5 * price, price, price), '', ''
FROM (
    SELECT s.*, a.assistant, a.price, day + random() * least(interval '1 day', now() - day) AS at,
           (6000 + random() * 24000)::bigint AS input, (500 + random() * 4000)::bigint AS output,
           (ARRAY['sample-chat', 'sample-flash-cards', 'sample-search'])[1 + floor(3 * random() ^ 2)] AS label
    FROM sample s JOIN plans p ON p.id = s.plan_id
    JOIN (VALUES ('sample_large', 5.0), ('sample_medium', 2.0), ('sample_small', 0.4)) a (assistant, price) ON a.assistant = ANY(p.assistants),
    generate_series(current_date - 61, current_date, interval '1 day') day,
    generate_series(1, round(s.activity * random() * (5 - (current_date - day::date) * 0.04) * CASE WHEN extract(isodow FROM day) > 5 THEN 0.4 ELSE 1 END)::integer)
) asked;

CREATE TEMPORARY TABLE sample_use AS
SELECT account, day, assistant, plan_id, nullif(group_id, '') AS group_id, count(*) AS requests,
       sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens, sum(input_tokens + output_tokens) AS tokens, sum(cost_micros) AS cost_micros
FROM questions WHERE plan_id LIKE 'sample-%' GROUP BY 1, 2, 3, 4, 5;

INSERT INTO figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cost_micros)
SELECT account, day, assistant, requests, 0, input_tokens, output_tokens, cost_micros FROM sample_use;
INSERT INTO monthly_use (account, month, tokens, cost_micros)
SELECT account, date_trunc('month', day), sum(tokens), sum(cost_micros) FROM sample_use GROUP BY 1, 2;
INSERT INTO instance_use (day, assistant, writer, requests, tokens, cost_micros)
SELECT day, assistant, -1, sum(requests), sum(tokens), sum(cost_micros) FROM sample_use GROUP BY 1, 2;
INSERT INTO pool_use (kind, pool, monthly, start, writer, tokens, cost_micros, held_tokens, held_micros)
SELECT kind, pool, monthly, start, -1, sum(tokens), sum(cost_micros), 0, 0 FROM sample_use u, pools_of(u.plan_id, u.group_id, u.day) GROUP BY 1, 2, 3, 4;

-- On any day of a month, some are near a limit of their own, and some have reached it.
CREATE TEMPORARY TABLE sample_near AS
SELECT s.*, m.cost_micros AS used, row_number() OVER (ORDER BY m.cost_micros DESC) AS place
FROM sample s JOIN monthly_use m USING (account) WHERE m.month = date_trunc('month', current_date) ORDER BY place LIMIT 6;
UPDATE people p SET monthly_cost_micros = CASE WHEN s.place IN (2, 5) THEN s.used ELSE ceil(s.used / (0.98 - 0.02 * s.place) / 10000) * 10000 END
FROM sample_near s WHERE p.account = s.account;
INSERT INTO refusals SELECT account, current_date, 'LIMIT_REACHED', 'person', 'monthly_cost_micros', place, now(), now() FROM sample_near WHERE place IN (2, 5);
INSERT INTO credits (account, id, cost_micros, reason, added_at, expires_at)
SELECT account, 'sample-payment-' || n, 5000000, 'A sample top-up', now() - interval '3 days', current_date + 90 FROM sample_near WHERE place IN (1, 4);

INSERT INTO alerts (key, account, body, raised_at, attempts, due_at, delivered_at, result)
SELECT 'sample ' || n, account, json_build_object('type', CASE WHEN place IN (2, 5) THEN 'limit.reached' ELSE 'limit.near' END,
           'data', json_build_object('account', account, 'subject', name, 'scope', 'person', 'limit', 'monthly_cost_micros')),
       now() - place * interval '17 minutes', 1 + (place = 3)::integer, NULL, now(), 'HTTP 200'
FROM sample_near;
