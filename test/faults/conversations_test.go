//go:build unix

package faults_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// withTools sets a mode whose tool `hang` never ends, whose tool `pay` needs a
// permission and whose tool `look` just runs, and a model that calls the tools that it is asked to.
func (w *world) withTools() (e env, ran *atomic.Int64) {
	ran = new(atomic.Int64)
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	for _, name := range []string{"hang", "pay", "look"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			if ran.Add(1); name == "hang" {
				<-w.ctx.Done()
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, nil
		})
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	mux.Handle("/", fakeprovider.Script(func(c *fakeprovider.Call) {
		usage := fakeprovider.Usage{Input: 10, Output: 5}
		c.Begin(usage)
		switch prompt := c.Prompt(); prompt {
		case "hang", "pay":
			c.ToolCall("call_1", prompt, "{}")
		case "errands":
			for i, name := range []string{"look", "look", "pay", "look", "hang"} {
				c.ToolCall(fmt.Sprint("errand_", i), name, "{}")
			}
		case "muse":
			c.Text("Well")
			select {
			case <-w.resumed:
				c.Text(", yes.")
			case <-c.Request.Context().Done():
			}
		case "recap":
			c.Text(recap(c))
		default:
			c.Text("Fine.")
		}
		c.End(fakeprovider.Done, usage)
	}))
	both := httptest.NewServer(mux)
	w.t.Cleanup(both.Close)
	file := filepath.Join(w.t.TempDir(), "modes.yaml")
	w.must(os.WriteFile(file, fmt.Appendf(nil, "servers: {s: {url: %q, timeout: 5m}}\nmodes: {m: {tools: {s: {hang: allow, pay: ask, look: allow}}}}", both.URL+"/mcp"), 0o600))
	return env{"STIPEND_MODES_FILE": file, "STIPEND_CONVERSATIONS": "on", "STIPEND_HOLD_LEASE": "3s", "ASSISTANT_CLAUDE_BASE_URL": both.URL}, ran
}

// recap lists the history that the model was sent: texts, tool calls and their results.
func recap(c *fakeprovider.Call) string {
	var parts []string
	for _, part := range c.Get("messages.#.content|@flatten").Array() {
		switch part.Get("type").String() {
		case "tool_use":
			parts = append(parts, "call")
		case "tool_result":
			parts = append(parts, cmp.Or(part.Get("content.0.text").String(), part.Get("content").String()))
		default:
			parts = append(parts, cmp.Or(part.Get("text").String(), part.String()))
		}
	}
	return strings.Join(parts, " ")
}

type conversation struct {
	person
	id   string
	last *pb.Event
}

func (k *conversation) api() pb.ConversationsClient { return pb.NewConversationsClient(k.conn) }

func (p person) conversation() *conversation {
	k := &conversation{person: p}
	created, err := k.api().CreateConversation(p.bearing, &pb.CreateConversationRequest{Mode: "m"})
	p.must(err)
	k.id = created.GetConversation().GetId()
	return k
}

func (k *conversation) send(words string) *conversation {
	k.t.Helper()
	message := &pb.Message{Parts: []*pb.Part{{Kind: &pb.Part_Text{Text: words}}}}
	_, err := k.api().SendTurn(k.bearing, &pb.SendTurnRequest{ConversationId: k.id, Message: message})
	k.must(err)
	return k
}

func (k *conversation) allow(permission *pb.Permission) *conversation {
	k.t.Helper()
	_, err := k.api().Reply(k.bearing, &pb.ReplyRequest{ConversationId: k.id, PermissionId: permission.GetId(), Decision: pb.Decision_DECISION_ALLOW})
	k.must(err)
	return k
}

// sees resumes watching, and expects events of these kinds next.
func (k *conversation) sees(kinds string) {
	k.t.Helper()
	ctx, cancel := context.WithCancel(k.bearing)
	defer cancel()
	stream, err := k.api().WatchEvents(ctx, &pb.WatchEventsRequest{ConversationId: k.id, After: k.last.GetNumber(), WhileThinking: true})
	var seen []string
	for err == nil && len(seen) < len(strings.Fields(kinds)) {
		var item *pb.WatchEventsResponse
		if item, err = stream.Recv(); item.GetEvent() != nil {
			k.last = item.GetEvent()
			m := k.last.ProtoReflect()
			seen = append(seen, string(m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Name()))
		}
	}
	if !errors.Is(err, io.EOF) {
		k.must(err)
	}
	k.must(same("events", strings.Join(seen, " "), strings.TrimSpace(kinds)))
}

func TestAfterAKillEachConversationCanGoOn(t *testing.T) {
	w := newWorld(t)
	tools, ran := w.withTools()
	doomed, survivor := w.start(tools), w.start(tools)
	ada := w.person("ada", doomed.conn)
	musing, hanging, paying := ada.conversation().send("muse"), ada.conversation().send("hang"), ada.conversation().send("pay")
	musing.sees("message text_delta")
	hanging.sees("message tool_started")
	paying.sees("message permission_asked")
	w.until(func() error { return same("tool calls", ran.Load(), 1) })

	doomed.Kill()
	musing.conn, hanging.conn, paying.conn = survivor.conn, survivor.conn, survivor.conn

	musing.sees("turn_failed")
	hanging.sees("tool_failed turn_failed")
	for _, k := range []*conversation{musing, hanging} {
		w.must(errors.Join(same("reason", k.last.GetTurnFailed().GetReason(), "INTERRUPTED"), same("retryable", k.last.GetTurnFailed().GetRetryable(), true)))
		k.send("Go on").sees("message text_delta turn_completed")
	}
	w.must(same("tool calls", ran.Load(), 1))

	paying.allow(paying.last.GetPermissionAsked())
	paying.sees("permission_answered tool_started tool_completed text_delta turn_completed")
	w.must(same("tool calls", ran.Load(), 2))
	w.until(paying.holdsNothing)
}

func TestATurnOutlivesADatabaseOutage(t *testing.T) {
	w := newWorld(t)
	tools, _ := w.withTools()
	proxy, through := w.proxy()
	r := w.start(tools, through)
	k := w.person("ada", r.conn).conversation().send("muse")
	k.sees("message text_delta")

	proxy.Drop()
	w.until(func() error { return same("lost", strings.Contains(r.Log(), "lost the database"), true) })
	w.resume()
	proxy.Restore()
	w.must(r.AwaitReady(w.ctx))

	k.sees("text_delta turn_completed")
	k.settlesAt(tally{1, 0, 10, 5, 105})
}
