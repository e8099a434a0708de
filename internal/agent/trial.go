package agent

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/stipend/stipend/assistants"
)

// Trials returns what each mode adds to a question, with the tools that the
// servers have now. A server that is away adds none.
func (m Modes) Trials(ctx context.Context, transport http.RoundTripper) []assistants.Trial {
	boxes := map[*ToolServer]*toolbox{}
	for _, server := range m.Servers {
		box := newToolbox(server, transport, slog.New(slog.DiscardHandler))
		if tools, err := box.list(ctx); err == nil {
			box.tools.Store(&tools)
		}
		close(box.tried)
		boxes[server] = box
	}
	trials := make([]assistants.Trial, len(m.Modes))
	for i, mode := range m.with(boxes) {
		run := &Run{task: Task{Mode: mode, Request: assistants.Request{Controls: mode.Controls}, Permissions: &Permissions{}}}
		trials[i] = assistants.Trial{Name: "mode " + mode.Name, Mode: true, Request: run.request(ctx)}
		for j := range trials[i].Request.Tools {
			trials[i].Request.Tools[j].Optional = false // the operator is to hear of a tool that questions go without
		}
	}
	return trials
}
