package conversations

import (
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// Stop ends the turn that is thinking or waiting, if there is one and, where
// turnID is given, it is that one. It works from what is stored, so that any replica can.
func (s *Service) Stop(ctx context.Context, caller people.Name, id, turnID string, share *capacity.Share) (*pb.Conversation, error) {
	r, err := refOf(caller, id)
	if err != nil {
		return nil, err
	}
	var last []queries.LastTurnRow
	row, err := s.edit(ctx, edit{
		ref: r,
		reads: func(ctx context.Context, q *queries.Queries) (err error) {
			last, err = q.LastTurn(ctx, r.id)
			return err
		},
		decide: func(tx postgres.BatchTx, row head) (_ *change, err error) {
			running := row.State == thinking || row.State == waiting
			if !running && turnID == "" { // a send may be waiting for its budget, on any replica
				return nil, tx.Commit(func(q *queries.Queries) error { return q.CountIdleStop(ctx, r.id) })
			}
			if !running || turnID != "" && turnID != last[0].ID.String() {
				return nil, nil
			}
			var tail []*pb.Event
			if row.State == thinking && last[0].TailBytes > 0 {
				if tail, err = fetchTail(ctx, tx, r.id, last[0], share); err != nil {
					return nil, err
				}
			}
			c := s.newChange(r.id, versionOf(row.Runner, row.LastEvent), turnKey{last[0].ID, last[0].FirstEvent})
			c.stop(tail)
			return c, nil
		},
	})
	if err != nil {
		return nil, err
	}
	return s.conversationOf(ctx, row, share)
}

func fetchTail(ctx context.Context, tx postgres.BatchTx, conversation uuid.UUID, turn queries.LastTurnRow, share *capacity.Share) ([]*pb.Event, error) {
	if err := reserveDecoded(share, turn.TailBytes); err != nil {
		return nil, err
	}
	// Its text is then joined, encoded, and copied to be sent.
	if err := share.ReserveCopy(3 * int(turn.TailBytes)); err != nil {
		return nil, err
	}
	var stored [][]byte
	err := tx.Batch(func(q *queries.Queries) (err error) {
		stored, err = q.EventsFrom(ctx, conversation, turn.Tail)
		return err
	})
	if err != nil {
		return nil, err
	}
	return decodeEvents(stored)
}

// stop ends a turn as stopped, and keeps the text with which its events end.
func (c *change) stop(tail []*pb.Event) {
	// Text that another kind of event follows was stored with its model turn.
	var text strings.Builder
	var running *pb.ToolCall
	for _, event := range tail {
		text.WriteString(event.GetTextDelta().GetText())
		if running = event.GetToolStarted(); event.GetTextDelta() == nil && event.GetReasoningDelta() == nil {
			text.Reset()
		}
	}
	if c.interrupt(running); text.Len() > 0 {
		c.saveLastMessage(&pb.Message{Role: pb.Role_ROLE_ASSISTANT, Parts: []*pb.Part{{Kind: &pb.Part_Text{Text: text.String()}}}})
	}
	c.endRun(idle, &pb.Event{Kind: &pb.Event_TurnStopped{TurnStopped: &pb.TurnStopped{}}})
}

// fail ends a turn as failed. Its result stays as its last step stored it.
func (c *change) fail(failure *pb.TurnFailed, running *pb.ToolCall) {
	if c.interrupt(running); failure.Unfinished != nil {
		failure.Unfinished.Messages = nil
	}
	c.savesTurn, c.failure = true, failure.GetReason()
	c.endRun(failed, &pb.Event{Kind: &pb.Event_TurnFailed{TurnFailed: failure}})
}

// interrupt gives the tool call that is running, if there is one, its outcome.
func (c *change) interrupt(running *pb.ToolCall) {
	if running != nil {
		c.add(outcomeEvent(agent.Interrupted(running.GetCallId(), running.GetName())))
	}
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
