-- Signed reasoning, for clients that keep only a tool call's id.

-- +goose Up

-- As in the migrations before.
LOCK TABLE people IN EXCLUSIVE MODE;

-- The key is in the ids of the turn's tool calls, which only the client has. The id is a hash of it.
CREATE TABLE sealed_reasoning (
    account    uuid NOT NULL REFERENCES people ON DELETE CASCADE,
    id         uuid NOT NULL,
    expires_at timestamptz NOT NULL,
    sealed     bytea NOT NULL,
    PRIMARY KEY (account, id)
);
-- Ciphertext does not compress.
ALTER TABLE sealed_reasoning ALTER COLUMN sealed SET STORAGE EXTERNAL;
CREATE INDEX sealed_reasoning_by_expiry ON sealed_reasoning (expires_at);
