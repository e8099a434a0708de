package server

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
)

func (s *Server) listPeople(ctx context.Context, _ *gate.Call, req *pb.ListPeopleRequest) (*pb.ListPeopleResponse, error) {
	filter, err := s.peopleFilter(ctx, req)
	if err != nil {
		return nil, err
	}
	page, next, err := people.List(ctx, s.config.DB, filter, paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()})
	if err != nil {
		return nil, err
	}
	standings, err := s.config.Assistants.Standings(ctx, page...)
	reply := &pb.ListPeopleResponse{People: each(standings, personOf), NextPageToken: next}
	if err != nil || !req.GetWithRefusals() || len(page) == 0 {
		return reply, err
	}
	refusals, err := s.lastRefusals(ctx, each(page, func(p people.Person) uuid.UUID { return p.Account }))
	for i, p := range page {
		if r, ok := refusals[p.Account]; ok {
			reply.People[i].Refusal = refusalOf(r)
		}
	}
	return reply, err
}

func (s *Server) peopleFilter(ctx context.Context, req *pb.ListPeopleRequest) (f people.Filter, err error) {
	f = people.Filter{
		StartingWith: req.GetStartingWith(), Subjects: req.GetSubjects(), Handles: req.GetHandles(),
		Plan: req.GetPlan(), Group: req.GetGroup(), GranteesOnly: req.GetGranteesOnly(), Now: s.config.Now(),
	}
	if f.Accounts, err = people.ParseAccounts(req.GetAccounts()); err == nil && req.GetNearLimitOnly() {
		f.Among, err = s.config.Figures.NearLimit(ctx)
	}
	if err != nil || !req.GetRefusedOnly() {
		return f, err
	}
	refusals, err := s.lastRefusals(ctx, f.Among)
	f.Among = slices.AppendSeq([]uuid.UUID{}, maps.Keys(refusals))
	return f, err
}

// lastRefusals returns the refusal of each of those whose last question of today did not fit a budget. Nil is everyone.
func (s *Server) lastRefusals(ctx context.Context, accounts []uuid.UUID) (map[uuid.UUID]queries.Refusal, error) {
	var rows []queries.Refusal
	err := s.config.DB.Report(ctx, func(q *queries.Queries) (err error) {
		rows, err = q.LastRefusals(ctx, figures.CalendarAt(s.config.Now()).Today, accounts)
		return err
	})
	refusals := make(map[uuid.UUID]queries.Refusal, len(rows))
	for _, row := range rows {
		refusals[row.Account] = row
	}
	return refusals, err
}

func refusalOf(r queries.Refusal) *pb.Refusal {
	return &pb.Refusal{Reason: r.Reason, Scope: r.Scope, Limit: r.LimitName, Count: r.Count, FirstAt: timestampOf(r.FirstAt), LastAt: timestampOf(r.LastAt)}
}
