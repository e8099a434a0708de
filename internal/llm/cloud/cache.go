package cloud

import (
	"context"
	"sync"
	"time"
)

const (
	fetchTimeout = 10 * time.Second
	// A credential is renewed in the last quarter of its life, and not used in its last tenth or half minute.
	renewAt, spareAt, longestSpare = 4, 10, 30 * time.Second
	// unknownLife is that of one which names no expiry.
	unknownLife = 5 * time.Minute
	// retryEvery bounds the fetches while they fail.
	retryEvery = time.Second
)

// A cache keeps a credential, and renews it before questions must wait for that. x/oauth2's own
// makes every caller wait under a lock, whatever their context, and cannot drop a token that was revoked.
type cache[T any] struct {
	fetch func(context.Context) (T, time.Time, error)

	mu             sync.Mutex
	value          T
	err            error
	renew, expires time.Time
	// fetching is closed when the fetch in flight ends, or is nil.
	fetching chan struct{}
	fetched  time.Time
}

func (c *cache[T]) get(ctx context.Context) (value T, err error) {
	c.mu.Lock()
	now := time.Now()
	if c.fetching == nil && now.After(c.renew) && (c.err == nil || now.Sub(c.fetched) > retryEvery) {
		c.fetching = make(chan struct{})
		go c.refresh()
	}
	if fetching := c.fetching; fetching != nil && !now.Before(c.expires) {
		c.mu.Unlock()
		select {
		case <-fetching:
		case <-ctx.Done():
			return value, ctx.Err()
		}
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	if now.Before(c.expires) {
		return c.value, nil
	}
	return c.value, c.err
}

func (c *cache[T]) refresh() {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	value, expires, err := c.fetch(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err, c.fetched = err, time.Now(); err == nil {
		if expires.IsZero() {
			expires = c.fetched.Add(unknownLife)
		}
		life := expires.Sub(c.fetched)
		c.value, c.renew, c.expires = value, expires.Add(-life/renewAt), expires.Add(-min(life/spareAt, longestSpare))
	}
	close(c.fetching)
	c.fetching = nil
}

// Forget drops a credential that the provider has rejected.
func (c *cache[T]) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renew, c.expires = time.Time{}, time.Time{}
}
