-- name: ListPlans :many
SELECT * FROM plans WHERE id > @after::text AND (@ids::text[] IS NULL OR id = ANY(@ids::text[])) ORDER BY id LIMIT @most::bigint;

-- name: PlanToChange :many
SELECT * FROM plans WHERE id = @id FOR NO KEY UPDATE;

-- name: KeepPlan :many
-- Keeps a plan from being deleted until the transaction ends, and delays no admission.
SELECT id FROM plans WHERE id = @id FOR KEY SHARE;

-- name: StorePlan :exec
INSERT INTO plans (id, name, assistants, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens,
                   shared_daily_cost_micros, shared_monthly_cost_micros, shared_daily_tokens, shared_monthly_tokens,
                   max_output_tokens, modes, modes_only)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
ON CONFLICT (id) DO UPDATE
SET name = $2, assistants = $3, daily_cost_micros = $4, monthly_cost_micros = $5, daily_tokens = $6, monthly_tokens = $7,
    shared_daily_cost_micros = $8, shared_monthly_cost_micros = $9, shared_daily_tokens = $10, shared_monthly_tokens = $11,
    max_output_tokens = $12, modes = $13, modes_only = $14;

-- name: PlanMembers :one
-- Counts those who have the plan now, or would without their assigned one.
SELECT EXISTS (SELECT FROM instance i WHERE i.default_plan = @id::text)::boolean AS is_default,
       (SELECT count(*) FROM people p WHERE p.assigned_plan = @id::text AND coalesce(p.assigned_until, 'infinity') > @now::timestamptz) AS assigned,
       (SELECT count(*) FROM people p WHERE @id::text = ANY(p.claimed_plans) AND p.claimed_until > @now::timestamptz) AS claimed;

-- name: ClearEndedAssignments :execrows
UPDATE people SET assigned_plan = NULL, assigned_until = NULL
WHERE account IN (SELECT p.account FROM people p WHERE p.assigned_plan = @id::text AND p.assigned_until <= @now::timestamptz
                  ORDER BY p.subject LIMIT @most::bigint FOR NO KEY UPDATE);

-- name: DeletePlan :execrows
DELETE FROM plans WHERE id = @id;

-- name: AssignPlan :execrows
-- Counts the people for whom it changes something.
UPDATE people SET assigned_plan = nullif(@plan::text, ''), assigned_until = sqlc.narg(until)::timestamptz
WHERE account = ANY(@accounts::uuid[])
  AND (assigned_plan, assigned_until) IS DISTINCT FROM (nullif(@plan::text, ''), sqlc.narg(until)::timestamptz);

-- name: CountPlansMembers :many
SELECT pl.id::text AS id, count(*) AS members FROM people p, plan_id_of(p, @now::timestamptz) pl WHERE pl.id = ANY(@ids::text[]) GROUP BY 1;
