-- name: GrantsOf :many
SELECT * FROM grants WHERE account = ANY(@accounts::uuid[]) ORDER BY account, assistant;

-- name: CountGrantees :one
SELECT ((SELECT count(*) FROM (SELECT DISTINCT account FROM grants) g) + (
    SELECT count(*) FROM people p, plan_id_of(p, @now::timestamptz) pid JOIN plans pl ON pl.id = pid.id
    WHERE pl.assistants <> '{}' AND NOT EXISTS (SELECT FROM grants g WHERE g.account = p.account)))::bigint;

-- name: SetBudgets :exec
-- Sets the limits that are not named in kept.
UPDATE people p
SET welcomed = true,
    daily_cost_micros = CASE WHEN 'daily_cost_micros' = ANY(@kept::text[]) THEN p.daily_cost_micros ELSE sqlc.narg(daily_cost_micros)::bigint END,
    monthly_cost_micros = CASE WHEN 'monthly_cost_micros' = ANY(@kept::text[]) THEN p.monthly_cost_micros ELSE sqlc.narg(monthly_cost_micros)::bigint END,
    daily_tokens = CASE WHEN 'daily_tokens' = ANY(@kept::text[]) THEN p.daily_tokens ELSE sqlc.narg(daily_tokens)::bigint END,
    monthly_tokens = CASE WHEN 'monthly_tokens' = ANY(@kept::text[]) THEN p.monthly_tokens ELSE sqlc.narg(monthly_tokens)::bigint END
WHERE p.account = ANY(@accounts::uuid[])
  AND NOT (@keep_budgets::boolean AND (EXISTS (SELECT FROM grants g WHERE g.account = p.account)
                                       OR coalesce(p.daily_cost_micros, p.monthly_cost_micros, p.daily_tokens, p.monthly_tokens) IS NOT NULL));

-- name: AddGrants :exec
INSERT INTO grants (account, assistant, granted_at)
SELECT account, assistant, @granted_at::timestamptz
FROM unnest(@accounts::uuid[]) account, unnest(@assistants::text[]) assistant
ON CONFLICT DO NOTHING;

-- name: DeleteOtherGrants :execrows
DELETE FROM grants WHERE account = @account AND assistant <> ALL(@kept::text[]);
