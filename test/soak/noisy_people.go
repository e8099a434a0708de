//go:build unix

package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

const (
	// raiseEvery is how often a small budget gains a step, if it is used up.
	raiseEvery = 5 * time.Second
	// headStart is the longest that the hoarder floods alone.
	headStart = 20 * time.Second
)

// A flooder sends floods to one replica. Its person has no token if the floods are tokenless.
type flooder struct {
	*person
	name     string
	standing standing
	floods   []flood
	replica  *replica
	counts   *noiseCounts
	// conversation is the person's own, if they may have one.
	conversation string
	transports   transports
	// spent says that the budget has refused a question since it was last raised.
	spent atomic.Bool
	// bodies has each encoded request, so that the noise costs its sender little.
	bodies sync.Map
}

type noise []*flooder

func enrolNoise(ctx context.Context, d *deployment, model *noisyProvider) (all noise, err error) {
	add := func(f *flooder) {
		f.replica, f.counts, f.conversation, f.transports = d.replica(len(all)), model.counts, uuid.NewString(), newTransports()
		all = append(all, f)
	}
	for range d.slots {
		add(&flooder{person: &person{}, name: noToken, floods: tokenless})
	}
	for _, n := range nuisances {
		for _, standing := range n.people {
			p, subject := model.addPerson("noisy")
			p.noisy = true
			f := &flooder{person: p, name: n.name, standing: standing, floods: n.floods}
			add(f)
			if err := f.enrol(ctx, subject); err != nil {
				return nil, fmt.Errorf("enrolling %s: %w", subject, err)
			}
			f.encodeAhead()
		}
	}
	return all, nil
}

func (f *flooder) enrol(ctx context.Context, subject string) (err error) {
	var limit int64
	switch f.standing {
	case noGrant:
		f.account = subject
		return nil
	case smallBudget:
		limit = f.limit.begin()
	}
	if f.account, err = rig.Enrol(ctx, f.replica.conn, subject, f.limitKind.limits(limit), counting.id); err != nil {
		return err
	}
	created, err := pb.NewConversationsClient(f.replica.conn).CreateConversation(rig.Bearing(ctx, f.token), &pb.CreateConversationRequest{})
	f.conversation = created.GetConversation().GetId()
	return err
}

// start returns once all floods have begun. They go on until stop, which ends every call and closes every connection.
// Its error is the first of the operator's, who raises the small budgets.
func (all noise) start(ctx context.Context, seed uint64) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	errs := make([]error, len(all))
	begin := func(i int) {
		f := all[i]
		for j, flood := range f.floods {
			running.Go(func() { f.keepSending(ctx, flood, rand.New(rand.NewPCG(seed, uint64(i<<8+j)))) })
		}
		if f.standing == smallBudget {
			running.Go(func() { errs[i] = f.keepRaising(ctx) })
		}
	}
	first := slices.IndexFunc(all, func(f *flooder) bool { return f.name == hoarding })
	begin(first)
	for end := time.Now().Add(headStart); time.Now().Before(end) && !all[first].counts.has(tooManyBytes) && pause(ctx, tick); {
		continue
	}
	for i := range all {
		if i != first {
			begin(i)
		}
	}
	return func() error {
		cancel()
		running.Wait()
		for _, f := range all {
			f.transports.close()
		}
		return cmp.Or(errs...)
	}
}

// keepSending keeps a flood's pace. Each call has a deadline, which bounds how many are open.
func (f *flooder) keepSending(ctx context.Context, flood flood, r *rand.Rand) {
	var open sync.WaitGroup
	defer open.Wait()
	pause(ctx, time.Duration(r.Int64N(int64(flood.every)))) // out of step with the others
	ticker := time.NewTicker(flood.every)
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; {
		for range flood.burst {
			c, http2 := flood.call(n, r), r.IntN(2) == 0
			n++
			open.Go(func() {
				ending := f.send(ctx, c, http2)
				if f.counts.note(f, c, ending); ending == "LIMIT_REACHED" || ending == "QUESTION_OVER_BUDGET" {
					f.spent.Store(true)
				}
			})
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (f *flooder) keepRaising(ctx context.Context) (failed error) {
	for pause(ctx, raiseEvery) {
		if !f.spent.Swap(false) {
			continue
		}
		err := f.limit.raise(f.limit.confirmed(), func(to int64) error {
			_, err := pb.NewAssistantOperatorClient(f.replica.conn).Change(rig.Bearing(ctx, rig.OperatorToken()),
				&pb.ChangeRequest{Account: f.account, Assistants: []string{counting.id}, Budget: f.limitKind.limits(to)})
			return err
		})
		if ctx.Err() == nil {
			failed = cmp.Or(failed, err)
		}
	}
	return failed
}
