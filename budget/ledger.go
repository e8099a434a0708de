// Package budget keeps people within their limits.
//
// Before a question goes out, the most that it can cost is stored as a hold,
// under its person's row lock and only if use and holds together stay within
// every limit. Afterwards one transaction turns the hold into figures and a
// row of the question log. Usage is counted only through its hold: so once, and never for a deleted person.
//
// A hold has a lease, which its replica renews with a running estimate. If the
// replica dies, another counts the estimate; if it was only cut off, its true
// count replaces the estimate later.
//
// A person's limits are their own or their plan's, widened by credit. Their group's
// budget, their plan's shared one and the cap are pools, in which every hold and
// settlement is counted too.
//
// Three things are kept apart: batcher.go groups admissions and settlements,
// batch.go and batch.sql run a group as one transaction, and fit.go has the rule
// by which a question fits a list of balances.
package budget

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/alerts"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/postgres"
)

// Config is what a Ledger needs.
type Config struct {
	DB *postgres.DB
	// MaxAtOnce is how many questions a person may have in flight.
	MaxAtOnce int
	// Currency, if set, must be the database's for a question to be admitted.
	Currency string
	// Lease is how long a hold outlives its replica.
	Lease time.Duration
	// CountWholeHolds counts an answer without reported usage at all that was held for it, and not by estimate.
	CountWholeHolds bool
	// Alerts is nil where none are to be raised.
	Alerts *alerts.Raised
	// Now says which day it is. Leases run on the database's clock.
	Now     func() time.Time
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Ledger admits and settles one replica's questions.
type Ledger struct {
	config  Config
	batcher *batcher
	// writer names the rows of the pools' use that only this ledger's batches
	// write. Work outside of batches shares 0.
	writer int64
	// capped says that the last batch found a cap, so that the next reads what it is measured against.
	capped atomic.Bool
	// open ends when the ledger is closed.
	open    context.Context
	close   context.CancelFunc
	workers sync.WaitGroup
	// pending counts the settlements that are not stored yet.
	pending sync.WaitGroup

	mu   sync.Mutex
	live map[uuid.UUID]*Hold
}

// Open starts a ledger.
func Open(config Config) *Ledger {
	l := &Ledger{config: config, writer: 1 + rand.Int64N(1<<62), live: map[uuid.UUID]*Hold{}}
	l.open, l.close = context.WithCancel(context.Background())
	l.batcher = newBatcher(l.runBatch)
	l.workers.Go(func() { l.batcher.work(l.open) })
	l.workers.Go(l.keepLeases)
	l.workers.Go(l.keepBeating)
	return l
}

// Close waits until all settlements are stored or ctx ends, and stops the
// ledger. What is left over lapses, and is counted by estimate. No question may
// be in flight.
func (l *Ledger) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, l.close)()
	l.pending.Wait()
	l.close()
	l.workers.Wait()
}

// Held returns what is reserved for a person's questions in flight.
func (l *Ledger) Held(ctx context.Context, account uuid.UUID) (figures.Use, error) {
	held, err := l.config.DB.HeldBy(ctx, account)
	return figures.Use(held), err
}
