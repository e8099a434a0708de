package budget

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

const (
	maxBatch = 256
	// maxAdmissionsEach keeps one person's queue from filling a batch.
	maxAdmissionsEach = 8
	// Most of a batch's cost is the same for one entry as for twenty. So after one
	// of busyBatch entries or more, the next waits busyPause so that more can join.
	busyBatch = 4
	busyPause = 3 * time.Millisecond
	// An entry whose person is locked is tried again, ever less often, for lockWait.
	firstLockRetry, lastLockRetry = 2 * time.Millisecond, 100 * time.Millisecond
	lockWait                      = 10 * time.Second
)

// An entry is an admission or a settlement that waits for a batch.
type entry struct {
	subject string
	// An admission has a claim, and gets a hold or is refused. Once its ctx has ended, it joins no batch.
	ctx     context.Context
	claim   *Claim
	hold    *Hold
	refused error
	// A settlement has a hold, and gets used unless that was gone.
	settlement *settlement
	used       *figures.Used
	// The settlement of a record makes its own hold, or gets the first record with its key.
	record *Record
	first  *queries.DropRepeatedRecordsRow
	// key stands for the app's id of a question or a record, or is uuid.Nil.
	key uuid.UUID

	// err says that the batch failed, or found the person locked.
	err  error
	done chan struct{}
	// The entry is not tried before retryAt, and gives up on a lock at deadline.
	retryAt, deadline time.Time
	backoff           time.Duration
}

// A batcher lets the entries that wait at the same moment share a transaction.
// It runs one batch at a time, and knows neither SQL nor budgets.
type batcher struct {
	// run sets each entry's result.
	run  func([]*entry)
	wake chan struct{}

	mu      sync.Mutex
	queue   []*entry
	stopped bool
}

func newBatcher(run func([]*entry)) *batcher { return &batcher{run: run, wake: make(chan struct{}, 1)} }

// do puts an entry through a batch.
func (b *batcher) do(e *entry) error {
	e.done, e.deadline = make(chan struct{}), time.Now().Add(lockWait)
	b.mu.Lock()
	if b.stopped {
		b.mu.Unlock()
		e.err = postgres.ErrAway
		return e.err
	}
	b.queue = append(b.queue, e)
	b.mu.Unlock()
	select {
	case b.wake <- struct{}{}:
	default:
	}
	<-e.done
	return e.err
}

// work runs batches until ctx ends, and then fails the entries that still wait.
func (b *batcher) work(ctx context.Context) {
	for ctx.Err() == nil {
		batch, nextRetry := b.take(time.Now())
		if len(batch) > 0 {
			b.run(batch)
			b.finish(batch)
			if len(batch) >= busyBatch && len(batch) < maxBatch/4 {
				time.Sleep(busyPause)
			}
			continue
		}
		var retry <-chan time.Time
		if !nextRetry.IsZero() {
			retry = time.After(time.Until(nextRetry))
		}
		select {
		case <-b.wake:
		case <-retry:
		case <-ctx.Done():
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.queue {
		e.err = postgres.ErrAway
		close(e.done)
	}
	b.queue, b.stopped = nil, true
}

// take removes the next batch from the queue. It has at most one settlement of a
// person, since their second must see the first. nextRetry is when the first of
// the entries that wait for a lock is due, or zero.
func (b *batcher) take(now time.Time) (batch []*entry, nextRetry time.Time) {
	type taken struct{ admissions, settlements int }
	each := map[string]taken{}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = slices.DeleteFunc(b.queue, func(e *entry) bool {
		if e.claim != nil && e.ctx.Err() != nil {
			e.err = e.ctx.Err()
			close(e.done)
			return true
		}
		if e.retryAt.After(now) {
			if nextRetry.IsZero() || e.retryAt.Before(nextRetry) {
				nextRetry = e.retryAt
			}
			return false
		}
		n := each[e.subject]
		if e.claim != nil {
			n.admissions++
		} else {
			n.settlements++
		}
		if len(batch) == maxBatch || n.admissions > maxAdmissionsEach || n.settlements > 1 {
			return false
		}
		each[e.subject], batch = n, append(batch, e)
		return true
	})
	return batch, nextRetry
}

// finish wakes the entries, but queues those again whose person was locked.
func (b *batcher) finish(batch []*entry) {
	now := time.Now()
	for _, e := range batch {
		// A settlement that made its batch wait for a lock must not do so again.
		blocking := e.claim == nil && !errors.Is(e.err, postgres.ErrLocked)
		if !postgres.Locked(e.err) || blocking || now.After(e.deadline) {
			close(e.done)
			continue
		}
		e.backoff = min(max(2*e.backoff, firstLockRetry), lastLockRetry)
		e.retryAt = now.Add(e.backoff)
		b.mu.Lock()
		b.queue = append(b.queue, e)
		b.mu.Unlock()
	}
}
