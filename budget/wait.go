package budget

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// A question that waits tries its admission again and again. Meanwhile its row tells all
// replicas what it will take, and later ones that wait count that as held. So they keep
// their order where the budget is short, and hold each other up nowhere else.
const (
	// MaxWait is the longest wait.
	MaxWait = 5 * time.Minute
	// The first in line tries every firstPoll, and those behind it less often.
	firstPoll, lastPoll = 100 * time.Millisecond, time.Second
	// A place in line outlives its replica by waiterLease, and is renewed after waiterRenewal.
	waiterLease, waiterRenewal = 6 * time.Second, 2 * time.Second
)

// Wait is a question's readiness to wait for holds to end. It keeps its place in line over
// several claims, and must be ended. One goroutine at a time may use it.
type Wait struct {
	ledger     *Ledger
	until      time.Time
	stop, left <-chan struct{}
	paused     bool
	// row has only its id until the question is in line. It was last stored at saved.
	row   queries.ReadWaitersRow
	saved time.Time
	// ahead is how many were before it at its last try.
	ahead int
}

// NewWait returns a wait of that length, or nil for none. Closing stop ends it with SHUTTING_DOWN, and closing left cancels it.
func (l *Ledger) NewWait(length time.Duration, stop, left <-chan struct{}) *Wait {
	if length <= 0 {
		return nil
	}
	return &Wait{ledger: l, until: time.Now().Add(min(length, MaxWait)), stop: stop, left: left, row: queries.ReadWaitersRow{ID: uuid.Must(uuid.NewV7())}}
}

// Paused reports whether the question has had to wait.
func (w *Wait) Paused() bool { return w != nil && w.paused }

func (w *Wait) inLine() bool { return w != nil && !w.saved.IsZero() }

// outlasts reports whether a refusal is one to wait out. Once in line, a question also waits for a place among those at once.
func (w *Wait) outlasts(refused error) bool {
	reason := refusal.ReasonOf(refused)
	return w != nil && time.Now().Before(w.until) && (reason == refusal.BudgetHeld || reason == refusal.TooManyAtOnce && w.inLine())
}

func (w *Wait) pause(ctx context.Context) error {
	timer := time.NewTimer(min(firstPoll*time.Duration(1+w.ahead), lastPoll, time.Until(w.until)))
	defer timer.Stop()
	w.paused = true
	select {
	case <-timer.C:
		return nil
	case <-w.stop:
		return refusal.ShutDown()
	case <-w.left:
		return context.Canceled
	case <-ctx.Done():
		return ctx.Err()
	}
}

// End gives up the place in line, unless a hold has taken it. The context says whose work that is.
func (w *Wait) End(ctx context.Context) {
	if !w.inLine() {
		return
	}
	ctx, cancel := postgres.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	db := w.ledger.config.DB
	_ = db.WhileUp(ctx, func(ctx context.Context) error { // or else it lapses
		return db.DeleteWaiters(ctx, []uuid.UUID{w.row.Account}, []uuid.UUID{w.row.ID})
	})
}

// A line is the waiting questions that a batch knows of, in order, and its changes to them.
type line struct {
	rows           []queries.ReadWaitersRow
	staying, going []*Wait
}

func (l *line) read(ctx context.Context, q *queries.Queries, admissions []*entry) (err error) {
	var subjects []string
	for _, e := range admissions {
		if e.claim.Wait != nil {
			subjects = append(subjects, e.subject)
		}
	}
	if len(subjects) > 0 {
		l.rows, err = q.ReadWaiters(ctx, subjects)
	}
	return err
}

// behind returns a person's balances with what those before a wait will take as held. For
// a pool only each person's first counts, so that no one can take it all by waiting.
func (l *line) behind(w *Wait, account uuid.UUID, all balances) balances {
	if w == nil || len(l.rows) == 0 {
		return all
	}
	w.ahead = 0
	copied, counted := make(balances, len(all)), map[uuid.UUID]bool{}
	for i, b := range all {
		copied[i] = new(*b)
	}
	for _, row := range l.rows[:l.placeOf(w)] {
		own, matched := row.Scope == string(ownScope), false
		if own && row.Account != account || !own && counted[row.Account] {
			continue
		}
		for _, b := range copied {
			if b.owner == (owner{scope(row.Scope), row.Pool}) {
				b.held, matched = b.held+b.of(figures.Use{CostMicros: row.CostMicros, Tokens: row.Tokens}), true
			}
		}
		if matched {
			counted[row.Account], w.ahead = counted[row.Account] || !own, w.ahead+1
		}
	}
	return copied
}

func (l *line) placeOf(w *Wait) int {
	place, _ := slices.BinarySearchFunc(l.rows, w.row.ID, func(row queries.ReadWaitersRow, id uuid.UUID) int { return bytes.Compare(row.ID[:], id[:]) })
	return place
}

func (l *line) remove(w *Wait) {
	l.rows = slices.DeleteFunc(l.rows, func(row queries.ReadWaitersRow) bool { return row.ID == w.row.ID })
}

// stay puts a refused question in line if it is to wait. It will take so much of the budget that refused it.
func (l *line) stay(w *Wait, account uuid.UUID, refused *refusal.Error, wanted figures.Use) {
	if !w.outlasts(refused) {
		return
	}
	row := w.row
	if refused.Reason == refusal.BudgetHeld {
		row.Account, row.Scope, row.Tokens, row.CostMicros = account, refused.Facts["scope"], wanted.Tokens, wanted.CostMicros
		row.Pool = refused.Facts[row.Scope]
	}
	if row != w.row || time.Since(w.saved) > waiterRenewal {
		l.staying = append(l.staying, w)
	}
	w.row = row
	l.remove(w)
	l.rows = slices.Insert(l.rows, l.placeOf(w), row)
}

// leave takes an admitted question out of line.
func (l *line) leave(w *Wait) {
	if w.inLine() {
		l.remove(w)
		l.going = append(l.going, w)
	}
}

func (l *line) changed() bool { return len(l.staying)+len(l.going) > 0 }

func (l *line) write(ctx context.Context, q *queries.Queries) (err error) {
	save := queries.SaveWaitersParams{LeaseSeconds: waiterLease.Seconds()}
	for _, w := range l.staying {
		save.Accounts, save.Ids, save.Scopes = append(save.Accounts, w.row.Account), append(save.Ids, w.row.ID), append(save.Scopes, w.row.Scope)
		save.Pools, save.Tokens, save.CostMicros = append(save.Pools, w.row.Pool), append(save.Tokens, w.row.Tokens), append(save.CostMicros, w.row.CostMicros)
	}
	if len(l.staying) > 0 {
		err = q.SaveWaiters(ctx, save)
	}
	var accounts, ids []uuid.UUID
	for _, w := range l.going {
		accounts, ids = append(accounts, w.row.Account), append(ids, w.row.ID)
	}
	if err == nil && len(ids) > 0 {
		err = q.DeleteWaiters(ctx, accounts, ids)
	}
	return err
}

// committed notes that the changes are stored.
func (l *line) committed() {
	for _, w := range l.staying {
		w.saved = time.Now()
	}
	for _, w := range l.going {
		w.saved = time.Time{}
	}
}
