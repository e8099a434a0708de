//go:build unix

package examples_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/demo/toolserver"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/test/rig"
)

// A receiver takes OTLP over HTTP and gRPC.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	mu  sync.Mutex
	got collector.ExportTraceServiceRequest
}

func (r *receiver) Export(_ context.Context, req *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	proto.Merge(&r.got, req)
	return &collector.ExportTraceServiceResponse{}, nil
}

func (r *receiver) listen(t *testing.T, protocol string) string {
	if protocol == "grpc" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		server := grpc.NewServer()
		collector.RegisterTraceServiceServer(server, r)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return "http://" + listener.Addr().String()
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if message := new(collector.ExportTraceServiceRequest); req.URL.Path == "/v1/traces" && proto.Unmarshal(body, message) == nil {
			_, _ = r.Export(req.Context(), message)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

const callersSpan = "00f067aa0ba902b7"

// trace returns a trace's spans in the order of their starts, as "parent > name" and the values of some attributes.
func (r *receiver) trace(id string, questions ...string) (lines []string) {
	var spans []*otlp.Span
	for _, resource := range r.got.GetResourceSpans() {
		spans = append(spans, resource.GetScopeSpans()[0].GetSpans()...)
	}
	spans = slices.DeleteFunc(spans, func(s *otlp.Span) bool { return hex.EncodeToString(s.GetTraceId()) != id })
	slices.SortFunc(spans, func(a, b *otlp.Span) int { return int(a.GetStartTimeUnixNano() - b.GetStartTimeUnixNano()) })
	names := map[string]string{callersSpan: "app"}
	for _, s := range spans {
		names[hex.EncodeToString(s.GetSpanId())] = s.GetName()
		values := map[string]string{}
		for _, a := range s.GetAttributes() {
			if values[a.GetKey()] = a.GetValue().GetStringValue(); a.GetValue().GetIntValue() > 0 {
				values[a.GetKey()] = fmt.Sprint(a.GetValue().GetIntValue())
			}
		}
		if i := slices.Index(questions, values["stipend.question.id"]); i >= 0 {
			values["stipend.question.id"] = fmt.Sprint("q", i+1)
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join([]string{
			names[hex.EncodeToString(s.GetParentSpanId())], ">", s.GetName(), values["stipend.question.id"],
			values["gen_ai.provider.name"], values["gen_ai.usage.input_tokens"], values["error.type"],
		}, " ")), " "))
	}
	return lines
}

func TestAnOTLPReceiverSeesAQuestionsWholeTrace(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) { traceQuestions(t, protocol) })
	}
}

