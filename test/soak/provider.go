//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// A fate is how the provider treats a question.
type fate struct {
	name string
	// status and errorType are those of a refusal, which costs nothing. With a
	// status of 200 it is the stream's only event.
	status    int
	errorType string
	// breakOff ends a stream without its usage, after some of the text.
	breakOff func(*fakeprovider.Call)
	// unanswered drops the connection before its headers.
	unanswered bool
}

var (
	answered = fate{name: "answered"}
	refusals = []fate{
		{name: "400", status: 400, errorType: "invalid_request_error"},
		{name: "401", status: 401, errorType: "authentication_error"},
		{name: "429", status: 429, errorType: "rate_limit_error"},
		{name: "500", status: 500, errorType: "api_error"},
		{name: "503", status: 503, errorType: "api_error"},
		{name: "529", status: 529, errorType: "overloaded_error"},
		{name: "error before any output", status: 200, errorType: "api_error"},
	}
	breaks = []fate{
		{name: "reset before the headers", unanswered: true},
		{name: "reset mid-stream", breakOff: (*fakeprovider.Call).Reset},
		{name: "error mid-stream", breakOff: func(c *fakeprovider.Call) { c.Fail("overloaded_error", "Overloaded") }},
		{name: "early close", breakOff: func(*fakeprovider.Call) {}},
		{name: "close inside an event", breakOff: func(c *fakeprovider.Call) { c.Raw(`data: {"type":"content_bl`) }},
	}
	silence = fate{name: "silence", breakOff: func(c *fakeprovider.Call) { <-c.Request.Context().Done() }}
)

func (f fate) breaks() bool { return f.unanswered || f.breakOff != nil }

// A book has every question, and is the provider's ledger of what it served.
type book struct {
	// cap is the instance's, and stays at zero in a run without one.
	cap *rising

	mu        sync.Mutex
	questions []*question
}

func (b *book) add(seed uint64, p *person) *question {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := plan(seed, len(b.questions), p)
	if b.cap.atMost.Load() > 0 && q.fate.breaks() {
		q.assistant = brokenFree // so that no estimate could excuse an excess over the cap
	}
	b.questions = append(b.questions, q)
	return q
}

func (b *book) find(prompt string) *question {
	word, _, _ := strings.Cut(prompt, " ")
	id, _ := strconv.Atoi(word)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.questions[id]
}

// enter notes a request. A question that is sent again is one request to
// Stipend, but the provider bills every token that it serves.
func (b *book) enter(q *question, arrived time.Time, limit, sharedCap int64, u fakeprovider.Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q.arrived, q.limit, q.cap, q.served = arrived, limit, sharedCap, q.served.plus(q.assistant.bill(u))
	q.served.requests = 1
}

// serve is the provider. It never serves more input tokens than the question
// has bytes, nor more output than its ceiling.
func (b *book) serve(c *fakeprovider.Call) {
	q := b.find(c.Prompt())
	if c.Counting {
		c.Count(q.usage.Input)
		return
	}
	arrived, limit, sharedCap := time.Now(), q.person.limit.atMost.Load(), b.cap.atMost.Load()
	var served fakeprovider.Usage
	defer func() { b.enter(q, arrived, limit, sharedCap, served) }()

	switch f := q.fate; {
	case f.status == http.StatusOK:
		c.Fail(f.errorType, "Sorry")
	case f.status != 0:
		c.Reply(f.status, fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":"Sorry"}}`, f.errorType))
	case f.unanswered:
		served = fakeprovider.Usage{Input: q.usage.Input, Cached: q.usage.Cached}
		c.Reset()
	default:
		stream(c, q, &served)
	}
}

// stream sends an answer, and keeps served up to date as it goes.
func stream(c *fakeprovider.Call, q *question, served *fakeprovider.Usage) {
	const pieces = 4
	output, stop := q.usage.Output, fakeprovider.Done
	if output >= c.Ceiling() {
		output, stop = c.Ceiling(), fakeprovider.MaxTokens
	}
	*served = fakeprovider.Usage{Input: q.usage.Input, Cached: q.usage.Cached}
	c.Begin(*served)
	lettersPerToken := 3 + int64(q.id%3)
	for piece := range int64(pieces) {
		if q.fate.breakOff != nil && piece == pieces/2 {
			q.fate.breakOff(c)
			return
		}
		if !pause(c.Request.Context(), q.pace) {
			return // the replica is gone
		}
		tokens := (output - served.Output + pieces - piece - 1) / (pieces - piece)
		served.Output += tokens
		c.Text(prose(int(tokens * lettersPerToken)))
	}
	c.End(stop, *served)
}
