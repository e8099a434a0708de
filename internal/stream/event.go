// Package stream carries an answer from its provider to whoever reads it.
//
// There is one type of event and one sink, from the protocol's decoder to the
// front. Only data flows this way: a sink returns nothing and never blocks, so
// no reader can slow a provider down or steer a question.
package stream

import "time"

// Kind says what an Event is.
type Kind uint8

// The kinds of event.
const (
	// Text and Reasoning are deltas: the next piece of the answer, or of the model's thinking.
	Text Kind = iota + 1
	Reasoning
	// ToolCall is the delta of a call's arguments.
	ToolCall
	// Progress follows each read from the provider that changed the answer.
	Progress
	// Signed ends a piece of reasoning, on protocols that sign it at once. Its text is the provider's block.
	Signed
)

// Event is one thing that happened while a model answered.
type Event struct {
	Kind Kind
	// Text is a delta's: valid UTF-8, and empty only for a ToolCall.
	Text string
	// Call is a ToolCall's, and the same for all its deltas.
	Call *Call
	// InputTokens and OutputTokens are what to count if the answer were cut here,
	// and Bytes is how much of it is in memory. They are set only for Progress.
	InputTokens, OutputTokens int64
	Bytes                     int
	// Until the next Progress, the output to count grows by Speed tokens a second: for so long, or with 0 without end.
	Speed float64
	For   time.Duration
}

// Call names a tool call that is streaming in. Index is its place among its turn's calls.
type Call struct {
	Index    int
	ID, Name string
}

// IsDelta reports whether the event carries a piece of the answer.
func (e Event) IsDelta() bool { return e.Kind == Text || e.Kind == Reasoning || e.Kind == ToolCall }

// Sink takes a question's events, on the goroutine that runs the question. Put must not block.
type Sink interface{ Put(Event) }

// SinkFunc is a function as a Sink.
type SinkFunc func(Event)

// Put calls f.
func (f SinkFunc) Put(e Event) { f(e) }
