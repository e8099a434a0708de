package budget

import (
	"context"
	"errors"
	"slices"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/alerts"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// Alerts follow from how balances stand, not from how they moved. With alerts on, a
// settlement locks and reads its pools as an admission does, so of two that pass
// a mark together, the later sees it.

// alertsOf returns the alerts that a person's balances call for. A limit has run out when it is
// used up, or when it has refused a question since not even the smallest would fit.
func (s *lockedPerson) alertsOf(cal figures.Calendar, refused error, creditPaid bool) (list []alerts.Alert) {
	var blamed map[string]string
	if r, ok := errors.AsType[*refusal.Error](refused); ok && r.Reason == refusal.LimitReached {
		blamed = r.Facts
	}
	person := alerts.Person{Account: s.Account, Subject: s.Subject, CreditMicros: s.Credit}
	creditGone := creditPaid && s.Credit == 0
	for _, b := range s.balances {
		inTheWay := blamed["scope"] == string(b.scope) && blamed["limit"] == b.name()
		creditGone = creditGone || inTheWay && b.credit > 0
		near, out := float64(b.used) >= figures.NearShare*float64(b.limit), inTheWay || b.used >= b.limit
		if b.limit == 0 || !near && !out {
			continue
		}
		limit := alerts.Limit{Scope: string(b.scope), Pool: b.id, Name: b.name(), Amount: b.limit, Used: b.used, Resets: b.resets}
		if limit.Period = cal.Month.Format("2006-01"); b.period == daily {
			limit.Period = cal.Today.Format("2006-01-02")
		}
		if b.scope == ownScope {
			limit.Person = &person
		}
		if near {
			list = append(list, limit.Near())
		}
		if out {
			list = append(list, limit.Reached())
		}
	}
	if creditGone {
		list = append(list, person.OutOfCredit(s.CreditsEver))
	}
	return list
}

// alertsAfter returns the alerts that follow from settlements.
func alertsAfter(settled []queries.SettleHoldsRow, people lockedPeople, cal figures.Calendar) (list []alerts.Alert) {
	for _, row := range settled {
		if person := people.byAccount(row.Account); person != nil {
			list = append(list, person.alertsOf(cal, nil, row.CreditMicros > 0)...)
		}
	}
	return list
}

// alertAlone raises the alerts of settlements outside the batches. It needs the cap's lock, and the people's.
func (l *Ledger) alertAlone(ctx context.Context, q *queries.Queries, subjects []string, settled []queries.SettleHoldsRow) error {
	now := l.config.Now()
	cal := figures.CalendarAt(now)
	rows, err := q.ReadBalances(ctx, queries.ReadBalancesParams{Now: now, Today: cal.Today, Month: cal.Month, Subjects: subjects, Alerting: true})
	if err != nil {
		return err
	}
	pools := newPools(cal)
	people := pools.peopleOf(rows)
	pools.wantOf(settled, people)
	if err := pools.lockAndRead(ctx, q); err != nil {
		return err
	}
	use, err := q.ReadInstanceUse(ctx, cal.Today, cal.Month)
	if err != nil {
		return err
	}
	pools.countInstance(use)
	return alerts.Raise(ctx, q, alertsAfter(settled, people, cal), now)
}

// newAlerts returns those of the batch's alerts that this replica has not stored before.
func (b *batch) newAlerts(allowed []*entry, people lockedPeople) []alerts.Alert {
	raised := b.ledger.config.Alerts
	if raised == nil {
		return nil
	}
	list := alertsAfter(b.settled, people, b.calendar)
	for _, e := range allowed {
		list = append(list, people[e.subject].alertsOf(b.calendar, e.refused, false)...)
	}
	return slices.DeleteFunc(list, raised.Has)
}
