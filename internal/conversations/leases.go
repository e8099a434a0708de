package conversations

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// keepLeases renews this replica's turns, and fails those that no one renews.
func (s *Service) keepLeases() {
	s.DB.Keep(s.open, postgres.Leases{Of: "turns", Length: s.Lease, Renew: s.renew, Expire: s.expire})
}

func (s *Service) renew(ctx context.Context) error {
	s.mu.Lock()
	runners := slices.Collect(maps.Keys(s.runners))
	s.mu.Unlock()
	if len(runners) == 0 {
		return nil
	}
	return s.DB.Renewals.RenewTurns(ctx, s.Lease.Seconds(), runners)
}

// expire fails the turns whose leases have run out, but for those that are locked.
func (s *Service) expire(ctx context.Context) error {
	for {
		if expired, err := s.expireBatch(ctx); expired == 0 || err != nil {
			return err
		}
	}
}

func (s *Service) expireBatch(ctx context.Context) (expired int, err error) {
	var turns []queries.LockExpiredTurnsRow
	tx, err := s.DB.BeginBatch(ctx, func(q *queries.Queries) (err error) {
		if err = q.BeginConversationWork(ctx, batchLockWait); err == nil {
			turns, err = q.LockExpiredTurns(ctx, maxBatchBytes, maxBatch)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	defer tx.Close()
	if len(turns) == 0 {
		return 0, nil
	}
	changes := make([]*change, len(turns))
	for i, turn := range turns {
		last, result, failure := &pb.Event{}, &pb.Finished{}, s.failureOf(interrupted())
		if err := errors.Join(proto.Unmarshal(turn.Event, last), proto.Unmarshal(turn.Result, result)); err != nil {
			s.Log.Error("a turn that has expired is damaged", "conversation", turn.ID, "error", err)
		} else if result.GetUsage() != nil {
			// Without its runner, a turn's receipt is what was stored with its last step.
			failure.Unfinished = result
		}
		changes[i] = s.newChange(turn.ID, versionOf(turn.Runner, turn.LastEvent), turnKey{turn.Turn, turn.FirstEvent})
		changes[i].fail(failure, last.GetToolStarted())
	}
	if err := tx.Commit(func(q *queries.Queries) error { return s.saveChanges(ctx, q, changes...) }); err != nil {
		return 0, err
	}
	for _, c := range changes {
		if c.saved {
			expired++
		}
	}
	return expired, nil
}
