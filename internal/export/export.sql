-- What is stored of a person, and in no message of the API. Each is JSON.

-- name: ExportDetails :one
SELECT json_build_object(
    'blockedAt', (SELECT b.blocked_at FROM block_of(p.subject) b),
    'assigned', json_build_object('plan', p.assigned_plan, 'until', p.assigned_until, 'group', p.assigned_group),
    'lastToken', json_build_object('plans', p.claimed_plans, 'groups', p.claimed_groups, 'issuedAt', p.claimed_at, 'expiresAt', p.claimed_until),
    'sealedReasoning', (
        SELECT json_build_object('turns', count(*), 'bytes', coalesce(sum(octet_length(r.sealed)), 0), 'lastExpiresAt', max(r.expires_at))
        FROM sealed_reasoning r WHERE r.account = p.account
    )
)::text
FROM people p WHERE p.account = @account;

-- name: ExportCreditCharges :many
SELECT json_build_object('day', day, 'credit', credit, 'costMicros', cost_micros::text)::text FROM credit_charges
WHERE account = @account ORDER BY day, credit;

-- name: ExportAlerts :many
SELECT json_build_object('id', id, 'deliveredAt', delivered_at, 'body', body::json)::text FROM alerts
WHERE account = @account::uuid ORDER BY raised_at, key;
