-- name: ConversationsToExport :many
SELECT id, length(system)::bigint AS system_bytes FROM conversations WHERE account = @account ORDER BY created_at, id;

-- name: LargeMessages :many
SELECT first_event, length(message)::bigint AS bytes FROM conversation_turns WHERE conversation = @conversation AND length(message) > @above::integer;

-- name: MessageOfTurn :one
SELECT message FROM conversation_turns WHERE conversation = @conversation AND first_event = @first_event;
