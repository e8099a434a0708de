package conversations

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wait"
)

const (
	// pollEvery is how soon a watcher learns of another replica's events. One query
	// asks for all watchers; LISTEN would need a session, which a pooler breaks.
	pollEvery    = 100 * time.Millisecond
	maxPageBytes = 1 << 20
)

// Page is some of a conversation's events, and how it stood when they were read.
type Page struct {
	Events []*pb.Event
	// More says that there are events after these, and Thinking that more are coming.
	More, Thinking bool
	// Bytes is what the page has reserved of its caller's share. A watch frees that once the page is sent.
	Bytes int
}

// Events returns a page of the caller's conversation after a number.
func (s *Service) Events(ctx context.Context, caller people.Name, id string, after int64, size int, share *capacity.Share) (Page, error) {
	row, err := s.own(ctx, caller, id)
	if err != nil {
		return Page{}, err
	}
	if after < 0 || after > row.LastEvent {
		return Page{}, refusal.New(refusal.Malformed, "Give a number from 0 to the last event's, which is %d.", row.LastEvent).At("after")
	}
	if size, _, err = paging.Open[struct{}](paging.Request{Size: size}, "events"); err != nil {
		return Page{}, err
	}
	page := Page{Thinking: row.State == thinking}
	if after < row.LastEvent {
		page.Events, err = eventsBetween(ctx, s.DB.Queries, row.ID, after, min(after+int64(size), row.LastEvent), maxPageBytes)
	}
	for _, event := range page.Events {
		page.Bytes += proto.Size(event)
	}
	err = cmp.Or(err, share.Reserve(page.Bytes))
	page.More = after+int64(len(page.Events)) < row.LastEvent
	return page, err
}

func eventsBetween(ctx context.Context, q *queries.Queries, id uuid.UUID, after, last, maxBytes int64) ([]*pb.Event, error) {
	stored, err := q.EventsBetween(ctx, queries.EventsBetweenParams{Conversation: id, After: after, Last: last, MostBytes: maxBytes})
	events := make([]*pb.Event, len(stored))
	for i, data := range stored {
		events[i] = &pb.Event{}
		if err := proto.Unmarshal(data, events[i]); err != nil {
			return nil, err
		}
	}
	return events, err
}

// Watcher follows one conversation for its owner.
type Watcher struct {
	service *Service
	caller  people.Name
	id      uuid.UUID
	share   *capacity.Share
	// after is the number of the last event given.
	after   atomic.Int64
	changed chan struct{}
}

// Watch starts to follow a conversation. The Watcher must be closed.
func (s *Service) Watch(caller people.Name, id string, after int64, share *capacity.Share) (*Watcher, error) {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return nil, notFound()
	}
	w := &Watcher{service: s, caller: caller, id: parsed, share: share, changed: make(chan struct{}, 1)}
	w.after.Store(after)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[w.id] == nil {
		s.watchers[w.id] = map[*Watcher]struct{}{}
	}
	s.watchers[w.id][w] = struct{}{}
	return w, nil
}

// Next returns the events since the last call, which may be none. Each call
// checks anew that the conversation is there, and the caller's.
func (w *Watcher) Next(ctx context.Context) (page Page, err error) {
	err = w.service.DB.WhileUp(ctx, func(ctx context.Context) error {
		page, err = w.service.Events(ctx, w.caller, w.id.String(), w.after.Load(), math.MaxInt32, w.share)
		return err
	})
	w.after.Add(int64(len(page.Events)))
	return page, err
}

// Changed gets a value when Next may have more.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Close stops following.
func (w *Watcher) Close() {
	s := w.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.watchers[w.id], w); len(s.watchers[w.id]) == 0 {
		delete(s.watchers, w.id)
	}
}

// wake tells the watchers who have not seen an event.
func (s *Service) wake(id uuid.UUID, lastEvent int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.watchers[id] {
		if w.after.Load() < lastEvent {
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
