// Package agent is the one loop that asks a model, runs a mode's tools, and asks
// again. Ask and conversations both use it.
//
// Every model call takes the path of a question in package assistants, so no
// check is skipped and no usage missed. The loop's only state is the turns that
// it has added: given those, another replica can take it up.
package agent

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
)

// Agent runs tasks on one replica.
type Agent struct {
	assistants *assistants.Service
	transport  http.RoundTripper
	log        *slog.Logger
	current    atomic.Pointer[toolset]
	// running ends all tool calls, and the listing of tools.
	running context.Context
	cut     context.CancelFunc
	workers sync.WaitGroup
}

// New returns an Agent, which starts to list its servers' tools.
func New(service *assistants.Service, modes Modes, transport http.RoundTripper, log *slog.Logger) *Agent {
	a := &Agent{assistants: service, transport: transport, log: log}
	a.running, a.cut = context.WithCancel(context.Background())
	a.Reload(modes)
	return a
}

// Cut ends all calls to models and tools, now and later.
func (a *Agent) Cut() {
	a.assistants.Cut()
	a.cut()
}

// Close waits for what the agent does in the background. No task may be running.
func (a *Agent) Close() {
	a.cut()
	a.workers.Wait()
}

// Modes returns the modes in the operator's order.
func (a *Agent) Modes() []*Mode { return a.current.Load().modes }

// Mode returns the mode of that name, and nil for the empty name.
func (a *Agent) Mode(name string) (*Mode, error) {
	if name == "" {
		return nil, nil
	}
	modes := a.Modes()
	if i := slices.IndexFunc(modes, func(m *Mode) bool { return m.Name == name }); i >= 0 {
		return modes[i], nil
	}
	return nil, a.unknownMode().At("mode")
}

// CheckModes refuses a name that is no mode's. The field is the request's that has the list.
func (a *Agent) CheckModes(names []string, field string) error {
	for i, name := range names {
		if mode, _ := a.Mode(name); mode == nil {
			return a.unknownMode().At("%s[%d]", field, i)
		}
	}
	return nil
}

func (a *Agent) unknownMode() *refusal.Error {
	var names []string
	for _, mode := range a.Modes() {
		names = append(names, mode.Name)
	}
	if len(names) == 0 {
		return refusal.New(refusal.UnknownMode, "The instance has no modes.")
	}
	return refusal.New(refusal.UnknownMode, "There is no such mode. The modes are: %s.", strings.Join(names, ", "))
}

// Task is a person's question, to be worked on until the model answers.
type Task struct {
	Caller  people.Name
	Request assistants.Request
	// Mode is nil for a plain question, which is one model call.
	Mode *Mode
	// Permissions is nil where there is no one to ask. `ask` tools are then not offered.
	Permissions *Permissions
	// Share counts the answers and the tools' replies.
	Share *capacity.Share
	// SoFar is the result of an earlier run that stopped to wait.
	SoFar Result
}

// Permissions are what a person has decided about `ask` tools.
type Permissions struct {
	// Always are the names of the tools that need no more asking.
	Always []string
	// Answered is the call that the person has just decided on, or nil.
	Answered *llm.ToolCall
	Denied   bool
}

// Result is what a task has added to the conversation.
type Result struct {
	Added []llm.Message
	// Answer is the last model call's, with the usage, cost and latency of all, failed ones too.
	assistants.Answer
	// Waiting is the call that the person must decide on before the task can go on.
	Waiting *llm.ToolCall
}

// Reportable reports whether a task that failed has added turns, or was charged.
func (r *Result) Reportable() bool { return len(r.Added) > 0 || r.Usage.Input+r.Usage.Output > 0 }

// Start returns a task's run, before its first step.
func (a *Agent) Start(task Task) (*Run, error) {
	r := &Run{agent: a, task: task, Result: task.SoFar}
	if task.Mode == nil {
		return r, nil
	}
	for i, tool := range task.Request.Tools {
		if _, taken := task.Mode.tool(tool.Name); taken {
			return nil, refusal.New(refusal.Malformed, "The mode has a tool of this name.").At("tools[%d].name", i)
		}
	}
	var err error
	if r.task.Request.Controls, err = task.Request.Controls.Under(task.Mode.Controls); err != nil {
		return nil, err
	}
	r.sessions = map[*ToolServer]*session{}
	if r.Added, r.Waiting = slices.Clone(r.Added), nil; len(r.Added) > 0 {
		r.findOpenCalls()
	}
	return r, nil
}
