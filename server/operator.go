package server

import (
	"context"

	"github.com/google/uuid"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

func (s *Server) addPeople(ctx context.Context, _ *gate.Call, req *pb.AddPeopleRequest) (*pb.AddPeopleResponse, error) {
	added, err := people.Add(ctx, s.config.DB, each(req.GetPeople(), func(p *pb.NewPerson) people.Name {
		return people.Name{Subject: p.GetSubject(), Handle: p.GetHandle()}
	}))
	if err != nil {
		return nil, err
	}
	standings, err := s.config.Assistants.Standings(ctx, added...)
	return &pb.AddPeopleResponse{People: each(standings, personOf)}, err
}

func personOf(s assistants.Standing) *pb.Person {
	p := &pb.Person{
		Account: s.Account.String(), Subject: s.Subject, Handle: s.Handle, Budget: limitsOf(s.Budget), EffectiveBudget: limitsOf(s.Binding),
		Plan: s.Plan.ID, PlanSource: pb.MembershipSource(s.Plan.Source), PlanUntil: timestampOf(s.Plan.Until),
		Group: s.Group.ID, GroupSource: pb.MembershipSource(s.Group.Source), CreditMicros: s.CreditMicros, Blocked: s.Blocked,
	}
	p.UsedToday, p.UsedThisMonth = wire.UsedOf(s.Used)
	for _, g := range s.Grants {
		list := &p.Assistants
		if g.ByPlan {
			list = &p.PlanAssistants
		}
		*list = append(*list, &pb.GrantedAssistant{
			Assistant: g.ID, AssistantSet: g.Assistant != nil, GrantedAt: timestampOf(g.GrantedAt), AgreedAt: timestampOf(g.AgreedAt),
		})
	}
	return p
}

func (s *Server) deletePerson(ctx context.Context, _ *gate.Call, req *pb.DeletePersonRequest) (*pb.DeletePersonResponse, error) {
	who, err := people.One(req.GetAccount(), req.GetSubject())
	if err != nil {
		return nil, err
	}
	return &pb.DeletePersonResponse{}, people.Delete(ctx, s.config.DB, who)
}

func (s *Server) grant(ctx context.Context, _ *gate.Call, req *pb.GrantRequest) (*pb.GrantResponse, error) {
	who, err := people.Many(req.GetAccounts(), req.GetSubject(), req.GetSubjects())
	if err != nil {
		return nil, err
	}
	return &pb.GrantResponse{}, s.config.Assistants.GrantTo(ctx, who, assistants.Terms{
		Assistants: req.GetAssistants(), Budget: limitsFrom(req.GetBudget()), Mask: req.GetUpdateMask().GetPaths(), KeepBudgets: req.GetKeepBudgets(),
	})
}

func (s *Server) change(ctx context.Context, _ *gate.Call, req *pb.ChangeRequest) (*pb.ChangeResponse, error) {
	who, err := people.One(req.GetAccount(), req.GetSubject())
	if err != nil {
		return nil, err
	}
	return &pb.ChangeResponse{}, s.config.Assistants.ChangeFor(ctx, who, assistants.Terms{
		Assistants: req.GetAssistants(), Budget: limitsFrom(req.GetBudget()), Mask: req.GetUpdateMask().GetPaths(),
	})
}

func (s *Server) revoke(ctx context.Context, _ *gate.Call, req *pb.RevokeRequest) (*pb.RevokeResponse, error) {
	who, err := people.One(req.GetAccount(), req.GetSubject())
	if err != nil {
		return nil, err
	}
	plan, err := s.config.Assistants.RevokeFrom(ctx, who)
	return &pb.RevokeResponse{Plan: plan.ID, PlanSource: pb.MembershipSource(plan.Source)}, err
}

func (s *Server) blockPerson(ctx context.Context, _ *gate.Call, req *pb.BlockPersonRequest) (*pb.BlockPersonResponse, error) {
	known, err := people.Block(ctx, s.config.DB, req.GetSubject(), s.config.Now())
	return &pb.BlockPersonResponse{Known: known}, err
}

func (s *Server) unblockPerson(ctx context.Context, _ *gate.Call, req *pb.UnblockPersonRequest) (*pb.UnblockPersonResponse, error) {
	blocked, err := people.Unblock(ctx, s.config.DB, req.GetSubject())
	return &pb.UnblockPersonResponse{WasBlocked: blocked}, err
}

func (s *Server) listFigures(ctx context.Context, _ *gate.Call, req *pb.ListFiguresRequest) (*pb.ListFiguresResponse, error) {
	account, err := s.accountFilter(ctx, req.GetAccount(), req.GetSubject())
	if err != nil {
		return nil, err
	}
	query := figures.Query{Month: req.GetMonth(), ByDay: req.GetByDay(), Assistant: req.GetAssistant(), Account: account}
	report, err := s.config.Figures.List(ctx, query, paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()})
	return &pb.ListFiguresResponse{
		Figures: each(report.Rows, figuresOf), Total: figuresOf(report.Total), NextPageToken: report.NextToken, Currency: s.config.Currency,
	}, err
}

// accountFilter returns the account that narrows a list, or nil for everyone. Someone unknown has an empty list.
func (s *Server) accountFilter(ctx context.Context, account, subject string) (*uuid.UUID, error) {
	if account == "" && subject == "" {
		return nil, nil
	}
	who, err := people.One(account, subject)
	if err != nil {
		return nil, err
	}
	found, err := who.Account(ctx, s.config.DB)
	if refusal.ReasonOf(err) == refusal.NotFound {
		return new(uuid.New()), nil
	}
	return &found, err
}

func (s *Server) forgetOldFigures(ctx context.Context, _ *gate.Call, _ *pb.ForgetOldFiguresRequest) (*pb.ForgetOldFiguresResponse, error) {
	rows, conversations, err := s.Forget(ctx)
	return &pb.ForgetOldFiguresResponse{Forgotten: rows, ForgottenConversations: conversations}, err
}
