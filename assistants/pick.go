package assistants

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
)

// maxPicks is one guess, one pick from the person's grants, and more only while those keep changing.
const maxPicks = 10

// admit guesses the assistant and simply tries it, since nearly every question is
// allowed and well formed. The ledger verifies the guess under the person's lock.
// The assistant is returned also beside a refusal, if the request got that far.
func (d *admitter) admit(ctx context.Context, c *catalogue, caller people.Name, r Request, wait *budget.Wait) (*Assistant, *Question, error) {
	if err := r.check(); err != nil {
		return nil, nil, err
	}
	a := c.find(r.Assistant)
	if a == nil && r.OrModel {
		id, _ := c.resolve(r, c.ids)
		a = c.find(id)
	}
	if ids := c.ofKind[r.Job]; r.Assistant == "" && len(ids) > 0 {
		if a = c.find(d.defaults.get(caller.Subject)); a == nil || a.Endpoint.Job != r.Job {
			a = c.find(ids[0])
		}
	}
	// A fault for the guessed assistant counts only once the person's grants have confirmed the guess.
	var unfit *Assistant
	var fault error
	for pick := range maxPicks {
		var q llm.Question
		err := budget.ErrNotAllowed
		if a != nil {
			if q, err = a.prepare(r); err != nil && pick > 0 {
				return nil, nil, err
			} else if err != nil {
				unfit, fault = a, err
			}
		}
		if err == nil {
			h := d.newHolding(caller, a, r, q, wait)
			if r.Assistant == "" {
				h.claim.Preferred = c.ofKind[r.Job][:slices.Index(c.ofKind[r.Job], a.ID)]
			}
			var admitted *Question
			if admitted, err = h.admit(ctx); !errors.Is(err, budget.ErrNotAllowed) {
				return a, admitted, err
			}
		}
		var has budget.Access
		if told, ok := errors.AsType[*budget.NotAllowedError](err); ok {
			has = told.Access
		} else if has, err = d.standings.accessOf(ctx, caller, r.Account); err != nil {
			return nil, nil, err
		}
		id, err := c.resolve(r, has.Granted)
		if err == nil {
			a, err = c.allow(id, r.Job, has)
		}
		if err != nil {
			return nil, nil, err
		}
		if r.Assistant == "" && r.Job == llm.Chat {
			d.defaults.set(caller.Subject, a.ID)
		}
		if a == unfit {
			return nil, nil, fault
		}
	}
	return nil, nil, refusal.New(refusal.ReplicaBusy, "Your assistants kept changing while you asked. Ask again.").After(time.Second)
}
