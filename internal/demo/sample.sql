-- A month of made-up figures for the demo's throwaway database, so that the
-- console has something to show. All of it is named "sample".
SET timezone = 'UTC';
SELECT setseed(0.25);

CREATE TEMPORARY TABLE sample AS
SELECT gen_random_uuid() AS account, 'sample-' || to_char(n, 'FM00') AS name, n, 0.15 + 2 * random() ^ 3 AS activity
FROM generate_series(1, 60) n;

INSERT INTO people (account, subject, handle, handle_key, handle_given, welcomed)
SELECT account, name, name, name, true, true FROM sample;

CREATE TEMPORARY TABLE sample_grants AS
SELECT s.*, a.assistant, a.price
FROM sample s JOIN (VALUES ('sample_large', 3, 5.0), ('sample_medium', 2, 2.0), ('sample_small', 1, 0.4)) a (assistant, every, price) ON s.n % a.every = 0;

INSERT INTO grants SELECT account, assistant, now() - interval '31 days' FROM sample_grants;
INSERT INTO agreements SELECT account, '127.0.0.1', now() - interval '31 days' FROM sample;

CREATE TEMPORARY TABLE sample_use AS
SELECT account, day, assistant, requests, requests * 2400 AS input_tokens, requests * 450 AS output_tokens,
       round(requests * (2400 + 5 * 450) * price)::bigint AS cost_micros
FROM (
    SELECT g.*, current_date - ago AS day,
           round(activity * random() * (46 - ago * 0.6) * CASE WHEN extract(isodow FROM current_date - ago) > 5 THEN 0.4 ELSE 1 END)::bigint AS requests
    FROM sample_grants g, generate_series(0, 30) ago
) asked
WHERE requests > 0;

INSERT INTO figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cost_micros)
SELECT account, day, assistant, requests, 0, input_tokens, output_tokens, cost_micros FROM sample_use;

INSERT INTO monthly_use (account, month, tokens, cost_micros)
SELECT account, date_trunc('month', day), sum(input_tokens + output_tokens), sum(cost_micros) FROM sample_use GROUP BY 1, 2;

INSERT INTO instance_use (day, assistant, writer, requests, tokens, cost_micros)
SELECT day, assistant, -1, sum(requests), sum(input_tokens + output_tokens), sum(cost_micros) FROM sample_use GROUP BY 1, 2;

-- Budgets in round sums, some of them nearly spent.
UPDATE people p SET daily_tokens = 750000, monthly_cost_micros = (m.cost_micros / 5000000 + 1) * 5000000
FROM sample s JOIN monthly_use m USING (account)
WHERE p.account = s.account AND m.month = date_trunc('month', current_date);
