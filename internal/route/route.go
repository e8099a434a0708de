// Package route takes a question to a provider, and decides when to try again.
package route

import (
	"context"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
)

// Ask sends a prepared question and reads the answer to its end, on the caller's
// goroutine. The error is an *llm.Failure. With or without one, the answer's
// usage is what to count.
func Ask(ctx context.Context, client *llm.Client, q llm.Question, sink stream.Sink) (llm.Answer, error) {
	return client.Ask(ctx, q, listener{sink})
}

type listener struct{ stream.Sink }

func (l listener) Text(delta string)      { l.Put(stream.Event{Kind: stream.Text, Text: delta}) }
func (l listener) Reasoning(delta string) { l.Put(stream.Event{Kind: stream.Reasoning, Text: delta}) }

func (l listener) Progress(input, output int64, bytes int) {
	l.Put(stream.Event{Kind: stream.Progress, InputTokens: input, OutputTokens: output, Bytes: bytes})
}
