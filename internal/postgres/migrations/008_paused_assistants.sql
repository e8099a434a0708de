-- A pause switch for each assistant.

-- +goose Up

-- As in the migrations before.
LOCK TABLE people IN EXCLUSIVE MODE;

ALTER TABLE instance ADD COLUMN paused_assistants text[] NOT NULL DEFAULT '{}';
