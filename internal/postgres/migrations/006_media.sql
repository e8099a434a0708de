-- Audio in the question log, and a turn's options.

-- +goose Up

-- As in the migration before.
LOCK TABLE people IN EXCLUSIVE MODE;

ALTER TABLE questions ADD COLUMN audio_tokens bigint NOT NULL DEFAULT 0, ADD COLUMN audio_seconds bigint NOT NULL DEFAULT 0;

-- An AskRequest with only the fields that say what form the answer is to have.
ALTER TABLE conversation_turns ADD COLUMN controls bytea;
