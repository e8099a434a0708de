-- name: KeepReasoning :exec
-- Skips someone who was deleted. Their oldest rows go where all would pass the most, each counted as at least the least.
WITH oldest AS (
    DELETE FROM sealed_reasoning d USING (
        SELECT r.id, sum(greatest(octet_length(r.sealed), sqlc.arg(least_bytes)::int)) OVER (ORDER BY r.expires_at DESC, r.id) AS total
        FROM sealed_reasoning r WHERE r.account = sqlc.arg(account)
    ) kept
    WHERE d.account = sqlc.arg(account) AND d.id = kept.id AND kept.total > sqlc.arg(most_bytes)::bigint
)
INSERT INTO sealed_reasoning (account, id, expires_at, sealed)
SELECT p.account, sqlc.arg(id), sqlc.arg(expires_at), sqlc.arg(sealed) FROM people p WHERE p.account = sqlc.arg(account) FOR KEY SHARE;

-- name: FindReasoning :many
-- Total is the size of the rows up to this one, in the order of the ids. Past most_bytes, sealed is NULL.
SELECT found.id, found.total::bigint AS total, (CASE WHEN found.total <= sqlc.arg(most_bytes)::bigint THEN found.sealed END)::bytea AS sealed
FROM (
    SELECT r.id, r.sealed, sum(octet_length(r.sealed)) OVER (ORDER BY array_position(sqlc.arg(ids)::uuid[], r.id)) AS total
    FROM people p JOIN sealed_reasoning r ON r.account = p.account
    WHERE p.subject = sqlc.arg(subject) AND r.id = ANY (sqlc.arg(ids)::uuid[]) AND r.expires_at > sqlc.arg(now)
) found
ORDER BY found.total;

-- name: ForgetReasoning :execrows
DELETE FROM sealed_reasoning WHERE (account, id) IN (
    SELECT r.account, r.id FROM sealed_reasoning r WHERE r.expires_at <= sqlc.arg(now) LIMIT sqlc.arg(most)::bigint FOR UPDATE SKIP LOCKED
);
