//go:build unix

package main

import (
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
		o.questions[1].replica.killed = true
		o.questions[1].answer = &rig.Answer{Err: status.Error(codes.Unavailable, "gone")}
	}
	tighten := func(o *outcome) { o.questions[1].limit = 999 }

	for name, c := range map[string]struct {
		change func(*outcome)
		breach string
	}{
		"all is well":                {func(*outcome) {}, ""},
		"one token too many":         {func(o *outcome) { o.figures[key] = o.figures[key].plus(tally{output: 1}) }, "the ledger has"},
		"an answer counted twice":    {func(o *outcome) { o.figures[key] = o.figures[key].plus(one) }, "the ledger has"},
		"a finished answer lapsed":   {func(o *outcome) { o.questions[1].replica.killed = true; lapse(o) }, "the ledger has"},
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
			r.checkLimits()
			r.checkCap()
			if got := strings.Join(r.breaches, "\n"); (got == "") != (c.breach == "") || !strings.Contains(got, c.breach) {
				t.Errorf("got the breaches %q, want %q", got, c.breach)
			}
		})
	}
}
