-- A system prompt, a permission, a message, a result and an event can each be large.
-- length() reads none of them, so a query can tell a size before another fetches it.

-- name: CreateConversation :execrows
-- Stores nothing where the person has no space for it, or has it already. They must be locked.
INSERT INTO conversations (id, account, title, assistant, mode, system, bytes, created_at, touched_at, drop_old_turns)
SELECT @id::uuid, p.account, @title::text, @assistant::text, @mode::text, @system::bytea, length(@system::bytea), @now::timestamptz, @now::timestamptz,
       @drop_old_turns::boolean
FROM people p
WHERE p.account = @account
  AND (SELECT count(*) < @most::bigint AND coalesce(sum(c.bytes), 0) + length(@system::bytea) <= @most_bytes::bigint
       FROM conversations c WHERE c.account = p.account)
ON CONFLICT DO NOTHING;

-- name: StoredOf :one
SELECT count(*) AS conversations, coalesce(sum(c.bytes), 0)::bigint AS bytes
FROM conversations c JOIN people p ON p.account = c.account WHERE p.subject = @subject;

-- name: OwnConversation :one
-- It has the permission only if that is small.
SELECT c.id, c.account, c.title, c.assistant, c.mode, c.archived, c.state, c.runner, c.last_event, c.bytes, c.created_at, c.touched_at, c.drop_old_turns, c.idle_stops,
       coalesce(length(c.permission), 0)::bigint AS permission_bytes, (CASE WHEN length(c.permission) <= 1024 THEN c.permission END)::bytea AS permission
FROM conversations c JOIN people p ON p.account = c.account WHERE c.id = @id AND p.subject = @subject;

-- name: ListConversations :many
-- Its columns are those of OwnConversation.
SELECT c.id, c.account, c.title, c.assistant, c.mode, c.archived, c.state, c.runner, c.last_event, c.bytes, c.created_at, c.touched_at, c.drop_old_turns, c.idle_stops,
       coalesce(length(c.permission), 0)::bigint AS permission_bytes, (CASE WHEN length(c.permission) <= 1024 THEN c.permission END)::bytea AS permission
FROM conversations c JOIN people p ON p.account = c.account
WHERE p.subject = @subject AND c.archived = @archived
  AND (@first_page::boolean OR (c.touched_at, c.id) < (@before_touched::timestamptz, @before_id::uuid))
ORDER BY c.touched_at DESC, c.id DESC
LIMIT @most::bigint;

-- name: LabelConversation :exec
UPDATE conversations c
SET title = coalesce(sqlc.narg(title), c.title), archived = coalesce(sqlc.narg(archived), c.archived), touched_at = @touched_at
FROM people p WHERE c.id = @id AND p.account = c.account AND p.subject = @subject;

-- name: DeleteConversation :execrows
DELETE FROM conversations c USING people p WHERE c.id = @id AND p.account = c.account AND p.subject = @subject;

-- name: ForgetConversations :one
-- It takes no further one once it has so many bytes.
WITH old AS (
    SELECT c.id, c.bytes FROM conversations c WHERE c.touched_at < @before LIMIT @most::bigint FOR UPDATE SKIP LOCKED
), sized AS (
    SELECT id, sum(bytes) OVER (ORDER BY id) - bytes AS ahead FROM old
), gone AS (
    DELETE FROM conversations WHERE id IN (SELECT s.id FROM sized s WHERE s.ahead < @most_bytes::bigint) RETURNING bytes
)
SELECT count(*) AS forgotten, coalesce(sum(bytes), 0)::bigint AS bytes FROM gone;
