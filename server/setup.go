package server

import (
	"context"
	"slices"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/route"
)

func (s *Server) getSetUp(ctx context.Context, _ *gate.Call, req *pb.GetSetUpRequest) (*pb.GetSetUpResponse, error) {
	policy, err := s.config.Assistants.Policy(ctx)
	if err != nil {
		return nil, err
	}
	set := each(s.config.Assistants.Set(), setUpOf)
	for _, a := range set {
		a.Paused = slices.Contains(policy.PausedAssistants, a.GetId())
	}
	var grantees int64
	if !req.GetSkipPeople() {
		grantees, err = s.config.Assistants.Grantees(ctx)
	}
	return &pb.GetSetUpResponse{Assistants: set, Currency: s.config.Currency, OwnKeys: s.config.OwnKeys, People: grantees}, err
}

func setUpOf(a *assistants.Assistant) *pb.AssistantSetUp {
	s := &pb.AssistantSetUp{
		Id: a.ID, Name: a.Name, Protocol: a.Endpoint.Protocol, Host: a.Host(), Model: a.Endpoint.Model,
		Images: a.Images, Effort: pb.Effort(a.Effort), Kind: a.Endpoint.Job.String(), FileTypes: a.FileTypes(),
		Fallbacks: each(a.Fallbacks(), func(f *assistants.Assistant) string { return f.ID }), Health: healthOf(a.Health()),
		ContextWindow: unlessZero(a.ContextWindow),
	}
	if len(a.Efforts) > 0 {
		s.MaxEffort = pb.Effort(a.Efforts[len(a.Efforts)-1])
	}
	if a.Prices != nil {
		s.PriceInput, s.PriceOutput = a.Prices.Input.String(), a.Prices.Output.String()
		s.PriceAudio, s.PriceMinute = a.Prices.Audio.String(), a.Prices.Minute.String()
		s.PriceCacheRead, s.PriceCacheWrite = a.Prices.CacheRead.String(), a.Prices.CacheWrite.String()
		s.PriceLongAbove, s.PriceLongInput, s.PriceLongOutput = a.Prices.LongAbove, a.Prices.LongInput.String(), a.Prices.LongOutput.String()
	}
	return s
}

func healthOf(h route.Health) *pb.AssistantHealth {
	health := &pb.AssistantHealth{Failing: h.Failing(), Keys: int32(h.Keys), FailingKeys: int32(h.FailingKeys), Since: timestampOf(h.Since), RetryAt: timestampOf(h.RetryAt)}
	if h.Failure != nil {
		health.Reason, health.Cause = string(h.Failure.Reason), h.Failure.Cause
	}
	return health
}