func traceQuestions(t *testing.T, protocol string) {
	watched := func(next http.Handler) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Traceparent")+r.Header.Get("Tracestate")+r.Header.Get("Baggage") != "" {
				t.Errorf("%s got %v", r.URL, r.Header)
			}
			next.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	var sent atomic.Int64
	provider := watched(fakeprovider.Script(func(c *fakeprovider.Call) {
		usage := fakeprovider.Usage{Input: 50, Output: 20}
		switch {
		case sent.Add(1) == 1:
			c.Reply(529, `{}`)
		case c.Get("tools.#").Int() > 0 && c.Get("messages.#").Int() == 1:
			c.Begin(usage)
			c.ToolCall("a", "add_note", `{"text": "secret"}`)
			c.ToolCall("b", "secret_tool", `{}`)
			c.End(fakeprovider.Done, usage)
		default:
			c.Answer(usage, "A secret.")
		}
	}))
	traces, dir := &receiver{}, t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "modes.yaml"), fmt.Appendf(nil,
		"servers: {notes: {url: '%s/mcp', headers: {Authorization: Bearer t}}}\nmodes: {notes: {tools: {notes: {add_note: allow}}}}", watched(toolserver.Handler("t"))), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "env"), fmt.Appendf(nil,
		"OTEL_EXPORTER_OTLP_ENDPOINT=%s\nOTEL_EXPORTER_OTLP_PROTOCOL=%s\nOTEL_SERVICE_NAME=gateway\n", traces.listen(t, protocol), protocol), 0o600))
	replica, err := rig.Serve(t.Context(), binary, map[string]string{
		"DATABASE_URL": pgtest.URL(t), "STIPEND_CONVERSATIONS": "on", "STIPEND_MODES_FILE": filepath.Join(dir, "modes.yaml"),
		"ASSISTANTS": "claude", "ASSISTANT_CLAUDE_PROTOCOL": "anthropic", "ASSISTANT_CLAUDE_MODEL": "m", "ASSISTANT_CLAUDE_BASE_URL": provider,
	}, "--env-file", filepath.Join(dir, "env"))
	must(t, err)
	t.Cleanup(replica.Kill)
	conn, err := rig.Dial(replica.GRPCAddr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = rig.Enrol(t.Context(), conn, "secret-ada", &pb.Limits{}, "claude")
	must(t, err)
	token := rig.Token("secret-ada")

	idOf := func(n int) string { return fmt.Sprintf("%032x", n) }
	parent := func(n int, flags string) string { return "00-" + idOf(n) + "-" + callersSpan + "-" + flags }
	under := func(n int, flags string) context.Context {
		return metadata.AppendToOutgoingContext(rig.Bearing(t.Context(), token), "traceparent", parent(n, flags), "baggage", "secret=1")
	}
	must(t, rig.Until(t.Context(), func() error {
		if !strings.Contains(replica.Log(), "a tool server is there") {
			return errors.New("the tools are not listed")
		}
		return nil
	}))
	question := rig.Question("claude", "My secret", 100)
	question.Mode = "notes"
	must(t, rig.Ask(under(1, "01"), conn, question).Rest().Err)
	logged, err := pb.NewAssistantOperatorClient(conn).ListQuestions(rig.Bearing(t.Context(), rig.OperatorToken()), &pb.ListQuestionsRequest{})
	must(t, err)
	rig.Ask(under(2, "01"), conn, rig.Question("secret", "Hi", 100)).Rest()
	must(t, rig.Ask(under(3, "00"), conn, question).Rest().Err)

	created, err := pb.NewConversationsClient(conn).CreateConversation(rig.Bearing(t.Context(), token), &pb.CreateConversationRequest{})
	must(t, err)
	turn, err := pb.NewConversationsClient(conn).SendTurn(under(4, "01"), &pb.SendTurnRequest{ConversationId: created.GetConversation().GetId(), Message: question.GetMessages()[0]})
	must(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+replica.HTTPAddr+"/v1/chat/completions",
		strings.NewReader(`{"model": "claude", "messages": [{"role": "user", "content": "secret"}]}`))
	must(t, err)
	req.Header, req.Close = http.Header{"Authorization": {"Bearer " + token}, "Traceparent": {parent(5, "01")}}, true
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	must(t, resp.Body.Close())

	// A replica that stops exports what it has.
	must(t, replica.Process.Signal(syscall.SIGTERM))
	must(t, replica.Wait())
	got := [][]string{
		traces.trace(idOf(1), logged.GetQuestions()[1].GetId(), logged.GetQuestions()[0].GetId()), traces.trace(idOf(2)), traces.trace(idOf(3)),
		traces.trace(idOf(4), turn.GetStarted().GetQuestionId()), traces.trace(idOf(5), resp.Header.Get("Stipend-Question-Id")),
	}
	if diff := cmp.Diff([][]string{
		{
			"app > Ask q1", "Ask > admit q1", "Ask > chat m q1 anthropic PROVIDER_BUSY", "Ask > chat m q1 anthropic 50",
			"Ask > execute_tool add_note q1", "Ask > execute_tool unknown q1 UNKNOWN_TOOL", "Ask > admit q2", "Ask > chat m q2 anthropic 50",
		},
		{"app > Ask NOT_GRANTED", "Ask > admit NOT_GRANTED"},
		nil,
		{"app > SendTurn q1", "SendTurn > admit q1", "SendTurn > chat m q1 anthropic 50"},
		{"app > ChatCompletions q1", "ChatCompletions > admit q1", "ChatCompletions > chat m q1 anthropic 50"},
	}, got); diff != "" {
		t.Error(diff, replica.Log())
	}
	if all := traces.got.String(); strings.Contains(all, "secret") || !strings.Contains(all, `"gateway"`) || strings.Contains(replica.Log(), "OTEL_") {
		t.Errorf("the spans have text or lack the service's name, or a setting was not taken:\n%s\n%s", all, replica.Log())
	}
}
