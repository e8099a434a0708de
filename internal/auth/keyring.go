package auth

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"
)

// schedule is how often the issuer is asked, in real time.
type schedule struct {
	gap     time.Duration // the minimum between the starts of two fetches
	refresh time.Duration // after a fetch that worked; bounds a withdrawn key's life
	retry   time.Duration // after one that failed
	timeout time.Duration // for one fetch, discovery included
}

var defaultSchedule = schedule{gap: time.Second, refresh: 5 * time.Minute, retry: 5 * time.Second, timeout: 5 * time.Second}

// keyRing keeps the issuer's keys current. One goroutine does all fetching, and
// publishes each outcome as a snapshot that readers take without a lock.
//
// keyfunc's own refreshing is not used: it cannot tell an unknown key from an
// unavailable issuer, and callers must.
type keyRing struct {
	issuer   *issuer
	schedule schedule
	log      *slog.Logger

	latest  atomic.Pointer[snapshot]
	begun   atomic.Int64  // how many fetches have begun
	wanted  chan struct{} // holds a token while someone waits for a fetch to begin
	cancel  context.CancelFunc
	stopped chan struct{}
}

// snapshot is the state after a fetch.
type snapshot struct {
	fetch int64 // which one, counted from 1
	// keys are the last that were fetched, or nil. The pointer changes only when
	// they do, and that invalidates the cached tokens.
	keys       *keySet
	err        error
	superseded chan struct{}
}

func startKeyRing(issuer *issuer, schedule schedule, log *slog.Logger) *keyRing {
	ctx, cancel := context.WithCancel(context.Background())
	r := &keyRing{
		issuer: issuer, schedule: schedule, log: log,
		wanted: make(chan struct{}, 1), cancel: cancel, stopped: make(chan struct{}),
	}
	r.latest.Store(&snapshot{superseded: make(chan struct{})})
	go r.run(ctx)
	return r
}

func (r *keyRing) close() {
	r.cancel()
	<-r.stopped
}

func (r *keyRing) keys() *keySet { return r.latest.Load().keys }

// await returns the keys as soon as they suffice, or else the outcome of a
// fetch begun after the call. An earlier one may have just missed a new key.
func (r *keyRing) await(ctx context.Context, sufficient func(*keySet) bool) (*keySet, error) {
	before := r.begun.Load()
	for {
		latest := r.latest.Load()
		if latest.keys != nil && sufficient(latest.keys) {
			return latest.keys, nil
		}
		if latest.fetch > before {
			return latest.keys, latest.err
		}
		if r.begun.Load() == before {
			select {
			case r.wanted <- struct{}{}:
			default:
			}
		}
		select {
		case <-latest.superseded:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-r.stopped:
			return nil, errors.New("the verifier is closed")
		}
	}
}

func (r *keyRing) run(ctx context.Context) {
	defer close(r.stopped)
	for {
		gap := time.After(r.schedule.gap)
		rest := r.schedule.refresh
		if err := r.fetch(ctx); err != nil {
			rest = r.schedule.retry
		}
		select {
		case <-r.wanted:
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		select {
		case <-gap:
		case <-ctx.Done():
			return
		}
	}
}

func (r *keyRing) fetch(ctx context.Context) error {
	// This fetch serves everyone who has asked so far.
	select {
	case <-r.wanted:
	default:
	}
	last := r.latest.Load()
	next := &snapshot{fetch: r.begun.Add(1), keys: last.keys, superseded: make(chan struct{})}

	bounded, cancel := context.WithTimeout(ctx, r.schedule.timeout)
	defer cancel()
	keys, err := r.issuer.fetchKeys(bounded)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil && !keys.equal(last.keys) {
		next.keys = keys
		r.log.InfoContext(ctx, "took the issuer's keys", "ids", keys.ids)
	}
	if err == nil && len(keys.ids) == 0 {
		err = errors.New("the issuer publishes no usable signing key")
	}
	switch {
	case err != nil && last.err == nil:
		r.log.WarnContext(ctx, "cannot get the issuer's keys; those known keep working", "error", err)
	case err == nil && last.err != nil:
		r.log.InfoContext(ctx, "the issuer answers again")
	}
	next.err = err
	r.latest.Store(next)
	close(last.superseded)
	return err
}
