package postgres

import (
	"context"
	"sync"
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
	// Renew extends this replica's leases. It uses DB.Renewals, and must wait for no lock.
	Renew func(context.Context) error
	// Expire deals with any replica's leases that have run out.
	Expire func(context.Context) error
}

// Keep renews and expires leases, several times in each lease's length, until ctx
// ends. Expiring follows a renewal, but can never hold up the next one.
func (db *DB) Keep(ctx context.Context, leases Leases) {
	run := func(work func(context.Context) error) bool {
		err := db.WhileUp(ctx, func(ctx context.Context) error {
			ctx, cancel := WithTimeout(ctx, leaseWorkTimeout)
			defer cancel()
			return work(ctx)
		})
		if err != nil && !Unavailable(err) && ctx.Err() == nil {
			db.log.Error("could not keep the leases of "+leases.Of, "error", err)
		}
		return err == nil
	}
	renewed := make(chan struct{})
	var expiring sync.WaitGroup
	defer expiring.Wait()
	defer close(renewed)
	expiring.Go(func() {
		for range renewed {
			run(func(ctx context.Context) error {
				// After an outage every lease has run out, through no fault of its
				// replica: give them all a lease's time to renew.
				if db.UpFor() < leases.Length {
					return nil
				}
				return leases.Expire(ctx)
			})
		}
	})
	for wait.For(ctx, leases.Length/renewalsPerLease) {
		if run(leases.Renew) {
			select {
			case renewed <- struct{}{}:
			default:
			}
		}
	}
}
