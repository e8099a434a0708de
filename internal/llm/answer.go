package llm

import "time"

// Answer is the result of a model call. A failed call has one too, with the usage
// and evidence that came before the failure.
type Answer struct {
	// Parts are the model's turn in order, in a form that can be sent again.
	Parts []Part
	Stop  Stop
	// StopSequence is the one that ended it, where the provider says.
	StopSequence string
	// Vectors are an embedding's, in the order of its inputs.
	Vectors [][]float32
	// Usage is what the stream showed. Charge is what to count: for a cut answer, also what it may not have shown.
	Usage, Charge Usage
	Evidence      Evidence
}

// Stop says why the model ended its turn.
type Stop int

// The ways a turn ends. A complete answer that names none has StopEnd or StopToolCalls.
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
	// Audio is a part of Input too, and Seconds is its length.
	Audio, Seconds *int64
	// Total is the provider's own total.
	Total *int64
	// BilledMicros is the cost that the provider reported, in millionths of a US dollar, or 0.
	BilledMicros int64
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
		Audio: sum(u.Audio, other.Audio), Seconds: sum(u.Seconds, other.Seconds),
		BilledMicros: u.BilledMicros + other.BilledMicros,
	}
}

// Evidence is what the provider reported about a request, and how long it took.
type Evidence struct {
	Model string
	// Lane is who served the request, where the provider is a router.
	Lane      string
	RequestID string
	Latency   time.Duration
}
