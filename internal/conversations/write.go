package conversations

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/wait"
)

const (
	// batchEvery is how long deltas gather before they are stored. A turn's first does not wait.
	batchEvery = 150 * time.Millisecond
	// A write that meets a lock or an outage is tried again, ever less often.
	firstRetry, lastRetry = 10 * time.Millisecond, 200 * time.Millisecond
	// maxSharedWrite keeps one turn's large write from delaying the others'.
	maxSharedWrite = 64 << 10
)

// errLost says that the turn was stopped, has expired, or is deleted.
var errLost = errors.New("the turn is no longer this runner's")

// Put queues a delta for the next write.
func (r *runner) Put(e stream.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost || e.Kind == stream.ToolCall { // tool_started has each call whole
		return
	}
	if r.deltas.AddDelta(e); !r.due {
		after := time.Duration(0)
		if r.hadDelta {
			after = batchEvery
		}
		r.due, r.hadDelta = true, true
		time.AfterFunc(after, func() { _, _ = r.write(nil) }) // the next write meets the same fault
	}
}

func deltaEvent(e stream.Event) *pb.Event {
	if e.Kind == stream.Reasoning {
		return &pb.Event{Kind: &pb.Event_ReasoningDelta{ReasoningDelta: &pb.Delta{Text: e.Text}}}
	}
	return &pb.Event{Kind: &pb.Event_TextDelta{TextDelta: &pb.Delta{Text: e.Text}}}
}

// write stores the deltas that wait and then what fn adds, if the turn is still
// this runner's. It retries through an outage.
func (r *runner) write(fn func(*change)) (storedBytes int64, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	deltas := r.deltas.Drain(deltaEvent)
	r.due = false
	r.mu.Unlock()

	s := r.service
	c := s.newChange(r.conversation.id, version{r.id, r.lastEvent}, r.turn)
	if c.add(slices.Collect(deltas)...); fn != nil {
		fn(c)
	} else if len(c.events) == 0 {
		return 0, nil
	}
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		switch err = r.send(c); {
		case err != nil:
		case c.found == c.from && !c.saved:
			err = postgres.ErrLocked
		case c.found == c.to: // by this try, or by one whose acknowledgement was lost
			r.lastEvent = c.to.lastEvent
			s.wake(c.conversation, r.lastEvent)
			return c.storedBytes, nil
		default:
			r.mu.Lock()
			r.lost = true
			r.mu.Unlock()
			return 0, errLost
		}
		if !postgres.Unavailable(err) || !wait.For(s.open, pause) {
			return 0, err
		}
	}
}

func (r *runner) send(c *change) error {
	s := r.service
	if c.size <= maxSharedWrite {
		return s.writes.do(c, c.size)
	}
	return s.DB.WhileUp(r.ctx, func(ctx context.Context) error { return s.writeChanges(ctx, []*change{c}) })
}
