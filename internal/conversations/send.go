package conversations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// maxEvent keeps an event under the 4 MiB that clients take.
const maxEvent = 3 << 20

// Send starts a turn, and returns once its first model call is admitted and it is stored.
func (s *Service) Send(ctx context.Context, caller people.Name, req *pb.SendTurnRequest, share *capacity.Share) (*pb.SendTurnResponse, error) {
	row, err := s.own(ctx, caller, req.GetConversationId())
	if err != nil {
		return nil, err
	}
	if fault := people.CheckText(req.GetRequestId()); fault != nil {
		return nil, fault.At("request_id")
	}
	if repeat, err := s.repeated(ctx, row.ID, req.GetRequestId()); repeat != nil || err != nil {
		return repeat, err
	}
	sent, err := s.start(ctx, caller, row, req, share)
	if err != nil {
		// A repeat of this send may have been stored first.
		if repeat, _ := s.repeated(ctx, row.ID, req.GetRequestId()); repeat != nil {
			return repeat, nil
		}
	}
	return sent, err
}

func (s *Service) repeated(ctx context.Context, id uuid.UUID, requestID string) (*pb.SendTurnResponse, error) {
	turns, err := s.DB.TurnByRequest(ctx, id, requestID)
	if len(turns) == 0 {
		return nil, err
	}
	t := turns[0]
	return &pb.SendTurnResponse{TurnId: t.ID.String(), Assistant: t.Assistant, State: states[t.State], After: t.FirstEvent - 1}, nil
}

func (s *Service) start(ctx context.Context, caller people.Name, row queries.Conversation, req *pb.SendTurnRequest, share *capacity.Share) (_ *pb.SendTurnResponse, err error) {
	if row.State == thinking || row.State == waiting {
		return nil, invalidState(row.State, "Wait for the turn to end, or stop it.")
	}
	message, err := personsMessage(req.GetMessage())
	if err != nil {
		return nil, err
	}
	turn := queries.Turn{
		Conversation: row.ID, FirstEvent: row.LastEvent + 1, ID: uuid.New(), RequestID: cmp.Or(req.GetRequestId(), uuid.NewString()),
		Assistant: cmp.Or(req.GetAssistant(), row.Assistant), Effort: int32(req.GetEffort()),
	}
	if turn.Message, err = proto.Marshal(message); err != nil {
		return nil, err
	}
	if row.Bytes+int64(len(turn.Message)) > s.MaxBytes {
		return nil, refusal.New(refusal.ConversationLimit, "This conversation is full. Start a new one.").With("limit", "conversation_size")
	}
	r, err := s.newRunner(ctx, caller, row, share, &turn, &agent.Permissions{})
	if err != nil {
		return nil, err
	}

	started := false
	defer func() {
		if !started {
			r.run.Close(err)
		}
	}()
	// A client that leaves now changes nothing: it may have sent all that it meant to.
	if !r.run.Next(s.open) {
		return nil, ownField(r.run.Err(), r.history-1)
	}
	err = s.DB.WhileUp(s.open, func(ctx context.Context) error {
		_, err := s.edit(ctx, row.ID, func(e *edit) error { return r.begin(e, message) })
		return err
	})
	if started = err == nil; !started {
		return nil, err
	}
	r.start(true)
	return &pb.SendTurnResponse{TurnId: turn.ID.String(), Assistant: turn.Assistant, State: states[thinking], After: row.LastEvent}, nil
}

// begin stores the turn, unless the conversation has moved on since it was read.
func (r *runner) begin(e *edit, message *pb.Message) error {
	t := r.turn
	if e.LastEvent != t.FirstEvent-1 {
		return invalidState(e.State, "Another turn came first.")
	}
	e.State, e.Runner, e.Assistant, e.Bytes = thinking, &r.id, t.Assistant, e.Bytes+int64(len(t.Message))
	e.add(t.ID, &pb.Event{Assistant: t.Assistant, Kind: &pb.Event_Message{Message: shown(message)}})
	r.lastEvent = e.LastEvent
	return e.q.AddTurn(e.ctx, queries.AddTurnParams{
		Conversation: t.Conversation, FirstEvent: t.FirstEvent, ID: t.ID, RequestID: t.RequestID, Assistant: t.Assistant, Effort: t.Effort, Message: t.Message,
	})
}

