//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

const (
	// A small credit is soon spent. A large one ends first, and has enough left to show if it were spent on.
	smallCredit, largeCredit = 40_000, 1_000_000
	creditLife               = time.Second
	// burstsToRefund is how many of a person's bursts begin before a credit is revoked.
	burstsToRefund = 2
)

// A wallet is the credit that a person was given.
type wallet struct {
	// granted is raised before Stipend is told, so it is never below what they were given.
	granted atomic.Int64

	mu      sync.Mutex
	credits []*credit
}

// A credit is what the operator asked for, and all that Stipend said of it.
type credit struct {
	request *pb.AddCreditRequest
	// refundIn counts down the bursts to its revocation. It starts at 0 if there is none.
	refundIn int
	// added counts the replies that said it was new, and repeated the others.
	added, repeated int
	// seen has it as each reply showed it, and totals all that the person then had left.
	seen   []*pb.Credit
	totals []int64
	// ended says that it was seen after its expiry or revocation. No more than mostSpent may then ever be spent.
	ended     bool
	mostSpent int64
}

func (c *credit) note(seen *pb.Credit, total int64) {
	c.seen, c.totals = append(c.seen, seen), append(c.totals, total)
}

func (w *wallet) topUps() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.credits)
}

// topUp adds a credit, unless there are more than were known. As from a webhook
// that is delivered twice, two replicas get the call at once.
func (l *load) topUp(ctx context.Context, p *person, known int) error {
	w := &p.wallet
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.credits) > known {
		return nil
	}
	c := &credit{request: &pb.AddCreditRequest{Subject: p.subject, Id: fmt.Sprint("payment-", known), CostMicros: largeCredit}}
	switch l.credits.Add(1) % 4 {
	case 1:
		c.request.ExpiresAt = timestamppb.New(l.deployment.clock.Now().Add(creditLife).Truncate(time.Microsecond))
	case 2:
		c.refundIn = burstsToRefund
	default:
		c.request.CostMicros = smallCredit
	}
	w.granted.Add(c.request.GetCostMicros())

	var replies [2]*pb.AddCreditResponse
	var errs [2]error
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() { replies[i], errs[i] = insist(ctx, l, known+i, pb.AssistantOperatorClient.AddCredit, c.request) })
	}
	calls.Wait()
	if status.Code(errs[0]) == codes.InvalidArgument && status.Code(errs[1]) == codes.InvalidArgument && l.expired(c) {
		w.granted.Add(-c.request.GetCostMicros())
		return nil // it expired before it arrived, and the next refusal tries again
	}
	for _, reply := range replies {
		if c.note(reply.GetCredit(), reply.GetCreditMicros()); reply.GetRepeated() {
			c.repeated++
		} else {
			c.added++
		}
	}
	w.credits = append(w.credits, c)
	return errors.Join(errs[:]...)
}

func (l *load) expired(c *credit) bool {
	return c.request.ExpiresAt != nil && l.deployment.clock.Now().After(c.request.GetExpiresAt().AsTime())
}

// tendCredit revokes the credits that are due, and notes how those stand that have expired.
func (l *load) tendCredit(ctx context.Context, p *person) error {
	p.wallet.mu.Lock()
	defer p.wallet.mu.Unlock()
	for i, c := range p.wallet.credits {
		switch c.refundIn--; {
		case c.refundIn == 0:
			reply, err := insist(ctx, l, i, pb.AssistantOperatorClient.RevokeCredit, &pb.RevokeCreditRequest{Subject: p.subject, Id: c.request.GetId()})
			if err != nil {
				return err
			}
			c.note(reply.GetCredit(), reply.GetCreditMicros())
			c.ended, c.mostSpent = true, reply.GetCredit().GetSpentMicros()+reply.GetInFlightMicros()
			l.revoked.CompareAndSwap(false, c.mostSpent < largeCredit)
		case !c.ended && l.expired(c):
			reply, err := insist(ctx, l, i, pb.AssistantOperatorClient.AddCredit, c.request)
			if err != nil {
				return err
			}
			c.note(reply.GetCredit(), reply.GetCreditMicros())
			c.ended, c.mostSpent = true, reply.GetCredit().GetSpentMicros()+maxAtOnce*mostCostOfQuestion
			l.outlived.CompareAndSwap(false, reply.GetCredit().GetExpiredMicros() > 0)
		}
	}
	return nil
}

// insist makes an operator's call to the nth replica, and to the next for as long as one is unavailable.
func insist[Request, Reply, Option any](
	ctx context.Context, l *load, n int, call func(pb.AssistantOperatorClient, context.Context, Request, ...Option) (Reply, error), req Request,
) (Reply, error) {
	for ; ; n++ {
		reply, err := call(pb.NewAssistantOperatorClient(l.deployment.replica(n).conn), rig.Bearing(ctx, rig.OperatorToken()), req)
		if status.Code(err) != codes.Unavailable || !pause(ctx, 50*time.Millisecond) {
			return reply, err
		}
	}
}
