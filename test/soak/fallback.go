//go:build unix

package main

import (
	"net/http"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// In the form with everything, some questions go to an assistant whose provider
// is down for a third of the time. Its fallback has other prices and another protocol.
var (
	flaky = &assistant{"flaky", "anthropic", 100, 10, 500}
	spare = &assistant{"spare", "openai", 200, 50, 800}
)

const flakyPeriod = 30 * time.Second

// turnAway answers for flaky's provider while it is down, which bills nothing. Otherwise it notes who answers.
func (l *ledger) turnAway(c *fakeprovider.Call, q *question) bool {
	first := strings.HasSuffix(c.Request.URL.Path, "/messages")
	if first && time.Since(l.opened)%flakyPeriod < flakyPeriod/3 {
		c.Reply(http.StatusServiceUnavailable, `{"type":"error","error":{"type":"overloaded_error","message":"Sorry"}}`)
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	q.fellBack = !first
	return false
}

// answering returns the assistant whose provider took the question, if any did.
func (q *question) answering() *assistant {
	if q.fellBack {
		return spare
	}
	return q.assistant
}

// stranded reports whether the first provider was down, and the fallback could not be admitted.
func (q *question) stranded() bool {
	switch rig.Refusal(q.answer.Err).GetMetadata()["fallback_reason"] {
	case "LIMIT_REACHED", "QUESTION_OVER_BUDGET", "BUDGET_HELD", "TOO_MANY_AT_ONCE":
	default:
		if !q.metOutage || q.ending() != "PROVIDER_BUSY" {
			return false
		}
	}
	return q.assistant == flaky && !q.reached()
}

// asAsked has the rows of the fallback under the assistant that was asked, since a
// hold that a kill left may be under either. The prices still tell them apart.
func asAsked(rows map[row]tally) map[row]tally {
	merged := map[row]tally{}
	for key, t := range rows {
		if key.assistant == spare.id {
			key.assistant = flaky.id
		}
		merged[key] = merged[key].plus(t)
	}
	return merged
}

// figuresOfProviders leaves out the questions that flaky turned away and no fallback took. They are requests to Stipend alone.
func (r *report) figuresOfProviders() map[row]tally {
	figures := asAsked(r.figures)
	for _, logged := range r.log {
		if key := (row{logged.GetAccount(), flaky.id}); logged.GetAssistant() == flaky.id && logged.GetRejected() {
			figures[key] = figures[key].minus(tally{requests: 1})
		}
	}
	return figures
}

func (q *question) frontName() string {
	if q.way == nil {
		return "gRPC"
	}
	return q.way.name
}

func hasEveryFront(byFront counts) bool { return len(byFront) == 1+len(ways) }

// checkFronts checks that each front had questions answered by both providers.
func (r *report) checkFronts() {
	answered, fellBack, stranded := counts{}, counts{}, 0
	for _, q := range r.questions {
		name := q.frontName()
		if f := q.answer.Finished; f != nil {
			if answered[name]++; q.fellBack {
				fellBack[name]++
			}
			if q.assistant == flaky && f.GetAssistant() != q.answering().id {
				r.breach("question %d was answered by %s, and its client was told %s", q.id, q.answering().id, f.GetAssistant())
			}
		} else if q.stranded() {
			stranded++
		}
	}
	r.addLine("Answered, by front", "%v", answered)
	r.addLine("Answered by the fallback", "%d (%v); it could not be admitted for %d", fellBack.sum(), fellBack, stranded)
	if !hasEveryFront(fellBack) {
		r.breach("not every front had a question fall back; ask more questions")
	}
}