// personsMessage keeps only what a person can say. The rest of the history is ours.
func personsMessage(m *pb.Message) (*pb.Message, error) {
	if m.GetRole() != pb.Role_ROLE_UNSPECIFIED && m.GetRole() != pb.Role_ROLE_USER {
		return nil, refusal.New(refusal.Malformed, "The message is the person's.").At("message.role")
	}
	clean, says := &pb.Message{Role: pb.Role_ROLE_USER}, false
	for i, part := range m.GetParts() {
		if _, isText := part.GetKind().(*pb.Part_Text); !isText && part.GetImage() == nil {
			return nil, refusal.New(refusal.Malformed, "A message has only text and images.").At("message.parts[%d]", i)
		}
		says = says || part.GetImage() != nil || strings.TrimSpace(part.GetText()) != ""
		clean.Parts = append(clean.Parts, &pb.Part{Kind: part.GetKind()})
	}
	if !says {
		return nil, refusal.New(refusal.Malformed, "The message is empty.").At("message")
	}
	if proto.Size(shown(clean)) > maxEvent {
		return nil, refusal.New(refusal.TooLarge, "The message has more than %d MiB of text.", maxEvent>>20).At("message")
	}
	return clean, nil
}

// shown returns the message as its event has it.
func shown(m *pb.Message) *pb.Message {
	if proto.Size(m) <= maxEvent {
		return m
	}
	stripped := &pb.Message{Role: m.GetRole(), Parts: slices.Clone(m.GetParts())}
	for i, part := range stripped.GetParts() {
		if image := part.GetImage(); image != nil {
			stripped.Parts[i] = &pb.Part{Kind: &pb.Part_Image{Image: &pb.InlineImage{MediaType: image.GetMediaType()}}}
		}
	}
	return stripped
}

// ownField points a refusal at the request's message, not at a history that the client never sent.
func ownField(err error, last int) error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok && strings.HasPrefix(refused.Field, "messages") {
		if rest, own := strings.CutPrefix(refused.Field, fmt.Sprintf("messages[%d]", last)); own {
			return refused.At("message%s", rest)
		}
		return refused.At("conversation_id")
	}
	return err
}

func invalidState(state, advice string) error {
	return refusal.New(refusal.InvalidState, "The conversation's state is %s. %s", state, advice).With("state", state)
}

// newRunner gathers what a turn needs: a new one, or with nil the last one.
func (s *Service) newRunner(ctx context.Context, caller people.Name, row queries.Conversation, share *capacity.Share, next *queries.Turn, permissions *agent.Permissions) (*runner, error) {
	mode, err := s.Agent.Mode(row.Mode)
	if err != nil {
		return nil, refusal.New(refusal.UnknownMode, "This conversation's mode is offered no more. Start a new conversation.").At("conversation_id")
	}
	if err := share.Reserve(int(row.Bytes)); err != nil {
		return nil, err
	}
	turns, err := s.DB.TurnsOf(ctx, row.ID)
	if err != nil {
		return nil, err
	}
	if next != nil {
		turns = append(turns, *next)
	} else if len(turns) == 0 {
		return nil, notFound()
	}
	history, soFar, err := historyOf(turns)
	if err != nil {
		return nil, err
	}
	r := &runner{service: s, id: uuid.New(), turn: turns[len(turns)-1], share: share, history: len(history)}
	permissions.Always = append(permissions.Always, row.AllowedTools...)
	r.run, err = s.Agent.Start(agent.Task{Caller: caller, Mode: mode, Permissions: permissions, SoFar: soFar, Share: share, Request: assistants.Request{
		Account: row.Account, Assistant: r.turn.Assistant, System: string(row.System), Messages: history, Effort: llm.Effort(r.turn.Effort),
	}})
	return r, err
}
