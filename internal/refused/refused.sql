-- name: AddRefusals :exec
-- Skips someone who is unknown, or being deleted.
INSERT INTO refusals AS r (account, day, reason, scope, limit_name, count, first_at, last_at)
SELECT p.account, n.day, n.reason, n.scope, n.limit_name, n.count, n.first_at, n.last_at
FROM (
    SELECT unnest(@subjects::text[]) AS subject, unnest(@days::date[]) AS day, unnest(@reasons::text[]) AS reason, unnest(@scopes::text[]) AS scope,
           unnest(@limits::text[]) AS limit_name, unnest(@counts::bigint[]) AS count,
           unnest(@first_times::timestamptz[]) AS first_at, unnest(@last_times::timestamptz[]) AS last_at
) n, LATERAL (SELECT l.account FROM people l WHERE l.subject = n.subject FOR KEY SHARE SKIP LOCKED) p
ORDER BY 1, 2, 3, 4, 5
ON CONFLICT (account, day, reason, scope, limit_name) DO UPDATE
SET count = r.count + excluded.count, first_at = least(r.first_at, excluded.first_at), last_at = greatest(r.last_at, excluded.last_at);

-- name: RefusalsOf :many
SELECT * FROM refusals WHERE account = @account AND day >= @since::date ORDER BY last_at DESC, reason, scope, limit_name;

-- name: LastRefusals :many
-- Each person's latest refusal of a day for want of budget, unless a question of theirs was admitted since. NULL is everyone.
SELECT r.* FROM (
    SELECT DISTINCT ON (l.account) l.* FROM refusals l
    WHERE l.day = @day::date AND l.reason IN ('LIMIT_REACHED', 'QUESTION_OVER_BUDGET') AND (@accounts::uuid[] IS NULL OR l.account = ANY(@accounts::uuid[]))
    ORDER BY l.account, l.last_at DESC, l.reason, l.scope, l.limit_name
) r
WHERE r.last_at >= coalesce((SELECT q.asked_at FROM questions q WHERE q.account = r.account AND q.day = r.day AND q.outcome <> 'RECORDED' ORDER BY q.id DESC LIMIT 1), '-infinity');
