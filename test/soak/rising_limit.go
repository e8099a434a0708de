//go:build unix

package main

import (
	"sync"
	"sync/atomic"
)

// A risingLimit starts at one step, and gains one whenever it refuses.
type risingLimit struct {
	step int64
	// upperBound is raised before Stipend is told, so it is never below the limit in force.
	upperBound atomic.Int64

	mu sync.Mutex
	// inForce is the last limit that Stipend has confirmed.
	inForce int64
}

// begin returns the first limit.
func (r *risingLimit) begin() int64 {
	r.inForce = r.upperBound.Add(r.step)
	return r.inForce
}

func (r *risingLimit) confirmed() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inForce
}

func (r *risingLimit) raises() int64 { return max(r.confirmed()/r.step-1, 0) }

// raise raises the limit from the one that refused, unless that is done.
func (r *risingLimit) raise(from int64, tell func(to int64) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inForce > from {
		return nil
	}
	to := from + r.step
	r.upperBound.Store(to)
	err := tell(to)
	if err == nil {
		r.inForce = to
	}
	return err
}
