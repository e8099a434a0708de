package conversations

import (
	"cmp"
	"context"
	"time"

	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// editLockWait is how long a person's call waits for a row that is locked.
const editLockWait = "5s"

// An edit is a person's change to a conversation, decided under its lock. Its
// queries run as in postgres.Batch.
type edit struct {
	ref
	// locks takes the locks that come before the conversation's, and reads goes with
	// its head. writes goes with the change. Each may be nil.
	locks, reads, writes func(context.Context, *queries.Queries) error
	// decide returns nil where there is nothing to change.
	decide func(postgres.BatchTx, head) (*change, error)
}

// edit makes an edit in two round trips, wakes this replica's watchers, and returns the head after it.
func (s *Service) edit(ctx context.Context, e edit) (row head, err error) {
	optional := func(step func(context.Context, *queries.Queries) error, q *queries.Queries) error {
		if step == nil {
			return nil
		}
		return step(ctx, q)
	}
	tx, err := s.DB.BeginBatch(ctx, func(q *queries.Queries) (err error) {
		if err = cmp.Or(q.BeginConversationWork(ctx, editLockWait), optional(e.locks, q), q.LockConversation(ctx, e.id, e.subject)); err == nil {
			row, err = e.head(ctx, q)
		}
		return cmp.Or(err, optional(e.reads, q))
	})
	if err != nil {
		return row, err
	}
	defer tx.Close()
	c, err := e.decide(tx, row)
	if c == nil || err != nil {
		return row, err
	}
	if err := tx.Commit(func(q *queries.Queries) error { return cmp.Or(optional(e.writes, q), s.saveChanges(ctx, q, c)) }); err != nil {
		return row, err
	}
	if !c.saved {
		return row, postgres.ErrLocked // its turn's row
	}
	s.wake(e.id, c.to.lastEvent)
	row.State, row.LastEvent, row.TouchedAt, row.Permission = c.state, c.to.lastEvent, c.time.Truncate(time.Microsecond), nil
	return row, nil
}

// handOver makes the edit that gives a turn to a runner. A client that leaves
// now must not leave a turn that is thinking with no runner.
func (r *runner) handOver(e edit) error {
	return r.service.DB.WhileUp(r.ctx, func(ctx context.Context) error {
		row, err := r.service.edit(ctx, e)
		r.lastEvent = row.LastEvent
		return err
	})
}
