package figures

import (
	"context"
	"time"
)

const (
	// monthsKept counts this month too.
	monthsKept = 3
	// forgetBatchSize keeps each transaction short.
	forgetBatchSize = 5000
)

// KeptFrom returns the first day that retention keeps at a moment.
func KeptFrom(now time.Time) time.Time { return CalendarAt(now).Month.AddDate(0, 1-monthsKept, 0) }

// Forget deletes the days before this UTC month and the two before it, and
// returns how many rows of figures went. It takes no lock that a question needs, and
// several may run at once.
func (b *Book) Forget(ctx context.Context) (int64, error) {
	before := KeptFrom(b.now())
	forgotten, err := inBatches(ctx, before, b.db.ForgetFigures)
	for _, forget := range []forgetter{
		b.db.ForgetQuestions, b.db.ForgetMonthlyUse, b.db.ForgetCreditCharges, b.db.ForgetPoolUse, b.db.ForgetRefusals, b.db.ForgetAlerts,
	} {
		if err == nil {
			_, err = inBatches(ctx, before, forget)
		}
	}
	if err == nil {
		err = b.db.ForgetInstanceUse(ctx, before)
	}
	return forgotten, err
}

// A forgetter deletes some rows from before a day, and returns how many.
type forgetter func(ctx context.Context, before time.Time, most int64) (int64, error)

func inBatches(ctx context.Context, before time.Time, forget forgetter) (int64, error) {
	var forgotten int64
	for {
		n, err := forget(ctx, before, forgetBatchSize)
		forgotten += n
		if err != nil || n < forgetBatchSize {
			return forgotten, err
		}
	}
}
