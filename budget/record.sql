-- Use from elsewhere is a hold of nothing that the same transaction settles.

-- name: HoldRecords :exec
-- Skips the people whom another transaction has locked.
INSERT INTO holds (id, account, day, assistant, tokens, cost_micros, estimated_input_tokens, estimated_output_tokens, estimated_cost_micros,
                   lease_until, plan_id, group_id, admitted_at, label, asked_by, request_key)
SELECT r.id, p.account, @today::date, @assistant::text, 0, 0, 0, 0, 0, now(),
       (SELECT pl.id FROM plan_of(p, @now::timestamptz) pl), (SELECT gr.id FROM group_of(p) gr), @now::timestamptz, r.label, r.asked_by, r.key
FROM (
    SELECT unnest(@ids::uuid[]) AS id, unnest(@subjects::text[]) AS subject, unnest(@labels::text[]) AS label,
           unnest(@asked_by::text[]) AS asked_by, unnest(@keys::uuid[]) AS key
) r, people p
WHERE p.subject = ANY(@subjects::text[]) AND p.subject = r.subject
  AND EXISTS (SELECT FROM people l WHERE l.account = p.account FOR NO KEY UPDATE SKIP LOCKED);

-- name: DropRepeatedRecords :many
-- Returns each with its first row. As a statement of its own, it sees all that came before the locks.
DELETE FROM holds h
WHERE h.id = ANY(@ids::uuid[]) AND EXISTS (SELECT FROM questions q WHERE q.account = h.account AND q.request_key = h.request_key OFFSET 0)
RETURNING h.id, (SELECT q.id FROM questions q WHERE q.account = h.account AND q.request_key = h.request_key)::uuid AS first_id,
          (SELECT q.cost_micros FROM questions q WHERE q.account = h.account AND q.request_key = h.request_key)::bigint AS first_micros;

-- name: ReopenRecord :many
-- Gives a record a hold again, which can be settled at less than nothing. It needs the person's lock.
WITH found AS (SELECT * FROM questions q WHERE q.account = @account AND q.request_key = @key::uuid), held AS (
    INSERT INTO holds (id, account, day, assistant, tokens, cost_micros, estimated_input_tokens, estimated_output_tokens, estimated_cost_micros,
                       lease_until, plan_id, group_id, admitted_at)
    SELECT f.id, f.account, f.day, f.assistant, 0, 0, 0, 0, 0, now(), nullif(f.plan_id, ''), nullif(f.group_id, ''), f.asked_at FROM found f
)
SELECT id, cost_micros FROM found;
