package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

const (
	// maxReply bounds what a tool server can make us read for one request.
	maxReply = 16 << 20
	// closeTimeout is how long a server gets to take note of a session's end.
	closeTimeout = time.Second
	// resumeTries is how often we ask for the rest of a stream that a server closed
	// before its result. Asking does not run the tool again.
	resumeTries = 2
)

var errToolTimeout = errors.New("the tool took too long")

// A session is a connection to a tool server, for one person or for listing.
type session struct {
	*mcp.ClientSession
	// end cuts the session's requests. The SDK detaches some from their caller's context.
	end context.CancelFunc
	// listed says that the SDK has seen the server's tools in this session.
	listed  bool
	written *transcript
}

// connect opens a session whose requests carry the server's headers and these.
func connect(ctx context.Context, server *ToolServer, transport http.RoundTripper, more http.Header) (*session, error) {
	header := server.Header.Clone()
	maps.Copy(header, more)
	open, end := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, end)()
	written := &transcript{}
	// Stipend offers a server nothing: no roots, no sampling, no questions to the person.
	client := mcp.NewClient(&mcp.Implementation{Name: "stipend", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	connected, err := client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: server.URL.String(), DisableStandaloneSSE: true, MaxRetries: resumeTries,
		HTTPClient: &http.Client{
			Transport: sessionTransport{transport, header, open, written},
			// A redirect would take the headers to a host that the operator did not name.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil)
	if err != nil {
		end()
		return nil, err
	}
	return &session{ClientSession: connected, end: end, written: written}, nil
}

// learn lists the tools where a schema wants arguments repeated in headers. The
// SDK sets those only for tools that it has listed in the same session.
func (s *session) learn(ctx context.Context, schema string) error {
	if s.listed || !strings.Contains(schema, `"x-mcp-header"`) {
		return nil
	}
	for _, err := range s.Tools(ctx, nil) {
		if err != nil {
			return err
		}
	}
	s.listed = true
	return nil
}

// call runs a tool. A NUL in its arguments is passed on, since it may mean something there.
func (s *session) call(ctx context.Context, name, arguments string) (*mcp.CallToolResult, error) {
	s.written.take(func(rawjson.Value) {})
	result, err := s.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(rawjson.RepairWith(arguments, `\u0000`))})
	s.written.take(func(written rawjson.Value) { restoreNumbers(result, written) })
	return result, err
}

func (s *session) close() {
	defer s.end()
	defer time.AfterFunc(closeTimeout, s.end).Stop()
	_ = s.Close()
}

type sessionTransport struct {
	next    http.RoundTripper
	header  http.Header
	open    context.Context
	written *transcript
}

func (t sessionTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	context.AfterFunc(t.open, cancel)
	r = r.Clone(ctx)
	maps.Copy(r.Header, t.header)
	resp, err := t.next.RoundTrip(r)
	if err == nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{t.written.record(io.LimitReader(resp.Body, maxReply)), resp.Body}
	}
	return resp, err
}

// invoke runs a tool. A call that fails is not tried again: it may have had its effect.
func (r *Run) invoke(ctx context.Context, tool ModeTool, arguments string) *Outcome {
	began, box := time.Now(), r.task.Mode.boxes[tool.Server]
	ctx, cancel := context.WithTimeoutCause(ctx, tool.Server.Timeout, errToolTimeout)
	defer cancel()
	r.replies.begin(r.task.Share)
	defer context.AfterFunc(r.agent.running, cancel)()

	var result *mcp.CallToolResult
	s, err := r.session(ctx, box)
	if err == nil {
		offered, _ := box.tool(ctx, tool.Name)
		err = s.learn(ctx, offered.Schema)
	}
	if err == nil {
		result, err = s.call(ctx, tool.Name, arguments)
	}
	var outcome *Outcome
	tooLarge := r.replies.end()
	switch refused, fromServer := errors.AsType[*jsonrpc.Error](err); {
	case err == nil:
		outcome = outcomeOf(result)
	case tooLarge:
		outcome = failed(codeUnavailable, "The tool's reply is too large to take now. It may still have had its effect.")
		r.closeSession(tool.Server)
	case errors.Is(context.Cause(ctx), errToolTimeout):
		outcome = failed(codeTimeout, fmt.Sprintf("The tool did not answer within %v. It may still have had its effect.", tool.Server.Timeout))
	case ctx.Err() != nil:
		outcome = new(Interrupted("", ""))
	case s != nil && fromServer && refused.Code == jsonrpc.CodeInvalidParams:
		outcome = failed(codeInvalidArguments, refused.Message)
	case s != nil && fromServer && aboutTheCall(err, refused.Code):
		outcome = failed(codeToolError, refused.Message)
	default:
		outcome = failed(codeUnavailable, "The tool's server cannot be reached now. Go on without it.")
		r.closeSession(tool.Server)
		box.relist()
	}
	outcome.Duration = time.Since(began)
	return outcome
}

// aboutTheCall tells a server's refusal of one call from a failure of the session.
// The SDK marks a request that failed over HTTP as rejected, also beside a server's
// own error, such as that it has forgotten the session.
func aboutTheCall(err error, code int64) bool {
	const rejected = -32005
	switch code {
	case jsonrpc.CodeMethodNotFound, mcp.CodeHeaderMismatch, mcp.CodeMissingRequiredClientCapabilities:
		return true // MCP gives these an HTTP error status
	}
	return !errors.Is(err, &jsonrpc.Error{Code: rejected})
}

// session returns this run's session with a server. Only Stipend sets the
// headers that say who is asking: no client and no model can.
func (r *Run) session(ctx context.Context, box *toolbox) (*session, error) {
	if s := r.sessions[box.server]; s != nil {
		return s, nil
	}
	who := http.Header{"Stipend-Account": {r.Account.String()}}
	if box.server.SendSubject {
		who.Set("Stipend-Subject", url.PathEscape(r.task.Caller.Subject))
	}
	s, err := connect(ctx, box.server, countingTransport{box.transport, &r.replies}, who)
	if err == nil {
		r.sessions[box.server] = s
	}
	return s, err
}

func (r *Run) closeSession(server *ToolServer) {
	if s := r.sessions[server]; s != nil {
		delete(r.sessions, server)
		r.agent.workers.Go(s.close)
	}
}
