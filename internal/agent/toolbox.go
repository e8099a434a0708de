package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

const (
	listEvery   = 30 * time.Second
	listTimeout = 10 * time.Second
	// A server that is away is tried again after firstRetry, and then ever less often.
	firstRetry = 250 * time.Millisecond
	lastRetry  = 5 * time.Second
	// warmUp is how long after the start a question waits for a server's first list.
	warmUp = 3 * time.Second
)

// A toolbox knows which tools a server has. It lists them in the background, so
// that a server that is slow or away holds up no question.
type toolbox struct {
	server    *ToolServer
	transport http.RoundTripper
	log       *slog.Logger
	// tools is nil while the server is away.
	tools atomic.Pointer[map[string]llm.Tool]
	// tried is closed after the first try, and waited for until warmUntil.
	tried     chan struct{}
	warmUntil time.Time
	// stale asks for a new list now.
	stale chan struct{}
}

func newToolbox(server *ToolServer, transport http.RoundTripper, log *slog.Logger) *toolbox {
	return &toolbox{
		server: server, transport: transport, log: log.With("server", server.Name),
		tried: make(chan struct{}), warmUntil: time.Now().Add(warmUp), stale: make(chan struct{}, 1),
	}
}

func (b *toolbox) tool(ctx context.Context, name string) (llm.Tool, bool) {
	if wait := time.Until(b.warmUntil); wait > 0 {
		select {
		case <-b.tried:
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	if tools := b.tools.Load(); tools != nil {
		tool, ok := (*tools)[name]
		return tool, ok
	}
	return llm.Tool{}, false
}

func (b *toolbox) keepListing(ctx context.Context, modes []*Mode) {
	for first, retry := true, firstRetry; ; first = false {
		tools, err := b.list(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := listEvery
		if err != nil {
			wait, retry = retry, min(2*retry, lastRetry)
			if b.tools.Swap(nil) != nil || first {
				b.log.Warn("a tool server is away; its tools are not offered until it is back", "cause", causeOf(err))
			}
		} else if retry = firstRetry; b.tools.Swap(&tools) == nil || first {
			b.log.Info("a tool server is there", "tools", len(tools))
			for _, name := range b.server.missing(modes, tools) {
				b.log.Warn("a mode names a tool that its server does not have", "tool", name)
			}
		}
		if first {
			close(b.tried)
		}
		select {
		case <-ctx.Done():
			return
		case <-b.stale:
		case <-time.After(wait):
		}
	}
}

func (b *toolbox) relist() {
	select {
	case b.stale <- struct{}{}:
	default:
	}
}

func (b *toolbox) list(ctx context.Context) (map[string]llm.Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	s, err := connect(ctx, b.server, b.transport, nil)
	if err != nil {
		return nil, err
	}
	defer s.close()
	tools, written := map[string]llm.Tool{}, map[string]string{}
	for tool, err := range s.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		s.written.take(func(page rawjson.Value) {
			for listed := range page.Get("tools").Items() {
				written[listed.Get("name").String()] = asWritten(listed.Get("inputSchema"))
			}
		})
		schema := `{"type":"object"}`
		if object, ok := tool.InputSchema.(map[string]any); ok {
			decoded, _ := json.Marshal(object) // it came as JSON
			schema = cmp.Or(written[tool.Name], string(decoded))
		}
		// One server's odd tool must not get every question in the mode refused.
		if len(schema)+len(tool.Description) <= maxOutput && rawjson.Depth([]byte(schema)) < maxSchemaDepth {
			tools[tool.Name] = llm.Tool{Description: tool.Description, Schema: schema, Optional: true}
		}
	}
	return tools, nil
}

const maxSchemaDepth = 60

// missing returns the server's tools that a mode names, and that it does not have.
func (s *ToolServer) missing(modes []*Mode, has map[string]llm.Tool) (names []string) {
	for _, mode := range modes {
		for _, tool := range mode.Tools {
			if _, ok := has[tool.Name]; tool.Server == s && !ok && !slices.Contains(names, tool.Name) {
				names = append(names, tool.Name)
			}
		}
	}
	return names
}

// Check says whether a server is up, and has the tools that the modes name.
func (m Modes) Check(ctx context.Context, server *ToolServer, transport http.RoundTripper) error {
	tools, err := (&toolbox{server: server, transport: transport}).list(ctx)
	if err != nil {
		return errors.New(causeOf(err))
	}
	if missing := server.missing(m.Modes, tools); len(missing) > 0 {
		return fmt.Errorf("it lacks %q; it has %q", missing, slices.Sorted(maps.Keys(tools)))
	}
	return nil
}

// causeOf describes an error of listing without the server's URL, which may hold a key.
func causeOf(err error) string {
	return address.ReplaceAllString(err.Error(), "its URL")
}

var address = regexp.MustCompile(`https?://[^\s"]+`)
