-- name: ListGroups :many
SELECT * FROM groups WHERE id > @after::text AND (@ids::text[] IS NULL OR id = ANY(@ids::text[])) ORDER BY id LIMIT @most::bigint;

-- name: GroupToChange :many
SELECT * FROM groups WHERE id = @id FOR NO KEY UPDATE;

-- name: KeepGroup :many
SELECT id FROM groups WHERE id = @id FOR KEY SHARE;

-- name: StoreGroup :exec
INSERT INTO groups (id, name, daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (id) DO UPDATE SET name = $2, daily_cost_micros = $3, monthly_cost_micros = $4, daily_tokens = $5, monthly_tokens = $6;

-- name: GroupMembers :one
SELECT (SELECT count(*) FROM people p WHERE p.assigned_group = @id::text) AS assigned,
       (SELECT count(*) FROM people p WHERE @id::text = ANY(p.claimed_groups) AND p.claimed_until > @now::timestamptz) AS claimed;

-- name: DeleteGroup :execrows
DELETE FROM groups WHERE id = @id;

-- name: AssignGroup :exec
UPDATE people SET assigned_group = nullif(@group_id::text, '')
WHERE account = ANY(@accounts::uuid[]) AND assigned_group IS DISTINCT FROM nullif(@group_id::text, '');

-- name: CountGroupsMembers :many
SELECT gr.id::text AS id, count(*) AS members FROM people p, group_id_of(p) gr
WHERE (p.assigned_group = ANY(@ids::text[]) OR p.claimed_groups && @ids::text[]) AND gr.id = ANY(@ids::text[]) GROUP BY 1;
