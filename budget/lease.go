package budget

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wait"
)

const (
	lapseBatchSize = 500
	beatsPerLease  = 40
	// hangUp is how long a provider may work on until it notices a dead replica.
	hangUp  = 200 * time.Millisecond
	minBeat = 100 * time.Millisecond
)

func (l *Ledger) track(h *Hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live[h.ID] = h
}

func (l *Ledger) untrack(h *Hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.live, h.ID)
}

// keepLeases renews this replica's holds, and counts those that no one renews.
func (l *Ledger) keepLeases() {
	l.config.DB.Keep(l.open, postgres.Leases{Of: "holds", Length: l.config.Lease, Renew: l.renew, Expire: l.lapse})
}

// renew extends the leases of all live holds, and stores their estimates.
func (l *Ledger) renew(ctx context.Context) error {
	l.mu.Lock()
	holds := slices.Collect(maps.Values(l.live))
	l.mu.Unlock()
	if len(holds) == 0 {
		return nil
	}
	p := queries.RenewHoldsParams{LeaseSeconds: l.config.Lease.Seconds()}
	for _, h := range holds {
		estimate := h.storedEstimate()
		p.Ids, p.CostMicros = append(p.Ids, h.ID), append(p.CostMicros, estimate.costMicros)
		p.InputTokens, p.OutputTokens = append(p.InputTokens, estimate.input), append(p.OutputTokens, estimate.output)
		p.OutputSpeeds, p.OutputRooms = append(p.OutputSpeeds, estimate.speed), append(p.OutputRooms, estimate.room)
	}
	return l.config.DB.Renewals.RenewHolds(ctx, p)
}

func (l *Ledger) beatEvery() time.Duration { return max(l.config.Lease/beatsPerLease, minBeat) }

// keepBeating tells, while this replica has holds, that it is alive. Their estimates then grow up to its death, and no further.
func (l *Ledger) keepBeating() {
	for db := l.config.DB; wait.For(l.open, l.beatEvery()); {
		l.mu.Lock()
		live := len(l.live)
		l.mu.Unlock()
		if live > 0 {
			ctx, cancel := postgres.WithTimeout(l.open, batchTimeout)
			_ = db.WhileUp(ctx, func(ctx context.Context) error { return db.Renewals.Beat(ctx, l.writer) }) // the next one makes up for it
			cancel()
		}
	}
}

// lapse counts every hold whose lease has run out, at its estimate.
func (l *Ledger) lapse(ctx context.Context) error {
	db := l.config.DB
	for {
		expired, err := db.ExpiredHolds(ctx, lapseBatchSize)
		if err != nil {
			return err
		}
		if len(expired) == 0 {
			return db.ForgetLapsedHolds(ctx)
		}
		var subjects []string
		for _, h := range expired {
			subjects = append(subjects, h.Subject)
		}
		var lapsed settlements
		err = l.settleAlone(ctx, db, subjects, &lapsed, func(q *queries.Queries, busy []string) error {
			var ids []uuid.UUID
			for _, h := range expired {
				if !slices.Contains(busy, h.Subject) {
					ids = append(ids, h.ID)
				}
			}
			holds, err := q.LapseHolds(ctx, ids, (l.beatEvery() + hangUp).Seconds())
			for _, h := range holds {
				requests := min(h.Tokens, 1)
				lapsed.add(h.ID, settlement{outcome: string(refusal.Interrupted), Counts: figures.Counts{
					Requests: requests, EstimatedRequests: requests,
					InputTokens: h.EstimatedInputTokens, OutputTokens: h.EstimatedOutputTokens, CostMicros: h.EstimatedCostMicros,
				}})
			}
			return err
		})
		if err != nil || len(lapsed.Ids) == 0 {
			return err
		}
		if questions := len(slices.DeleteFunc(lapsed.Requests, func(n int64) bool { return n == 0 })); questions > 0 {
			l.config.Metrics.Lapsed(questions)
			l.config.Log.Warn("counted questions by estimate, since their replica fell silent", "questions", questions)
		}
	}
}

// replaceEstimate puts a true count in the place of a lapsed hold's estimate. It
// does nothing for a hold that was settled already, or never stored.
func (l *Ledger) replaceEstimate(h *Hold, counts settlement) error {
	ctx, cancel := postgres.WithTimeout(l.open, batchTimeout)
	defer cancel()
	return l.config.DB.WhileUp(ctx, func(ctx context.Context) error {
		var difference settlements
		return l.settleAlone(ctx, l.config.DB.Ledger, []string{h.subject}, &difference, func(q *queries.Queries, busy []string) error {
			if len(busy) > 0 {
				return postgres.ErrLocked
			}
			reopened, err := q.ReopenHold(ctx, h.ID)
			for _, estimate := range reopened {
				counts.Requests--
				counts.EstimatedRequests--
				counts.InputTokens -= estimate.EstimatedInputTokens
				counts.OutputTokens -= estimate.EstimatedOutputTokens
				counts.CostMicros -= estimate.EstimatedCostMicros
				difference.add(h.ID, counts)
			}
			return err
		})
	})
}

// settleAlone settles outside the batches, for the rare cases in which what to
// count must first be read. It locks the people who are free, and fill adds to s for all but the busy ones.
func (l *Ledger) settleAlone(ctx context.Context, db *postgres.DB, subjects []string, s *settlements, fill func(q *queries.Queries, busy []string) error) error {
	return db.Tx(ctx, func(q *queries.Queries) error {
		alerting := l.config.Alerts != nil
		if alerting {
			if err := q.LockCap(ctx); err != nil {
				return err
			}
		}
		if err := q.BeginBatch(ctx); err != nil {
			return err
		}
		locks, err := q.TryLockPeople(ctx, subjects)
		if err != nil {
			return err
		}
		var busy []string
		for _, person := range locks {
			if !person.Locked {
				busy = append(busy, person.Subject)
			}
		}
		if err := fill(q, busy); err != nil || len(s.Ids) == 0 {
			return err
		}
		settled, err := q.SettleHolds(ctx, queries.SettleHoldsParams(*s))
		if err != nil || !alerting {
			return err
		}
		return l.alertAlone(ctx, q, subjects, settled)
	})
}
