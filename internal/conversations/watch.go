package conversations

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wait"
)

const (
	// pollEvery is how soon a watcher learns of another replica's events. One query
	// asks for all watchers; LISTEN would need a session, which a pooler breaks.
	pollEvery = 100 * time.Millisecond
	// These are the events of one read: of a watcher that keeps up, and of one that is behind.
	followCount, catchUpCount = 32, 1000
)

// Watcher follows one conversation for its owner.
type Watcher struct {
	service      *Service
	conversation ref
	share        *capacity.Share
	// after is the number of the last event given, and caughtUp says that it was the last one then.
	after    atomic.Int64
	caughtUp bool
	changed  chan struct{}
	// The service's lock guards pausedUntil, before which the watcher is not woken.
	pausedUntil time.Time
}

// Watch starts to follow a conversation. The Watcher must be closed.
func (s *Service) Watch(caller people.Name, id string, after int64, share *capacity.Share) (*Watcher, error) {
	r, err := refOf(caller, id)
	if err != nil {
		return nil, err
	}
	w := &Watcher{service: s, conversation: r, share: share, changed: make(chan struct{}, 1)}
	w.after.Store(after)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[r.id] == nil {
		s.watchers[r.id] = map[*Watcher]struct{}{}
	}
	s.watchers[r.id][w] = struct{}{}
	return w, nil
}

// Next returns the events since the last call, which may be none. Each call
// checks anew that the conversation is there, and the caller's. Events that the
// share has no space for now are still coming, after the wait that it advises.
func (w *Watcher) Next(ctx context.Context) (page Page, err error) {
	s, r := w.service, &read{ref: w.conversation, after: w.after.Load(), count: catchUpCount}
	if w.caughtUp {
		r.count = followCount
	}
	err = s.DB.WhileUp(ctx, func(ctx context.Context) error {
		page, err = s.page(ctx, r, w.share, w.caughtUp)
		return err
	})
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Reason.Passing() {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.pausedUntil = time.Now().Add(refused.RetryAfter)
		return Page{Thinking: true}, nil
	}
	w.after.Add(int64(len(page.Events)))
	w.caughtUp = !page.More
	return page, err
}

// Changed gets a value when Next may have more.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Close stops following.
func (w *Watcher) Close() {
	s := w.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.watchers[w.conversation.id], w); len(s.watchers[w.conversation.id]) == 0 {
		delete(s.watchers, w.conversation.id)
	}
}

// wake tells the watchers who have not seen an event.
func (s *Service) wake(id uuid.UUID, lastEvent int64) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.watchers[id] {
		if w.after.Load() < lastEvent && !now.Before(w.pausedUntil) {
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	}
}

func (s *Service) poll() {
	for wait.For(s.open, pollEvery) {
		s.mu.Lock()
		ids := slices.Collect(maps.Keys(s.watchers))
		s.mu.Unlock()
		if len(ids) == 0 {
			continue
		}
		// In an outage watchers just wait: nothing is added to a conversation then.
		_ = s.DB.WhileUp(s.open, func(ctx context.Context) error {
			rows, err := s.DB.LastEvents(ctx, ids)
			if err != nil {
				return err
			}
			last := make(map[uuid.UUID]int64, len(rows))
			for _, row := range rows {
				last[row.ID] = row.LastEvent
			}
			for _, id := range ids {
				if number, there := last[id]; there {
					s.wake(id, number)
				} else {
					s.wake(id, math.MaxInt64) // to find it deleted
				}
			}
			return nil
		})
	}
}
