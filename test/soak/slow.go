//go:build unix

package main

import (
	"math/rand/v2"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// In the forms with kills, answers take seconds, as a real model's do.
const (
	slowTimeout = 8 * time.Second
	pieceEvery  = 150 * time.Millisecond
	// With a million questions, the mock would take most of the machine at that pace. It
	// is silent for up to 6.2 s while it thinks, and beside the floods it can be seconds late.
	pieceEveryOfAll, timeoutOfAll = 600 * time.Millisecond, 15 * time.Second
	// mostExcess is how far above the truth the estimates may sum, in percent.
	mostExcess = 25
)

// A slowAnswer is how a model works on one question.
type slowAnswer struct {
	// latency passes before it begins. It then makes speed tokens a second.
	latency time.Duration
	speed   float64
	// every is the time between pieces.
	every time.Duration
	// The first thinking of its output is never shown. A stream that breaks does so after breakAt of it.
	thinking, breakAt float64
}

// slowDown has a question's answer take seconds.
func (q *question) slowDown(r *rand.Rand, every time.Duration) {
	if q.behavior.name == answered.name && q.person.brokenStreams && r.IntN(8) == 0 {
		q.assistant = pick(r, brokenPriced) // only whole answers show an assistant's speed
	}
	usual := map[string]float64{"anthropic": 130, "openai": 200}[q.assistant.protocol]
	q.slow = &slowAnswer{latency: time.Duration(50+r.IntN(200)) * time.Millisecond, speed: usual * (0.8 + 0.4*r.Float64()), every: every, breakAt: r.Float64()}
	if r.IntN(3) > 0 {
		q.slow.thinking = 0.7 * r.Float64()
	}
	if r.IntN(4) == 0 {
		q.wait = 2 * time.Second
	}
}

// streamSlowly sends an answer, and bills each token as it is made, shown or not.
func streamSlowly(c *fakeprovider.Call, q *question, served *fakeprovider.Usage) {
	s, ctx := q.slow, c.Request.Context()
	output, stop := q.outputWithin(c.Ceiling())
	last, shown := output, int64(s.thinking*float64(output))
	if q.behavior.breakOff != nil {
		if last = int64(s.breakAt * float64(output)); q.behavior.afterText {
			last = max(last, shown+1)
		}
	}
	*served = fakeprovider.Usage{Input: q.usage.Input, Cached: q.usage.Cached}
	c.Begin(*served)
	for began := time.Now().Add(s.latency); served.Output < last; {
		alive := pause(ctx, min(s.every, time.Until(began.Add(time.Duration(float64(last)/s.speed*float64(time.Second))))))
		if served.Output = min(max(int64(time.Since(began).Seconds()*s.speed+0.5), 0), last); !alive {
			return // the replica is gone
		}
		if served.Output > shown {
			c.Text(prose(int((served.Output - shown) * q.lettersPerToken())))
			shown = served.Output
		}
	}
	if q.behavior.breakOff != nil {
		q.behavior.breakOff(c)
	} else {
		c.End(stop, *served)
	}
}

// checkEstimates checks that a sum of estimates errs high, and unless they are whole holds, not by much.
func (r *report) checkEstimates(what string, counted, served tally) {
	for unit, of := range map[string][2]int64{"tokens": {counted.tokens(), served.tokens()}, "millionths": {counted.cost, served.cost}} {
		if r.wholeHolds && of[0] < of[1] || !r.wholeHolds && r.timed && (of[0] < of[1] || of[0]*100 > of[1]*(100+mostExcess)) {
			r.breach("%s: the estimates have %s %s", what, unit, deviation(of[0], of[1]))
		}
	}
}
