package server

import (
	"context"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/wire"
)

func (s *Server) getPolicy(ctx context.Context, _ *gate.Call, _ *pb.GetPolicyRequest) (*pb.GetPolicyResponse, error) {
	policy, err := s.config.Assistants.Policy(ctx)
	if err != nil {
		return nil, err
	}
	used, err := s.config.Figures.UsedByAll(ctx)
	return &pb.GetPolicyResponse{
		Policy: policyOf(policy), UsedToday: wire.UseOf(used.Today), UsedThisMonth: wire.UseOf(used.Month), Currency: s.config.Currency,
	}, err
}

func (s *Server) setPolicy(ctx context.Context, _ *gate.Call, req *pb.SetPolicyRequest) (*pb.SetPolicyResponse, error) {
	wanted, paths := req.GetPolicy(), req.GetUpdateMask().GetPaths()
	if len(paths) == 0 {
		paths = pathsSet(wanted.ProtoReflect(), "")
	}
	policy, err := s.config.Assistants.SetPolicy(ctx, policyFrom(wanted), paths)
	if err != nil {
		return nil, err
	}
	return &pb.SetPolicyResponse{Policy: policyOf(policy)}, nil
}

// pathsSet returns the path of each field that is set. A message stands for
// the fields set in it, and for itself only if it is empty.
func pathsSet(message protoreflect.Message, prefix string) (paths []string) {
	for field, value := range message.Range {
		path := prefix + string(field.Name())
		var inner []string
		if field.Message() != nil {
			inner = pathsSet(value.Message(), path+".")
		}
		if len(inner) == 0 {
			inner = []string{path}
		}
		paths = append(paths, inner...)
	}
	return paths
}

func policyFrom(p *pb.Policy) assistants.Policy {
	if p == nil {
		return assistants.Policy{}
	}
	return assistants.Policy{
		DefaultAssistants: p.GetDefaultAssistants(), DefaultBudget: limitsFrom(p.GetDefaultBudget()), PausedAssistants: p.GetPausedAssistants(),
		DailyCapMicros: p.DailyCapMicros, MonthlyCapMicros: p.MonthlyCapMicros, Paused: p.GetPaused(), DefaultPlan: p.GetDefaultPlan(),
	}
}

func policyOf(p assistants.Policy) *pb.Policy {
	return &pb.Policy{
		DefaultAssistants: p.DefaultAssistants, DefaultBudget: limitsOf(*p.DefaultBudget), PausedAssistants: p.PausedAssistants,
		DailyCapMicros: p.DailyCapMicros, MonthlyCapMicros: p.MonthlyCapMicros, Paused: &p.Paused, DefaultPlan: unlessZero(p.DefaultPlan),
	}
}
