package figures

import (
	"context"
	"time"

	"github.com/google/uuid"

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
func (b *Book) Overview(ctx context.Context, byTokens bool) (o Overview, err error) {
	now := b.now()
	cal := CalendarAt(now)
	o.Today = cal.Today
	days, err := b.db.InstanceUse(ctx, cal.Month, cal.NextMonth)
	if err != nil {
		return o, err
	}
	for _, d := range days {
		o.Days = append(o.Days, DayUse{d.Day, d.Assistant, d.Requests, Use{d.CostMicros, d.Tokens}})
	}
	if o.UsedMost, err = b.db.UsedMost(ctx, queries.UsedMostParams{Month: cal.Month, ByTokens: byTokens, Most: ranked}); err != nil {
		return o, err
	}
	nearest, err := b.db.NearLimit(ctx, queries.NearLimitParams{Now: now, Today: cal.Today, Month: cal.Month, Near: NearShare, Most: ranked})
	for _, n := range nearest {
		o.NearLimit, o.NearLimitCount = append(o.NearLimit, n.Account), n.InAll
	}
	return o, err
}
