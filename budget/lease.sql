-- name: RenewHolds :exec
-- Skips holds that are being settled, so it never waits and never deadlocks.
UPDATE holds h
SET lease_until = clock_timestamp() + make_interval(secs => @lease_seconds::float8),
    estimated_input_tokens = n.input_tokens, estimated_output_tokens = n.output_tokens, estimated_cost_micros = n.cost_micros,
    estimated_at = clock_timestamp(), output_speed = n.output_speed, output_room = n.output_room
FROM (
    SELECT unnest(@ids::uuid[]) AS id, unnest(@input_tokens::bigint[]) AS input_tokens,
           unnest(@output_tokens::bigint[]) AS output_tokens, unnest(@cost_micros::bigint[]) AS cost_micros,
           unnest(@output_speeds::float8[]) AS output_speed, unnest(@output_rooms::bigint[]) AS output_room
) n
WHERE h.id = n.id
  AND h.id IN (SELECT l.id FROM holds l WHERE l.id = ANY(@ids::uuid[]) FOR NO KEY UPDATE SKIP LOCKED);

-- name: Beat :exec
INSERT INTO writers (writer, seen_at) VALUES (@writer::bigint, clock_timestamp())
ON CONFLICT (writer) DO UPDATE SET seen_at = excluded.seen_at;

-- name: ExpiredHolds :many
-- At most one for each person, since they are settled in one statement.
SELECT DISTINCT ON (coalesce(h.account, h.id)) h.id, coalesce(p.subject, '')::text AS subject
FROM holds h LEFT JOIN people p ON p.account = h.account
WHERE h.lease_until < now()
LIMIT @most::bigint;

-- name: LapseHolds :many
-- Returns what to settle those of the holds at that are still expired, and notes
-- them for a late settlement. A hold of no tokens was only a placeholder.
-- Each estimate grows by the time from its last renewal to the beat that its replica missed.
WITH locked AS (SELECT * FROM holds h WHERE h.id = ANY(@ids::uuid[]) AND h.lease_until < now() FOR UPDATE SKIP LOCKED),
expired AS (
    SELECT h.id, h.account, h.day, h.assistant, h.plan_id, h.group_id, h.admitted_at, h.tokens, h.estimated_input_tokens,
           (h.estimated_output_tokens + more.tokens)::bigint AS estimated_output_tokens,
           greatest(least(h.estimated_cost_micros + ceil(more.tokens * h.output_price)::bigint, h.cost_micros), h.estimated_cost_micros)::bigint AS estimated_cost_micros
    FROM locked h, LATERAL (
        SELECT least(ceil(h.output_speed * (sqlc.arg(beat_seconds)::float8 + greatest(
            extract(epoch FROM (SELECT w.seen_at FROM writers w WHERE w.writer = h.writer) - h.estimated_at), 0))), h.output_room)::bigint AS tokens
    ) more
), noted AS (
    INSERT INTO lapsed_holds (id, account, day, assistant, estimated_input_tokens, estimated_output_tokens, estimated_cost_micros,
                              plan_id, group_id, admitted_at)
    SELECT id, account, day, assistant, estimated_input_tokens, estimated_output_tokens, estimated_cost_micros, plan_id, group_id, admitted_at
    FROM expired WHERE tokens > 0
)
SELECT id, tokens, estimated_input_tokens, estimated_output_tokens, estimated_cost_micros FROM expired;

-- name: ReopenHold :many
-- Makes a lapsed hold one that can be settled again, and returns what was counted for it.
WITH reopened AS (DELETE FROM lapsed_holds l WHERE l.id = @id RETURNING l.*)
INSERT INTO holds (id, account, day, assistant, tokens, cost_micros,
                   estimated_input_tokens, estimated_output_tokens, estimated_cost_micros, lease_until, plan_id, group_id, admitted_at)
SELECT r.id, r.account, r.day, r.assistant, 0, 0, r.estimated_input_tokens, r.estimated_output_tokens, r.estimated_cost_micros, now(),
       r.plan_id, r.group_id, r.admitted_at
FROM reopened r
RETURNING id, estimated_input_tokens, estimated_output_tokens, estimated_cost_micros;

-- name: ForgetLapsedHolds :exec
-- After a week no late settlement is waited for. What dead replicas left goes too.
WITH silent AS (
    DELETE FROM writers WHERE writer IN (SELECT w.writer FROM writers w WHERE w.seen_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED)
), gone AS (
    DELETE FROM waiters WHERE (account, id) IN (SELECT w.account, w.id FROM waiters w WHERE w.lease_until < now() - interval '1 minute' FOR UPDATE SKIP LOCKED)
)
DELETE FROM lapsed_holds
WHERE id IN (SELECT l.id FROM lapsed_holds l WHERE l.lapsed_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED);

-- name: HoldsOf :many
SELECT id, assistant, label, admitted_at, tokens, cost_micros FROM holds WHERE account = @account::uuid ORDER BY id;

-- name: HeldBy :one
SELECT coalesce(sum(cost_micros), 0)::bigint AS cost_micros, coalesce(sum(tokens), 0)::bigint AS tokens
FROM holds WHERE account = @account::uuid;
