package figures

import (
	"context"
	"math"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/stipend/stipend/internal/postgres/queries"
)

const (
	// ranked is how many people each list of an Overview names.
	ranked = 8
	// NearShare is the share of a limit from which its use is near it.
	NearShare = 0.8
)

// Overview is this month at a glance.
type Overview struct {
	Today time.Time
	Days  []DayUse
	// UsedMost and NearLimit are the first of each ranking.
	UsedMost, NearLimit []uuid.UUID
	NearLimitCount      int64
}

// DayUse is everyone's use of one assistant on one day.
type DayUse struct {
	Day       time.Time
	Assistant string
	Requests  int64
	Use
}

// Overview ranks people by cost or by tokens. Of the figures it reads only today's.
func (b *Book) Overview(ctx context.Context, byTokens bool) (Overview, error) {
	o, err := b.OverviewOf(ctx, OverviewQuery{ByTokens: byTokens})
	return o.Overview, err
}

// OverviewQuery picks what OverviewOf returns.
type OverviewQuery struct {
	// Month is as ParseMonth takes it.
	Month                string
	ByTokens, SkipPeople bool
}

// MonthOverview is any month at a glance. An earlier one has no NearLimit.
type MonthOverview struct {
	Overview
	Month Calendar
	// FirstDay is the first with any use that is kept, in any month. It is zero without one.
	FirstDay time.Time
	// MostUse is the month's use of each of UsedMost.
	MostUse []Use
	// Deleted is the use of deleted people.
	Deleted Use
}

// OverviewOf is Overview for any month.
func (b *Book) OverviewOf(ctx context.Context, query OverviewQuery) (o MonthOverview, err error) {
	now := b.now()
	if o.Month, err = ParseMonth(query.Month, now); err != nil {
		return o, err
	}
	cal, month := CalendarAt(now), o.Month.Month
	o.Today = cal.Today
	var days []queries.InstanceUseRow
	var first []time.Time
	var most []queries.UsedMostRow
	var deleted queries.UseOfDeletedRow
	var nearest []queries.NearLimitRow
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error {
		return b.db.Report(ctx, func(q *queries.Queries) (err error) {
			if days, err = q.InstanceUse(ctx, month, o.Month.NextMonth); err == nil {
				first, err = q.FirstDayOfUse(ctx)
			}
			if err != nil || query.SkipPeople {
				return err
			}
			if most, err = q.UsedMost(ctx, queries.UsedMostParams{Month: month, ByTokens: query.ByTokens, Most: ranked}); err == nil {
				deleted, err = q.UseOfDeleted(ctx, month, o.Month.NextMonth)
			}
			return err
		})
	})
	if !query.SkipPeople && month.Equal(cal.Month) {
		reads.Go(func() (err error) {
			nearest, err = b.nearest(ctx, now, ranked)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return o, err
	}
	for _, d := range days {
		o.Days = append(o.Days, DayUse{d.Day, d.Assistant, d.Requests, Use{d.CostMicros, d.Tokens}})
	}
	for _, m := range most {
		o.UsedMost, o.MostUse = append(o.UsedMost, m.Account), append(o.MostUse, Use{m.CostMicros, m.Tokens})
	}
	for _, n := range nearest {
		o.NearLimit, o.NearLimitCount = append(o.NearLimit, n.Account), n.InAll
	}
	o.FirstDay, o.Deleted = append(first, time.Time{})[0], Use{deleted.CostMicros, deleted.Tokens}
	return o, nil
}

// NearLimit returns everyone who has used NearShare of a limit.
func (b *Book) NearLimit(ctx context.Context) ([]uuid.UUID, error) {
	rows, err := b.nearest(ctx, b.now(), math.MaxInt64)
	accounts := make([]uuid.UUID, len(rows))
	for i, row := range rows {
		accounts[i] = row.Account
	}
	return accounts, err
}

// nearest reads the limits only of those who are near the smallest limit that anyone has.
func (b *Book) nearest(ctx context.Context, now time.Time, most int64) (rows []queries.NearLimitRow, err error) {
	cal := CalendarAt(now)
	smallest, err := b.db.SmallestLimits(ctx, cal.Today)
	if err != nil {
		return nil, err
	}
	near := func(limit int64) int64 { return int64(NearShare * float64(limit)) }
	// A day's use is in one row for each assistant, of which the largest has at least the mean.
	rowsToday := max(smallest.AssistantsToday, 1)
	wanted := queries.NearLimitParams{
		Now: now, Today: cal.Today, Month: cal.Month, Near: NearShare, Most: most,
		MonthCost: near(smallest.MonthlyCostMicros), MonthTokens: near(smallest.MonthlyTokens),
		DayCost: near(smallest.DailyCostMicros) / rowsToday, HalfDayTokens: near(smallest.DailyTokens) / rowsToday / 2,
	}
	err = b.db.Report(ctx, func(q *queries.Queries) (err error) {
		rows, err = q.NearLimit(ctx, wanted)
		return err
	})
	return rows, err
}
