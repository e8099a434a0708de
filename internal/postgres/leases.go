package postgres

import (
	"context"
	"time"

	"github.com/stipend/stipend/internal/wait"
)

const (
	renewalsPerLease = 4
	leaseWorkTimeout = 10 * time.Second
)

// Leases are a kind of row that belongs to a replica for as long as it renews it.
type Leases struct {
	// Of names the rows, for the log.
	Of     string
	Length time.Duration
	// Renew extends this replica's leases.
	Renew func(context.Context) error
	// Expire deals with any replica's leases that have run out.
	Expire func(context.Context) error
}

// Keep renews and expires leases, several times in each lease's length, until ctx ends.
func (db *DB) Keep(ctx context.Context, leases Leases) {
	for wait.For(ctx, leases.Length/renewalsPerLease) {
		err := db.WhileUp(ctx, func(ctx context.Context) error {
			ctx, cancel := WithTimeout(ctx, leaseWorkTimeout)
			defer cancel()
			// After an outage every lease has run out, through no fault of its
			// replica: give them all a lease's time to renew.
			if err := leases.Renew(ctx); err != nil || db.UpFor() < leases.Length {
				return err
			}
			return leases.Expire(ctx)
		})
		if err != nil && !Unavailable(err) && ctx.Err() == nil {
			db.log.Error("could not keep the leases of "+leases.Of, "error", err)
		}
	}
}
