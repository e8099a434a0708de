-- What the console's lists need to stay quick.

-- +goose Up

-- As in the migrations before.
LOCK TABLE people IN EXCLUSIVE MODE;

CREATE INDEX refusals_by_day ON refusals USING brin (day) WITH (autosummarize = on);
CREATE INDEX alerts_by_time ON alerts (raised_at, id);

-- These two give the id of plan_of and of group_of, or NULL. Over many people they are far
-- quicker, since for most they look nothing up.
-- +goose StatementBegin
CREATE FUNCTION plan_id_of(p people, at timestamptz) RETURNS TABLE (id text) LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        CASE WHEN p.assigned_until <= at THEN NULL ELSE p.assigned_plan END,
        CASE WHEN p.claimed_plans[1] IN (SELECT id FROM plans) THEN p.claimed_plans[1]
             WHEN cardinality(p.claimed_plans) > 1 THEN (SELECT id FROM plan_of(p, at)) END,
        (SELECT default_plan FROM instance WHERE single))
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION group_id_of(p people) RETURNS TABLE (id text) LANGUAGE sql STABLE AS $$
    SELECT coalesce(p.assigned_group, CASE WHEN p.claimed_groups <> '{}' THEN (SELECT id FROM group_of(p)) END)
$$;
-- +goose StatementEnd
