package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/aside"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/stream"
)

// Run is a task in progress. Its front drives it one step at a time, and so can
// announce, store or stop it between any two:
//
//	for run.Next(ctx) {
//		if run.Question != nil {
//			run.AskModel(sink)
//		} else {
//			run.CallTool(ctx)
//		}
//	}
//
// One goroutine at a time may use it, and must Close it.
type Run struct {
	Result
	// Question is the next step if that is a model call, and Call if it is a tool's.
	Question *assistants.Question
	Call     *llm.ToolCall

	agent *Agent
	task  Task
	// open are the last model turn's calls that are ours to answer, and have no result yet.
	open []llm.ToolCall
	// last says that no model call follows those, and overLimit that this is an error.
	last, overLimit bool
	// tool is that of Call. Where the call is not to be made, refused is its outcome.
	tool    ModeTool
	refused *Outcome
	// vacate gives back the place that Call has among the person's questions at once, or is nil.
	vacate func()
	// size is that of the answers and results that the run has gathered.
	size int
	err  error
	// sessions are this run's own, so that no server keeps one person's state for another.
	sessions map[*ToolServer]*session
	replies  replyCounter
}

// Next checks and admits the next step, and reports whether there is one. There is
// none once the model has answered or has called one of the app's tools, when a
// permission is needed, and after an error or the end of ctx.
func (r *Run) Next(ctx context.Context) bool {
	r.Question, r.Call = nil, nil
	switch {
	case r.err != nil:
	case len(r.open) > 0:
		r.err = r.nextCall(ctx)
	case r.overLimit:
		r.err = refusal.New(refusal.ToolLimit, "The assistant wanted more than the %d tool calls that this mode allows.", r.task.Mode.MaxToolCalls)
	case !r.last:
		aside.Do(func() { r.Question, r.err = r.agent.assistants.Admit(ctx, r.task.Caller, r.request(ctx)) })
	}
	return r.Question != nil || r.Call != nil
}

// WaitOnlyUntil has the first model call give up its wait for holds when left is closed.
func (r *Run) WaitOnlyUntil(left <-chan struct{}) { r.task.Request.Left = left }

// Err returns what ended the run early, or nil. Result then has what was added and counted until then.
func (r *Run) Err() error { return r.err }

// Close frees what the run has. A step that was not taken is dropped, for that cause.
func (r *Run) Close(cause error) {
	if r.Question != nil {
		r.Question.Cancel(cause)
	}
	r.leavePlace()
	for server := range r.sessions {
		r.closeSession(server)
	}
}

// request returns the next model call.
func (r *Run) request(ctx context.Context) assistants.Request {
	req, mode := r.task.Request, r.task.Mode
	if mode != nil {
		req.Mode, req.OwnSystem = mode.Name, req.System != ""
		req.System = strings.Trim(mode.Prompt+"\n\n"+req.System, "\n")
		req.Messages, req.Tools = slices.Concat(req.Messages, r.Added), slices.Concat(req.Tools, r.offeredTools(ctx))
		if len(r.Added) > 0 && req.Controls.Forces() {
			req.Controls.ToolChoice = "" // or the model could never answer
		}
	}
	return req
}

// offeredTools returns the mode's tools whose servers are up.
func (r *Run) offeredTools(ctx context.Context) (tools []llm.Tool) {
	for _, tool := range r.task.Mode.Tools {
		if tool.Ask && r.task.Permissions == nil {
			continue
		}
		if listed, ok := r.task.Mode.boxes[tool.Server].tool(ctx, tool.Name); ok {
			listed.Name = tool.Alias
			tools = append(tools, listed)
		}
	}
	return tools
}

// AskModel takes the step that is a model call, and reads its answer to the end.
func (r *Run) AskModel(sink stream.Sink) {
	before := r.size
	answer, err := r.Question.Run(stream.SinkFunc(func(e stream.Event) {
		if e.IsDelta() {
			sink.Put(e)
		} else if e.Kind == stream.Progress {
			r.setSize(before + e.Bytes)
		}
	}))
	r.err = err
	if r.addUsage(answer); err == nil {
		r.addTurn(answer)
	}
}

// addTurn adds a model's whole answer, and notes what it leaves to do.
func (r *Run) addTurn(answer *assistants.Answer) {
	r.task.Request.Assistant, r.task.Request.Account = answer.Asked.ID, answer.Account
	r.task.Request.RequestID, r.task.Request.Left = "", nil // the first model call stands for the run
	r.Added = append(r.Added, llm.Message{Role: llm.Assistant, Parts: answer.Parts})
	if r.last = r.task.Mode == nil || answer.Stop != llm.StopToolCalls; !r.last {
		r.findOpenCalls()
	}
}

// setSize tells the share in steps, since all of a replica's shares have one lock.
func (r *Run) setSize(size int) {
	if size>>10 != r.size>>10 {
		r.task.Share.SetAnswer(size)
	}
	r.size = size
}

// addUsage makes an answer the run's last, with the usage, cost and latency of all.
func (r *Run) addUsage(answer *assistants.Answer) {
	if len(r.Added) > 0 {
		// A call that failed at no cost must not make the sums unreported, or hide the call that they are of.
		if r.err == nil || answer.Usage.Input+answer.Usage.Output > 0 {
			r.Usage = r.Usage.Plus(answer.Usage)
		} else {
			answer.Evidence.Model, answer.Evidence.Lane, answer.Evidence.RequestID = r.Evidence.Model, r.Evidence.Lane, r.Evidence.RequestID
		}
		answer.Stop = cmp.Or(answer.Stop, r.Stop)
		answer.Usage, answer.CostMicros = r.Usage, answer.CostMicros+r.CostMicros
		answer.Evidence.Latency += r.Evidence.Latency
	}
	r.Answer = *answer
}

// findOpenCalls notes what remains to do after the last model turn.
func (r *Run) findOpenCalls() {
	turn, results := r.Added[len(r.Added)-1], []llm.Part(nil)
	if turn.Role == llm.User {
		turn, results = r.Added[len(r.Added)-2], turn.Parts
	}
	for _, call := range callsIn(turn) {
		switch {
		case slices.ContainsFunc(results, func(p llm.Part) bool { return p.Result.CallID == call.ID }):
		case !call.BadInput && slices.ContainsFunc(r.task.Request.Tools, func(t llm.Tool) bool { return t.Name == call.Name }):
			r.last = true // the app's own
		default:
			r.open = append(r.open, call)
		}
	}
	r.overLimit = !r.last && r.callsMade() >= r.task.Mode.MaxToolCalls
}
