package conversations

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	maxPageBytes = 1 << 20
	// A page of up to smallPage bytes comes with its size, in one round trip.
	smallPage = 16 << 10
)

// Page is some of a conversation's events, and how it stood when they were read.
type Page struct {
	Events []*pb.Event
	// More says that there are events after these, and Thinking that more are coming.
	More, Thinking bool
	// Bytes is what the page has reserved of its caller's share. A watch frees that once the page is sent.
	Bytes int
}

// A read asks for a page of at most count events. It gets them if they fit its allowance, and else only their size.
type read struct {
	ref
	after, count, allowance int64
	// found is nil where the person has no such conversation.
	found *queries.ReadPagesRow
}

// Events returns a page of the caller's conversation after a number.
func (s *Service) Events(ctx context.Context, caller people.Name, id string, after int64, size int, share *capacity.Share) (Page, error) {
	r, err := refOf(caller, id)
	if err != nil {
		return Page{}, err
	}
	size, _, badSize := paging.Open[struct{}](paging.Request{Size: size}, "events")
	if badSize != nil {
		_, err := r.head(ctx, s.DB.Queries)
		return Page{}, cmp.Or(err, badSize)
	}
	return s.page(ctx, &read{ref: r, after: after, count: int64(size)}, share, false)
}

// page makes a read. With shared, its first round trip is one with other people's.
func (s *Service) page(ctx context.Context, r *read, share *capacity.Share, shared bool) (page Page, err error) {
	defer share.FreeCopies()
	// As a copy, an allowance that is not used costs nothing of the person's bytes a second.
	if share.ReserveCopy(smallPage) == nil {
		r.allowance = smallPage
	}
	if shared {
		err = s.reads.do(r, r.allowance)
	} else {
		err = s.readPages(ctx, []*read{r})
	}
	if err = cmp.Or(err, r.check()); err != nil {
		return page, err
	}
	if size := r.found.Bytes; size > r.allowance {
		if err = reserveDecoded(share, size); err == nil {
			r.count, r.allowance = r.found.Count, size
			err = cmp.Or(s.readPages(ctx, []*read{r}), r.check())
		}
	} else if size > 0 {
		err = share.Reserve(int(size))
	}
	if err != nil {
		return page, err
	}
	page = Page{More: r.after+r.found.Count < r.found.LastEvent, Thinking: r.found.State == thinking, Bytes: int(r.found.Bytes)}
	page.Events, err = decodeEvents(r.found.Events)
	return page, err
}

func (r *read) check() error {
	if r.found == nil {
		return notFound()
	}
	if r.after < 0 || r.after > r.found.LastEvent {
		return refusal.New(refusal.Malformed, "Give a number from 0 to the last event's, which is %d.", r.found.LastEvent).At("after")
	}
	return nil
}

// readPages makes reads in one round trip.
func (s *Service) readPages(ctx context.Context, reads []*read) error {
	p := queries.ReadPagesParams{MostBytes: maxPageBytes}
	for _, r := range reads {
		p.Ids, p.Subjects, p.Afters = append(p.Ids, r.id), append(p.Subjects, r.subject), append(p.Afters, r.after)
		p.Counts, p.Allowances, r.found = append(p.Counts, r.count), append(p.Allowances, r.allowance), nil
	}
	return s.DB.Batch(ctx, func(q *queries.Queries) error {
		if err := q.BeginConversationWork(ctx, editLockWait); err != nil {
			return err
		}
		rows, err := q.ReadPages(ctx, p)
		for _, row := range rows {
			reads[row.Place].found = &row
		}
		return err
	})
}

func decodeEvents(stored [][]byte) ([]*pb.Event, error) {
	events := make([]*pb.Event, len(stored))
	for i, data := range stored {
		events[i] = &pb.Event{}
		if err := proto.Unmarshal(data, events[i]); err != nil {
			return nil, err
		}
	}
	return events, nil
}
