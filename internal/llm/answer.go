package llm

import (
	"fmt"
	"time"

	"github.com/stipend/stipend/internal/refusal"
)

// Answer is what a model call gave. A failed call has one too, with the usage
// and evidence that came before the failure.
type Answer struct {
	// Parts are the model's turn in order, fit to be sent again.
	Parts    []Part
	Stop     Stop
	Usage    Usage
	Evidence Evidence
}

// Stop says why the model ended its turn.
type Stop int

// The ways a turn ends. A whole answer that names none has StopEnd or StopToolCalls.
const (
	StopEnd Stop = iota + 1
	StopToolCalls
	StopMaxTokens
	StopRefusal
)

// Usage is a count of tokens that means the same for every protocol. A nil
// count was not reported, which is not zero.
type Usage struct {
	// Input includes cache reads and writes; Output includes reasoning.
	Input, Output int64
	// Cached and CacheWrite are parts of Input; Reasoning is a part of Output.
	Cached, CacheWrite, Reasoning *int64
	// Total is the provider's own total.
	Total *int64
	// Estimated says that Input or Output is our estimate.
	Estimated bool
}

// Plus returns the sum of two calls' usage. A count that either left out is unreported.
func (u Usage) Plus(other Usage) Usage {
	sum := func(a, b *int64) *int64 {
		if a == nil || b == nil {
			return nil
		}
		return new(*a + *b)
	}
	return Usage{
		Input: u.Input + other.Input, Output: u.Output + other.Output, Estimated: u.Estimated || other.Estimated,
		Cached: sum(u.Cached, other.Cached), CacheWrite: sum(u.CacheWrite, other.CacheWrite),
		Reasoning: sum(u.Reasoning, other.Reasoning), Total: sum(u.Total, other.Total),
	}
}

// Evidence is what the provider said of a request, and how long it took.
type Evidence struct {
	Model string
	// Lane is who served the request, where the provider is a router.
	Lane      string
	RequestID string
	Latency   time.Duration
}

// Failure is a call that the provider did not answer to its end. It holds none
// of the provider's prose, which can echo a key or a question.
type Failure struct {
	// Reason is ProviderKey, ProviderBusy, ProviderRefused, ContextOverflow or
	// ProviderFailed.
	Reason refusal.Reason
	// Cause is what happened in our own words, such as "the stream ended early".
	Cause string
	// Status is the HTTP status, or 0 where none came.
	Status int
	// Type is the provider's name for the error, where it gave a safe one.
	Type string
	// RetryAfter is the wait that the provider named, or 0.
	RetryAfter time.Duration
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s: %s (status %d, type %q)", f.Reason, f.Cause, f.Status, f.Type)
}
