package agent

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serveTool returns a server with the one tool "look".
func serveTool(schema string, options *mcp.StreamableHTTPOptions, look mcp.ToolHandler) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	server.AddTool(&mcp.Tool{Name: "look", InputSchema: json.RawMessage(schema)}, look)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)
}

func seeCat(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "a cat"}}}, nil
}

// looker returns a function that calls "look" within one run, and checks the outcome's code.
func looker(t *testing.T, handler http.Handler) func(arguments, code string) {
	t.Helper()
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	address, err := url.Parse(web.URL)
	if err != nil {
		t.Fatal(err)
	}
	server := &ToolServer{URL: address, Header: http.Header{}, Timeout: 10 * time.Second}
	agent := New(nil, Modes{Servers: []*ToolServer{server}}, web.Client().Transport, slog.New(slog.DiscardHandler))
	t.Cleanup(agent.Close)
	boxes := agent.current.Load().boxes
	<-boxes[server].tried
	run := &Run{agent: agent, task: Task{Mode: &Mode{boxes: boxes}}, sessions: map[*ToolServer]*session{}}
	t.Cleanup(func() { run.Close(nil) })
	return func(arguments, code string) {
		t.Helper()
		got := run.invoke(t.Context(), ModeTool{Server: server, Name: "look"}, arguments)
		if got.Code != code || code == "" && got.Output != "a cat" {
			t.Errorf("got %+v, want the code %q", got, code)
		}
	}
}

func TestAnArgumentIsRepeatedInTheHeaderThatItsSchemaNames(t *testing.T) {
	const schema = `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`
	look := looker(t, serveTool(schema, &mcp.StreamableHTTPOptions{Stateless: true}, seeCat))
	look(`{"region":"north"}`, "")
	look(`{"region":"south"}`, "")
}

func TestAResultIsFetchedWhereTheServerClosesItsStreamFirst(t *testing.T) {
	var runs atomic.Int32
	options := &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}
	look := looker(t, serveTool(`{"type":"object"}`, options, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		runs.Add(1)
		r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 50 * time.Millisecond})
		return seeCat(ctx, r)
	}))
	look("{}", "")
	if runs.Load() != 1 {
		t.Errorf("the tool ran %d times", runs.Load())
	}
}

func TestASessionThatTheServerHasForgottenIsReplaced(t *testing.T) {
	var last, forgotten atomic.Value
	tools := serveTool(`{"type":"object"}`, nil, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		last.Store(r.Session.ID())
		return seeCat(ctx, r)
	})
	look := looker(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && forgotten.Load() == r.Header.Get("Mcp-Session-Id") {
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"Session not found"}}`)
			return
		}
		tools.ServeHTTP(w, r)
	}))
	look("{}", "")
	forgotten.Store(last.Load())
	look("{}", codeUnavailable)
	look("{}", "")
}

func TestAServersRefusalOfACallIsNoOutage(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		for sent, code := range map[int64]string{
			jsonrpc.CodeInvalidParams:                 codeInvalidArguments,
			jsonrpc.CodeInternalError:                 codeToolError,
			jsonrpc.CodeMethodNotFound:                codeToolError,
			mcp.CodeMissingRequiredClientCapabilities: codeToolError,
		} {
			refuse := func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return nil, &jsonrpc.Error{Code: sent, Message: "no"}
			}
			looker(t, serveTool(`{"type":"object"}`, &mcp.StreamableHTTPOptions{Stateless: stateless}, refuse))("{}", code)
		}
	}
}
