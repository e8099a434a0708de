package budget

import (
	"cmp"
	"context"
	"slices"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// pools are the shared budgets of the people who were read together: groups',
// plans' and the cap. Their members have the same balances, and so see each other's holds.
type pools struct {
	calendar figures.Calendar
	byOwner  map[owner]balances
	// plans and groups are those whose use is to be read.
	plans, groups []string
}

func newPools(cal figures.Calendar) *pools {
	return &pools{calendar: cal, byOwner: map[owner]balances{}}
}

func (p *pools) of(o owner, l Limits) balances {
	if l == (Limits{}) {
		return nil
	}
	if p.byOwner[o] == nil {
		p.byOwner[o] = newBalances(o, l, p.calendar)
	}
	return p.byOwner[o]
}

// peopleOf returns the people of these rows, whose pools are then among p.
func (p *pools) peopleOf(rows []queries.ReadBalancesRow) lockedPeople {
	people := make(lockedPeople, len(rows))
	for i := range rows {
		people[rows[i].Subject] = &lockedPerson{&rows[i], p.balancesOf(&rows[i])}
	}
	return people
}

// balancesOf returns all that limits a person. The use of their pools is not in it yet.
func (p *pools) balancesOf(r *queries.ReadBalancesRow) balances {
	all := slices.Concat(
		ownBalances(r, p.calendar),
		p.of(owner{groupScope, r.GroupID}, Limits{r.GroupDailyCostMicros, r.GroupMonthlyCostMicros, r.GroupDailyTokens, r.GroupMonthlyTokens}),
		p.of(owner{planScope, r.PlanID}, Limits{r.SharedDailyCostMicros, r.SharedMonthlyCostMicros, r.SharedDailyTokens, r.SharedMonthlyTokens}),
		p.of(owner{scope: instanceScope}, Limits{DailyCostMicros: r.DailyCapMicros, MonthlyCostMicros: r.MonthlyCapMicros}),
	)
	// A month's come first: where both refuse, waiting for the next day would not help.
	slices.SortStableFunc(all, func(a, b *balance) int { return -cmp.Compare(a.period, b.period) })
	return all
}

// ownBalances returns a person's own limits, or where they have none their plan's.
func ownBalances(r *queries.ReadBalancesRow, cal figures.Calendar) balances {
	own := Limits{r.DailyCostMicros, r.MonthlyCostMicros, r.DailyTokens, r.MonthlyTokens}
	plan := Limits{r.PlanDailyCostMicros, r.PlanMonthlyCostMicros, r.PlanDailyTokens, r.PlanMonthlyTokens}
	list := newBalances(owner{scope: ownScope}, own.Or(plan), cal)
	list.count(
		tallyOf(r.DayCost-r.DayCredit, r.DayTokens, r.HeldDayCost, r.HeldDayTokens),
		tallyOf(r.MonthCost-r.MonthCredit, r.MonthTokens, r.HeldMonthCost, r.HeldMonthTokens))
	for _, b := range list {
		if b.unit == money {
			// The holds of earlier periods take nothing of this one's limit, but may yet take credit.
			b.credit, b.held = r.Credit, b.held+min(r.Credit, r.HeldCost-b.held)
		}
	}
	return list
}

// want has read cover the plan and the group that these balances are of.
func (p *pools) want(list balances) {
	for _, b := range list {
		if b.scope == planScope && !slices.Contains(p.plans, b.id) {
			p.plans = append(p.plans, b.id)
		} else if b.scope == groupScope && !slices.Contains(p.groups, b.id) {
			p.groups = append(p.groups, b.id)
		}
	}
}

// wantOf is want for the people whose holds were settled.
func (p *pools) wantOf(settled []queries.SettleHoldsRow, people lockedPeople) {
	for _, row := range settled {
		if person := people.byAccount(row.Account); person != nil {
			p.want(person.balances)
		}
	}
}

func (p *pools) wanted() bool { return len(p.plans)+len(p.groups) > 0 }

func (p *pools) capped() bool { return p.byOwner[owner{scope: instanceScope}] != nil }

func (p *pools) lockAndRead(ctx context.Context, q *queries.Queries) (err error) {
	if len(p.plans) > 0 {
		err = q.LockPlans(ctx, p.plans)
	}
	if err == nil && len(p.groups) > 0 {
		err = q.LockGroups(ctx, p.groups)
	}
	if err == nil {
		err = p.read(ctx, q)
	}
	return err
}

// read reads the use of the plans and groups that are wanted.
func (p *pools) read(ctx context.Context, q *queries.Queries) error {
	read := func(s scope, ids []string) error {
		if len(ids) == 0 {
			return nil
		}
		rows, err := q.ReadPoolUse(ctx, queries.ReadPoolUseParams{Kind: string(s), Pools: ids, Today: p.calendar.Today, Month: p.calendar.Month})
		for _, r := range rows {
			p.byOwner[owner{s, r.Pool}].count(
				tallyOf(r.DayCost, r.DayTokens, r.HeldDayCost, r.HeldDayTokens), tallyOf(r.MonthCost, r.MonthTokens, r.HeldMonthCost, r.HeldMonthTokens))
		}
		return err
	}
	if err := read(planScope, p.plans); err != nil {
		return err
	}
	return read(groupScope, p.groups)
}

func (p *pools) countInstance(r queries.ReadInstanceUseRow) {
	p.byOwner[owner{scope: instanceScope}].count(tallyOf(r.DayCost, 0, r.HeldDayCost, 0), tallyOf(r.MonthCost, 0, r.HeldMonthCost, 0))
}
