package conversations

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/export"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

const exportPage = 1000

// Export asks for a person's conversations.
type Export struct {
	Person people.Person
	// Without Text, they come with no title, prompt, permission or event.
	Text  bool
	Share *capacity.Share
	// Patiently runs a read, and again if the share refuses it for now.
	Patiently func(context.Context, func() error) error
}

// Export adds the list of a person's conversations to a document. One that is deleted meanwhile ends where it got to.
func (s *Service) Export(ctx context.Context, doc *export.Document, x Export) error {
	all, err := s.DB.ConversationsToExport(ctx, x.Person.Account)
	doc.List("conversations")
	for i := 0; i < len(all) && cmp.Or(err, doc.Err()) == nil; i++ {
		err = s.exportOne(ctx, doc, x, ref{all[i].ID, x.Person.Subject}, all[i].SystemBytes)
		if refusal.ReasonOf(err) == refusal.NotFound || errors.Is(err, pgx.ErrNoRows) {
			err = nil
		}
	}
	doc.End()
	return err
}

func (s *Service) exportOne(ctx context.Context, doc *export.Document, x Export, r ref, systemBytes int64) error {
	row, err := r.head(ctx, s.DB.Queries)
	if err != nil {
		return err
	}
	doc.Object("")
	defer doc.End()
	// What it waits for is its last event.
	shown := plainConversation(row)
	if !x.Text {
		shown.Title = ""
	}
	if doc.Add("conversation", shown); !x.Text {
		return nil
	}
	err = x.within(ctx, systemBytes, func() error {
		prompt, err := s.DB.PromptOf(ctx, r.id)
		doc.Add("system", string(prompt.System))
		doc.Add("allowedTools", prompt.AllowedTools)
		return err
	})
	if err != nil {
		return err
	}
	return s.exportEvents(ctx, doc, x, r)
}

func (s *Service) exportEvents(ctx context.Context, doc *export.Document, x Export, r ref) error {
	large, err := s.DB.LargeMessages(ctx, r.id, maxEvent)
	doc.List("events")
	defer doc.End()
	for after, page := int64(0), (Page{More: true}); page.More && cmp.Or(err, doc.Err()) == nil; x.Share.Free(page.Bytes) {
		err = x.Patiently(ctx, func() (err error) {
			page, err = s.page(ctx, &read{ref: r, after: after, count: exportPage}, x.Share, false)
			return err
		})
		for _, event := range page.Events {
			after = event.GetNumber()
			i := slices.IndexFunc(large, func(m queries.LargeMessagesRow) bool { return m.FirstEvent == after })
			if i < 0 {
				doc.Add("", event)
			} else if err := x.within(ctx, large[i].Bytes, func() error { return s.exportWhole(ctx, doc, r, event) }); err != nil {
				return err
			}
		}
	}
	return err
}

// exportWhole adds a message with the images that its event is too large for.
func (s *Service) exportWhole(ctx context.Context, doc *export.Document, r ref, event *pb.Event) error {
	data, err := s.DB.MessageOfTurn(ctx, r.id, event.GetNumber())
	if err != nil {
		return err
	}
	whole := proto.CloneOf(event)
	if err = proto.Unmarshal(data, whole.GetMessage()); err == nil {
		doc.Add("", whole)
	}
	return err
}

// within counts something of that size, with its copies on the way to JSON, while write runs.
func (x Export) within(ctx context.Context, size int64, write func() error) error {
	defer x.Share.FreeCopies()
	err := x.Patiently(ctx, func() error {
		if err := x.Share.Spend(0); err != nil {
			return err
		}
		return x.Share.ReserveCopy(4 * int(size))
	})
	if err != nil {
		return err
	}
	return write()
}
