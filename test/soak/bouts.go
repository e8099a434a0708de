//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

const (
	// questionsPerBout is how many questions there are to each bout of floods, in the form with everything.
	questionsPerBout = 200_000
	// openPlan has no limit, and keeps those who flood out of the others' shared budgets.
	openPlan = "open"
)

// A boutsOutcome is what the people who flood did, and were served.
type boutsOutcome struct {
	bouts int
	model *noisyProvider
	// flooded is their ledger.
	flooded []*question
}

// bit reports whether the floods have had a question served, and a call refused for load.
func (b *boutsOutcome) bit() bool {
	return len(b.model.served()) > 0 && b.model.counts.refusedForLoad() > 0
}

// beside serves the noisy people's questions and tools, and leaves the others' to the ledger.
func (m *noisyProvider) beside(l *ledger) http.Handler {
	return m.handler(func(c *fakeprovider.Call) {
		if bytes.Contains(c.Body, []byte(promptStart)) {
			m.serve(c)
		} else {
			l.serve(c)
		}
	})
}

// startBouts has the noisy people flood for a phase at a time, spread over the run, until stop.
// There are more bouts until one has bitten: a kill takes away the replicas that a bout was aimed at.
func (b *boutsOutcome) startBouts(ctx context.Context, l *load) (stop func() error, err error) {
	all, err := b.enrol(ctx, l)
	if err != nil {
		return nil, err
	}
	var flooding sync.WaitGroup
	going, cancel := context.WithCancel(ctx)
	flooding.Go(func() {
		planned := max(l.questions/questionsPerBout, 1)
		due := func(bout int) int { return min(l.questions*(2*bout+1)/(2*planned), l.questions) }
		for ; err == nil && going.Err() == nil && (b.bouts < planned || !b.bit()) && l.awaitAsked(going, due(b.bouts)) == nil; b.bouts++ {
			for i, p := range all {
				p.replica = l.deployment.replica(i + b.bouts)
			}
			var stopNoise func() error
			if stopNoise, err = all.start(ctx, l.options, b.model.counts); err == nil {
				pause(going, l.phase)
				awaitCoverage(going, headStart, b.bit)
				err = stopNoise()
			}
		}
	})
	return func() error {
		cancel()
		flooding.Wait()
		return err
	}, nil
}

func (b *boutsOutcome) enrol(ctx context.Context, l *load) (noise, error) {
	operator, asOperator := l.operator(), rig.Bearing(ctx, rig.OperatorToken())
	_, err := operator.SetPlan(asOperator, &pb.SetPlanRequest{Plan: &pb.Plan{Id: openPlan, Assistants: []string{brokenFree.id}}})
	if err = errors.Join(err, awaitTools(ctx, l.deployment)); err != nil {
		return nil, err
	}
	all, err := enrolNoise(ctx, l.deployment, b.model)
	for _, p := range b.model.people {
		_, assignErr := operator.AssignPlan(asOperator, &pb.AssignPlanRequest{Subject: p.subject, Plan: openPlan})
		err = errors.Join(err, assignErr)
	}
	return all, err
}

func (b *boutsOutcome) isNoisy(account string) bool {
	return b != nil && slices.ContainsFunc(b.model.people, func(p *person) bool { return p.noisy && p.account == account })
}

// checkBouts matches the noisy people's ledger to their rows of the log. Their questions have
// no ids, and their client tells nothing, so any that was in flight at a kill is in doubt.
func (r *report) checkBouts() {
	type entry struct {
		row
		tally
	}
	unlogged, doubtful, lost := map[entry]int{}, map[entry]int{}, map[row]int{}
	for _, q := range r.flooded {
		key := entry{row{q.person.account, q.assistant.id}, q.served}
		unlogged[key]++
		if slices.ContainsFunc(r.killed, func(at time.Time) bool { return q.began.Before(at) && at.Sub(q.began) < longestQuestion }) {
			r.cut[q] = true
			doubtful[key]++
		}
	}
	estimates := 0
	for _, logged := range r.log {
		switch key := (row{logged.GetAccount(), logged.GetAssistant()}); {
		case !r.isNoisy(key.account):
		case logged.GetEstimated():
			lost[key]--
			estimates++
		default:
			unlogged[entry{key, tallyOf(logged)}]--
		}
	}
	for key, n := range unlogged {
		if lost[key.row] += n; n < 0 || n > doubtful[key] {
			r.breach("%+v is %d times more in the ledger than in the log, with %d in doubt", key, n, doubtful[key])
		}
	}
	for key, n := range lost {
		if n > 0 {
			r.breach("%v: %d cut questions left no estimate", key, n)
		}
	}
	noise := r.model.counts
	r.addLine("Noisy calls", "%d in %d bouts (%v)", noise.all.sum(), r.bouts, noise.all)
	r.addLine("Noisy questions", "%d reached the provider, and are in the log as it billed them, but for %d estimates", len(r.flooded), estimates)
	if len(r.flooded) == 0 || noise.refusedForLoad() == 0 {
		r.breach("those who flood were never served, or never refused for load")
	}
	r.checkLimits(r.flooded)
}
