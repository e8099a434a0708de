//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// A person has one limit, which starts small. Whenever it refuses them, the
// operator raises it by a little, so that it is reached throughout the run.
type person struct {
	// id and noisy are set only in the noisy form.
	id                      int
	noisy                   bool
	subject, account, token string
	limitKind               limitKind
	// brokenStreams says that some of their answers break. The others have no estimate
	// that could excuse an excess.
	brokenStreams bool
	limit         risingLimit

	// These are set only in the form with plans, where bindings take the place of limit.
	group    string
	bindings []binding
	wallet   wallet
}

// A load simulates the people, their apps and their operator.
type load struct {
	options
	deployment *deployment
	ledger     *ledger
	people     []*person
	// asked counts the questions, except those that found Stipend or their provider unavailable, or a shared budget held.
	asked atomic.Int64
	// atLeast is how many must be asked, where that turns out to be more than the options say.
	atLeast int

	// These are used in the form with plans. Credits counts the top-ups, and the
	// flags say that some credit was lost by a revocation and by its expiry.
	met               *coverage
	credits           atomic.Int64
	revoked, outlived atomic.Bool
}

func (l *load) enrol(ctx context.Context) error {
	enrol := l.enrolGrantees
	if l.plans {
		enrol = l.enrolMembers
	}
	if err := enrol(ctx); err != nil || !l.capped {
		return err
	}
	return l.setCap(ctx, l.ledger.cap.begin())
}

func (l *load) enrolGrantees(ctx context.Context) (err error) {
	for i := range l.options.people {
		subject := fmt.Sprint("person-", i)
		p := &person{token: rig.Token(subject), limitKind: limitKinds[i%len(limitKinds)], brokenStreams: i/len(limitKinds)%2 == 1}
		p.limit.step = p.limitKind.step()
		if p.account, err = rig.Enrol(ctx, l.deployment.replica(i).conn, subject, p.limitKind.limits(p.limit.begin()), assistantIDs()...); err != nil {
			return fmt.Errorf("enrolling %s: %w", subject, err)
		}
		l.people = append(l.people, p)
	}
	return nil
}

// start asks questions until stop, which waits for those in flight.
func (l *load) start(ctx context.Context) (stop func() error) {
	var stopped atomic.Bool
	var askers sync.WaitGroup
	errs := make([]error, l.askers)
	for i := range errs {
		askers.Go(func() {
			r := rand.New(rand.NewPCG(^l.seed, uint64(i)))
			for !stopped.Load() && ctx.Err() == nil {
				errs[i] = errors.Join(errs[i], l.burst(ctx, pick(r, l.people), pick(r, []int{1, 1, 1, 2, 2, 3, 5})))
			}
		})
	}
	return func() error {
		stopped.Store(true)
		askers.Wait()
		return errors.Join(errs...)
	}
}

func (l *load) awaitAsked(ctx context.Context, n int) error {
	return rig.Until(ctx, func() error {
		if asked := l.asked.Load(); asked < int64(n) {
			return fmt.Errorf("only %d of %d questions were asked", asked, n)
		}
		return nil
	})
}

// burst has a person ask n questions at once, of different replicas.
func (l *load) burst(ctx context.Context, p *person, n int) error {
	limit, sharedCap := p.limit.confirmed(), l.ledger.cap.confirmed()
	limits, topUps := p.limits((*risingLimit).confirmed), p.wallet.topUps()

	questions := make([]*question, n)
	var asking sync.WaitGroup
	var wait atomic.Bool
	for i := range questions {
		asking.Go(func() {
			q := l.ledger.add(p)
			questions[i] = q
			if l.ask(ctx, q); l.plans {
				l.met.add(q, q.answer.Finished != nil, l.deployment.midnight)
			}
			if e := q.ending(); e == "Unavailable" || e == "STORE_UNAVAILABLE" || e == "BUDGET_HELD" && q.refusedByShared() || q.metCoolDown() {
				wait.Store(true)
			} else {
				l.asked.Add(1)
			}
		})
	}
	err := l.tendCredit(ctx, p) // while the questions are in flight
	asking.Wait()
	if wait.Load() {
		pause(ctx, 250*time.Millisecond)
	}
	refused := slices.DeleteFunc(questions, func(q *question) bool { return !q.foundUsedUp() })
	capSpent := slices.ContainsFunc(refused, (*question).refusedByCap)
	if refused = slices.DeleteFunc(refused, (*question).refusedByCap); err == nil && len(refused) > 0 {
		if l.plans {
			err = l.relieve(ctx, p, refused, limits, topUps)
		} else {
			err = p.limit.raise(limit, func(to int64) error { return l.setLimit(ctx, p, to) })
		}
	}
	if err == nil && capSpent {
		err = l.ledger.cap.raise(sharedCap, func(to int64) error { return l.setCap(ctx, to) })
	}
	if l.kills() && status.Code(err) == codes.Unavailable {
		return nil // the next refusal tries again
	}
	return err
}

func (l *load) ask(ctx context.Context, q *question) {
	ctx, cancel := context.WithCancel(rig.Bearing(ctx, q.person.token))
	defer cancel()
	if q.timeout > 0 {
		defer time.AfterFunc(q.timeout, cancel).Stop()
	}
	q.replica, q.asked, q.began = l.deployment.replica(q.id), l.deployment.clock.Now(), time.Now()
	q.answer = q.send(ctx, q.replica)
	if q.leave != nil {
		q.answer.ReadUntil(q.leave)
		cancel()
	}
	q.answer.Rest().Text = "" // no one reads it, and there is a lot
	q.limitAtEnd, q.metOutage = q.person.limit.upperBound.Load(), q.began.Before(time.Unix(l.deployment.backAt.Load(), 0).Add(recovery))
	if f := q.answer.Finished; f != nil {
		f.Messages = nil
	}
	if q.id%repeatEvery == 0 && q.answer.Finished != nil {
		q.repeat = q.send(ctx, l.deployment.replica(q.id+1)).Rest()
	}
}

func (l *load) operator() pb.AssistantOperatorClient {
	return pb.NewAssistantOperatorClient(l.deployment.replica(int(l.asked.Load())).conn)
}

func (l *load) setLimit(ctx context.Context, p *person, to int64) error {
	_, err := l.operator().Change(rig.Bearing(ctx, rig.OperatorToken()),
		&pb.ChangeRequest{Account: p.account, Assistants: assistantIDs(), Budget: p.limitKind.limits(to)})
	return err
}

func (l *load) setCap(ctx context.Context, to int64) error {
	_, err := l.operator().SetPolicy(rig.Bearing(ctx, rig.OperatorToken()), &pb.SetPolicyRequest{Policy: &pb.Policy{DailyCapMicros: &to}})
	return err
}

// pause waits, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
