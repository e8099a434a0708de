-- name: FindCounts :many
-- Returns, for each of some admissions, the provider's count of the latest of their person's questions that had
-- one of its prefixes, and of the latest with its opening. It looks only so far back. Each has its keys in one range of the array.
SELECT wanted.place::integer AS place, found.key::uuid AS key, found.input_tokens::bigint AS input_tokens
FROM (
    SELECT unnest(@places::integer[]) AS place, unnest(@subjects::text[]) AS subject, unnest(@first_keys::integer[]) AS first_key,
           unnest(@last_keys::integer[]) AS last_key, unnest(@openings::uuid[]) AS opening
) wanted,
LATERAL (SELECT p.account FROM people p WHERE p.subject = wanted.subject OFFSET 0) person,
LATERAL (
    (SELECT q.prefix_key AS key, q.input_tokens FROM (
        SELECT l.prefix_key, l.input_tokens FROM questions l
        WHERE l.account >= person.account AND l.account <= person.account AND wanted.first_key <= wanted.last_key
        ORDER BY l.account DESC, l.day DESC, l.id DESC LIMIT @most::bigint
    ) q WHERE q.prefix_key = ANY((@keys::uuid[])[wanted.first_key:wanted.last_key]) LIMIT 1)
    UNION ALL
    (SELECT q.opening_key, q.input_tokens FROM (
        SELECT l.opening_key, l.input_tokens FROM questions l
        WHERE l.account >= person.account AND l.account <= person.account AND wanted.opening <> '00000000-0000-0000-0000-000000000000'
        ORDER BY l.account DESC, l.day DESC, l.id DESC LIMIT @most::bigint
    ) q WHERE q.opening_key = wanted.opening LIMIT 1)
) found;

-- name: ReadAllowances :many
SELECT * FROM allowances WHERE assistant = ANY(@assistants::text[]) AND raised_at > @since::timestamptz;

-- name: RaiseAllowance :exec
-- What is there counts only if it is of the same set-up, and not too old.
INSERT INTO allowances (assistant, set_up, hidden_tokens, tool_tokens, writes_cache, raised_at)
VALUES (@assistant, @set_up, @hidden_tokens, @tool_tokens, @writes_cache, @now::timestamptz)
ON CONFLICT (assistant) DO UPDATE
SET set_up = excluded.set_up, raised_at = excluded.raised_at,
    hidden_tokens = greatest(excluded.hidden_tokens,
        CASE WHEN allowances.set_up = excluded.set_up AND allowances.raised_at > @since::timestamptz THEN allowances.hidden_tokens END),
    tool_tokens = greatest(excluded.tool_tokens,
        CASE WHEN allowances.set_up = excluded.set_up AND allowances.raised_at > @since::timestamptz THEN allowances.tool_tokens END),
    writes_cache = excluded.writes_cache OR allowances.set_up = excluded.set_up AND allowances.raised_at > @since::timestamptz AND allowances.writes_cache;
