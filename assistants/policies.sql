-- name: GetInstance :one
SELECT * FROM instance;

-- name: LockInstance :one
SELECT * FROM instance FOR NO KEY UPDATE;

-- name: SetPolicy :exec
UPDATE instance
SET paused = @paused, paused_assistants = coalesce(@paused_assistants::text[], '{}'), default_plan = nullif(@default_plan::text, ''),
    daily_cap_micros = sqlc.narg(daily_cap_micros), monthly_cap_micros = sqlc.narg(monthly_cap_micros),
    default_assistants = coalesce(@default_assistants::text[], '{}'),
    default_daily_cost_micros = sqlc.narg(default_daily_cost_micros), default_monthly_cost_micros = sqlc.narg(default_monthly_cost_micros),
    default_daily_tokens = sqlc.narg(default_daily_tokens), default_monthly_tokens = sqlc.narg(default_monthly_tokens);

-- name: Welcome :exec
-- Gives a person the default grant, if there is one, and never again. It is kept
-- for later while none of its assistants is configured, and while the person has a plan.
WITH welcomed AS (
    UPDATE people p
    SET welcomed = true, daily_cost_micros = d.default_daily_cost_micros, monthly_cost_micros = d.default_monthly_cost_micros,
        daily_tokens = d.default_daily_tokens, monthly_tokens = d.default_monthly_tokens
    FROM instance i LEFT JOIN instance d ON d.default_assistants <> '{}'
    WHERE p.account = @account::uuid AND NOT p.welcomed
      AND (i.default_assistants = '{}' OR i.default_assistants && @configured::text[] AND NOT EXISTS (SELECT FROM plan_of(p, @granted_at::timestamptz)))
    RETURNING p.account, i.default_assistants
)
INSERT INTO grants (account, assistant, granted_at)
SELECT w.account, unnest(w.default_assistants), @granted_at::timestamptz FROM welcomed w
ON CONFLICT DO NOTHING;
