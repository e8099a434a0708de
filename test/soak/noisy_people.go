//go:build unix

package main

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// raiseEvery is how often a small budget gains a step, if it is used up.
const raiseEvery = 5 * time.Second

// A noisyPerson floods one replica. They have no token if the floods are tokenless.
type noisyPerson struct {
	*person
	nuisance     string
	standing     standing
	replica      *replica
	conversation string
	// spent says that the budget has refused a question since it was last raised.
	spent atomic.Bool
}

type noise []*noisyPerson

func enrolNoise(ctx context.Context, d *deployment, model *noisyProvider) (all noise, err error) {
	add := func(p *noisyPerson) {
		p.replica, p.conversation = d.replica(len(all)), uuid.NewString()
		all = append(all, p)
	}
	for range d.slots {
		add(&noisyPerson{person: &person{}, nuisance: noToken})
	}
	for _, n := range nuisances {
		for _, standing := range n.people {
			added, subject := model.addPerson("noisy")
			added.noisy = true
			p := &noisyPerson{person: added, nuisance: n.name, standing: standing}
			add(p)
			if err := p.enrol(ctx, subject); err != nil {
				return nil, fmt.Errorf("enrolling %s: %w", subject, err)
			}
		}
	}
	return all, nil
}

func (p *noisyPerson) enrol(ctx context.Context, subject string) (err error) {
	var limit int64
	switch p.standing {
	case noGrant:
		p.account = subject
		return nil
	case ampleBudget:
		p.limit.step = 1e12
		fallthrough
	case smallBudget:
		limit = p.limit.begin()
	}
	if p.account, err = rig.Enrol(ctx, p.replica.conn, subject, p.limitKind.limits(limit), counting.id, plain.id); err != nil {
		return err
	}
	created, err := pb.NewConversationsClient(p.replica.conn).CreateConversation(rig.Bearing(ctx, p.token), &pb.CreateConversationRequest{})
	p.conversation = created.GetConversation().GetId()
	return err
}

// start returns once all floods have begun. They go on until stop, whose error is
// the sending process's, or the first of the operator's, who raises the small budgets.
//
// The floods come from a process of their own, with the lowest priority. Real senders have
// their own machines, and cost the others only what the replicas and the database do for them.
// Other tests beside an untimed run would starve a sender of that priority, and so would the load of the form with everything.
func (all noise) start(ctx context.Context, o options, counts *noiseCounts) (stop func() error, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	sender := exec.CommandContext(ctx, "nice", "-n", map[bool]string{true: "19", false: "5"}[o.timed && !o.all], self, "-send-floods")
	sender.Stderr = os.Stderr
	input, inputErr := sender.StdinPipe()
	output, outputErr := sender.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, sender.Start()); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	orders, errs := make([]floodOrder, len(all)), make([]error, len(all))
	for i, p := range all {
		orders[i] = floodOrder{p.nuisance, o.seed, p.id, p.token, p.conversation, p.replica.GRPCAddr, p.replica.HTTPAddr}
		if p.standing == smallBudget {
			running.Go(func() { errs[i] = p.keepRaising(ctx, o) })
		}
	}
	sendErr := gob.NewEncoder(input).Encode(orders)
	results := gob.NewDecoder(output)
	all.follow(results, counts)
	running.Go(func() { all.follow(results, counts) })
	return func() error {
		cancel()
		_ = input.Close()
		running.Wait()
		return cmp.Or(sendErr, sender.Wait(), cmp.Or(errs...))
	}, nil
}

// follow counts results until the one that says that all floods have begun, or until the last.
func (all noise) follow(results *gob.Decoder, counts *noiseCounts) {
	for {
		var result floodResult
		if results.Decode(&result) != nil || result.Ending == "" {
			return
		}
		p := all[result.Order]
		if counts.note(p.nuisance, result); result.Ending == "LIMIT_REACHED" || result.Ending == "QUESTION_OVER_BUDGET" {
			p.spent.Store(true)
		}
	}
}

func (p *noisyPerson) keepRaising(ctx context.Context, o options) (failed error) {
	for pause(ctx, raiseEvery) {
		if !p.spent.Swap(false) {
			continue
		}
		err := p.limit.raise(p.limit.confirmed(), func(to int64) error {
			_, err := pb.NewAssistantOperatorClient(p.replica.conn).Change(rig.Bearing(ctx, rig.OperatorToken()),
				&pb.ChangeRequest{Account: p.account, Assistants: []string{counting.id, plain.id}, Budget: p.limitKind.limits(to)})
			return err
		})
		if err != nil && ctx.Err() == nil && (!o.kills() || status.Code(err) != codes.Unavailable) {
			failed = cmp.Or(failed, fmt.Errorf("the operator could not raise a limit: %w", err))
		}
	}
	return failed
}
