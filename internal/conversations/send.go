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

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

// maxEvent keeps an event under the 4 MiB that clients take.
const maxEvent = 3 << 20

// Send starts a turn, and returns once its first model call is admitted and it is stored.
func (s *Service) Send(ctx context.Context, caller people.Name, req *pb.SendTurnRequest, share *capacity.Share) (*pb.SendTurnResponse, error) {
	r, err := refOf(caller, req.GetConversationId())
	if err != nil {
		return nil, err
	}
	if fault := people.CheckText(req.GetRequestId()); fault != nil {
		_, err := r.head(ctx, s.DB.Queries)
		return nil, cmp.Or[error](err, fault.At("request_id"))
	}
	var o outline
	var repeat *pb.SendTurnResponse
	err = s.DB.Batch(ctx, func(q *queries.Queries) (err error) {
		if err = o.read(ctx, q, r); err == nil {
			repeat, err = repeated(ctx, q, r.id, req.GetRequestId())
		}
		return err
	})
	if repeat != nil || err != nil {
		return repeat, err
	}
	sent, err := s.start(ctx, caller, o, req, share)
	if err != nil && req.GetRequestId() != "" {
		// A repeat of this send may have been stored first.
		if repeat, _ := repeated(ctx, s.DB.Queries, r.id, req.GetRequestId()); repeat != nil {
			return repeat, nil
		}
	}
	return sent, err
}

func repeated(ctx context.Context, q *queries.Queries, id uuid.UUID, requestID string) (*pb.SendTurnResponse, error) {
	turns, err := q.TurnByRequest(ctx, id, requestID)
	if len(turns) == 0 {
		return nil, err
	}
	t := turns[0]
	return &pb.SendTurnResponse{TurnId: t.ID.String(), Assistant: t.Assistant, State: states[t.State], After: t.FirstEvent - 1}, nil
}

func (s *Service) start(ctx context.Context, caller people.Name, o outline, req *pb.SendTurnRequest, share *capacity.Share) (_ *pb.SendTurnResponse, err error) {
	if o.State == thinking || o.State == waiting {
		return nil, invalidState(o.State, "Wait for the turn to end, or stop it.")
	}
	message, err := personsMessage(req.GetMessage())
	if err != nil {
		return nil, err
	}
	controls, err := proto.Marshal(wire.ControlsOfTurn(req))
	if err != nil {
		return nil, err
	}
	size := proto.Size(message) + len(controls)
	if o.Bytes+int64(size) > s.MaxBytes {
		return nil, refusal.New(refusal.ConversationLimit, "This conversation is full. Start a new one.").With("limit", "conversation_size")
	}
	// The message is stored twice, in its turn and in its event.
	if size += proto.Size(shown(message)); o.stored.Bytes+int64(size) > s.MaxStored {
		return nil, s.storageFull()
	}
	// Each is encoded, and copied to be sent.
	if err := share.ReserveCopy(2 * size); err != nil {
		return nil, err
	}
	turn := queries.AddTurnParams{
		Conversation: o.ID, FirstEvent: o.LastEvent + 1, ID: uuid.New(), RequestID: cmp.Or(req.GetRequestId(), uuid.NewString()),
		Assistant: cmp.Or(req.GetAssistant(), o.Assistant), Effort: int32(req.GetEffort()), Label: req.GetLabel(),
		MinOutputTokens: int64(req.GetMinOutputTokens()), DropOldTurns: *cmp.Or(req.DropOldTurns, &o.DropOldTurns), Controls: controls,
	}
	if o.DropOldTurns = turn.DropOldTurns; req.MaxOutputTokens != nil {
		turn.MaxOutputTokens = new(int64(req.GetMaxOutputTokens()))
	}
	if req.GetWait() != nil {
		turn.WaitMs = new(req.GetWait().AsDuration().Milliseconds())
	}
	if turn.Message, err = proto.Marshal(message); err != nil {
		return nil, err
	}
	r, err := s.newRunner(ctx, caller, o, share, &agent.Permissions{}, queries.TurnsOfRow{
		FirstEvent: turn.FirstEvent, ID: turn.ID, Assistant: turn.Assistant, Effort: turn.Effort, Label: turn.Label, Message: turn.Message,
		MaxOutputTokens: turn.MaxOutputTokens, MinOutputTokens: turn.MinOutputTokens, WaitMs: turn.WaitMs, Controls: controls,
	})
	if err != nil {
		return nil, err
	}

	started := false
	defer func() {
		if !started {
			r.run.Close(err)
		}
	}()
	// A client that leaves now may have sent all that it meant to, so that ends only a wait for holds.
	r.run.WaitOnlyUntil(ctx.Done())
	if !r.run.Next(r.ctx) {
		return nil, ownField(r.run.Err(), r.history-1)
	}
	err = r.begin(turn, message, o.IdleStops)
	if started = err == nil; !started {
		return nil, err
	}
	sent := &pb.SendTurnResponse{TurnId: turn.ID.String(), Assistant: turn.Assistant, State: states[thinking], After: o.LastEvent, Started: wire.StartedOf(r.run.Question)}
	r.start()
	return sent, nil
}

