package conversations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/wait"
	"github.com/stipend/stipend/internal/wire"
)

const (
	// batchEvery is how long deltas gather before they are stored. A turn's first does not wait.
	batchEvery = 150 * time.Millisecond
	writeRetry = 200 * time.Millisecond
)

// errLost says that the turn was stopped, has expired, or is deleted.
var errLost = errors.New("the turn is no longer this runner's")

// A runner works on one turn until it ends or waits, and stores what happens.
type runner struct {
	service *Service
	id      uuid.UUID
	turn    queries.Turn
	run     *agent.Run
	share   *capacity.Share
	// history is the number of messages up to the turn's own.
	history int

	// writing keeps the writes in order, and guards lastEvent.
	writing   sync.Mutex
	lastEvent int64

	mu sync.Mutex
	// deltas wait for the next write, which due says is coming.
	deltas              stream.Merger[*pb.Event]
	due, hadDelta, lost bool
}

// start runs a stored turn in the background. With admitted, its next step is ready to take.
func (r *runner) start(admitted bool) {
	s, release := r.service, r.share.Keep()
	s.mu.Lock()
	s.runners[r.id] = struct{}{}
	s.mu.Unlock()
	go func() {
		err := r.drive(admitted)
		r.run.Close(err)
		r.end(r.run.Result, err)
		s.mu.Lock()
		delete(s.runners, r.id)
		s.mu.Unlock()
		release()
	}()
}

// drive takes the run's steps. It writes before each, so no tool starts and no
// model is asked after a stop, and a tool that has started is known.
func (r *runner) drive(admitted bool) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	ctx, run := r.service.open, r.run
	if admitted {
		run.AskModel(r)
	}
	for err == nil && run.Next(ctx) {
		if run.Question != nil {
			if err = r.write(func(*edit) error { return nil }); err == nil {
				run.AskModel(r)
			}
		} else if err = r.step(&pb.Event{Kind: &pb.Event_ToolStarted{ToolStarted: wire.CallOf(*run.Call)}}); err == nil {
			err = r.step(outcomeEvent(run.CallTool(ctx)))
		}
	}
	return cmp.Or(err, run.Err())
}

// Put queues a delta for the next write.
func (r *runner) Put(e stream.Event) {
	if !e.IsDelta() {
		r.share.SetAnswer(e.Bytes)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost {
		return
	}
	if r.deltas.AddDelta(e); !r.due {
		after := time.Duration(0)
		if r.hadDelta {
			after = batchEvery
		}
		r.due, r.hadDelta = true, true
		time.AfterFunc(after, func() { _ = r.write(nil) }) // the next write meets the same fault
	}
}

func outcomeEvent(outcome agent.Outcome) *pb.Event {
	if outcome.Code == "" {
		return &pb.Event{Kind: &pb.Event_ToolCompleted{ToolCompleted: wire.OutcomeOf(outcome)}}
	}
	return &pb.Event{Kind: &pb.Event_ToolFailed{ToolFailed: wire.OutcomeOf(outcome)}}
}

func (r *runner) step(event *pb.Event) error {
	return r.write(func(e *edit) error {
		e.add(r.turn.ID, event)
		return e.saveTurn(r.turn.FirstEvent, wire.FinishedOf(r.run.Result), "")
	})
}

// end stores how the run ended.
func (r *runner) end(result agent.Result, cause error) {
	if errors.Is(cause, errLost) {
		return
	}
	var failure *pb.TurnFailed
	if cause != nil {
		if failure = r.service.failureOf(cause); result.Reportable() {
			failure.Unfinished = wire.FinishedOf(result)
		}
	}
	err := r.write(func(e *edit) (err error) {
		if failure != nil {
			return e.cutShort(failure)
		}
		finished := wire.FinishedOf(result)
		if err := e.saveTurn(r.turn.FirstEvent, finished, ""); err != nil {
			return err
		}
		if result.Waiting == nil {
			finished.Messages = nil
			e.endRun(idle)
			e.add(r.turn.ID, &pb.Event{Kind: &pb.Event_TurnCompleted{TurnCompleted: finished}})
			return nil
		}
		permission := &pb.Permission{Id: uuid.NewString(), Call: wire.CallOf(*result.Waiting), Options: decisions}
		e.endRun(waiting)
		e.add(r.turn.ID, &pb.Event{Kind: &pb.Event_PermissionAsked{PermissionAsked: permission}})
		e.Permission, err = proto.Marshal(permission)
		return err
	})
	if err != nil && !errors.Is(err, errLost) {
		r.service.Log.Error("could not store the end of a turn; it will expire", "error", err)
	}
}

// write stores the deltas that wait and then fn's change, if the turn is still
// this runner's. It retries through an outage.
func (r *runner) write(fn func(*edit) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	deltas := slices.Collect(r.deltas.Drain(deltaEvent))
	r.due = false
	r.mu.Unlock()
	if fn == nil && len(deltas) == 0 {
		return nil
	}
	change := func(e *edit) error {
		if e.Runner == nil || *e.Runner != r.id {
			return errLost
		}
		if e.LastEvent != r.lastEvent {
			return errUnchanged // the try before was stored, and only its acknowledgement lost
		}
		e.add(r.turn.ID, deltas...)
		if fn == nil {
			return nil
		}
		return fn(e)
	}
	for s := r.service; ; {
		err := s.DB.WhileUp(s.open, func(ctx context.Context) error {
			row, err := s.edit(ctx, r.turn.Conversation, change)
			if err == nil {
				r.lastEvent = row.LastEvent
			}
			return err
		})
		if errors.Is(err, errLost) || refusal.ReasonOf(err) == refusal.NotFound {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.lost = true
			return errLost
		}
		if err == nil || !postgres.Unavailable(err) || !wait.For(s.open, writeRetry) {
			return err
		}
	}
}

func deltaEvent(e stream.Event) *pb.Event {
	if e.Kind == stream.Reasoning {
		return &pb.Event{Kind: &pb.Event_ReasoningDelta{ReasoningDelta: &pb.Delta{Text: e.Text}}}
	}
	return &pb.Event{Kind: &pb.Event_TextDelta{TextDelta: &pb.Delta{Text: e.Text}}}
}
