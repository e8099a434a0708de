package people

import (
	"context"
	"time"

	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Block blocks a subject, and reports whether it is a known person's. It adds no one.
func Block(ctx context.Context, db *postgres.DB, subject string, now time.Time) (known bool, err error) {
	who, err := BySubject(subject)
	if err != nil {
		return false, err
	}
	err = db.Tx(ctx, func(q *queries.Queries) error {
		// Under the lock, no admission that read before the block can end after it.
		locked, err := LockKnown(ctx, q, who)
		if known = len(locked) > 0; err != nil {
			return err
		}
		return q.Block(ctx, subject, now)
	})
	return known, err
}

// Unblock ends a subject's block, and reports whether there was one.
func Unblock(ctx context.Context, db *postgres.DB, subject string) (wasBlocked bool, err error) {
	who, err := BySubject(subject)
	if err != nil {
		return false, err
	}
	err = db.Tx(ctx, func(q *queries.Queries) error {
		if _, err := LockKnown(ctx, q, who); err != nil {
			return err
		}
		ended, err := q.Unblock(ctx, subject)
		wasBlocked = ended > 0
		return err
	})
	return wasBlocked, err
}
