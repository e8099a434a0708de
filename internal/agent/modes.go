package agent

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/stipend/stipend/internal/llm"
)

// Modes are what the operator's modes file says.
type Modes struct {
	Modes   []*Mode
	Servers []*ToolServer
}

// Mode is a preset: a prompt, and the tools that the service runs for it.
type Mode struct {
	Name, Prompt string
	Suggestions  []string
	Tools        []ModeTool
	MaxToolCalls int
	// Controls are those that the mode fixes.
	Controls llm.Controls

	// boxes is set on an Agent's own copy.
	boxes map[*ToolServer]*toolbox
}

// ModeTool is a server's tool that a mode may use.
type ModeTool struct {
	Server *ToolServer
	// Name is the server's for it, and Alias the model's, which every provider takes.
	Name, Alias string
	// Ask says that the person must permit each call.
	Ask bool
}

// ToolServer is an MCP server that speaks streamable HTTP.
type ToolServer struct {
	Name string
	URL  *url.URL
	// Header goes with every request, and is how the server knows that Stipend is calling.
	Header  http.Header
	Timeout time.Duration
	// SendSubject tells it the person's subject beside their account.
	SendSubject bool
}

// Hosts returns where the mode's tools run.
func (m *Mode) Hosts() (hosts []string) {
	for _, tool := range m.Tools {
		if host := tool.Server.URL.Hostname(); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (m *Mode) tool(alias string) (ModeTool, bool) {
	if i := slices.IndexFunc(m.Tools, func(t ModeTool) bool { return t.Alias == alias }); i >= 0 {
		return m.Tools[i], true
	}
	return ModeTool{}, false
}
