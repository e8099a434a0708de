-- name: BeginConversationWork :exec
-- The settings end with the transaction. A frozen replica must not keep its locks,
-- and a plan for one conversation or for empty tables must not be kept for many.
SELECT set_config('idle_in_transaction_session_timeout', '5s', true), set_config('lock_timeout', @lock_timeout::text, true),
       set_config('plan_cache_mode', 'force_custom_plan', true), set_config('jit', 'off', true);

-- name: LockConversation :exec
SELECT FROM conversations c JOIN people p ON p.account = c.account WHERE c.id = @id AND p.subject = @subject FOR NO KEY UPDATE OF c;

-- name: SaveChanges :many
-- Saves each change whose conversation is as it expects, and not locked by another.
-- It has a row for each conversation that exists, as that was before. The zero UUID is no runner.
WITH change AS (
    SELECT generate_subscripts(@ids::uuid[], 1) - 1 AS place, unnest(@ids::uuid[]) AS id,
           unnest(@old_runners::uuid[]) AS old_runner, unnest(@old_last_events::bigint[]) AS old_last_event,
           unnest(@runners::uuid[]) AS runner, unnest(@last_events::bigint[]) AS last_event,
           unnest(@states::text[]) AS state, unnest(@permissions::bytea[]) AS permission,
           unnest(@growths::bigint[]) AS growth, unnest(@times::timestamptz[]) AS touched_at,
           -- The turn to save, by its first event, or 0.
           unnest(@turns::bigint[]) AS turn, unnest(@receipts::bytea[]) AS receipt, unnest(@failures::text[]) AS failure
), locked AS MATERIALIZED (
    SELECT change.* FROM change
    WHERE EXISTS (SELECT FROM conversations l
                  WHERE l.id = change.id AND l.last_event = change.old_last_event
                    AND coalesce(l.runner, '00000000-0000-0000-0000-000000000000') = change.old_runner
                  FOR NO KEY UPDATE SKIP LOCKED)
      AND (change.turn = 0 OR EXISTS (SELECT FROM conversation_turns l WHERE l.conversation = change.id AND l.first_event = change.turn
                                      FOR NO KEY UPDATE SKIP LOCKED))
), saved_conversations AS (
    UPDATE conversations c
    SET state = locked.state, runner = nullif(locked.runner, '00000000-0000-0000-0000-000000000000'), permission = locked.permission,
        last_event = locked.last_event, bytes = c.bytes + locked.growth, touched_at = locked.touched_at,
        lease_until = CASE WHEN locked.state = 'thinking' THEN greatest(c.lease_until, clock_timestamp() + make_interval(secs => @lease_seconds::float8)) END
    FROM locked WHERE c.id = locked.id
), saved_turns AS (
    UPDATE conversation_turns t SET result = coalesce(locked.receipt, t.result), failure = locked.failure, saved_event = locked.last_event
    FROM locked WHERE locked.turn > 0 AND t.conversation = locked.id AND t.first_event = locked.turn
), saved_events AS (
    INSERT INTO events (conversation, number, event)
    SELECT locked.id, e.number, e.event
    FROM (SELECT unnest(@event_places::integer[]) AS place, unnest(@event_numbers::bigint[]) AS number, unnest(@events::bytea[]) AS event) e
    JOIN locked ON locked.place = e.place
), saved_parts AS (
    INSERT INTO result_parts (conversation, first_event, message, part, data)
    SELECT locked.id, locked.turn, p.message, p.part, p.data
    FROM (SELECT unnest(@part_places::integer[]) AS place, unnest(@part_messages::integer[]) AS message,
                 unnest(@part_numbers::integer[]) AS part, unnest(@parts::bytea[]) AS data) p
    JOIN locked ON locked.place = p.place
    ON CONFLICT (conversation, first_event, message, part) DO UPDATE SET data = excluded.data
)
SELECT change.place::integer AS place, (change.place IN (SELECT locked.place FROM locked))::boolean AS saved, c.runner, c.last_event,
       (SELECT coalesce(sum(o.bytes), 0) FROM conversations o WHERE change.turn > 0 AND o.account = c.account)::bigint AS stored_bytes
FROM change JOIN conversations c ON c.id = change.id;

-- name: AddTurn :exec
WITH switched AS (
    UPDATE conversations c SET assistant = @assistant, drop_old_turns = @drop_old_turns
    WHERE c.id = @conversation AND (c.assistant <> @assistant OR c.drop_old_turns <> @drop_old_turns)
)
INSERT INTO conversation_turns (conversation, first_event, id, request_id, assistant, effort, message, label, max_output_tokens, min_output_tokens, wait_ms,
                                controls)
