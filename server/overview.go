package server

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/questions"
	"github.com/stipend/stipend/internal/wire"
)

func (s *Server) getOverview(ctx context.Context, call *gate.Call, req *pb.GetOverviewRequest) (_ *pb.GetOverviewResponse, err error) {
	var splits []questions.Split
	if req.GetBy() != "" {
		if splits, err = s.config.Questions.Splits(ctx, req.GetMonth(), req.GetBy(), req.GetByTokens()); err != nil {
			return nil, err
		}
	}
	o, err := s.config.Figures.OverviewOf(ctx, figures.OverviewQuery{Month: req.GetMonth(), ByTokens: req.GetByTokens(), SkipPeople: req.GetSkipPeople()})
	if err != nil {
		return nil, err
	}
	reply := &pb.GetOverviewResponse{
		Today: o.Today.Format(time.DateOnly), Currency: s.config.Currency, NearLimitCount: o.NearLimitCount,
		Days: each(o.Days, func(d figures.DayUse) *pb.DayUse {
			return &pb.DayUse{Day: d.Day.Format(time.DateOnly), Assistant: d.Assistant, Requests: d.Requests, Use: wire.UseOf(d.Use)}
		}),
		Splits: each(splits, func(d questions.Split) *pb.DaySplit {
			return &pb.DaySplit{Day: d.Day.Format(time.DateOnly), Kind: pb.SplitKind(d.Kind), Value: d.Value, Use: &pb.Use{CostMicros: d.CostMicros, Tokens: d.Tokens}}
		}),
	}
	if o.Deleted != (figures.Use{}) {
		reply.Deleted = wire.UseOf(o.Deleted)
	}
	if req.GetMonth() != "" && !o.FirstDay.IsZero() {
		reply.FirstDay = o.FirstDay.Format(time.DateOnly)
	}
	return reply, s.addRankings(ctx, call, o, reply)
}

// addRankings leaves out whoever was deleted since they were ranked.
func (s *Server) addRankings(ctx context.Context, call *gate.Call, o figures.MonthOverview, reply *pb.GetOverviewResponse) error {
	accounts := slices.Concat(o.UsedMost, o.NearLimit)
	if len(accounts) == 0 {
		return nil
	}
	named, err := s.listPeople(ctx, call, &pb.ListPeopleRequest{Accounts: each(accounts, uuid.UUID.String), WithRefusals: true})
	byAccount := map[string]*pb.Person{}
	for _, p := range named.GetPeople() {
		byAccount[p.GetAccount()] = p
	}
	for i, account := range o.UsedMost {
		if p := byAccount[account.String()]; p != nil {
			if reply.UsedMost = append(reply.UsedMost, p); !o.Month.NextMonth.After(o.Today) {
				reply.UsedMostInMonth = append(reply.UsedMostInMonth, wire.UseOf(o.MostUse[i]))
			}
		}
	}
	for _, account := range o.NearLimit {
		if p := byAccount[account.String()]; p != nil {
			reply.NearLimit = append(reply.NearLimit, p)
		}
	}
	return err
}
