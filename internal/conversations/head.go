package conversations

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// A head is a conversation without its large columns.
type head = queries.OwnConversationRow

// A ref names a conversation, and the person whose it must be.
type ref struct {
	id      uuid.UUID
	subject string
}

func refOf(caller people.Name, id string) (ref, error) {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return ref{}, notFound()
	}
	return ref{parsed, caller.Subject}, nil
}

// head reads the conversation. Someone else's is not found, like one that never was.
func (r ref) head(ctx context.Context, q *queries.Queries) (head, error) {
	row, err := q.OwnConversation(ctx, r.id, r.subject)
	if errors.Is(err, pgx.ErrNoRows) {
		return row, notFound()
	}
	return row, err
}

func notFound() error {
	return refusal.New(refusal.NotFound, "You have no such conversation.").At("conversation_id")
}

func (s *Service) conversationOf(ctx context.Context, row head, share *capacity.Share) (*pb.Conversation, error) {
	all, err := s.conversationsOf(ctx, []head{row}, share)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, notFound()
	}
	return all[0], nil
}

// plainConversation returns a conversation without its permission.
func plainConversation(row head) *pb.Conversation {
	return &pb.Conversation{
		Id: row.ID.String(), Title: row.Title, Assistant: row.Assistant, Mode: row.Mode, State: states[row.State], Archived: row.Archived,
		CreatedAt: timestamppb.New(row.CreatedAt), TouchedAt: timestamppb.New(row.TouchedAt), LastEvent: row.LastEvent, DropOldTurns: row.DropOldTurns,
	}
}

// conversationsOf completes heads with their permissions, and leaves out those that are deleted meanwhile.
func (s *Service) conversationsOf(ctx context.Context, rows []head, share *capacity.Share) (all []*pb.Conversation, err error) {
	large, err := s.largePermissions(ctx, rows, share)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		c := plainConversation(row)
		if c.Permission = large[row.ID]; row.Permission != nil {
			c.Permission = &pb.Permission{}
			if err := proto.Unmarshal(row.Permission, c.Permission); err != nil {
				return nil, err
			}
		}
		if row.State != waiting || c.Permission != nil {
			all = append(all, c)
		}
	}
	return all, nil
}

// largePermissions fetches the permissions that heads come without. Each is also
// its conversation's last event, which unlike the row cannot have changed since.
func (s *Service) largePermissions(ctx context.Context, rows []head, share *capacity.Share) (map[uuid.UUID]*pb.Permission, error) {
	var ids []uuid.UUID
	var numbers []int64
	var size int64
	for _, row := range rows {
		if row.State == waiting && row.Permission == nil {
			ids, numbers, size = append(ids, row.ID), append(numbers, row.LastEvent), size+row.PermissionBytes
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	defer share.FreeCopies()
	if err := reserveDecoded(share, size); err != nil {
		return nil, err
	}
	stored, err := s.DB.EventsAt(ctx, ids, numbers)
	permissions := map[uuid.UUID]*pb.Permission{}
	for _, row := range stored {
		event := &pb.Event{}
		if err := proto.Unmarshal(row.Event, event); err != nil {
			return nil, err
		}
		permissions[row.Conversation] = event.GetPermissionAsked()
	}
	return permissions, err
}

// reserveDecoded counts what is about to be fetched, and its copy until FreeCopies. A refusal counts neither.
func reserveDecoded(share *capacity.Share, size int64) error {
	if err := share.Reserve(int(size)); err != nil {
		return err
	}
	err := share.ReserveCopy(int(size))
	if err != nil {
		share.Free(int(size))
	}
	return err
}
