// Package route takes a question to a provider, and decides when to try again,
// with which key, and when to leave the provider alone.
//
// A request is sent again only if it certainly cost nothing, so one hold covers
// all of a question's attempts and no delta is emitted twice.
package route

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/tracing"
	"github.com/stipend/stipend/internal/wait"
)

// A person is waiting, so there are few retries and none starts after retryWindow.
const (
	maxRetries   = 2
	firstBackoff = 100 * time.Millisecond
	retryWindow  = 2500 * time.Millisecond
)

// maxLowerings lets a ceiling come down from the highest to the lowest in steps of a quarter.
const maxLowerings = 6

// Ask sends a prepared question and reads the answer to its end, on the caller's
// goroutine. The sink may be nil. The error is an *llm.Failure. With or without
// one, the answer's charge is what to count, and q is the question as it was last sent.
func Ask(ctx context.Context, client *llm.Client, q *llm.Question, sink stream.Sink) (*llm.Answer, error) {
	return ask(ctx, client, q, sink, maxRetries)
}

func ask(ctx context.Context, client *llm.Client, q *llm.Question, sink stream.Sink, mostRetries int) (*llm.Answer, error) {
	start := time.Now()
	var changed changes
	for retries := 0; ; {
		span := tracing.StartAttempt(ctx, q)
		outcome := client.Attempt(ctx, q, start, sink)
		span.EndAttempt(outcome)
		if outcome.Failure == nil {
			// Only now is it known that the options were at fault, and not the question.
			if changed.omitted != 0 {
				client.Omit(changed.omitted)
			}
			return &outcome.Answer, nil
		}
		if outcome.Free && changed.adapt(client, q, outcome) {
			continue
		}
		pause := max(backoff(retries), outcome.Failure.RetryAfter)
		if !retryable(outcome) || retries == mostRetries || time.Since(start)+pause > retryWindow || !wait.For(ctx, pause) {
			return &outcome.Answer, outcome.Failure
		}
		retries++
	}
}

// changes are what was done to a question so that the provider takes it.
type changes struct {
	omitted   llm.Options
	lowerings int
}

// adapt changes a question as its failure suggests, and reports whether it could.
// No change makes it cost more. It is not inlined, to keep Ask's frame small.
//
//go:noinline
func (c *changes) adapt(client *llm.Client, q *llm.Question, o *llm.Outcome) bool {
	if more := o.Failure.Refused &^ q.Omit; more != 0 {
		q.Omit, c.omitted = q.Omit|more, c.omitted|more
		return true
	}
	if llm.DropRefusedTool(q, o.Failure) {
		return true
	}
	// A signature covers the turns before it, so it breaks when an app trims
	// them. The conversation can continue without the model's old reasoning.
	if o.BadSignatures {
		if unsigned, changed := client.WithoutSignatures(q); changed {
			*q = *unsigned
			return true
		}
	}
	if lower := client.LowerCeiling(q, o.Failure); lower > 0 && c.lowerings < maxLowerings {
		q.MaxOutput = lower
		c.lowerings++
		return true
	}
	return client.DropAfterOverflow(q, o.Failure) || llm.DropOptionalMedia(q, o.Failure)
}

// retryable reports whether a failure was free and may be transient: the
// provider was busy, or was not reached.
func retryable(o *llm.Outcome) bool {
	f := o.Failure
	unreached := f.Reason == refusal.ProviderFailed && f.Status == 0
	return o.Free && !o.NoRetry && (f.Reason == refusal.ProviderBusy || unreached)
}

// backoff grows fourfold with each retry, with up to as much again of jitter.
func backoff(retries int) time.Duration {
	pause := firstBackoff << (2 * retries)
	return pause + rand.N(pause)
}
