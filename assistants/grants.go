package assistants

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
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

// Grant adds assistants to people and sets the budget of each, all or none.
func (g *grants) Grant(ctx context.Context, accounts []uuid.UUID, t Terms) error {
	if len(accounts) == 0 {
		return refusal.New(refusal.Malformed, "Name at least one account.").At("accounts")
	}
	if len(t.Assistants) == 0 {
		return refusal.New(refusal.Malformed, "Name at least one assistant. %s", g.assistants.catalogue().describe()).At("assistants")
	}
	if len(t.Mask) > 0 {
		t.Mask = append(slices.Clone(t.Mask), "assistants")
	}
	if err := g.checkTerms(t); err != nil {
		return err
	}
	return g.db.Tx(ctx, func(q *queries.Queries) error {
		if err := people.Lock(ctx, q, accounts, people.AccountsField); err != nil {
			return err
		}
		return g.give(ctx, q, accounts, t)
	})
}

// Change sets a person's assistants and budget to exactly those given, and
// leaves their agreements. With no assistants, it revokes.
func (g *grants) Change(ctx context.Context, account uuid.UUID, t Terms) error {
	if err := g.checkTerms(t); err != nil {
		return err
	}
	replacing := mask(t.Mask).has("assistants")
	if replacing && len(t.Assistants) == 0 {
		return g.Revoke(ctx, account)
	}
	return g.withPerson(ctx, account, func(q *queries.Queries) error {
		accounts := []uuid.UUID{account}
		if !replacing {
			if rows, err := q.GrantsOf(ctx, accounts); err != nil {
				return err
			} else if len(rows) == 0 {
				return refusal.New(refusal.NotFound, "This person has no grant whose budget could change.").At("account")
			}
		}
		err := g.give(ctx, q, accounts, t)
		if err == nil && replacing {
			_, err = q.DeleteOtherGrants(ctx, account, t.Assistants)
		}
		return err
	})
}

// Revoke takes away a person's assistants, budget and agreements.
func (g *grants) Revoke(ctx context.Context, account uuid.UUID) error {
	return g.withPerson(ctx, account, func(q *queries.Queries) error {
		revoked, err := q.DeleteOtherGrants(ctx, account, []string{})
		if err != nil {
			return err
		}
		if revoked == 0 {
			return refusal.New(refusal.NotFound, "This person has no grant to revoke.").At("account")
		}
		if err := q.WithdrawAll(ctx, account); err != nil {
			return err
		}
		return q.SetBudgets(ctx, queries.SetBudgetsParams{Accounts: []uuid.UUID{account}})
	})
}

// Grantees returns how many people have any assistant.
func (g *grants) Grantees(ctx context.Context) (int64, error) { return g.db.CountGrantees(ctx) }

// withPerson runs fn in a transaction that holds the person's lock.
func (g *grants) withPerson(ctx context.Context, account uuid.UUID, fn func(*queries.Queries) error) error {
	return g.db.Tx(ctx, func(q *queries.Queries) error {
		if err := people.Lock(ctx, q, []uuid.UUID{account}, func(int) string { return "account" }); err != nil {
			return err
		}
		return fn(q)
	})
}

func (g *grants) give(ctx context.Context, q *queries.Queries, accounts []uuid.UUID, t Terms) error {
	if !slices.ContainsFunc(budgetPaths("budget"), mask(t.Mask).has) {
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
			return missingBudget("budget")
		}
	}
	limits := cmp.Or(t.Budget, &budget.Limits{})
	set := queries.SetBudgetsParams{
		Accounts: accounts, KeepBudgets: t.KeepBudgets,
		DailyCostMicros: limits.DailyCostMicros, MonthlyCostMicros: limits.MonthlyCostMicros,
		DailyTokens: limits.DailyTokens, MonthlyTokens: limits.MonthlyTokens,
	}
	for name := range limits.All {
		if !mask(t.Mask).has("budget." + name) {
			set.Kept = append(set.Kept, name)
		}
	}
	if err := q.SetBudgets(ctx, set); err != nil || !mask(t.Mask).has("assistants") {
		return err
	}
	return q.AddGrants(ctx, queries.AddGrantsParams{Accounts: accounts, Assistants: distinct(t.Assistants), GrantedAt: g.now()})
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

func (g *grants) checkTerms(t Terms) error {
	m := mask(t.Mask)
	if err := m.check(append(budgetPaths("budget"), "assistants")); err != nil {
		return err
	}
	if err := g.assistants.catalogue().check(t.Assistants, "assistants"); err != nil && m.has("assistants") {
		return err
	}
	if t.Budget != nil {
		return t.Budget.Check("budget")
	}
	if slices.ContainsFunc(budgetPaths("budget"), m.has) {
		return missingBudget("budget")
	}
	return nil
}

func missingBudget(field string) error {
	return refusal.New(refusal.InvalidLimit, "Give a budget. For no limits, give an empty one.").At("%s", field)
}
