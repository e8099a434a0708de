package conversations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/tracing"
	"github.com/stipend/stipend/internal/wire"
)

// A runner works on one turn until it ends or waits, and stores what happens.
type runner struct {
	service      *Service
	id           uuid.UUID
	conversation ref
	turn         turnKey
	run          *agent.Run
	share        *capacity.Share
	// ctx marks the runner's work as its person's, and outlives their call.
	ctx context.Context
	// history is the number of messages up to the turn's own.
	history int
	// saved is how much of the result is stored, and running the tool call that is stored without its outcome.
	saved   savedResult
	running *pb.ToolCall

	// writing keeps the writes in order, and guards lastEvent.
	writing   sync.Mutex
	lastEvent int64

	mu sync.Mutex
	// deltas wait for the next write, which due says is coming.
	deltas              stream.Merger[*pb.Event]
	due, hadDelta, lost bool
}

// newRunner gathers what the last turn needs, which is next if that is given.
func (s *Service) newRunner(ctx context.Context, caller people.Name, o outline, share *capacity.Share, permissions *agent.Permissions, next ...queries.TurnsOfRow) (*runner, error) {
	mode, err := s.Agent.Mode(o.Mode)
	if err != nil {
		return nil, refusal.New(refusal.UnknownMode, "This conversation's mode is no longer offered. Start a new conversation.").At("conversation_id")
	}
	turns, prompt, err := s.fetchHistory(ctx, o, share)
	if err != nil {
		return nil, err
	}
	if turns = append(turns, next...); len(turns) == 0 {
		return nil, notFound()
	}
	history, err := historyOf(turns)
	if err != nil {
		return nil, err
	}
	last := turns[len(turns)-1]
	soFar, saved, err := resultOf(last)
	if err != nil {
		return nil, err
	}
	controls := &pb.AskRequest{}
	if err := proto.Unmarshal(last.Controls, controls); err != nil {
		return nil, err
	}
	r := &runner{
		service: s, id: uuid.New(), conversation: ref{o.ID, caller.Subject}, turn: turnKey{last.ID, last.FirstEvent},
		share: share, ctx: tracing.From(ctx).In(postgres.ForPerson(s.open, caller.Subject)), history: len(history), saved: saved,
	}
	permissions.Always = append(permissions.Always, prompt.AllowedTools...)
	request := assistants.Request{
		Account: o.Account, Assistant: last.Assistant, System: string(prompt.System), Messages: history, MayDrop: o.DropOldTurns,
		Effort: llm.Effort(last.Effort), Label: last.Label, MaxOutput: last.MaxOutputTokens, MinOutput: last.MinOutputTokens, Controls: wire.ControlsFrom(controls),
	}
	if last.WaitMs != nil {
		request.Wait = new(time.Duration(*last.WaitMs) * time.Millisecond)
	}
	r.run, err = s.Agent.Start(agent.Task{Caller: caller, Mode: mode, Permissions: permissions, Share: share, SoFar: wire.ResultFrom(soFar), Request: request})
	return r, err
}

// start runs a stored turn in the background, from the step that was admitted before it was stored.
func (r *runner) start() {
	r.share.FreeCopies()
	s, release := r.service, r.share.Keep()
	s.mu.Lock()
	s.runners[r.id] = struct{}{}
	s.mu.Unlock()
	go func() {
		err := r.drive()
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
func (r *runner) drive() (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	run := r.run
	if run.Question != nil {
		run.AskModel(r)
	} else if run.Call != nil {
		err = r.callTool()
	}
	for err == nil && run.Next(r.ctx) {
		if run.Question == nil {
			err = r.callTool()
		} else if _, err = r.write(func(*change) {}); err == nil {
			run.AskModel(r)
		}
	}
	return cmp.Or(err, run.Err())
}

// callTool takes a tool's step. Only tools make a turn go on, so this is where it ends past the person's total.
func (r *runner) callTool() error {
	call := wire.CallOf(*r.run.Call)
	if _, err := r.step(&pb.Event{Kind: &pb.Event_ToolStarted{ToolStarted: call}}); err != nil {
		return err
	}
	r.running = call
	storedBytes, err := r.step(outcomeEvent(r.run.CallTool(r.ctx)))
	if err != nil {
		return err
	}
	if r.running = nil; storedBytes > r.service.MaxStored {
		return r.service.storageFull()
	}
	return nil
}

func outcomeEvent(outcome agent.Outcome) *pb.Event {
	if outcome.Code == "" {
		return &pb.Event{Kind: &pb.Event_ToolCompleted{ToolCompleted: wire.OutcomeOf(outcome)}}
	}
	return &pb.Event{Kind: &pb.Event_ToolFailed{ToolFailed: wire.OutcomeOf(outcome)}}
}

// step stores an event with the result so far, and returns how much the person has stored.
func (r *runner) step(event *pb.Event) (storedBytes int64, err error) {
	var saved savedResult
	storedBytes, err = r.write(func(c *change) {
		c.add(event)
		saved = c.saveResult(wire.FinishedOf(r.run.Result), r.saved)
	})
	if err == nil {
		r.saved = saved
	}
	return storedBytes, err
}

// end stores how the run ended.
func (r *runner) end(result agent.Result, cause error) {
	if errors.Is(cause, errLost) {
		return
	}
	r.service.Refused(r.conversation.subject, cause)
	finished := wire.FinishedOf(result)
	_, err := r.write(func(c *change) {
		if cause != nil {
			failure := r.service.failureOf(cause)
			if result.Reportable() {
				failure.Unfinished = finished
			}
			c.fail(failure, r.running)
			return
		}
		if c.saveResult(finished, r.saved); result.Waiting == nil {
			finished.Messages = nil
			c.endRun(idle, &pb.Event{Kind: &pb.Event_TurnCompleted{TurnCompleted: finished}})
			return
		}
		permission := &pb.Permission{Id: uuid.NewString(), Call: wire.CallOf(*result.Waiting), Options: decisions}
		c.endRun(waiting, &pb.Event{Kind: &pb.Event_PermissionAsked{PermissionAsked: permission}})
		c.permission = c.encode(nil, permission)
	})
	if err != nil && !errors.Is(err, errLost) {
		r.service.Log.Error("could not store the end of a turn; it will expire", "error", err)
	}
}