VALUES (@conversation, @first_event, @id, @request_id, @assistant, @effort, @message, @label,
        sqlc.narg(max_output_tokens), @min_output_tokens, sqlc.narg(wait_ms), @controls);

-- name: CountIdleStop :exec
UPDATE conversations SET idle_stops = idle_stops + 1 WHERE id = @id;

-- name: AllowTools :exec
UPDATE conversations SET allowed_tools = @allowed_tools WHERE id = @id;

-- name: TurnByRequest :many
SELECT t.id, t.first_event, t.assistant,
       CASE WHEN t.failure <> '' THEN 'error'
            WHEN EXISTS (SELECT FROM conversation_turns later WHERE later.conversation = c.id AND later.first_event > t.first_event) THEN 'idle'
            ELSE c.state END::text AS state
FROM conversation_turns t JOIN conversations c ON c.id = t.conversation
WHERE t.conversation = @conversation AND t.request_id = @request_id;

-- name: HistorySizes :many
-- The size of the turns, by how they failed. The system prompt counts as a turn that did not.
SELECT t.failure, sum(length(t.message) + length(t.result) + (
           SELECT coalesce(sum(length(p.data)), 0) FROM result_parts p WHERE p.conversation = t.conversation AND p.first_event = t.first_event
       ))::bigint AS bytes
FROM conversation_turns t WHERE t.conversation = @conversation GROUP BY t.failure
UNION ALL
SELECT '', length(c.system) FROM conversations c WHERE c.id = @conversation;

-- name: TurnsOf :many
-- It has none if the conversation has moved on. Turns with a failure to skip come without their text.
SELECT t.first_event, t.id, t.assistant, t.effort, t.label, t.max_output_tokens, t.min_output_tokens, t.wait_ms, t.failure,
       (CASE WHEN t.first_event = (SELECT max(l.first_event) FROM conversation_turns l WHERE l.conversation = t.conversation) THEN t.controls END)::bytea AS controls,
       (CASE WHEN t.failure <> ALL(@skipped::text[]) THEN t.message END)::bytea AS message,
       (CASE WHEN t.failure <> ALL(@skipped::text[]) THEN t.result END)::bytea AS result,
       (SELECT string_agg(p.data, ''::bytea ORDER BY p.message, p.part) FROM result_parts p
        WHERE t.failure <> ALL(@skipped::text[]) AND p.conversation = t.conversation AND p.first_event = t.first_event)::bytea AS parts
FROM conversation_turns t JOIN conversations c ON c.id = t.conversation
WHERE c.id = @conversation AND c.last_event = @last_event ORDER BY t.first_event;

-- name: PromptOf :one
SELECT state, last_event, system, allowed_tools FROM conversations WHERE id = @id;

-- name: LastTurn :many
-- Its tail is the events that may have text which is not in its result.
SELECT t.id, t.first_event, t.tail,
       (SELECT coalesce(sum(length(e.event)), 0) FROM events e WHERE e.conversation = t.conversation AND e.number >= t.tail)::bigint AS tail_bytes
FROM (SELECT l.conversation, l.id, l.first_event, greatest(l.saved_event, l.first_event + 1)::bigint AS tail
      FROM conversation_turns l WHERE l.conversation = @conversation ORDER BY l.first_event DESC LIMIT 1) t;

-- name: RenewTurns :exec
UPDATE conversations SET lease_until = clock_timestamp() + make_interval(secs => @lease_seconds::float8)
WHERE id IN (SELECT c.id FROM conversations c WHERE c.state = 'thinking' AND c.runner = ANY(@runners::uuid[]) FOR NO KEY UPDATE SKIP LOCKED);

-- name: LockExpiredTurns :many
-- Each comes with its last event, unless that is the person's message. After the first, no more than so many bytes.
WITH expired AS (
    SELECT c.id, c.runner, c.last_event FROM conversations c WHERE c.state = 'thinking' AND c.lease_until < now()
    LIMIT @most::bigint FOR NO KEY UPDATE SKIP LOCKED
), sized AS (
    SELECT x.id, x.runner, x.last_event, t.id AS turn, t.first_event, t.result, e.event,
           sum(length(t.result) + coalesce(length(e.event), 0)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM expired x
    CROSS JOIN LATERAL (SELECT l.id, l.first_event, l.result FROM conversation_turns l WHERE l.conversation = x.id ORDER BY l.first_event DESC LIMIT 1) t
    LEFT JOIN events e ON e.conversation = x.id AND e.number = x.last_event AND e.number > t.first_event
)
SELECT id, runner, last_event, turn, first_event, result, event FROM sized WHERE coalesce(bytes_before, 0) <= @most_bytes::bigint;
