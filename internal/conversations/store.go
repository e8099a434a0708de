package conversations

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	maxSystem       = 256 << 10
	forgetBatchSize = 50
)

// Create makes an empty conversation with an assistant that the caller is granted.
func (s *Service) Create(ctx context.Context, caller people.Name, req *pb.CreateConversationRequest) (*pb.Conversation, error) {
	account, grant, err := s.Assistants.Granted(ctx, caller, req.GetAssistant())
	if err != nil {
		return nil, err
	}
	if _, err := s.Agent.Mode(req.GetMode()); err != nil {
		return nil, err
	}
	if fault := people.CheckLine(req.GetTitle()); fault != nil {
		return nil, fault.At("title")
	}
	if len(req.GetSystem()) > maxSystem {
		return nil, refusal.New(refusal.TooLarge, "The system prompt is larger than %d KiB.", maxSystem>>10).At("system")
	}
	var created []queries.Conversation
	err = s.DB.Tx(ctx, func(q *queries.Queries) error {
		if err := people.Lock(ctx, q, []uuid.UUID{account}, func(int) string { return "account" }); err != nil {
			return err
		}
		created, err = q.CreateConversation(ctx, queries.CreateConversationParams{
			ID: uuid.New(), Account: account, Title: req.GetTitle(), Assistant: grant.ID, Mode: req.GetMode(),
			System: append([]byte{}, req.GetSystem()...), Now: s.Now(), Most: s.MaxCount,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(created) == 0 {
		return nil, refusal.New(refusal.ConversationLimit, "You can have %d conversations. Delete one first.", s.MaxCount).With("limit", "conversations")
	}
	return conversationOf(created[0])
}

// Get returns one of the caller's conversations.
func (s *Service) Get(ctx context.Context, caller people.Name, id string) (*pb.Conversation, error) {
	row, err := s.own(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	return conversationOf(row)
}

type position struct {
	Touched time.Time
	ID      uuid.UUID
}

// List returns a page of the caller's conversations, the last touched first.
func (s *Service) List(ctx context.Context, caller people.Name, req *pb.ListConversationsRequest) (*pb.ListConversationsResponse, error) {
	list := fmt.Sprint("conversations ", req.GetArchived())
	size, before, err := paging.Open[position](paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()}, list)
	if err != nil {
		return nil, err
	}
	rows, err := s.DB.ListConversations(ctx, queries.ListConversationsParams{
		Subject: caller.Subject, Archived: req.GetArchived(), Most: int64(size + 1),
		FirstPage: req.GetPageToken() == "", BeforeTouched: before.Touched, BeforeID: before.ID,
	})
	if err != nil {
		return nil, err
	}
	page := &pb.ListConversationsResponse{}
	if len(rows) > size {
		rows = rows[:size]
		page.NextPageToken = paging.Token(list, position{rows[size-1].TouchedAt.UTC(), rows[size-1].ID})
	}
	for _, row := range rows {
		c, err := conversationOf(row)
		if err != nil {
			return nil, err
		}
		page.Conversations = append(page.Conversations, c)
	}
	return page, nil
}

// Rename sets a conversation's title.
func (s *Service) Rename(ctx context.Context, caller people.Name, id, title string) (*pb.Conversation, error) {
	return s.editOwn(ctx, caller, id, func(e *edit) error {
		if fault := people.CheckLine(title); fault != nil {
			return fault.At("title")
		}
		e.Title = title
		return nil
	})
}

// Archive takes a conversation out of the list, or puts it back.
func (s *Service) Archive(ctx context.Context, caller people.Name, id string, archived bool) (*pb.Conversation, error) {
	return s.editOwn(ctx, caller, id, func(e *edit) error {
		e.Archived = archived
		return nil
	})
}

// Delete deletes a conversation. Its runner, if it has one, finds it gone.
func (s *Service) Delete(ctx context.Context, caller people.Name, id string) error {
	row, err := s.own(ctx, caller, id)
	if err == nil {
		err = s.DB.DeleteConversation(ctx, row.ID)
	}
	return err
}

// Forget deletes the conversations that were last touched on a day whose figures
// are not kept any more, and returns how many went.
func (s *Service) Forget(ctx context.Context) (forgotten int64, err error) {
	for n := int64(forgetBatchSize); n == forgetBatchSize && err == nil; forgotten += n {
		n, err = s.DB.ForgetConversations(ctx, figures.KeptFrom(s.Now()), forgetBatchSize)
	}
	return forgotten, err
}
