package conversations

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

var decisions = []pb.Decision{pb.Decision_DECISION_ALLOW, pb.Decision_DECISION_ALLOW_ALWAYS, pb.Decision_DECISION_DENY}

// Reply answers the permission that a turn waits for, and takes the turn up on this replica.
func (s *Service) Reply(ctx context.Context, caller people.Name, req *pb.ReplyRequest, share *capacity.Share) error {
	row, err := s.own(ctx, caller, req.GetConversationId())
	if err != nil {
		return err
	}
	if row.State != waiting {
		return invalidState(row.State, "There is nothing to reply to.")
	}
	permission := &pb.Permission{}
	if err := proto.Unmarshal(row.Permission, permission); err != nil {
		return err
	}
	if req.GetPermissionId() != permission.GetId() {
		return invalidState(row.State, "It waits for another permission than the one named.")
	}
	if !slices.Contains(decisions, req.GetDecision()) {
		return refusal.New(refusal.Malformed, "Pick one of the permission's options.").At("decision")
	}
	// Refused here, the permission still waits.
	assistant, err := s.Assistants.StillAllowed(ctx, row.Account, row.Assistant)
	if err != nil {
		return err
	}
	call, decision := wire.CallFrom(permission.GetCall()), req.GetDecision()
	permissions := &agent.Permissions{Answered: &call, Denied: decision == pb.Decision_DECISION_DENY}
	if decision == pb.Decision_DECISION_ALLOW_ALWAYS {
		permissions.Always = []string{call.Name}
	}
	r, err := s.newRunner(ctx, caller, row, share, nil, permissions)
	if err != nil {
		return err
	}
	r.run.Account, r.run.Assistant = row.Account, assistant

	// A client that leaves now must not leave a turn that is thinking with no runner.
	err = s.DB.WhileUp(s.open, func(ctx context.Context) error {
		_, err := s.edit(ctx, row.ID, func(e *edit) error {
			if e.LastEvent != row.LastEvent {
				return invalidState(e.State, "The permission was answered already.")
			}
			e.State, e.Runner, e.Permission = thinking, &r.id, nil
			e.AllowedTools = append([]string{}, permissions.Always...) // never NULL
			e.add(r.turn.ID, &pb.Event{Kind: &pb.Event_PermissionAnswered{
				PermissionAnswered: &pb.PermissionAnswered{PermissionId: permission.GetId(), Decision: decision},
			}})
			r.lastEvent = e.LastEvent
			return nil
		})
		return err
	})
	if err == nil {
		r.start(false)
	}
	return err
}
