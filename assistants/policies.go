package assistants

import (
	"cmp"
	"context"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/fieldmask"
	"github.com/stipend/stipend/internal/plans"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Policy is what holds for the whole instance. Package budget enforces the caps
// and the pause, as it admits.
type Policy struct {
	// DefaultAssistants and DefaultBudget are what a person gets at their first call.
	DefaultAssistants []string
	DefaultBudget     *budget.Limits
	// DefaultPlan is the plan of everyone who has no other, or empty.
	DefaultPlan string
	// The caps are on everyone's spending together. Nil is no cap.
	DailyCapMicros, MonthlyCapMicros *int64
	Paused                           bool
	// PausedAssistants take no questions. Their fallbacks do.
	PausedAssistants []string
}

// policies reads and sets the policy.
type policies struct {
	db         *postgres.DB
	assistants lookup
}

func policyOf(row queries.Instance) Policy {
	return Policy{
		DefaultAssistants: row.DefaultAssistants, DailyCapMicros: row.DailyCapMicros, MonthlyCapMicros: row.MonthlyCapMicros, Paused: row.Paused,
		PausedAssistants: row.PausedAssistants, DefaultPlan: *cmp.Or(row.DefaultPlan, new("")),
		DefaultBudget: &budget.Limits{
			DailyCostMicros: row.DefaultDailyCostMicros, MonthlyCostMicros: row.DefaultMonthlyCostMicros,
			DailyTokens: row.DefaultDailyTokens, MonthlyTokens: row.DefaultMonthlyTokens,
		},
	}
}

// Policy returns the policy.
func (p *policies) Policy(ctx context.Context) (Policy, error) {
	return ReadPolicy(ctx, p.db)
}

// ReadPolicy returns the policy that a database has, and needs no Service.
func ReadPolicy(ctx context.Context, db *postgres.DB) (Policy, error) {
	row, err := db.GetInstance(ctx)
	return policyOf(row), err
}

// SetPolicy sets the parts of the policy that the paths name, and returns the whole.
func (p *policies) SetPolicy(ctx context.Context, wanted Policy, paths []string) (now Policy, err error) {
	if len(paths) == 0 {
		return p.Policy(ctx)
	}
	m := fieldmask.Mask(paths)
	if !m.Has("default_assistants") {
		wanted.DefaultAssistants = nil // they may no longer be configured, which must not block a pause
	}
	limits := cmp.Or(wanted.DefaultBudget, &budget.Limits{})
	err = cmp.Or(
		m.Check(append(fieldmask.LimitPaths("default_budget"), "default_assistants", "default_plan", "daily_cap_micros", "monthly_cap_micros", "paused", "paused_assistants")),
		p.assistants.catalogue().check(wanted.DefaultAssistants, "policy.default_assistants"),
		limits.Check("policy.default_budget"),
		budget.CheckLimit(wanted.DailyCapMicros, "policy.daily_cap_micros"),
		budget.CheckLimit(wanted.MonthlyCapMicros, "policy.monthly_cap_micros"),
	)
	if err != nil {
		return Policy{}, err
	}
	err = p.db.Tx(ctx, func(q *queries.Queries) error {
		row, err := q.LockInstance(ctx)
		if err != nil {
			return err
		}
		now = policyOf(row)
		// Everyone who signs in would get no limits, and no one has said so.
		unlimited := len(now.DefaultAssistants) == 0 && *now.DefaultBudget == budget.Limits{} &&
			(wanted.DefaultBudget == nil || !m.HasLimit("default_budget"))
		fieldmask.Set(m, "default_assistants", &now.DefaultAssistants, distinct(wanted.DefaultAssistants))
		if unlimited && len(now.DefaultAssistants) > 0 {
			return fieldmask.MissingBudget("policy.default_budget")
		}
		fieldmask.Set(m, "daily_cap_micros", &now.DailyCapMicros, wanted.DailyCapMicros)
		fieldmask.Set(m, "monthly_cap_micros", &now.MonthlyCapMicros, wanted.MonthlyCapMicros)
		fieldmask.Set(m, "paused", &now.Paused, wanted.Paused)
		if m.Has("paused_assistants") {
			if err := p.assistants.catalogue().check(wanted.PausedAssistants, "policy.paused_assistants", now.PausedAssistants...); err != nil {
				return err
			}
			now.PausedAssistants = distinct(wanted.PausedAssistants)
		}
		m.SetLimits("default_budget", now.DefaultBudget, limits)
		fieldmask.Set(m, "default_plan", &now.DefaultPlan, wanted.DefaultPlan)
		if err := plans.Keep(ctx, q, now.DefaultPlan, "policy.default_plan"); err != nil {
			return err
		}
		b := now.DefaultBudget
		return q.SetPolicy(ctx, queries.SetPolicyParams{
			Paused: now.Paused, PausedAssistants: now.PausedAssistants, DailyCapMicros: now.DailyCapMicros, MonthlyCapMicros: now.MonthlyCapMicros, DefaultAssistants: now.DefaultAssistants,
			DefaultDailyCostMicros: b.DailyCostMicros, DefaultMonthlyCostMicros: b.MonthlyCostMicros,
			DefaultPlan: now.DefaultPlan, DefaultDailyTokens: b.DailyTokens, DefaultMonthlyTokens: b.MonthlyTokens,
		})
	})
	return now, err
}
