-- name: AgreementsOf :many
SELECT * FROM agreements WHERE account = ANY(@accounts::uuid[]) ORDER BY account, host;

-- name: Agree :many
-- Returns no row where the assistant is not granted.
INSERT INTO agreements (account, host, agreed_at)
SELECT g.account, @host::text, @agreed_at::timestamptz
FROM grants g WHERE g.account = @account AND g.assistant = @assistant
ON CONFLICT (account, host) DO UPDATE SET agreed_at = agreements.agreed_at
RETURNING agreed_at;

-- name: Withdraw :exec
DELETE FROM agreements WHERE account = @account AND host = @host;

-- name: WithdrawAll :exec
DELETE FROM agreements WHERE account = @account;
