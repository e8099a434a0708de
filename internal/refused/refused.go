// Package refused keeps count of why people's questions were refused, for support.
//
// A replica counts in memory, and stores everyone's counts with one statement every few
// seconds. So a flood of refusals is no flood of writes, and a crash loses the last few.
package refused

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wait"
)

const (
	storeEvery   = 2 * time.Second
	storeTimeout = 5 * time.Second
	// maxWaiting bounds the counts in memory. One person can cause a few dozen.
	maxWaiting = 20_000
)

type key struct {
	subject, scope, limit string
	reason                refusal.Reason
	day                   time.Time
}

type tally struct {
	count       int64
	first, last time.Time
}

// Book is one replica's part in the counts. It is safe for concurrent use.
type Book struct {
	db  *postgres.DB
	now func() time.Time
	log *slog.Logger

	// storing makes a Flush wait for the counts that are on their way to the database.
	storing sync.Mutex
	mu      sync.Mutex
	waiting map[key]tally
}

// NewBook returns a Book, which stores only while it Runs and at a Flush.
func NewBook(db *postgres.DB, now func() time.Time, log *slog.Logger) *Book {
	return &Book{db: db, now: now, log: log, waiting: map[key]tally{}}
}

// Note counts err against a person, if it is a refusal.
func (b *Book) Note(subject string, err error) {
	r, ok := errors.AsType[*refusal.Error](err)
	if !ok || subject == "" {
		return
	}
	now := b.now()
	k := key{subject: subject, reason: r.Reason, limit: r.Facts["limit"], day: figures.CalendarAt(now).Today}
	if k.limit != "" { // other refusals have another kind of scope
		k.scope = r.Facts["scope"]
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t, known := b.waiting[k]
	if known {
		b.waiting[k] = tally{t.count + 1, t.first, now}
	} else if len(b.waiting) < maxWaiting {
		b.waiting[k] = tally{1, now, now}
	}
}

// Run stores the counts until ctx ends, and then once more.
func (b *Book) Run(ctx context.Context) {
	for more := true; more; {
		more = wait.For(ctx, storeEvery)
		b.store()
	}
}

// store keeps the counts while the database is known to be away. It drops them
// after a failure, since they may have been stored.
func (b *Book) store() {
	b.storing.Lock()
	defer b.storing.Unlock()
	if !b.db.Up() {
		return
	}
	b.mu.Lock()
	waiting := b.waiting
	b.waiting = map[key]tally{}
	b.mu.Unlock()
	if len(waiting) == 0 {
		return
	}
	var p queries.AddRefusalsParams
	for k, t := range waiting {
		p.Subjects, p.Days, p.Reasons = append(p.Subjects, k.subject), append(p.Days, k.day), append(p.Reasons, string(k.reason))
		p.Scopes, p.Limits = append(p.Scopes, k.scope), append(p.Limits, k.limit)
		p.Counts, p.FirstTimes, p.LastTimes = append(p.Counts, t.count), append(p.FirstTimes, t.first), append(p.LastTimes, t.last)
	}
	ctx, cancel := postgres.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	if err := b.db.WhileUp(ctx, func(ctx context.Context) error { return b.db.AddRefusals(ctx, p) }); err != nil && !postgres.Unavailable(err) {
		b.log.Warn("could not store the counts of refusals", "error", err)
	}
}

// Flush makes sure that what this replica has counted for a person is stored.
func (b *Book) Flush(subject string) {
	b.storing.Lock()
	b.mu.Lock()
	waiting := false
	for k := range b.waiting {
		waiting = waiting || k.subject == subject
	}
	b.mu.Unlock()
	if b.storing.Unlock(); waiting {
		b.store()
	}
}
