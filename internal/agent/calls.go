package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/tracing"
)

// nextCall makes the first open call the next step, or notes that it waits for the person.
func (r *Run) nextCall(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	call := r.open[0]
	r.tool, r.refused = r.check(call)
	if p := r.task.Permissions; r.refused == nil && p != nil {
		// A reply holds for the one call that was shown, once. A denial holds even
		// if the operator has allowed the tool since it was asked for.
		answered := p.Answered != nil && *p.Answered == call
		p.Answered = nil
		switch {
		case answered && p.Denied:
			r.refused = failed(codeDenied, "The person did not allow this call. Go on without it.")
		case !answered && r.tool.Ask && !slices.Contains(p.Always, call.Name):
			r.Waiting = &call
			return nil
		}
	}
	if r.refused == nil {
		// This also checks the person's access: the model call that asked for the tool may have been admitted long ago.
		var err error
		if r.vacate, err = r.agent.assistants.Occupy(ctx, r.task.Caller, r.Account, r.Asked, r.task.Mode.Name); err != nil {
			return err
		}
	}
	r.Call, r.open = &call, r.open[1:]
	return nil
}

// CallTool takes the step that is a tool call, and adds its result for the model.
func (r *Run) CallTool(ctx context.Context) Outcome {
	// A name that the model made up is its text.
	outcome, span := r.refused, tracing.From(ctx).StartTool(cmp.Or(r.tool.Alias, "unknown"), r.QuestionID)
	if outcome == nil {
		outcome = r.invoke(ctx, r.tool, r.Call.Input)
		r.leavePlace()
	}
	span.End(outcome.Code)
	r.setSize(r.size + len(outcome.Output))
	outcome.CallID, outcome.Name = r.Call.ID, r.Call.Name
	if r.Added[len(r.Added)-1].Role != llm.User {
		r.Added = append(r.Added, llm.Message{Role: llm.User})
	}
	results := &r.Added[len(r.Added)-1]
	results.Parts = append(results.Parts, llm.Part{Kind: llm.ResultPart, Result: outcome.result()})
	if r.agent.running.Err() != nil {
		r.err = refusal.ShutDown()
	}
	return *outcome
}

func (r *Run) leavePlace() {
	if r.vacate != nil {
		r.vacate()
		r.vacate = nil
	}
}

// check returns a call's tool, or an outcome that tells the model what to correct.
func (r *Run) check(call llm.ToolCall) (ModeTool, *Outcome) {
	tool, known := r.task.Mode.tool(call.Name)
	switch {
	case r.callsMade() >= r.task.Mode.MaxToolCalls:
		return tool, failed(codeToolLimit, "No more tool calls are allowed for this question. Answer with what you have.")
	case call.BadInput:
		return tool, failed(codeInvalidArguments, "The arguments are not a JSON object. Call the tool again with valid JSON.")
	case !known || tool.Ask && r.task.Permissions == nil:
		return tool, failed(codeUnknownTool, "There is no tool of this name. Use only the tools that you were given.")
	case r.thirdInARow(call):
		return tool, failed(codeRepeatedCall, "This is the third such call in a row, and was not run. Use the earlier result, or change the arguments.")
	}
	return tool, nil
}

func callsIn(messages ...llm.Message) (calls []llm.ToolCall) {
	for _, message := range messages {
		for _, part := range message.Parts {
			if part.Kind == llm.CallPart {
				calls = append(calls, *part.Call)
			}
		}
	}
	return calls
}

// callsMade counts the calls that have a result. Faulty ones count too, or a
// model could make them for ever.
func (r *Run) callsMade() (n int) {
	for _, message := range r.Added {
		if message.Role == llm.User {
			n += len(message.Parts)
		}
	}
	return n
}

func (r *Run) thirdInARow(call llm.ToolCall) bool {
	calls := callsIn(r.Added...)
	i := len(calls) - 1
	for calls[i].ID != call.ID {
		i--
	}
	same := func(other llm.ToolCall) bool {
		return other.Name == call.Name && !other.BadInput && canonical(other.Input) == canonical(call.Input)
	}
	return i >= 2 && same(calls[i-1]) && same(calls[i-2])
}

// canonical writes a JSON object without regard to its spacing and the order of its keys.
func canonical(object string) string {
	var value any
	decoder := json.NewDecoder(strings.NewReader(object))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return object
	}
	text, _ := json.Marshal(value) // what was decoded can be encoded
	return string(text)
}
