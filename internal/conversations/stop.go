package conversations

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
)

// Stop ends the turn that is thinking or waiting, if there is one and, where
// turnID is given, it is that one.
func (s *Service) Stop(ctx context.Context, caller people.Name, id, turnID string) (*pb.Conversation, error) {
	return s.editOwn(ctx, caller, id, func(e *edit) error {
		if e.State != thinking && e.State != waiting {
			return errUnchanged
		}
		if turnID != "" {
			if turn, err := e.q.LastTurn(ctx, e.ID); err != nil {
				return err
			} else if turn.ID.String() != turnID {
				return errUnchanged
			}
		}
		return e.cutShort(nil)
	})
}

// cutShort ends the last turn before its time: as failed or, with nil, as
// stopped. It works from what is stored, so that any replica can.
func (e *edit) cutShort(failure *pb.TurnFailed) error {
	turn, err := e.q.LastTurn(e.ctx, e.ID)
	if err != nil {
		return err
	}
	stored, err := eventsBetween(e.ctx, e.q, e.ID, turn.FirstEvent, e.LastEvent, math.MaxInt64)
	if err != nil {
		return err
	}
	// Text that another kind of event follows was stored with its model turn.
	var text strings.Builder
	var running *pb.ToolCall
	for _, event := range append(stored, e.events...) {
		text.WriteString(event.GetTextDelta().GetText())
		if running = event.GetToolStarted(); event.GetTextDelta() == nil && event.GetReasoningDelta() == nil {
			text.Reset()
		}
	}
	if running != nil {
		e.add(turn.ID, outcomeEvent(agent.Interrupted(running.GetCallId(), running.GetName())))
	}
	result := &pb.Finished{}
	if err := proto.Unmarshal(turn.Result, result); err != nil {
		return err
	}
	if failure != nil {
		// Without its runner, a turn's receipt is what was stored with its last step.
		if failure.Unfinished == nil && result.GetUsage() != nil {
			failure.Unfinished = proto.CloneOf(result)
		}
		if failure.Unfinished != nil {
			failure.Unfinished.Messages = nil
		}
		e.endRun(failed)
		e.add(turn.ID, &pb.Event{Kind: &pb.Event_TurnFailed{TurnFailed: failure}})
		return e.saveTurn(turn.FirstEvent, result, failure.GetReason())
	}
	if text.Len() > 0 {
		result.Messages = append(result.Messages, &pb.Message{Role: pb.Role_ROLE_ASSISTANT, Parts: []*pb.Part{{Kind: &pb.Part_Text{Text: text.String()}}}})
	}
	e.endRun(idle)
	e.add(turn.ID, &pb.Event{Kind: &pb.Event_TurnStopped{TurnStopped: &pb.TurnStopped{}}})
	return e.saveTurn(turn.FirstEvent, result, "")
}

// failureOf tells why a turn failed. Only a refusal's words reach the person.
func (s *Service) failureOf(err error) *pb.TurnFailed {
	refused, ok := errors.AsType[*refusal.Error](err)
	switch {
	case ok:
	case s.open.Err() != nil:
		refused = interrupted()
	case postgres.Unavailable(err):
		refused = refusal.StoreAway()
	default:
		s.Log.Error("a turn failed", "error", err)
		refused = interrupted()
	}
	failure := &pb.TurnFailed{Reason: string(refused.Reason), Message: refused.Message, Metadata: refused.Facts, Retryable: refused.Reason.Passing()}
	if refused.RetryAfter > 0 {
		failure.RetryAfter = durationpb.New(refused.RetryAfter)
	}
	return failure
}

func interrupted() *refusal.Error {
	return refusal.New(refusal.Interrupted, "The turn was interrupted. Send the message again.")
}

// keepLeases renews this replica's turns, and fails those that no one renews.
func (s *Service) keepLeases() {
	s.DB.Keep(s.open, postgres.Leases{Of: "turns", Length: s.Lease, Renew: s.renew, Expire: s.expire})
}

func (s *Service) renew(ctx context.Context) error {
	s.mu.Lock()
	runners := slices.Collect(maps.Keys(s.runners))
	s.mu.Unlock()
	if len(runners) == 0 {
		return nil
	}
	return s.DB.Renewals.RenewTurns(ctx, s.Lease.Seconds(), runners)
}

func (s *Service) expire(ctx context.Context) error {
	expired, err := s.DB.ExpiredTurns(ctx)
	for _, seen := range expired {
		_, err := s.edit(ctx, seen.ID, func(e *edit) error {
			if e.State != thinking || !e.LeaseUntil.Equal(*seen.LeaseUntil) {
				return errUnchanged
			}
			return e.cutShort(s.failureOf(interrupted()))
		})
		if err != nil && refusal.ReasonOf(err) != refusal.NotFound {
			return err
		}
	}
	return err
}
