package conversations

import (
	"context"
	"time"

	"github.com/stipend/stipend/internal/postgres"
)

const (
	maxBatch, maxBatchBytes = 512, 8 << 20
	// After a batch that was shared, the next waits busyPause so that more can join.
	busyPause    = 5 * time.Millisecond
	batchTimeout = 10 * time.Second
	// batchLockWait is for the locks that a batch cannot skip.
	batchLockWait = "250ms"
)

// A batcher lets the items that wait at the same moment share a round trip. It
// runs one batch at a time, and so takes one connection.
type batcher[T any] struct {
	open  context.Context
	db    *postgres.DB
	run   func(context.Context, []T) error
	queue chan job[T]
}

type job[T any] struct {
	item  T
	bytes int64
	done  chan error
}

func newBatcher[T any](open context.Context, db *postgres.DB, run func(context.Context, []T) error) *batcher[T] {
	return &batcher[T]{open: open, db: db, run: run, queue: make(chan job[T])}
}

// do puts an item of about that size through a batch.
func (b *batcher[T]) do(item T, bytes int64) error {
	j := job[T]{item, bytes, make(chan error, 1)}
	select {
	case b.queue <- j:
		return <-j.done
	case <-b.open.Done():
		return b.open.Err()
	}
}

func (b *batcher[T]) work() {
	for {
		select {
		case first := <-b.queue:
			batch := b.gather(first)
			if b.finish(batch); len(batch) > 1 {
				time.Sleep(busyPause)
			}
		case <-b.open.Done():
			return
		}
	}
}

func (b *batcher[T]) gather(first job[T]) []job[T] {
	batch := []job[T]{first}
	for bytes := first.bytes; len(batch) < maxBatch && bytes < maxBatchBytes; {
		select {
		case j := <-b.queue:
			batch, bytes = append(batch, j), bytes+j.bytes
		default:
			return batch
		}
	}
	return batch
}

// finish runs a batch. One that fails is halved, since one item's fault must not fail the others.
func (b *batcher[T]) finish(batch []job[T]) {
	items := make([]T, len(batch))
	for i, j := range batch {
		items[i] = j.item
	}
	ctx, cancel := postgres.WithTimeout(b.open, batchTimeout)
	defer cancel()
	err := b.db.WhileUp(ctx, func(ctx context.Context) error { return b.run(ctx, items) })
	if err != nil && len(batch) > 1 && (postgres.Locked(err) || !postgres.Unavailable(err)) {
		b.finish(batch[:len(batch)/2])
		b.finish(batch[len(batch)/2:])
		return
	}
	for _, j := range batch {
		j.done <- err
	}
}
