-- name: RaiseAlerts :exec
-- The zero UUID is no account.
INSERT INTO alerts (key, account, body, raised_at)
SELECT a.key, nullif(a.account, '00000000-0000-0000-0000-000000000000'), a.body, @now::timestamptz
FROM (SELECT unnest(@keys::text[]) AS key, unnest(@accounts::uuid[]) AS account, unnest(@bodies::text[]) AS body) a
ORDER BY a.key
ON CONFLICT DO NOTHING;

-- name: TakeDueAlerts :many
-- They are due again after the lease, should this replica die.
UPDATE alerts SET attempts = attempts + 1, due_at = now() + make_interval(secs => @lease_seconds::float8)
WHERE key = ANY(ARRAY(SELECT a.key FROM alerts a WHERE a.due_at <= now() ORDER BY a.due_at LIMIT @most::bigint FOR NO KEY UPDATE SKIP LOCKED))
RETURNING key, id, body, attempts;

-- name: NoteDelivery :exec
-- Without a time to retry after, it is not due again.
UPDATE alerts
SET result = @result, delivered_at = CASE WHEN @delivered::boolean THEN now() END, due_at = now() + make_interval(secs => sqlc.narg(retry_seconds)::float8)
WHERE key = @key AND delivered_at IS NULL;

-- name: ListAlerts :many
SELECT id, body, raised_at, attempts, result, delivered_at, due_at FROM alerts
WHERE (raised_at, id) < (coalesce(sqlc.narg(before)::timestamptz, 'infinity'), @before_id::uuid)
ORDER BY raised_at DESC, id DESC LIMIT @most::bigint;
