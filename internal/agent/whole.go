package agent

import (
	"cmp"
	"context"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
)

// usualDimensions is what a vector is reckoned at until it has come.
const usualDimensions = 1536

// AskWhole takes an embedding or a transcription down the path of a question. The answer
// stays counted in the task's share. It is there beside an error too, if the question was admitted.
func (a *Agent) AskWhole(ctx context.Context, task Task) (*assistants.Answer, error) {
	// A small request can have a large reply, so that counts before it is asked for.
	r := &task.Request
	expected := min(len(r.Inputs), llm.MaxInputs) * 4 * min(cmp.Or(max(r.Dimensions, 0), usualDimensions), usualDimensions)
	if expected > 0 {
		if err := task.Share.Reserve(expected); err != nil {
			return nil, err
		}
	}
	size := 0
	defer func() {
		task.Share.Free(expected)
		task.Share.SetAnswer(size)
	}()
	question, err := a.assistants.Admit(ctx, task.Caller, *r)
	if err != nil {
		return nil, err
	}
	return question.Run(stream.SinkFunc(func(e stream.Event) {
		if size = max(size, e.Bytes); size > expected {
			task.Share.SetAnswer(size - expected)
		}
	}))
}
