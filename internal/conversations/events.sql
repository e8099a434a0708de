-- name: LastEvents :many
SELECT id, last_event FROM conversations WHERE id = ANY(@ids::uuid[]);

-- name: ReadPages :many
-- It has a row for each conversation that is its subject's. After its first event
-- a page has at most most_bytes, and one above its allowance comes without events.
SELECT w.place::integer AS place, c.state, c.last_event, page.count, page.bytes,
       ARRAY(SELECT e.event FROM events e
             WHERE page.bytes <= w.allowance AND e.conversation = c.id AND e.number > w.after AND e.number <= w.after + page.count
             ORDER BY e.number)::bytea[] AS events
FROM (SELECT generate_subscripts(@ids::uuid[], 1) - 1 AS place, unnest(@ids::uuid[]) AS id, unnest(@subjects::text[]) AS subject,
             unnest(@afters::bigint[]) AS after, unnest(@counts::bigint[]) AS count, unnest(@allowances::bigint[]) AS allowance) w,
LATERAL (SELECT o.id, o.state, o.last_event FROM conversations o
         WHERE o.id = w.id AND (SELECT p.subject FROM people p WHERE p.account = o.account) = w.subject OFFSET 0) c,
LATERAL (SELECT count(*) AS count, coalesce(max(s.bytes), 0)::bigint AS bytes
         FROM (SELECT e.number, sum(length(e.event)) OVER (ORDER BY e.number) AS bytes FROM events e
               WHERE e.conversation = c.id AND e.number > w.after AND e.number <= least(w.after, c.last_event) + w.count) s
         WHERE s.bytes <= @most_bytes::bigint OR s.number - 1 = w.after) page;

-- name: EventsAt :many
SELECT e.conversation, e.event FROM events e
WHERE (e.conversation, e.number) IN (SELECT unnest(@ids::uuid[]), unnest(@numbers::bigint[]));

-- name: EventsFrom :many
SELECT event FROM events WHERE conversation = @conversation AND number >= @number ORDER BY number;
