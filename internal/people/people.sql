-- name: PersonBySubject :one
SELECT * FROM people WHERE subject = @subject;

-- name: PersonByAccount :one
SELECT * FROM people WHERE account = @account;

-- name: InsertPeople :exec
INSERT INTO people (account, subject, handle, handle_key, handle_given)
SELECT n.account, n.subject, n.handle, n.handle_key, n.handle_given
FROM (
    SELECT unnest(@accounts::uuid[]) AS account, unnest(@subjects::text[]) AS subject,
           unnest(@handles::text[]) AS handle, unnest(@handle_keys::text[]) AS handle_key,
           unnest(@handles_given::boolean[]) AS handle_given
) n
ORDER BY n.subject COLLATE "C"
ON CONFLICT DO NOTHING;

-- name: RenamePeople :exec
-- A handle from a token never replaces one that an operator gave.
UPDATE people p SET handle = n.handle, handle_key = n.handle_key, handle_given = n.handle_given
FROM (
    SELECT unnest(@subjects::text[]) AS subject, unnest(@handles::text[]) AS handle,
           unnest(@handle_keys::text[]) AS handle_key, unnest(@handles_given::boolean[]) AS handle_given
) n
WHERE p.subject = n.subject AND (n.handle_given OR NOT p.handle_given)
  AND (p.handle, p.handle_given) <> (n.handle, n.handle_given);

-- name: LockSubjects :many
SELECT subject FROM people WHERE subject = ANY(@subjects::text[]) ORDER BY subject FOR NO KEY UPDATE;

-- name: LockAccounts :many
SELECT account FROM people WHERE account = ANY(@accounts::uuid[]) ORDER BY subject FOR NO KEY UPDATE;

-- name: LockNamed :many
SELECT account, subject FROM people WHERE account = ANY(@accounts::uuid[]) OR subject = ANY(@subjects::text[]) ORDER BY subject FOR NO KEY UPDATE;

-- name: PeopleBySubject :many
SELECT * FROM people WHERE subject = ANY(@subjects::text[]);

-- name: ListPeople :many
-- The prefix is a range, which the index serves in any plan. No name of 255 bytes
-- has 64 of the last code point, so every key with the prefix is below its end.
SELECT * FROM people p
WHERE (p.handle_key, p.account) > (@after_key::text, @after_account::uuid)
  AND p.handle_key >= @prefix::text AND p.handle_key < @prefix::text || repeat(chr(1114111), 64)
  AND (NOT @grantees_only::boolean OR EXISTS (SELECT FROM grants g WHERE g.account = p.account)
       OR EXISTS (SELECT FROM plan_of(p, @now::timestamptz) pl WHERE pl.assistants <> '{}'))
ORDER BY p.handle_key, p.account
LIMIT @most::bigint;

-- name: ListPeopleWhere :many
-- For DB.Report.
SELECT * FROM people p
WHERE (p.handle_key, p.account) > (@after_key::text, @after_account::uuid)
  AND p.handle_key >= @prefix::text AND p.handle_key < @prefix::text || repeat(chr(1114111), 64)
  AND (NOT @named::boolean OR p.account = ANY(@accounts::uuid[]) OR p.subject = ANY(@subjects::text[]) OR p.handle_key = ANY(@handle_keys::text[]))
  AND (@among::uuid[] IS NULL OR p.account = ANY(@among::uuid[]))
  AND (@plan::text = '' OR @plan::text = (SELECT pl.id FROM plan_id_of(p, @now::timestamptz) pl))
  AND (@group_id::text = '' OR (p.assigned_group = @group_id::text OR @group_id::text = ANY(p.claimed_groups))
                               AND @group_id::text = (SELECT gr.id FROM group_id_of(p) gr))
  AND (NOT @grantees_only::boolean OR EXISTS (SELECT FROM grants g WHERE g.account = p.account)
       OR EXISTS (SELECT FROM plan_of(p, @now::timestamptz) pl WHERE pl.assistants <> '{}'))
ORDER BY p.handle_key, p.account
LIMIT @most::bigint;

-- name: KeepUseOfDeleted :exec
-- Adds a person's figures to those of all deleted people. It needs their lock.
SELECT add_deleted_use(f.day, f.assistant, -1, f.estimated_requests, q.rejected, f.input_tokens, f.output_tokens,
                       f.cached_tokens, f.cache_write_tokens, f.reasoning_tokens, q.credit)
FROM (SELECT * FROM figures WHERE figures.account = @account ORDER BY day, assistant) f, LATERAL (
    SELECT coalesce(sum(l.requests) FILTER (WHERE l.rejected), 0)::bigint AS rejected, coalesce(sum(l.credit_micros), 0)::bigint AS credit
    FROM questions l WHERE l.account = f.account AND l.day = f.day AND l.assistant = f.assistant
) q;

-- name: DeletePerson :exec
DELETE FROM people WHERE account = @account;
