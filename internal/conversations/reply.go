package conversations

import (
	"context"
	"slices"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

var decisions = []pb.Decision{pb.Decision_DECISION_ALLOW, pb.Decision_DECISION_ALLOW_ALWAYS, pb.Decision_DECISION_DENY}

// Reply answers the permission that a turn waits for, and takes the turn up on this replica.
func (s *Service) Reply(ctx context.Context, caller people.Name, req *pb.ReplyRequest, share *capacity.Share) (err error) {
	conversation, err := refOf(caller, req.GetConversationId())
	if err != nil {
		return err
	}
	var o outline
	if err := s.DB.Batch(ctx, func(q *queries.Queries) error { return o.read(ctx, q, conversation) }); err != nil {
		return err
	}
	if o.State != waiting {
		return invalidState(o.State, "There is nothing to reply to.")
	}
	shown, err := s.conversationOf(ctx, o.head, share)
	if err != nil {
		return err
	}
	permission, decision := shown.GetPermission(), req.GetDecision()
	switch {
	case req.GetPermissionId() != permission.GetId():
		return invalidState(o.State, "It waits for another permission than the one named.")
	case !slices.Contains(decisions, decision):
		return refusal.New(refusal.Malformed, "Pick one of the permission's options.").At("decision")
	case o.stored.Bytes > s.MaxStored:
		return s.storageFull()
	}
	// Refused here, the permission still waits.
	assistant, err := s.Assistants.StillAllowed(ctx, o.Account, o.Assistant)
	if err != nil {
		return err
	}
	call := wire.CallFrom(permission.GetCall())
	permissions := &agent.Permissions{Answered: &call, Denied: decision == pb.Decision_DECISION_DENY}
	if decision == pb.Decision_DECISION_ALLOW_ALWAYS {
		permissions.Always = []string{call.Name}
	}
	r, err := s.newRunner(ctx, caller, o, share, permissions)
	if err != nil {
		return err
	}
	r.run.Account, r.run.Assistant, r.run.Asked = o.Account, assistant, assistant
	started := false
	defer func() {
		if !started {
			r.run.Close(err)
		}
	}()
	// The tool's place among the questions at once is taken first, for the same reason.
	if !r.run.Next(r.ctx) && r.run.Err() != nil {
		return r.run.Err()
	}

	c := s.newChange(o.ID, version{lastEvent: o.LastEvent}, r.turn)
	c.to.runner = r.id
	c.add(&pb.Event{Kind: &pb.Event_PermissionAnswered{
		PermissionAnswered: &pb.PermissionAnswered{PermissionId: permission.GetId(), Decision: decision},
	}})
	err = r.handOver(edit{
		ref: conversation,
		decide: func(_ postgres.BatchTx, row head) (*change, error) {
			if row.LastEvent != o.LastEvent {
				return nil, invalidState(row.State, "The permission was answered already.")
			}
			return c, nil
		},
		writes: func(ctx context.Context, q *queries.Queries) error {
			return q.AllowTools(ctx, append([]string{}, permissions.Always...), o.ID) // never NULL
		},
	})
	if started = err == nil; started {
		r.start()
	}
	return err
}
