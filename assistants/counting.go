package assistants

import (
	"context"
	"errors"
	"time"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/pace"
	"github.com/stipend/stipend/internal/refusal"
)

// A counting call costs the person nothing, and uses up the provider's rate limit
// for everyone. So it has a rate for each person, and takes one of their places.
const (
	defaultCountsPerMinute = 30
	countBurst             = 40 * time.Second
)

// tokenizingRate is in KiB of a person's text, and keeps their part of a core near a twentieth.
var tokenizingRate = pace.Rate{PerSecond: 64, Burst: 16 * time.Second}

// mayTokenize counts that many bytes against a person's rate, unless it is used up.
func (d *admitter) mayTokenize(subject string, bytes int) bool {
	if d.tokenizing.Wait(subject) > 0 {
		return false
	}
	d.tokenizing.TakeMany(subject, int64(bytes>>10))
	return true
}

// countAndAdmit has the provider count a question whose bound is in its way, and claims again.
func (d *admitter) countAndAdmit(ctx context.Context, claim budget.Claim, a *Assistant, q llm.Question) (*budget.Hold, error) {
	claim.CanCount = false
	if wait := d.counts.Wait(claim.Subject); wait > 0 {
		hold, err := d.ledger.Admit(ctx, claim)
		refused, ok := errors.AsType[*refusal.Error](err)
		if ok && refused.Facts["max_input_tokens"] != "" && !q.MayDrop || errors.Is(err, budget.ErrCountFirst) { // it may yet fit
			return nil, refusal.New(refusal.TooManyAtOnce, "You have had many long questions measured. Wait a moment, or ask a shorter one.").
				With("limit", "counts_per_minute").After(max(wait, time.Second))
		}
		return hold, err
	}
	place, err := d.ledger.Admit(ctx, claim.Placeholder())
	if err != nil {
		return nil, err
	}
	d.counts.Take(claim.Subject)
	var uncounted error
	func() {
		defer place.Release()
		// A client that leaves must not free the place while the provider is still counting.
		var input int64
		if input, uncounted = a.client.Count(d.running, q); uncounted == nil {
			claim.Input, claim.LikelyInput = input, input
		}
	}()
	hold, err := d.ledger.Admit(ctx, claim)
	if !errors.Is(err, budget.ErrCountFirst) {
		return hold, err
	}
	// It has a PDF, and nothing else bounds that.
	failure, ok := errors.AsType[*llm.Failure](uncounted)
	if !ok || failure.Reason == refusal.ProviderFailed {
		failure = &llm.Failure{Reason: refusal.ProviderFailed, Cause: "its provider did not count the PDF", Setting: "CONTEXT_WINDOW"}
	}
	return nil, d.refusalOf(a, failure, llm.Evidence{}, "")
}
