package server

import (
	"context"

	"github.com/google/uuid"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/wire"
)

func (s *Server) getBasics(_ context.Context, _ *gate.Call, _ *pb.GetBasicsRequest) (*pb.GetBasicsResponse, error) {
	return &pb.GetBasicsResponse{OwnKeys: s.config.OwnKeys}, nil
}

func (s *Server) listOffered(ctx context.Context, call *gate.Call, _ *pb.ListOfferedRequest) (*pb.ListOfferedResponse, error) {
	own, err := s.config.Assistants.OwnStanding(ctx, call.Person)
	if err != nil {
		return nil, err
	}
	used, err := s.config.Figures.UsedBy(ctx, []uuid.UUID{own.Account})
	if err != nil {
		return nil, err
	}
	balances, held, err := s.config.Ledger.Balances(ctx, own.Subject)
	today, month := wire.UsedOf(used[own.Account])
	offers := map[bool][]*pb.Offer{}
	for _, g := range own.Offered() {
		offer := offerOf(g.Assistant, own)
		offer.Fallbacks = each(g.Assistant.Fallbacks(), func(a *assistants.Assistant) *pb.Offer { return offerOf(a, own) })
		offers[g.Assistant.Chats()] = append(offers[g.Assistant.Chats()], offer)
	}
	return &pb.ListOfferedResponse{
		Account: own.Account.String(), Currency: s.config.Currency, OwnKeys: s.config.OwnKeys, StoresConversations: s.config.StoreConversations,
		Assistants: offers[true], OtherAssistants: offers[false],
		Agreements: each(own.Agreements, agreementOf),
		Budget:     limitsOf(own.Binding), UsedToday: today, UsedThisMonth: month, Held: wire.UseOf(held),
		Plan: own.Plan.ID, PlanName: own.Plan.Name, PlanUntil: timestampOf(own.Plan.Until), ModesOnly: own.Modes.Only,
		Group: own.Group.ID, GroupName: own.Group.Name, CreditMicros: own.CreditMicros,
		Balances: each(balances, func(b budget.Balance) *pb.Balance {
			own := balanceOf(b)
			if own.Used, own.Held = 0, 0; b.Private {
				own.Amount = nil
			}
			return own
		}),
	}, err
}

func agreementOf(a assistants.Agreement) *pb.Agreement {
	return &pb.Agreement{Host: a.Host, AgreedAt: timestampOf(a.AgreedAt)}
}

func balanceOf(b budget.Balance) *pb.Balance {
	return &pb.Balance{Scope: b.Scope, Limit: b.Limit, Amount: &b.Amount, Used: b.Used, Held: b.Held, Left: b.Left, ResetsAt: timestampOf(b.Resets)}
}

func offerOf(a *assistants.Assistant, own assistants.Standing) *pb.Offer {
	takes := a.Takes()
	return &pb.Offer{
		Id: a.ID, Name: a.Name, Protocol: a.Endpoint.Protocol, Host: a.Host(), Model: a.Endpoint.Model, Images: a.Images,
		Effort: pb.Effort(a.Effort), Efforts: each(a.Efforts, func(e llm.Effort) pb.Effort { return pb.Effort(e) }),
		Provider: a.Provider, PrivacyUrl: a.PrivacyURL, AgreedAt: timestampOf(own.AgreedAt(a.Host())),
		ContextWindow: unlessZero(a.ContextWindow), SizeLimits: sizeLimitsOf(a.Limits()),
		Kind: a.Endpoint.Job.String(), FileTypes: a.FileTypes(), Options: takes.Options, ToolChoices: takes.ToolChoices, MaxTemperature: unlessZero(takes.MaxTemperature),
	}
}

func (s *Server) agree(ctx context.Context, call *gate.Call, req *pb.AgreeRequest) (*pb.AgreeResponse, error) {
	agreedAt, err := s.config.Assistants.Agree(ctx, call.Person, req.GetAssistant(), req.GetHost())
	return &pb.AgreeResponse{AgreedAt: timestampOf(agreedAt)}, err
}

func (s *Server) withdraw(ctx context.Context, call *gate.Call, req *pb.WithdrawRequest) (*pb.WithdrawResponse, error) {
	return &pb.WithdrawResponse{}, s.config.Assistants.Withdraw(ctx, call.Person, req.GetHost())
}

func (s *Server) listOwnFigures(ctx context.Context, call *gate.Call, _ *pb.ListOwnFiguresRequest) (*pb.ListOwnFiguresResponse, error) {
	person, err := s.config.Assistants.Know(ctx, call.Person)
	if err != nil {
		return nil, err
	}
	rows, err := s.config.Figures.Own(ctx, person.Account)
	return &pb.ListOwnFiguresResponse{Figures: each(rows, figuresOf)}, err
}

func (s *Server) listModes(ctx context.Context, call *gate.Call, _ *pb.ListModesRequest) (*pb.ListModesResponse, error) {
	reply, modes := &pb.ListModesResponse{}, s.config.Agent.Modes()
	if len(modes) == 0 {
		return reply, nil
	}
	own, err := s.config.Assistants.OwnStanding(ctx, call.Person)
	for _, m := range modes {
		if own.Modes.Allows(m.Name) {
			reply.Modes = append(reply.Modes, &pb.Mode{Name: m.Name, Suggestions: m.Suggestions, ToolHosts: m.Hosts()})
		}
	}
	return reply, err
}
