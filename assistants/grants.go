package assistants

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/fieldmask"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// grants gives people assistants and budgets, and takes them away.
type grants struct {
	db         *postgres.DB
	assistants lookup
	now        func() time.Time
}

// Terms are what a grant or a change gives.
type Terms struct {
	Assistants []string
	// Budget must be given wherever it is to be set, so that no one lifts one by forgetting it.
	Budget *budget.Limits
	// Mask names what to set, as an update_mask does. Empty is everything.
	Mask []string
	// KeepBudgets leaves unchanged the budgets of those who have a grant already.
	KeepBudgets bool
}

// GrantTo adds assistants to people and sets the budget of each, all or none.
func (g *grants) GrantTo(ctx context.Context, who []people.Ref, t Terms) error {
	if len(who) == 0 {
		return refusal.New(refusal.Malformed, "Name at least one account or subject.").At("accounts")
	}
	if len(t.Assistants) == 0 {
		return refusal.New(refusal.Malformed, "Name at least one assistant. %s", g.assistants.catalogue().describe()).At("assistants")
	}
	if len(t.Mask) > 0 {
		t.Mask = append(slices.Clone(t.Mask), "assistants")
	}
	if err := cmp.Or(g.assistants.catalogue().check(t.Assistants, "assistants"), t.check()); err != nil {
		return err
	}
	return g.db.Tx(ctx, func(q *queries.Queries) error {
		accounts, err := people.AddAndLock(ctx, q, who...)
		if err != nil {
			return err
		}
		return g.give(ctx, q, accounts, t)
	})
}

// ChangeFor sets a person's assistants and budget to exactly those given, and
// leaves their agreements. With no assistants it revokes, unless they have a plan.
func (g *grants) ChangeFor(ctx context.Context, who people.Ref, t Terms) error {
	if err := t.check(); err != nil {
		return err
	}
	replacing := fieldmask.Mask(t.Mask).Has("assistants")
	return g.db.Tx(ctx, func(q *queries.Queries) error {
		accounts, err := people.AddAndLock(ctx, q, who)
		if err != nil {
			return err
		}
		had, err := q.GrantsOf(ctx, accounts)
		if err != nil {
			return err
		}
		// A grant of an assistant that is no longer configured may stay.
		var kept []string
		for _, row := range had {
			kept = append(kept, row.Assistant)
		}
		if err := g.assistants.catalogue().check(t.Assistants, "assistants", kept...); err != nil && replacing {
			return err
		}
		plan, err := g.planOf(ctx, q, accounts)
		switch {
		case err != nil:
			return err
		case plan.ID != "":
		case replacing && len(t.Assistants) == 0:
			_, err := g.revoke(ctx, q, accounts, who)
			return err
		case !replacing && len(had) == 0:
			return refusal.New(refusal.NotFound, "This person has no grant or plan whose budget could change.").At("%s", who.Field())
		}
		if err = g.give(ctx, q, accounts, t); err == nil && replacing {
			_, err = q.DeleteOtherGrants(ctx, accounts[0], append([]string{}, t.Assistants...)) // never NULL
		}
		return err
	})
}

// RevokeFrom takes away a person's assistants, budget, assigned plan and
// agreements. It returns the default or claimed plan that still applies.
func (g *grants) RevokeFrom(ctx context.Context, who people.Ref) (plan people.Place, err error) {
	err = g.db.Tx(ctx, func(q *queries.Queries) error {
		accounts, err := people.Lock(ctx, q, who)
		if err == nil {
			plan, err = g.revoke(ctx, q, accounts, who)
		}
		return err
	})
	return plan, err
}

// revoke is RevokeFrom under the lock of the one account.
func (g *grants) revoke(ctx context.Context, q *queries.Queries, account []uuid.UUID, who people.Ref) (plan people.Place, err error) {
	var revoked, unassigned int64
	if revoked, err = q.DeleteOtherGrants(ctx, account[0], []string{}); err == nil {
		unassigned, err = q.AssignPlan(ctx, queries.AssignPlanParams{Accounts: account})
	}
	if err == nil {
		plan, err = g.planOf(ctx, q, account)
	}
	if err == nil && revoked+unassigned == 0 && plan.ID == "" {
		err = refusal.New(refusal.NotFound, "This person has no grant or plan to revoke.").At("%s", who.Field())
	}
	if err == nil {
		err = endAgreements(ctx, q, queries.EndAgreementsParams{Account: account[0], Revoked: true, Now: g.now()})
	}
	if err == nil {
		err = q.SetBudgets(ctx, queries.SetBudgetsParams{Accounts: account})
	}
	return plan, err
}

// planOf returns the plan of the one account, which is locked.
func (g *grants) planOf(ctx context.Context, q *queries.Queries, account []uuid.UUID) (people.Place, error) {
	now := g.now()
	rows, err := q.MembershipsOf(ctx, now, account)
	if err != nil {
		return people.Place{}, err
	}
	return people.MembershipOf(rows[0], now).Plan, nil
}

// Grantees returns how many people have any assistant.
func (g *grants) Grantees(ctx context.Context) (int64, error) {
	return g.db.CountGrantees(ctx, g.now())
}

func (g *grants) give(ctx context.Context, q *queries.Queries, accounts []uuid.UUID, t Terms) error {
	m := fieldmask.Mask(t.Mask)
	if !m.HasLimit("budget") && len(t.Assistants) > 0 {
		// Someone without a grant has no limits to keep.
		rows, err := q.GrantsOf(ctx, accounts)
		if err != nil {
			return err
		}
		granted := map[uuid.UUID]bool{}
		for _, row := range rows {
			granted[row.Account] = true
		}
		if slices.ContainsFunc(accounts, func(a uuid.UUID) bool { return !granted[a] }) {
			return fieldmask.MissingBudget("budget")
		}
	}
	limits := cmp.Or(t.Budget, &budget.Limits{})
	set := queries.SetBudgetsParams{
		Accounts: accounts, KeepBudgets: t.KeepBudgets,
		DailyCostMicros: limits.DailyCostMicros, MonthlyCostMicros: limits.MonthlyCostMicros,
		DailyTokens: limits.DailyTokens, MonthlyTokens: limits.MonthlyTokens,
	}
	for name := range limits.All {
		if !m.Has("budget." + name) {
			set.Kept = append(set.Kept, name)
		}
	}
	if err := q.SetBudgets(ctx, set); err != nil || !m.Has("assistants") {
		return err
	}
	return q.AddGrants(ctx, queries.AddGrantsParams{Accounts: accounts, Assistants: distinct(t.Assistants), GrantedAt: g.now()})
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

func (t Terms) check() error {
	m := fieldmask.Mask(t.Mask)
	if err := m.Check(append(fieldmask.LimitPaths("budget"), "assistants")); err != nil {
		return err
	}
	if t.Budget != nil {
		return t.Budget.Check("budget")
	}
	if m.HasLimit("budget") {
		return fieldmask.MissingBudget("budget")
	}
	return nil
}