// begin stores the turn, unless the conversation has moved on since it was read.
// The person's lock keeps their sends and creates from passing their total together.
func (r *runner) begin(turn queries.AddTurnParams, message *pb.Message, idleStops int64) error {
	s := r.service
	c := s.newChange(r.conversation.id, version{lastEvent: turn.FirstEvent - 1}, r.turn)
	c.to.runner, c.growth = r.id, int64(len(turn.Message)+len(turn.Controls))
	c.add(&pb.Event{Assistant: turn.Assistant, Kind: &pb.Event_Message{Message: shown(message)}})
	var stored queries.StoredOfRow
	return r.handOver(edit{
		ref: r.conversation,
		locks: func(ctx context.Context, q *queries.Queries) error {
			_, err := q.LockSubjects(ctx, []string{r.conversation.subject})
			return err
		},
		reads: func(ctx context.Context, q *queries.Queries) (err error) {
			stored, err = q.StoredOf(ctx, r.conversation.subject)
			return err
		},
		decide: func(_ postgres.BatchTx, row head) (*change, error) {
			if row.LastEvent != c.from.lastEvent {
				return nil, invalidState(row.State, "Another turn came first.")
			}
			if r.run.Question.Waited && row.IdleStops != idleStops {
				return nil, invalidState(row.State, "The turn was stopped while it waited for its budget.")
			}
			if stored.Bytes+c.growth > s.MaxStored {
				return nil, s.storageFull()
			}
			return c, nil
		},
		writes: func(ctx context.Context, q *queries.Queries) error { return q.AddTurn(ctx, turn) },
	})
}

// personsMessage keeps only what a person can say. The rest of the history is ours.
func personsMessage(m *pb.Message) (*pb.Message, error) {
	if m.GetRole() != pb.Role_ROLE_UNSPECIFIED && m.GetRole() != pb.Role_ROLE_USER {
		return nil, refusal.New(refusal.Malformed, "The message is the person's.").At("message.role")
	}
	clean, says := &pb.Message{Role: pb.Role_ROLE_USER}, false
	for i, part := range m.GetParts() {
		isMedia := part.GetImage() != nil || part.GetFile() != nil
		if _, isText := part.GetKind().(*pb.Part_Text); !isText && !isMedia {
			return nil, refusal.New(refusal.Malformed, "A message has only text, images and files.").At("message.parts[%d]", i)
		}
		says = says || isMedia || strings.TrimSpace(part.GetText()) != ""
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
		} else if file := part.GetFile(); file != nil {
			stripped.Parts[i] = &pb.Part{Kind: &pb.Part_File{File: &pb.InlineFile{MediaType: file.GetMediaType(), Name: file.GetName()}}}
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
