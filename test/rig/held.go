//go:build unix

package rig

import "context"

// WrongHeldSums describes each running sum of a plan, a group or the instance that
// differs from the holds that are open. Where none is, each sum must thus be 0.
func (p *Postgres) WrongHeldSums(ctx context.Context, database string) (wrong []string, err error) {
	err = p.Query(ctx, database, `SELECT ARRAY(
		SELECT format('%s is off by %s tokens and %s millionths', name, sum(tokens), sum(micros)) FROM (
			SELECT concat_ws(' ', kind, pool, monthly, start) AS name, held_tokens AS tokens, held_micros AS micros FROM pool_use
			UNION ALL
			SELECT concat_ws(' ', kind, pool, monthly, start), -tokens, -cost_micros FROM holds, pools_of(plan_id, group_id, day)
			UNION ALL
			SELECT concat_ws(' ', 'instance', assistant, day), 0, held_micros FROM instance_use
			UNION ALL
			SELECT concat_ws(' ', 'instance', assistant, day), 0, -cost_micros FROM holds WHERE admitted_at IS NOT NULL
		) parts GROUP BY name HAVING (sum(tokens), sum(micros)) <> (0, 0) ORDER BY name)`, &wrong)
	return wrong, err
}

// WrongLogSums describes each row of the figures that differs from the sum of its questions in the log.
func (p *Postgres) WrongLogSums(ctx context.Context, database string) (wrong []string, err error) {
	err = p.Query(ctx, database, `SELECT ARRAY(
		SELECT format('%s %s %s: the figures have %s, and the log %s', account, day, assistant, f.counts, q.counts) FROM (
			SELECT account, day, assistant, ARRAY[requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens,
				cost_micros, (SELECT coalesce(sum(c.cost_micros), 0) FROM credit_charges c WHERE c.account = figures.account AND c.day = figures.day)]::numeric[] AS counts
			FROM figures
		) f FULL JOIN (
			SELECT account, day, assistant, ARRAY[sum(requests), sum(estimated_requests), sum(input_tokens), sum(output_tokens), sum(cached_tokens),
				sum(cache_write_tokens), sum(reasoning_tokens), sum(cost_micros), sum(sum(credit_micros)) OVER (PARTITION BY account, day)] AS counts
			FROM questions GROUP BY 1, 2, 3
		) q USING (account, day, assistant) WHERE f.counts IS DISTINCT FROM q.counts)`, &wrong)
	return wrong, err
}
