-- name: AgreementsOf :many
SELECT * FROM agreements WHERE account = ANY(@accounts::uuid[]) ORDER BY account, host;

-- name: Agree :many
-- Returns no row unless the person has the assistant, by a grant or by their plan.
INSERT INTO agreements (account, host, agreed_at)
SELECT p.account, @host::text, @agreed_at::timestamptz
FROM people p WHERE p.account = @account
  AND (EXISTS (SELECT FROM grants g WHERE g.account = p.account AND g.assistant = @assistant::text)
       OR EXISTS (SELECT FROM plan_of(p, @agreed_at::timestamptz) pl WHERE @assistant::text = ANY(pl.assistants)))
ON CONFLICT (account, host) DO UPDATE SET agreed_at = agreements.agreed_at
RETURNING agreed_at;

-- name: EndAgreements :exec
-- Ends the agreement to a host, or with revoked all of them. It needs the person's lock, and SkipV1Triggers.
WITH ended AS (
    DELETE FROM agreements a WHERE a.account = @account AND (a.host = @host OR @revoked::boolean) RETURNING a.*
), trimmed AS (
    DELETE FROM past_agreements p WHERE p.account = @account AND p.number IN (
        SELECT o.number FROM (
            SELECT l.number, row_number() OVER (ORDER BY l.number DESC) AS place FROM past_agreements l
            WHERE l.account = @account AND EXISTS (SELECT FROM ended)
        ) o WHERE o.place + (SELECT count(*) FROM ended) > @kept::bigint)
)
INSERT INTO past_agreements (account, host, agreed_at, withdrawn_at, revoked)
SELECT e.account, e.host, e.agreed_at, @now::timestamptz, @revoked::boolean FROM ended e ORDER BY e.host;

-- name: PastAgreementsOf :many
SELECT * FROM past_agreements WHERE account = @account ORDER BY number;
