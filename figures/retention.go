package figures

import (
	"context"
	"time"

	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

const (
	// monthsKept counts this month too.
	monthsKept = 3
	// forgetBatchSize keeps each transaction short.
	forgetBatchSize = 1000
)

// KeptFrom returns the first day that retention keeps at a moment.
func KeptFrom(now time.Time) time.Time { return CalendarAt(now).Month.AddDate(0, 1-monthsKept, 0) }

// Forget deletes the days before this UTC month and the two before it, and
// returns how many rows of figures went. It takes no lock that a question needs, and
// several may run at once.
func (b *Book) Forget(ctx context.Context) (int64, error) {
	before := KeptFrom(b.now())
	forgotten, err := postgres.Sweep(ctx, b.db.ForgetFigures, before, forgetBatchSize)
	if err == nil {
		err = b.forgetQuestions(ctx, before)
	}
	for _, forget := range []func(context.Context, time.Time, int64) (int64, error){
		b.db.ForgetMonthlyUse, b.db.ForgetCreditCharges, b.db.ForgetPoolUse, b.db.ForgetRefusals, b.db.ForgetAlerts,
	} {
		if err == nil {
			_, err = postgres.Sweep(ctx, forget, before, forgetBatchSize)
		}
	}
	if err == nil {
		err = b.db.ForgetInstanceUse(ctx, before)
	}
	return forgotten, err
}

func (b *Book) forgetQuestions(ctx context.Context, before time.Time) error {
	var last queries.ForgetQuestionsRow
	_, err := postgres.Sweep(ctx, func(ctx context.Context, before time.Time, most int64) (int64, error) {
		gone, err := b.db.ForgetQuestions(ctx, queries.ForgetQuestionsParams{Before: before, AfterDay: last.Day, AfterID: last.ID, Most: most})
		if len(gone) == 0 {
			return 0, err
		}
		last = gone[0]
		return last.Forgotten, err
	}, before, forgetBatchSize)
	return err
}
