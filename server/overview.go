package server

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/wire"
)

func (s *Server) getOverview(ctx context.Context, call *gate.Call, req *pb.GetOverviewRequest) (*pb.GetOverviewResponse, error) {
	overview, err := s.config.Figures.Overview(ctx, req.GetByTokens())
	if err != nil {
		return nil, err
	}
	named := &pb.ListPeopleResponse{}
	if accounts := slices.Concat(overview.UsedMost, overview.NearLimit); len(accounts) > 0 {
		if named, err = s.listPeople(ctx, call, &pb.ListPeopleRequest{Accounts: each(accounts, uuid.UUID.String)}); err != nil {
			return nil, err
		}
	}
	inOrder := func(accounts []uuid.UUID) (ranking []*pb.Person) {
		for _, account := range accounts {
			// Someone may have been deleted since they were ranked.
			if i := slices.IndexFunc(named.GetPeople(), func(p *pb.Person) bool { return p.GetAccount() == account.String() }); i >= 0 {
				ranking = append(ranking, named.GetPeople()[i])
			}
		}
		return ranking
	}
	return &pb.GetOverviewResponse{
		Today: overview.Today.Format(time.DateOnly), Currency: s.config.Currency,
		Days: each(overview.Days, func(d figures.DayUse) *pb.DayUse {
			return &pb.DayUse{Day: d.Day.Format(time.DateOnly), Assistant: d.Assistant, Requests: d.Requests, Use: wire.UseOf(d.Use)}
		}),
		UsedMost: inOrder(overview.UsedMost), NearLimit: inOrder(overview.NearLimit), NearLimitCount: overview.NearLimitCount,
	}, nil
}
