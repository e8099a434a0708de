//go:build unix

package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// A soak that cannot fail proves nothing, so the checks are given wrong outcomes.
func TestTheChecksFindWhatIsWrongAndOnlyThat(t *testing.T) {
	key := row{"ada", reliable[0].id}
	one := reliable[0].bill(fakeprovider.Usage{Input: 100, Output: 400})
	estimate := tally{requests: 1, estimated: 1, input: 90}
	evening := time.Date(2026, 10, 31, 23, 59, 0, 0, time.UTC)
	lapse := func(o *outcome) { o.figures[key], o.lapsed[key] = one.plus(estimate), estimate }
	kill := func(o *outcome) {
		o.questions[1].replica.killed = time.Unix(1, 0)
		o.questions[1].began = time.Unix(0, 0)
		o.questions[1].answer = &rig.Answer{Err: status.Error(codes.Unavailable, "gone")}
	}
	tighten := func(o *outcome) { o.questions[1].limit = 999 }

	for name, c := range map[string]struct {
		change func(*outcome)
		breach string
	}{
		"all is well":             {func(*outcome) {}, ""},
		"one token too many":      {func(o *outcome) { o.figures[key] = o.figures[key].plus(tally{output: 1}) }, "the ledger has"},
		"an answer counted twice": {func(o *outcome) { o.figures[key] = o.figures[key].plus(one) }, "the ledger has"},
		"a finished answer lapsed": {func(o *outcome) {
			o.questions[1].replica.killed = time.Unix(1, 0)
			o.questions[1].began = time.Unix(0, 0)
			lapse(o)
		}, "the ledger has"},
		"a cut answer lapsed":        {func(o *outcome) { kill(o); lapse(o) }, ""},
		"a cut answer vanished":      {func(o *outcome) { kill(o); o.figures[key] = one }, "0 holds lapsed"},
		"one token past the limit":   {tighten, "served 1 past"},
		"one millionth past the cap": {func(o *outcome) { o.questions[1].cap-- }, "served 1 past its cap"},
		"a cap that never refused":   {func(o *outcome) { o.capRaises = 0 }, "did not bite"},
		"use that the cap misses":    {func(o *outcome) { o.figuresOfAll.cost++ }, "the figures sum to"},
		"past it only over two days": {func(o *outcome) {
			tighten(o)
			o.questions[1].asked, o.questions[1].arrived = evening.Add(time.Hour), evening.Add(time.Hour)
		}, ""},
		"past it only with a question of either day": {func(o *outcome) { tighten(o); o.questions[1].arrived = evening.Add(time.Hour) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			// Two finished answers use a limit of 1,000 daily tokens, and the cap, to the full.
			o := &outcome{figures: map[row]tally{key: one.plus(one)}, lapsed: map[row]tally{}, options: options{capped: true}, capRaises: 2}
			p := &person{account: key.account, limitKind: limitKinds[0], limit: risingLimit{step: 1000}}
			for id := range 2 {
				at := evening.Add(time.Duration(id) * time.Second)
				o.questions = append(o.questions, &question{
					id: id, person: p, assistant: reliable[0], behavior: answered, replica: &replica{},
					asked: at, arrived: at, limit: 1000, cap: 2 * one.cost, served: one, answer: &rig.Answer{Finished: &pb.Finished{}},
				})
			}
			c.change(o)

			r := &report{outcome: o, cut: map[*question]bool{}}
			r.checkFigures()
			r.checkLimits(r.questions)
			r.checkCap()
			wantBreach(t, r, c.breach)
		})
	}
}

func TestTheNoisyChecksFindWhatIsWrongAndOnlyThat(t *testing.T) {
	phaseOf := func(slowest time.Duration) *phase {
		times := slices.Repeat([]time.Duration{50 * time.Millisecond}, minForP99)
		copy(times, slices.Repeat([]time.Duration{slowest}, minForP99/100+1))
		return &phase{firstText: map[string][]time.Duration{"question": times}, failures: counts{}}
	}
	for breach, change := range map[string]func(*noisyOutcome){
		"":                    func(*noisyOutcome) {},
		"died":                func(n *noisyOutcome) { n.health[0].death = "it was killed" },
		"more than when idle": func(n *noisyOutcome) { n.health[0].peak++ },
		"kept 1 bytes":        func(n *noisyOutcome) { n.health[0].buffered++ },
		"holds lapsed":        func(n *noisyOutcome) { n.health[0].lapsed++ },
		"a lease ran out":     func(n *noisyOutcome) { n.leastLease = watchEvery },
		"REPLICA_BUSY":        func(n *noisyOutcome) { n.loud.failures["REPLICA_BUSY"]++ },
		"2.01 times as long":  func(n *noisyOutcome) { n.loud = phaseOf(201 * time.Millisecond) },
		"fewer than 1000":     func(n *noisyOutcome) { n.loud.firstText["question"] = n.loud.firstText["question"][1:] },
		"no TOO_LARGE":        func(n *noisyOutcome) { n.noise.endings[noToken]["TOO_LARGE"]++ },
		"no answer to Agree":  func(n *noisyOutcome) { delete(n.noise.answered, [2]string{"Agree", grpcFront.name}) },
	} {
		n := &noisyOutcome{
			quiet: phaseOf(100 * time.Millisecond), loud: phaseOf(200 * time.Millisecond), noise: newNoiseCounts(),
			health: []*replicaHealth{{idle: 30, peak: 30 + 2*maxBufferedMiB}}, leastLease: time.Second,
		}
		n.noise.note(noToken, floodResult{Ending: "INVALID_TOKEN"})
		n.noise.seen = counts{sawCount: 1, sawTool: 1, sawPhotoTurn: 1}
		for i, r := range allRoutes {
			n.noise.note(hoarding, floodResult{Method: r.name(), Front: r.front.name, Ending: tooManyAtOnce})
			if i < len(wantedEndings) {
				n.noise.note(hoarding, floodResult{Method: r.name(), Front: r.front.name, Ending: wantedEndings[i]})
			}
		}
		change(n)

		r := &report{outcome: &outcome{options: options{timed: true}, noisyOutcome: n}}
		r.checkNoise()
		r.checkHealth()
		r.checkApps()
		if got := strings.Join(r.breaches, "\n"); (got == "") != (breach == "") || !strings.Contains(got, breach) {
			t.Errorf("got the breaches %q, want %q", got, breach)
		}
	}
}
