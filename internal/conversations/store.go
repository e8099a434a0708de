package conversations

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

const maxSystem = 256 << 10

// Create makes an empty conversation with an assistant that the caller is granted.
func (s *Service) Create(ctx context.Context, caller people.Name, req *pb.CreateConversationRequest, share *capacity.Share) (*pb.Conversation, error) {
	standing, grant, err := s.Assistants.StandingFor(ctx, caller, req.GetAssistant())
	if err != nil {
		return nil, err
	}
	if _, err := s.Agent.Mode(req.GetMode()); err != nil {
		return nil, err
	}
	if err := standing.Modes.Check(req.GetMode(), req.GetSystem() != ""); err != nil {
		return nil, err
	}
	if fault := people.CheckLine(req.GetTitle()); fault != nil {
		return nil, fault.At("title")
	}
	if fault := people.CheckText(req.GetRequestId()); fault != nil {
		return nil, fault.At("request_id")
	}
	if len(req.GetSystem()) > maxSystem {
		return nil, refusal.New(refusal.TooLarge, "The system prompt is larger than %d KiB.", maxSystem>>10).At("system")
	}
	account, now := standing.Account, s.Now().Truncate(time.Microsecond)
	row := head{ID: uuid.New(), Title: req.GetTitle(), Assistant: grant.ID, Mode: req.GetMode(), State: idle, CreatedAt: now, TouchedAt: now}
	if row.DropOldTurns = req.GetDropOldTurns(); req.GetRequestId() != "" {
		row.ID = uuid.NewSHA1(account, []byte(req.GetRequestId()))
	}
	var locked []uuid.UUID
	var stored queries.StoredOfRow
	var created int64
	err = s.DB.Batch(ctx, func(q *queries.Queries) (err error) {
		if locked, err = q.LockAccounts(ctx, []uuid.UUID{account}); err == nil {
			stored, err = q.StoredOf(ctx, caller.Subject)
		}
		if err == nil {
			created, err = q.CreateConversation(ctx, queries.CreateConversationParams{
				ID: row.ID, Account: account, Title: row.Title, Assistant: row.Assistant, Mode: row.Mode,
				System: append([]byte{}, req.GetSystem()...), Now: now, Most: s.MaxCount, MostBytes: s.MaxStored, DropOldTurns: row.DropOldTurns,
			})
		}
		return err
	})
	if err == nil && created == 0 && req.GetRequestId() != "" {
		if first, err := s.Get(ctx, caller, row.ID.String(), share); refusal.ReasonOf(err) != refusal.NotFound {
			return first, err
		}
	}
	switch {
	case err != nil:
		return nil, err
	case created > 0:
		return s.conversationOf(ctx, row, nil)
	case len(locked) == 0:
		return nil, refusal.New(refusal.NotFound, "Your account was deleted.").At("account")
	case stored.Conversations >= s.MaxCount:
		return nil, refusal.New(refusal.ConversationLimit, "You can have %d conversations. Delete one first.", s.MaxCount).With("limit", "conversations")
	}
	return nil, s.storageFull()
}

func (s *Service) storageFull() error {
	return refusal.New(refusal.ConversationLimit, "Your conversations can take %d MiB in all. Delete one first.", s.MaxStored>>20).With("limit", "stored_size")
}

// Get returns one of the caller's conversations.
func (s *Service) Get(ctx context.Context, caller people.Name, id string, share *capacity.Share) (*pb.Conversation, error) {
	r, err := refOf(caller, id)
	if err != nil {
		return nil, err
	}
	row, err := r.head(ctx, s.DB.Queries)
	if err != nil {
		return nil, err
	}
	return s.conversationOf(ctx, row, share)
}

type position struct {
	Touched time.Time
	ID      uuid.UUID
}

// List returns a page of the caller's conversations, the last touched first.
// Large permissions make it shorter.
func (s *Service) List(ctx context.Context, caller people.Name, req *pb.ListConversationsRequest, share *capacity.Share) (*pb.ListConversationsResponse, error) {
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
	var heads []head
	var bytes int64
	page := &pb.ListConversationsResponse{}
	for i, row := range rows {
		if bytes += row.PermissionBytes; i == size || i > 0 && bytes > maxPageBytes {
			page.NextPageToken = paging.Token(list, position{rows[i-1].TouchedAt.UTC(), rows[i-1].ID})
			break
		}
		heads = append(heads, head(row))
	}
	page.Conversations, err = s.conversationsOf(ctx, heads, share)
	return page, err
}

// Rename sets a conversation's title.
func (s *Service) Rename(ctx context.Context, caller people.Name, id, title string, share *capacity.Share) (*pb.Conversation, error) {
	if fault := people.CheckLine(title); fault != nil {
		_, err := s.Get(ctx, caller, id, share)
		return nil, cmp.Or[error](err, fault.At("title"))
	}
	return s.label(ctx, caller, id, queries.LabelConversationParams{Title: &title}, share)
}

// Archive takes a conversation out of the list, or puts it back.
func (s *Service) Archive(ctx context.Context, caller people.Name, id string, archived bool, share *capacity.Share) (*pb.Conversation, error) {
	return s.label(ctx, caller, id, queries.LabelConversationParams{Archived: &archived}, share)
}

func (s *Service) label(ctx context.Context, caller people.Name, id string, p queries.LabelConversationParams, share *capacity.Share) (*pb.Conversation, error) {
	r, err := refOf(caller, id)
	if err != nil {
		return nil, err
	}
	p.ID, p.Subject, p.TouchedAt = r.id, r.subject, s.Now()
	var row head
	err = s.DB.Batch(ctx, func(q *queries.Queries) (err error) {
		if err = q.LabelConversation(ctx, p); err == nil {
			row, err = r.head(ctx, q)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.conversationOf(ctx, row, share)
}

// Delete deletes a conversation. Its runner, if it has one, finds it gone.
func (s *Service) Delete(ctx context.Context, caller people.Name, id string) error {
	r, err := refOf(caller, id)
	if err != nil {
		return err
	}
	deleted, err := s.DB.DeleteConversation(ctx, r.id, r.subject)
	if err == nil && deleted == 0 {
		return notFound()
	}
	return err
}
