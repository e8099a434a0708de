-- name: OpenInstance :one
-- The currency can change only while there are no figures.
INSERT INTO instance (currency, pseudonym_key) VALUES (@currency, @pseudonym_key)
ON CONFLICT (single) DO UPDATE
SET currency = CASE WHEN EXISTS (SELECT FROM instance_use) THEN instance.currency ELSE excluded.currency END
RETURNING currency, pseudonym_key;
-- name: SkipV1Triggers :exec
-- Says that this transaction writes the question log and the history of agreements by itself.
SELECT set_config('stipend.after_v1', 'on', true);

-- name: PlanForValues :exec
-- For the statements that follow, whose filters decide which index is of use.
SELECT set_config('plan_cache_mode', 'force_custom_plan', true), set_config('jit', 'off', true);
