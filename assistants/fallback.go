package assistants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
	"github.com/stipend/stipend/internal/stream"
)

// FallbacksOf returns the places of an assistant's fallbacks in the order in which
// they are tried: each is followed by its own. It refuses an unknown id, another kind and a circle.
func FallbacksOf(all []Assistant, id string) (order []int, err error) {
	placeOf := func(id string) int { return slices.IndexFunc(all, func(a Assistant) bool { return a.ID == id }) }
	var follow func(path []string) error
	follow = func(path []string) error {
		from := &all[placeOf(path[len(path)-1])]
		for _, next := range from.Fallback {
			switch i := placeOf(next); {
			case i < 0:
				return fmt.Errorf("%s falls back to %.64q, which is not in ASSISTANTS", from.ID, next)
			case slices.Contains(path, next):
				return fmt.Errorf("it leads in a circle: %s, %s", strings.Join(path, ", "), next)
			case all[i].Endpoint.Job != from.Endpoint.Job:
				return fmt.Errorf("%s is for %s, and its fallback %s for %s", from.ID, from.Endpoint.Job, next, all[i].Endpoint.Job)
			case !slices.Contains(order, i):
				order = append(order, i)
				if err := follow(append(path, next)); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = follow([]string{id})
	return order, err
}

// Fallbacks returns those that may answer for the assistant, in the order in which they are tried.
func (a *Assistant) Fallbacks() []*Assistant { return a.fallbacks }

// Health returns how the assistant's provider has answered this replica lately.
func (a *Assistant) Health() route.Health { return a.keys.Health() }

// coolingRefusal returns nil for nil.
func (a *Assistant) coolingRefusal(c *route.Cooling) error {
	if c == nil {
		return nil
	}
	return a.refusalFor(c.Failure).After(c.Wait).With("cooling_down", "true")
}

// isAway reports whether an admission failed only since the assistant is paused, or its provider fails.
func isAway(err error) bool {
	r, ok := errors.AsType[*refusal.Error](err)
	return ok && (route.Outage(r.Reason) || r.Reason == refusal.Paused && r.Facts["assistant"] != "")
}

// A detour is what a question needs to go on to a fallback.
type detour struct {
	// ctx is that of its admission, so nothing falls back for a client that has left.
	ctx     context.Context
	caller  people.Name
	request Request
	asked   *Assistant
	// left are the fallbacks that are still to be tried.
	left []*Assistant
	// first is the first of them that would not take the question, and why is its reason.
	first string
	why   refusal.Reason
}

// next admits the question to the first fallback that takes it, or returns nil. The handover may be nil.
func (t *detour) next(d *admitter, handover *budget.Handover) *Question {
	wait := d.newWait(t.request)
	defer wait.End(t.ctx)
	for len(t.left) > 0 && t.ctx.Err() == nil {
		a := t.left[0]
		t.left = t.left[1:]
		prepared, err := a.prepare(t.request)
		if err == nil {
			h := d.newHolding(t.caller, a, t.request, prepared, wait)
			h.claim.Granted, h.claim.GrantedHost, h.claim.Handover = t.asked.ID, t.asked.Host(), handover
			var q *Question
			if q, err = h.admit(t.ctx); err == nil {
				d.metrics.Fallback(t.asked.ID, a.ID)
				q.Asked, q.detour = t.asked, t
				return q
			}
		}
		if t.first == "" {
			if t.first, t.why = a.ID, refusal.ReasonOf(err); errors.Is(err, budget.ErrNotAllowed) {
				t.why = refusal.NotAgreed
			}
		}
	}
	return nil
}

// explain adds to a refusal why no fallback answered. It may be called on nil.
func (t *detour) explain(err error) error {
	if r, ok := errors.AsType[*refusal.Error](err); ok && t != nil && t.first != "" {
		return r.With("fallback", t.first).With("fallback_reason", string(t.why))
	}
	return err
}

// fallBack has a fallback answer a question that failed at no cost. It keeps the question's id, and so its one row in the log.
func (q *Question) fallBack(failed *llm.Answer, failure error, sink stream.Sink) (*Answer, error) {
	d, handover := q.admitter, q.hold.HandOver()
	if q.hold = nil; handover != nil {
		q.detour.request.Left = nil // its call may have returned since
		if next := q.detour.next(d, handover); next != nil {
			d.logFailure(q.Assistant, failure.(*llm.Failure), failed.Evidence, q.ID.String()) //nolint:errorlint // route wraps none
			next.current, next.asked, next.call, q.prepared = q.current, q.asked, q.call, llm.Question{}
			q.current.Store(next)
			return next.Run(sink)
		}
		// None took it, so it is logged as it failed. That needs a hold, though of nothing.
		q.logged.Handover = handover
		q.hold, _ = d.ledger.Admit(d.running, *q.logged)
	}
	return q.settle(failed, failure)
}
