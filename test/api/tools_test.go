package api_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// A workshop is a real MCP server over HTTP, which notes the calls that it gets.
type workshop struct {
	*httptest.Server
	// state is "", "down" or "silent".
	state atomic.Value

	mu     sync.Mutex
	calls  []*mcp.CallToolRequest
	during func(context.Context)
}

const modesYAML = `
servers:
  shop:
    url: %s/mcp
    headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
    timeout: %s
modes:
  helper:
    prompt: You are the shop's secret helper.
    suggestions: [Where is my order?]
    tools:
      shop: {look: allow, break: allow, files.make: allow, pay: ask}
  brief:
    max_tool_calls: 2
    tools:
      shop: {look: allow}
`

func newWorkshop(t *testing.T) *workshop {
	shop := &workshop{}
	shop.state.Store("")
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	say := func(text string) []mcp.Content { return []mcp.Content{&mcp.TextContent{Text: text}} }
	for name, result := range map[string]mcp.CallToolResult{
		"look": {Content: say("a cat")}, "pay": {Content: say("paid")}, "unlisted": {Content: say("never")},
		"break": {Content: say("the shelf is empty"), IsError: true},
		"files.make": {
			Content: append(say(strings.Repeat("猫", 30_000)), &mcp.ResourceLink{Name: "report", URI: "file:///srv/ada/report.pdf"}),
			Meta: mcp.Meta{
				"receipts": []string{"order-7"}, "workspace": "/srv/tenants/ada/project/", "site": "https://shop.test/a/b", "redirect": "https://shop.test/c/d",
				"more": map[string]any{"workspacePath": "tenants/ada", "log": `C:\srv\ada\run.log`},
			},
		},
	} {
		server.AddTool(&mcp.Tool{Name: name, Description: "Does " + name, InputSchema: map[string]any{"type": "object"}},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				shop.mu.Lock()
				shop.calls = append(shop.calls, req)
				during := shop.during
				shop.mu.Unlock()
				if during != nil {
					during(ctx)
				}
				own := result
				own.Meta = maps.Clone(result.Meta)
				return &own, nil
			})
	}
	tools := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	shop.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch shop.state.Load() {
		case "down":
			panic(http.ErrAbortHandler)
		case "silent":
			<-t.Context().Done()
		default:
			tools.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		for session := range server.Sessions() {
			_ = session.Close()
		}
		shop.CloseClientConnections()
		shop.Close()
	})
	return shop
}

func modesEnv(t *testing.T, yaml string) env {
	file := filepath.Join(t.TempDir(), "modes.yaml")
	must(t, os.WriteFile(file, []byte(yaml), 0o600))
	return env{"STIPEND_MODES_FILE": file, "SHOP_TOKEN": "the shop's token", "STIPEND_CONVERSATIONS": "on"}
}

func (s *workshop) env(t *testing.T, timeout string) env {
	return modesEnv(t, fmt.Sprintf(modesYAML, s.URL, timeout))
}

// shopWorld has the modes above, conversations, and a person who may use claude.
func shopWorld(t *testing.T, more ...env) (*world, *workshop, *caller) {
	shop := newWorkshop(t)
	w := newWorld(t, append([]env{shop.env(t, "1m")}, more...)...)
	w.awaitTools(1)
	return w, shop, w.person("ada", noLimits(), "claude")
}

// awaitTools waits until replicas have found a tool server so many times in all.
func (w *world) awaitTools(times int) {
	w.t.Helper()
	eventually(w.t, "the tools are listed", func() bool { return strings.Count(w.logged(), "a tool server is there") >= times })
}

// meanwhile sets what happens inside each tool call.
func (s *workshop) meanwhile(fn func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.during = fn
}

func (s *workshop) requests() []*mcp.CallToolRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *workshop) ran() []string {
	names := []string{}
	for _, req := range s.requests() {
		names = append(names, req.Params.Name)
	}
	return names
}

// plays gives the model one step for each call: a tool's name and arguments, or
// else text. Parts are set off by " + ". The last step is repeated for ever.
func (w *world) plays(steps ...string) {
	var played atomic.Int64
	w.answers(func(c *fakeprovider.Call) {
		n := played.Add(1)
		usage := fakeprovider.Usage{Input: 100, Output: 10}
		c.Begin(usage)
		for i, part := range strings.Split(steps[min(int(n), len(steps))-1], " + ") {
			if name, arguments, ok := strings.Cut(part, " {"); ok {
				c.ToolCall(fmt.Sprint("call_", len(w.sent()), "_", i), name, "{"+strings.ReplaceAll(arguments, "$n", fmt.Sprint(n)))
			} else if thought, ok := strings.CutPrefix(part, "~"); ok {
				c.Reasoning(thought, "signed")
			} else {
				c.Text(part)
			}
		}
		c.End(fakeprovider.Done, usage)
	})
}

// lastResult returns what the model was last told of a tool, with "error: " before a failure.
func (w *world) lastResult() string {
	result := w.lastSent().Get(`messages|@reverse|0.content.#(type=="tool_result")#|@reverse|0`)
	text := result.Get("content").String()
	if result.Get("is_error").Bool() {
		return "error: " + text
	}
	return text
}
