//go:build unix

package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// A behavior is how the provider treats a question.
type behavior struct {
	name string
	// status and errorType are those of a refusal, which costs nothing. With a
	// status of 200 it is the stream's only event.
	status    int
	errorType string
	// breakOff ends a stream without its usage, after some of the text.
	breakOff func(*fakeprovider.Call)
	// unanswered drops the connection before its headers.
	unanswered bool
	// afterText keeps a slow answer from breaking while it thinks: vendors bill no overload before any output.
	afterText bool
}

var (
	answered = behavior{name: "answered"}
	refusals = []behavior{
		{name: "400", status: 400, errorType: "invalid_request_error"},
		{name: "401", status: 401, errorType: "authentication_error"},
		{name: "429", status: 429, errorType: "rate_limit_error"},
		{name: "500", status: 500, errorType: "api_error"},
		{name: "503", status: 503, errorType: "api_error"},
		{name: "529", status: 529, errorType: "overloaded_error"},
		{name: "error before any output", status: 200, errorType: "api_error"},
	}
	breaks = []behavior{
		{name: "reset before the headers", unanswered: true},
		{name: "reset mid-stream", breakOff: (*fakeprovider.Call).Reset},
		{name: "error mid-stream", afterText: true, breakOff: func(c *fakeprovider.Call) { c.Fail("overloaded_error", "Overloaded") }},
		{name: "early close", breakOff: func(*fakeprovider.Call) {}},
		{name: "close inside an event", breakOff: func(c *fakeprovider.Call) { c.Raw(`data: {"type":"content_bl`) }},
	}
	silence = behavior{name: "silence", breakOff: func(c *fakeprovider.Call) { <-c.Request.Context().Done() }}
)

func (b behavior) breaks() bool { return b.unanswered || b.breakOff != nil }

// A ledger has every question, and what the provider served for each.
type ledger struct {
	// cap is the instance's, and stays at zero in a run without one.
	cap    *risingLimit
	clock  rig.Clock
	opened time.Time
	options

	mu        sync.Mutex
	questions []*question
}

func (l *ledger) add(p *person) *question {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := plan(l.options, len(l.questions), p)
	if l.cap.upperBound.Load() > 0 && slices.Contains(broken, q.assistant) && !l.wholeHolds {
		q.assistant = brokenFree // so that no estimate could excuse an excess over the cap
	}
	l.questions = append(l.questions, q)
	return q
}

func (l *ledger) find(prompt string) *question {
	word, _, _ := strings.Cut(prompt, " ")
	id, _ := strconv.Atoi(word)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.questions[id]
}

// An arrival is when a request came, and the limits of that time.
type arrival struct {
	time                time.Time
	limit, cap, granted int64
	limits              []int64
}

// record notes a request. A question that is sent again is one request to
// Stipend, but the provider bills every token that it serves.
func (l *ledger) record(q *question, at arrival, u fakeprovider.Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q.arrived, q.limit, q.cap, q.limits, q.granted = at.time, at.limit, at.cap, at.limits, at.granted
	q.served = q.served.plus(q.answering().bill(u))
	if q.served.requests = 1; q.assistant == timed && q.behavior.status == 0 {
		q.served.cost += q.seconds * timedSecond
	}
}

// serve is the provider. It never serves more input tokens than the question
// has bytes, nor more output than its ceiling.
func (l *ledger) serve(c *fakeprovider.Call) {
	q := l.find(c.Prompt() + startOf(c))
	if c.Counting {
		c.Count(q.usage.Input)
		return
	}
	if q.assistant == flaky && l.turnAway(c, q) {
		return
	}
	p, upperBound := q.person, func(r *risingLimit) int64 { return r.upperBound.Load() }
	at := arrival{time: l.clock.Now()}
	at.limit, at.cap, at.limits, at.granted = upperBound(&p.limit), upperBound(l.cap), p.limits(upperBound), p.wallet.granted.Load()
	var served fakeprovider.Usage
	defer func() { l.record(q, at, served) }()

	switch b := q.behavior; {
	case b.status == http.StatusOK:
		c.Fail(b.errorType, "Sorry")
	case b.status != 0:
		c.Reply(b.status, fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":"Sorry"}}`, b.errorType))
	case b.unanswered:
		served = fakeprovider.Usage{Input: q.usage.Input, Cached: q.usage.Cached}
		c.Reset()
	case slices.Contains(otherKinds, q.assistant):
		served = serveOtherKind(c, q)
	case q.slow != nil:
		streamSlowly(c, q, &served)
	default:
		stream(c, q, &served)
	}
}

// stream sends an answer, and keeps served up to date as it goes.
func stream(c *fakeprovider.Call, q *question, served *fakeprovider.Usage) {
	const pieces = 4
	output, stop := q.outputWithin(c.Ceiling())
	*served = fakeprovider.Usage{Input: q.usage.Input, Cached: q.usage.Cached}
	c.Begin(*served)
	for piece := range int64(pieces) {
		if q.behavior.breakOff != nil && piece == pieces/2 {
			q.behavior.breakOff(c)
			return
		}
		if !pause(c.Request.Context(), q.pace) {
			return // the replica is gone
		}
		tokens := (output - served.Output + pieces - piece - 1) / (pieces - piece)
		served.Output += tokens
		c.Text(prose(int(tokens * q.lettersPerToken())))
	}
	c.End(stop, *served)
}
