-- name: ReadWaiters :many
-- Returns the questions that wait for these people's own budgets, and for any pool.
SELECT w.account, w.id, w.scope, w.pool, w.tokens, w.cost_micros FROM waiters w
WHERE w.account = ANY(ARRAY(SELECT p.account FROM people p WHERE p.subject = ANY(@subjects::text[]))) AND w.scope = 'person' AND w.lease_until > now()
UNION ALL
SELECT w.account, w.id, w.scope, w.pool, w.tokens, w.cost_micros FROM waiters w WHERE w.scope <> 'person' AND w.lease_until > now()
ORDER BY id;

-- name: SaveWaiters :exec
INSERT INTO waiters (account, id, scope, pool, tokens, cost_micros, lease_until)
SELECT unnest(@accounts::uuid[]), unnest(@ids::uuid[]), unnest(@scopes::text[]), unnest(@pools::text[]), unnest(@tokens::bigint[]),
       unnest(@cost_micros::bigint[]), clock_timestamp() + make_interval(secs => @lease_seconds::float8)
ON CONFLICT (account, id) DO UPDATE
SET scope = excluded.scope, pool = excluded.pool, tokens = excluded.tokens, cost_micros = excluded.cost_micros, lease_until = excluded.lease_until;

-- name: DeleteWaiters :exec
DELETE FROM waiters WHERE account = ANY(@accounts::uuid[]) AND id = ANY(@ids::uuid[]);
