package budget

import (
	"context"
	"time"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Balance is one limit that applies to a person.
type Balance struct {
	// Scope and Limit name it as a refusal's metadata do.
	Scope, Limit string
	// Left is the amount less what is used, and at least 0. Credit and holds are not in it.
	Amount, Used, Held, Left int64
	Resets                   time.Time
	// Private says that the amount is only the operator's to know, as a plan's shared budget and a cap are.
	Private bool
}

// Balances returns every limit that applies to a person, and what is held for
// their questions in flight. It takes no lock.
func (l *Ledger) Balances(ctx context.Context, subject string) (_ []Balance, held figures.Use, err error) {
	db, now := l.config.DB, l.config.Now()
	p := newPools(figures.CalendarAt(now))
	var rows []queries.ReadBalancesRow
	err = db.Batch(ctx, func(q *queries.Queries) (err error) {
		if err = q.BeginBatch(ctx); err == nil {
			rows, err = q.ReadBalances(ctx, queries.ReadBalancesParams{Now: now, Today: p.calendar.Today, Month: p.calendar.Month, Subjects: []string{subject}})
		}
		return err
	})
	if err != nil || len(rows) == 0 {
		return nil, held, err
	}
	all := p.balancesOf(&rows[0])
	if p.want(all); p.wanted() || p.capped() {
		err = db.Batch(ctx, func(q *queries.Queries) error {
			if err := q.BeginBatch(ctx); err != nil {
				return err
			}
			if err := p.read(ctx, q); err != nil || !p.capped() {
				return err
			}
			use, err := q.ReadInstanceUse(ctx, p.calendar.Today, p.calendar.Month)
			p.countInstance(use)
			return err
		})
	}
	list := make([]Balance, len(all))
	for i, b := range all {
		list[i] = Balance{
			Scope: string(b.scope), Limit: b.name(), Amount: b.limit, Used: b.used, Held: b.held, Left: b.unused(), Resets: b.resets,
			Private: b.scope == planScope || b.scope == instanceScope,
		}
	}
	return list, figures.Use{CostMicros: rows[0].HeldCost, Tokens: rows[0].HeldTokens}, err
}
