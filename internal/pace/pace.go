// Package pace limits rates for very many people at once.
//
// golang.org/x/time/rate would take a lock and 80 bytes for each, and cannot
// charge what is larger than the burst, as one reply may be.
package pace

import (
	"maps"
	"sync"
	"time"
)

// Rate is so many units a second, of which Burst's worth may come at once.
type Rate struct {
	PerSecond float64
	Burst     time.Duration
}

// Bucket is one person's use of a rate. The zero value is full. It is not safe for concurrent use.
type Bucket struct {
	// fullAt is when all that was taken will have come back.
	fullAt time.Time
}

// Wait returns how long it is until the bucket has anything to take, or 0.
func (b *Bucket) Wait(r Rate, now time.Time) time.Duration {
	if used := b.fullAt.Sub(now); used >= r.Burst {
		return (used - r.Burst).Truncate(time.Millisecond) + time.Millisecond
	}
	return 0
}

// Take takes units, also where that leaves a debt.
func (b *Bucket) Take(r Rate, units int64, now time.Time) {
	if b.Full(now) {
		b.fullAt = now
	}
	b.fullAt = b.fullAt.Add(time.Duration(float64(units) / r.PerSecond * float64(time.Second)))
}

// Full reports whether the bucket is as good as a new one.
func (b *Bucket) Full(now time.Time) bool { return !b.fullAt.After(now) }

// Table is one rate for each of many keys. It is safe for concurrent use.
type Table struct {
	rate Rate

	mu      sync.Mutex
	buckets map[string]Bucket
	// sweepAt is the number of buckets at which full ones are dropped.
	sweepAt int
}

// NewTable returns a table in which every bucket is full.
func NewTable(rate Rate) *Table { return &Table{rate: rate, buckets: map[string]Bucket{}} }

// Wait is Bucket.Wait for a key.
func (t *Table) Wait(key string) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.buckets[key]
	return b.Wait(t.rate, time.Now())
}

// Take takes one unit for a key.
func (t *Table) Take(key string) { t.TakeMany(key, 1) }

// TakeMany takes units for a key.
func (t *Table) TakeMany(key string, units int64) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.buckets) >= t.sweepAt {
		maps.DeleteFunc(t.buckets, func(_ string, b Bucket) bool { return b.Full(now) })
		t.sweepAt = 2*len(t.buckets) + 1024
	}
	b := t.buckets[key]
	b.Take(t.rate, units, now)
	t.buckets[key] = b
}
