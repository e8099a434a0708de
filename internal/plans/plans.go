package plans

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/fieldmask"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// clearBatchSize keeps each transaction short, since it locks people.
const clearBatchSize = 500

// Plan is a tier.
type Plan struct {
	Group
	Assistants []string
	// Shared is for all members together. Like Budget, it is nil only in a request.
	Shared *budget.Limits
	// MaxOutputTokens is the highest ceiling, or 0 for the assistant's.
	MaxOutputTokens int64
	// Modes are those allowed; empty is all.
	Modes     []string
	ModesOnly bool
}

var planPaths = slices.Concat(
	[]string{"name", "assistants", "max_output_tokens", "modes", "modes_only"}, fieldmask.LimitPaths("budget"), fieldmask.LimitPaths("shared_budget"))

func planOf(r queries.Plan) Plan {
	return Plan{
		Group: groupOf(queries.Group{
			ID: r.ID, Name: r.Name,
			DailyCostMicros: r.DailyCostMicros, MonthlyCostMicros: r.MonthlyCostMicros, DailyTokens: r.DailyTokens, MonthlyTokens: r.MonthlyTokens,
		}),
		Shared: &budget.Limits{
			DailyCostMicros: r.SharedDailyCostMicros, MonthlyCostMicros: r.SharedMonthlyCostMicros,
			DailyTokens: r.SharedDailyTokens, MonthlyTokens: r.SharedMonthlyTokens,
		},
		Assistants: r.Assistants, MaxOutputTokens: r.MaxOutputTokens, Modes: r.Modes, ModesOnly: r.ModesOnly,
	}
}

// SetPlan creates or replaces a plan, or with a mask changes one, and returns it.
func (s *Service) SetPlan(ctx context.Context, wanted Plan, m fieldmask.Mask) (p Plan, err error) {
	if err := s.checkPlan(wanted, m); err != nil {
		return p, err
	}
	err = s.config.DB.Tx(ctx, func(q *queries.Queries) error {
		// This comes before the lock, which admissions wait for.
		used, err := s.usedIn(ctx, q, planKind, wanted.ID)
		if err != nil {
			return err
		}
		rows, err := q.PlanToChange(ctx, wanted.ID)
		if err != nil {
			return err
		}
		p = planOf(append(rows, queries.Plan{ID: wanted.ID})[0])
		if len(m) == 0 && wanted.Budget == nil && wanted.Shared == nil && *p.Shared != (budget.Limits{}) && *p.Budget == (budget.Limits{}) {
			return fieldmask.MissingBudget("plan.shared_budget")
		}
		m.SetLimits("shared_budget", p.Shared, wanted.Shared)
		if err := cmp.Or(p.change(planKind, wanted.Group, m, len(rows) > 0), p.Shared.Check("plan.shared_budget")); err != nil {
			return err
		}
		fieldmask.Set(m, "assistants", &p.Assistants, distinct(wanted.Assistants))
		fieldmask.Set(m, "max_output_tokens", &p.MaxOutputTokens, wanted.MaxOutputTokens)
		fieldmask.Set(m, "modes", &p.Modes, distinct(wanted.Modes))
		fieldmask.Set(m, "modes_only", &p.ModesOnly, wanted.ModesOnly)
		p.Used = used[p.ID]
		return q.StorePlan(ctx, queries.StorePlanParams{
			ID: p.ID, Name: p.Name, Assistants: p.Assistants, MaxOutputTokens: p.MaxOutputTokens, Modes: p.Modes, ModesOnly: p.ModesOnly,
			DailyCostMicros: p.Budget.DailyCostMicros, MonthlyCostMicros: p.Budget.MonthlyCostMicros,
			DailyTokens: p.Budget.DailyTokens, MonthlyTokens: p.Budget.MonthlyTokens,
			SharedDailyCostMicros: p.Shared.DailyCostMicros, SharedMonthlyCostMicros: p.Shared.MonthlyCostMicros,
			SharedDailyTokens: p.Shared.DailyTokens, SharedMonthlyTokens: p.Shared.MonthlyTokens,
		})
	})
	return p, err
}

