//go:build unix

package faults_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// follow hands on a conversation's further events, until no turn is thinking.
func (k *conversation) follow(each func(*pb.Event)) error {
	stream, err := k.api().WatchEvents(k.bearing, &pb.WatchEventsRequest{ConversationId: k.id, After: k.last.GetNumber(), WhileThinking: true})
	for err == nil {
		var item *pb.WatchEventsResponse
		if item, err = stream.Recv(); item.GetEvent() != nil {
			err = same("event", item.GetEvent().GetNumber(), k.last.GetNumber()+1)
			k.last = item.GetEvent()
			each(k.last)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// withMode serves a model and a tool that gives 32 KiB of random text, under that rule.
func (w *world) withMode(rule string, model fakeprovider.Script) env {
	server := mcp.NewServer(&mcp.Implementation{Name: "library", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "read"}, func(context.Context, *mcp.CallToolRequest, struct {
		Page int `json:"page"`
	}) (*mcp.CallToolResult, any, error) {
		var page strings.Builder
		for page.Len() < 32<<10 {
			page.WriteString(rand.Text())
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: page.String()}}}, nil, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	mux.Handle("/", model)
	both := httptest.NewServer(mux)
	w.t.Cleanup(both.Close)
	file := filepath.Join(w.t.TempDir(), "modes.yaml")
	w.must(os.WriteFile(file, fmt.Appendf(nil, "servers: {s: {url: %q}}\nmodes: {m: {max_tool_calls: 100, tools: {s: {read: %s}}}}", both.URL+"/mcp", rule), 0o600))
	return env{"STIPEND_MODES_FILE": file, "STIPEND_CONVERSATIONS": "on", "ASSISTANT_CLAUDE_BASE_URL": both.URL}
}

func TestStreamingTurnsAndTheirWatchersShareTheirRoundTrips(t *testing.T) {
	const turns, rounds = 250, 8
	w := newWorld(t)
	// In each round every answer gets one delta, and the next begins when all watchers have theirs.
	var begin [rounds + 1]chan struct{}
	for i := range begin {
		begin[i] = make(chan struct{})
	}
	mode := w.withMode("allow", func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 10})
		for round, begun := range begin {
			c.Text(fmt.Sprint(round))
			select {
			case <-begun:
			case <-w.ctx.Done():
			}
		}
		c.End(fakeprovider.Done, fakeprovider.Usage{Input: 10, Output: 5})
	})
	proxy, throughProxy := w.proxy()
	r := w.start(mode, throughProxy)
	var deltas atomic.Int64
	var watching sync.WaitGroup
	errs := make([]error, turns)
	for i := range turns {
		k := w.person(fmt.Sprint("person-", i), r.conn).conversation().send("Count")
		watching.Go(func() {
			var text string
			errs[i] = errors.Join(k.follow(func(e *pb.Event) {
				text += e.GetTextDelta().GetText()
				deltas.Add(int64(len(e.GetTextDelta().GetText())))
			}), same("text", text, "012345678"), same("completed", k.last.GetTurnCompleted() != nil, true))
		})
	}
	w.until(func() error { return same("deltas", deltas.Load(), turns) })

	proxy.SetLatency(20 * time.Millisecond)
	trips := proxy.Count(nil)
	for round, begun := range begin[:rounds] {
		close(begun)
		w.until(func() error { return same("deltas", deltas.Load(), int64(round+2)*turns) })
	}
	// Unshared, each delta takes five to be written and two to be read.
	took := trips.Load()
	t.Logf("%d deltas took %d round trips", turns*rounds, took)
	if took > turns*rounds/2 {
		t.Fail()
	}
	close(begin[rounds])
	watching.Wait()
	w.must(errors.Join(errs...))
}

func TestWhatATurnWritesGrowsLinearlyWithItsToolCalls(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule          string
		calls, atOnce int
	}{
		"without a wait":              {"allow", 100, 10},
		"each after a permission":     {"ask", 30, 1},
		"all at once, with each wait": {"ask", 30, 30},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWithOwnCluster(t)
			var made, told atomic.Int64
			r := w.start(w.withMode(c.rule, func(call *fakeprovider.Call) {
				call.Begin(fakeprovider.Usage{Input: 10})
				if made.Load() == int64(c.calls) {
					told.Store(int64(strings.Count(string(call.Body), `"tool_result"`)))
					call.Text("Done.")
				}
				for range min(c.atOnce, c.calls-int(made.Load())) {
					n := made.Add(1)
					call.ToolCall(fmt.Sprint("call_", n), "read", fmt.Sprintf(`{"page":%d}`, n))
				}
				call.End(fakeprovider.Done, fakeprovider.Usage{Input: 10, Output: 5})
			}))
			k := w.person("ada", r.conn).conversation()
			written := func() (bytes int) {
				w.must(w.pg.Query(w.ctx, w.database, "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint", &bytes))
				return bytes
			}
			before := written()
			w.must(k.send("Read").follow(func(*pb.Event) {}))
			for k.last.GetPermissionAsked() != nil {
				w.must(k.allow(k.last.GetPermissionAsked()).follow(func(*pb.Event) {}))
			}
			w.must(errors.Join(same("completed", k.last.GetTurnCompleted() != nil, true), same("results that the model got", told.Load(), int64(c.calls))))

			// A result is stored twice: for the model, and as an event.
			wal := written() - before
			t.Logf("%d calls wrote %d KiB of WAL", c.calls, wal>>10)
			if wal > 4*c.calls*32<<10 {
				t.Fail()
			}
		})
	}
}
