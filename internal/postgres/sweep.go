package postgres

import (
	"context"
	"time"

	"github.com/stipend/stipend/internal/wait"
)

// sweepRest is how many times as long as a batch a sweep then rests. All replicas
// sweep after the same midnight, and at full speed they would delay every question.
const sweepRest = 19

// sweepRowsPerSecond bounds a sweep where batches are quick. Every page that it touches goes
// whole into the write-ahead log, so a faster CPU must not mean a busier disk.
const sweepRowsPerSecond = 2500

// Rest waits after a batch of a sweep, for atLeast or longer. It reports false if ctx ended first.
func Rest(ctx context.Context, batchBegan time.Time, atLeast time.Duration) bool {
	return wait.For(ctx, max(sweepRest*time.Since(batchBegan), atLeast))
}

// Sweep has remove delete up to size rows from before a time, until it finds fewer, and returns how many went.
func Sweep(ctx context.Context, remove func(ctx context.Context, before time.Time, most int64) (int64, error), before time.Time, size int64) (removed int64, err error) {
	for {
		began := time.Now()
		n, err := remove(ctx, before, size)
		if removed += n; err != nil || n < size {
			return removed, err
		}
		if !Rest(ctx, began, time.Duration(n)*time.Second/sweepRowsPerSecond) {
			return removed, ctx.Err()
		}
	}
}
