package conversations

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// An edit is one change to a conversation, made under its lock.
type edit struct {
	queries.Conversation
	ctx    context.Context
	q      *queries.Queries
	events []*pb.Event
}

// errUnchanged ends an edit that has nothing to do.
var errUnchanged = errors.New("nothing to change")

// edit lets fn change a conversation's row and add events, stores both or
// neither, and wakes this replica's watchers.
func (s *Service) edit(ctx context.Context, id uuid.UUID, fn func(*edit) error) (queries.Conversation, error) {
	e := &edit{ctx: ctx}
	err := s.DB.Tx(ctx, func(q *queries.Queries) (err error) {
		e.q = q
		if e.Conversation, err = q.LockConversation(ctx, id); errors.Is(err, pgx.ErrNoRows) {
			return notFound()
		} else if err != nil {
			return err
		}
		if err := fn(e); err != nil {
			return err
		}
		e.TouchedAt = s.Now()
		if err := e.storeEvents(); err != nil {
			return err
		}
		return q.SaveConversation(ctx, queries.SaveConversationParams{
			ID: id, Title: e.Title, Assistant: e.Assistant, Archived: e.Archived, State: e.State, Runner: e.Runner, Permission: e.Permission,
			AllowedTools: e.AllowedTools, LastEvent: e.LastEvent, Bytes: e.Bytes, TouchedAt: e.TouchedAt, LeaseSeconds: s.Lease.Seconds(),
		})
	})
	if errors.Is(err, errUnchanged) {
		return e.Conversation, nil
	}
	if err == nil {
		s.wake(id, e.LastEvent)
	}
	return e.Conversation, err
}

func (s *Service) editOwn(ctx context.Context, caller people.Name, id string, fn func(*edit) error) (*pb.Conversation, error) {
	row, err := s.own(ctx, caller, id)
	if err == nil {
		row, err = s.edit(ctx, row.ID, fn)
	}
	if err != nil {
		return nil, err
	}
	return conversationOf(row)
}

// add gives events their numbers.
func (e *edit) add(turn uuid.UUID, events ...*pb.Event) {
	for _, event := range events {
		e.LastEvent++
		event.Number, event.TurnId = e.LastEvent, turn.String()
		e.events = append(e.events, event)
	}
}

func (e *edit) storeEvents() error {
	if len(e.events) == 0 {
		return nil
	}
	add := queries.AddEventsParams{Conversation: e.ID}
	for _, event := range e.events {
		event.Time = timestamppb.New(e.TouchedAt)
		data, err := proto.Marshal(event)
		if err != nil {
			return err
		}
		add.Numbers, add.Events, e.Bytes = append(add.Numbers, event.GetNumber()), append(add.Events, data), e.Bytes+int64(len(data))
	}
	return e.q.AddEvents(e.ctx, add)
}

// saveTurn stores what a turn has added. The failure is a reason, or empty.
func (e *edit) saveTurn(firstEvent int64, result *pb.Finished, failure string) error {
	data, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, result)
	if err != nil {
		return err
	}
	grown, err := e.q.SaveTurn(e.ctx, queries.SaveTurnParams{Conversation: e.ID, FirstEvent: firstEvent, Result: data, Failure: failure})
	e.Bytes += grown
	return err
}

// endRun puts the conversation in a state in which nothing runs.
func (e *edit) endRun(state string) { e.State, e.Runner, e.Permission = state, nil, nil }