// checkPlan checks only what the mask names, so that an assistant which is no longer configured blocks no other change.
func (s *Service) checkPlan(p Plan, m fieldmask.Mask) error {
	err := cmp.Or(planKind.checkID(p.ID, "plan.id"), m.Check(planPaths))
	if err == nil && m.Has("assistants") {
		err = s.config.CheckAssistants(p.Assistants, "plan.assistants")
	}
	if err == nil && m.Has("modes") {
		err = s.config.CheckModes(p.Modes, "plan.modes")
	}
	if err == nil && m.Has("max_output_tokens") && p.MaxOutputTokens < 0 {
		err = refusal.New(refusal.InvalidLimit, "The ceiling is below 0. For the assistant's own, leave it unset.").At("plan.max_output_tokens")
	}
	return err
}

// distinct keeps the first of each, in order. It is never nil, which would be NULL.
func distinct(names []string) []string {
	kept := []string{}
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// ListPlans returns a page of plans, and the next page's token.
func (s *Service) ListPlans(ctx context.Context, query Query) ([]Plan, string, error) {
	rows, next, err := list(planKind, query, func(r queries.Plan) string { return r.ID }, func(p queries.ListPlansParams) ([]queries.Plan, error) {
		return s.config.DB.ListPlans(ctx, p)
	})
	if err != nil {
		return nil, "", err
	}
	plans, shared := make([]Plan, len(rows)), make([]*Group, len(rows))
	for i, row := range rows {
		plans[i], shared[i] = planOf(row), &plans[i].Group
	}
	return plans, next, s.addUse(ctx, planKind, shared, query.CountMembers)
}

// DeletePlan deletes a plan that no one has.
func (s *Service) DeletePlan(ctx context.Context, id string) error {
	db, now := s.config.DB, s.config.Now()
	if err := planKind.checkID(id, "id"); err != nil {
		return err
	}
	if err := Keep(ctx, db.Queries, id, "id"); err != nil {
		return err
	}
	members, err := db.PlanMembers(ctx, id, now)
	if members.IsDefault {
		return refusal.New(refusal.InUse, "This is the default plan. Set another first, or none.").At("id")
	}
	err = cmp.Or(err, planKind.checkMembers(members.Assigned, members.Claimed))
	for cleared := int64(clearBatchSize); err == nil && cleared == clearBatchSize; {
		cleared, err = db.ClearEndedAssignments(ctx, queries.ClearEndedAssignmentsParams{ID: id, Now: now, Most: clearBatchSize})
	}
	if err != nil {
		return err
	}
	rows, err := db.DeletePlan(ctx, id)
	return planKind.deleted(id, rows, err)
}

// Keep refuses an id that is neither empty nor a plan's, and keeps the plan from
// being deleted until the transaction ends. The field is the request's that has the id.
func Keep(ctx context.Context, q *queries.Queries, id, field string) error {
	return planKind.keep(ctx, q.KeepPlan, id, field)
}

// AssignPlan gives people a plan until a time, or nil for good. An empty id ends their assignment.
func (s *Service) AssignPlan(ctx context.Context, who []people.Ref, id string, until *time.Time) error {
	if id == "" && until != nil {
		return refusal.New(refusal.Malformed, "Name the plan that is to last until then. Without one, the assignment ends now.").At("plan")
	}
	return s.assign(ctx, who, id, func(q *queries.Queries, accounts []uuid.UUID) error {
		if err := Keep(ctx, q, id, "plan"); err != nil {
			return err
		}
		changed, err := q.AssignPlan(ctx, queries.AssignPlanParams{Accounts: accounts, Plan: id, Until: until})
		// A webhook's late repeat passes, but must not undo a renewal.
		if changed > 0 && until != nil && !until.After(s.config.Now()) {
			return refusal.New(refusal.Malformed, "%s has passed. To end an assignment now, name no plan.", until.Format(time.RFC3339)).At("until")
		}
		return err
	})
}
