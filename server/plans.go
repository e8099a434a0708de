package server

import (
	"context"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/plans"
	"github.com/stipend/stipend/internal/wire"
)

func (s *Server) setPlan(ctx context.Context, _ *gate.Call, req *pb.SetPlanRequest) (*pb.SetPlanResponse, error) {
	p := req.GetPlan()
	plan, err := s.config.Plans.SetPlan(ctx, plans.Plan{
		Group:      plans.Group{ID: p.GetId(), Name: p.GetName(), Budget: limitsFrom(p.GetBudget())},
		Assistants: p.GetAssistants(), Shared: limitsFrom(p.GetSharedBudget()),
		MaxOutputTokens: int64(p.GetMaxOutputTokens()), Modes: p.GetModes(), ModesOnly: p.GetModesOnly(),
	}, req.GetUpdateMask().GetPaths())
	if err != nil {
		return nil, err
	}
	return &pb.SetPlanResponse{Plan: planOf(plan)}, nil
}

func (s *Server) listPlans(ctx context.Context, _ *gate.Call, req *pb.ListPlansRequest) (*pb.ListPlansResponse, error) {
	page, next, err := s.config.Plans.ListPlans(ctx, plans.Query{
		IDs: req.GetIds(), CountMembers: req.GetWithMembers(), Page: paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()},
	})
	return &pb.ListPlansResponse{Plans: each(page, planOf), NextPageToken: next, Currency: s.config.Currency}, err
}

func (s *Server) deletePlan(ctx context.Context, _ *gate.Call, req *pb.DeletePlanRequest) (*pb.DeletePlanResponse, error) {
	return &pb.DeletePlanResponse{}, s.config.Plans.DeletePlan(ctx, req.GetId())
}

func (s *Server) assignPlan(ctx context.Context, _ *gate.Call, req *pb.AssignPlanRequest) (*pb.AssignPlanResponse, error) {
	who, err := people.Many(nil, req.GetSubject(), req.GetSubjects())
	if err != nil {
		return nil, err
	}
	until, err := timeFrom(req.GetUntil(), "until")
	if err != nil {
		return nil, err
	}
	return &pb.AssignPlanResponse{}, s.config.Plans.AssignPlan(ctx, who, req.GetPlan(), until)
}

func planOf(p plans.Plan) *pb.Plan {
	return &pb.Plan{
		Id: p.ID, Name: p.Name, Assistants: p.Assistants, Budget: limitsOf(*p.Budget), SharedBudget: limitsOf(*p.Shared),
		MaxOutputTokens: unlessZero(int32(p.MaxOutputTokens)), Modes: p.Modes, ModesOnly: p.ModesOnly,
		UsedToday: wire.UseOf(p.Used.Today), UsedThisMonth: wire.UseOf(p.Used.Month), Members: p.Members,
	}
}

func (s *Server) setGroup(ctx context.Context, _ *gate.Call, req *pb.SetGroupRequest) (*pb.SetGroupResponse, error) {
	g := req.GetGroup()
	group, err := s.config.Plans.SetGroup(ctx, plans.Group{ID: g.GetId(), Name: g.GetName(), Budget: limitsFrom(g.GetBudget())}, req.GetUpdateMask().GetPaths())
	if err != nil {
		return nil, err
	}
	return &pb.SetGroupResponse{Group: groupOf(group)}, nil
}

func (s *Server) listGroups(ctx context.Context, _ *gate.Call, req *pb.ListGroupsRequest) (*pb.ListGroupsResponse, error) {
	page, next, err := s.config.Plans.ListGroups(ctx, plans.Query{
		IDs: req.GetIds(), CountMembers: req.GetWithMembers(), Page: paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()},
	})
	return &pb.ListGroupsResponse{Groups: each(page, groupOf), NextPageToken: next, Currency: s.config.Currency}, err
}

func (s *Server) deleteGroup(ctx context.Context, _ *gate.Call, req *pb.DeleteGroupRequest) (*pb.DeleteGroupResponse, error) {
	return &pb.DeleteGroupResponse{}, s.config.Plans.DeleteGroup(ctx, req.GetId())
}

func (s *Server) assignGroup(ctx context.Context, _ *gate.Call, req *pb.AssignGroupRequest) (*pb.AssignGroupResponse, error) {
	who, err := people.Many(nil, req.GetSubject(), req.GetSubjects())
	if err != nil {
		return nil, err
	}
	return &pb.AssignGroupResponse{}, s.config.Plans.AssignGroup(ctx, who, req.GetGroup())
}

func groupOf(g plans.Group) *pb.Group {
	return &pb.Group{
		Id: g.ID, Name: g.Name, Budget: limitsOf(*g.Budget), UsedToday: wire.UseOf(g.Used.Today), UsedThisMonth: wire.UseOf(g.Used.Month), Members: g.Members,
	}
}
