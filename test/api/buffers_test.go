package api_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/wrapperspb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

const buffered = "stipend_buffered_bytes"

// A meteredConn counts what a client writes.
type meteredConn struct {
	net.Conn
	written *atomic.Int64
}

func (c meteredConn) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// A line is a gRPC connection of its own, which takes no more than its client has read.
type line struct {
	*replica
	written, dials atomic.Int64
}

func (w *world) newLine() *line {
	l := &line{}
	conn, err := grpc.NewClient(w.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			l.dials.Add(1)
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			return meteredConn{conn, &l.written}, err
		}))
	must(w.t, err)
	w.t.Cleanup(func() { _ = conn.Close() })
	l.replica = &replica{Instance: w.Instance, conn: conn}
	return l
}

// withPhoto returns a conversation with a photo of 3 MB.
func (c *caller) withPhoto() *talk {
	k := c.talk("")
	must(c.w.t, errOf(c.SendTurn(c.ctx, &pb.SendTurnRequest{ConversationId: k.id, Message: user(image("image/png", make([]byte, 3e6)))})))
	k.rest()
	return k
}

// listUnread asks for the events n times, reads no reply, and waits until the calls have ended.
func (k *talk) listUnread(l *line, n int) {
	for range n {
		stream, err := k.on(l.replica).NewStream(k.ctx, &grpc.StreamDesc{ServerStreams: true}, pb.Conversations_ListEvents_FullMethodName)
		must(k.w.t, err)
		_ = stream.SendMsg(&pb.ListEventsRequest{ConversationId: k.id}) // it may be refused already
	}
	eventually(k.w.t, "they have ended", func() bool {
		ended := 0
		for line := range strings.Lines(k.w.metrics()) {
			if series, _, _ := strings.Cut(line, " "); strings.HasPrefix(series, `stipend_calls_total{method="ListEvents"`) {
				ended += k.w.number(series)
			}
		}
		return ended == n
	})
}

func TestAnOversizedRequestIsRefusedUnreadOnEveryCall(t *testing.T) {
	w := newWorld(t, conversationsOn)
	huge := wrapperspb.Bytes(make([]byte, 60<<20))
	builtIn := []string{healthpb.Health_Check_FullMethodName, healthpb.Health_Watch_FullMethodName, reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName}
	l := w.newLine()
	for _, method := range slices.Concat(signedInCalls(), builtIn) {
		before := l.written.Load()
		refused(t, w.operator().on(l.replica).Invoke(t.Context(), method, huge, &pb.Heartbeat{}), "TOO_LARGE")
		equal(t, l.written.Load()-before < 1<<20, true)
	}
	for _, method := range append(signedInCalls(), pb.Assistant_GetBasics_FullMethodName) {
		conn := w.operator().rawPost(method, 60<<20, "")
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		equal(t, resp.Header.Get("Stipend-Reason"), "TOO_LARGE")
		must(t, errors.Join(conn.Close(), resp.Body.Close()))
	}
}

func TestAnOversizedBodyWithoutALengthIsRefusedWithItsReason(t *testing.T) {
	w := newWorld(t, conversationsOn)
	for method, kinds := range map[string][]string{
		pb.Assistant_Agree_FullMethodName:           {"application/proto", "application/grpc-web"},
		pb.Conversations_WatchEvents_FullMethodName: {"application/json", "application/connect+proto", "application/grpc-web"},
	} {
		for _, kind := range kinds {
			body := io.MultiReader(bytes.NewReader([]byte{0, 3, 0, 0, 0}), bytes.NewReader(make([]byte, 1<<20/3*4+1<<20)))
			p := w.as("ada").fetch(http.MethodPost, method, body, "Content-Type", kind)
			equal(t, strings.Contains(p.header.Get("Stipend-Reason")+p.body, "TOO_LARGE"), true)
		}
	}
}

func TestARequestCountsWhileItIsRead(t *testing.T) {
	w := newWorld(t)
	noisy, ben := w.as("noisy"), w.person("ben", noLimits(), "claude")
	first := noisy.rawPost(pb.Assistant_Ask_FullMethodName, 40<<20, "{")
	eventually(t, "it counts", func() bool { return w.number(buffered) >= 40<<20 })
	for range 8 {
		noisy.rawPost(pb.Assistant_Ask_FullMethodName, 40<<20, "{")
	}
	eventually(t, "most are refused unread", func() bool {
		return strings.Contains(w.metrics(), `{method="Ask",outcome="TOO_MANY_AT_ONCE"} 5`)
	})
	equal(t, w.number(buffered) <= 160<<20, true)
	ben.answered(history("claude", user(image("image/png", make([]byte, 7<<20)))))
	must(t, first.Close())
	eventually(t, "it counts no more", func() bool { return w.number(buffered) <= 128<<20 })
}

func TestAPersonMayAskFourOfTheLargestQuestionsAtOnceAsJSON(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	defer w.pauses(1, 1)()
	body, err := protojson.Marshal(history("claude", user(slices.Repeat([]*pb.Part{image("image/png", make([]byte, 5<<20))}, 4)...)))
	must(t, err)
	var conns []net.Conn
	for range 4 {
		conns = append(conns, ada.rawPost(pb.Assistant_Ask_FullMethodName, len(body), string(body[:1])))
	}
	eventually(t, "all four count", func() bool { return w.number(buffered) >= 4*len(body) })
	for _, conn := range conns {
		must(t, errOf(conn.Write(body[1:])))
	}
	eventually(t, "all four are asked", func() bool { return len(w.sent()) == 4 })
}

// unfinishedPosts begins small and large requests, for a stream and for a reply, and sends one byte of each.
func (c *caller) unfinishedPosts() (conns []net.Conn) {
	for _, method := range []string{pb.Assistant_Ask_FullMethodName, pb.Assistant_Agree_FullMethodName} {
		for _, length := range []int{2000, 1 << 20} {
			conns = append(conns, c.rawPost(method, length, "{"))
		}
	}
	return conns
}

func (w *world) refusesAll(conns []net.Conn, says string) {
	w.t.Helper()
	for _, conn := range conns {
		reply, err := io.ReadAll(conn)
		must(w.t, err)
		mentions(w.t, string(reply), says)
	}
	eventually(w.t, "nothing is left", func() bool { return w.number(buffered)+w.number("stipend_open_questions") == 0 })
}

func TestARequestThatStopsComingTimesOut(t *testing.T) {
	// The timeout is also all the time that the replica has to write its refusal, so no other test runs beside this one.
	w := emptyWorld(t)
	w.replica = w.start(env{"STIPEND_PROVIDER_TIMEOUT": "4s"})
	ada := w.as("ada")
	conns := ada.unfinishedPosts()
	stream, err := ada.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, pb.Assistant_Ask_FullMethodName)
	must(t, err)
	equal(t, status.Code(stream.RecvMsg(&pb.Heartbeat{})), codes.DeadlineExceeded)
	w.refusesAll(conns, "The request stopped coming")
}

func TestABadTokenIsRefusedWithoutTheRestOfItsRequest(t *testing.T) {
	w := newWorld(t)
	w.refusesAll(w.bearing("stale").unfinishedPosts(), "INVALID_TOKEN")
}

func TestARequestCountsAsWhatItUnfoldsInto(t *testing.T) {
	w := newWorld(t)
	defer w.pauses(1, 1)()
	w.person("ada", noLimits(), "local").begin(history("local", user(slices.Repeat([]*pb.Part{text("a")}, 10_000)...)))
	equal(t, w.number(buffered) > 20*10_000*5, true)
}

func TestUnreadRepliesCountAgainstTheirCallerAlone(t *testing.T) {
	w := newWorld(t, conversationsOn, env{"STIPEND_PERSON_MAX_BUFFERED_MIB": "16"})
	ada, ben := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude")
	k, l := ada.withPhoto(), w.newLine()
	k.listUnread(l, 250)
	equal(t, w.number(buffered) >= 3e6 && w.number(buffered) <= 32<<20, true)
	equal(t, w.number(`stipend_calls_total{method="ListEvents",outcome="TOO_MANY_AT_ONCE"}`) >= 240, true)
	ben.withPhoto()
	ada.offered() // small calls still pass

	must(t, l.conn.Close())
	eventually(t, "they are freed", func() bool { return w.number(buffered) == 0 })
}

func TestUnreadRepliesTimeOut(t *testing.T) {
	w := newWorld(t, conversationsOn)
	k := w.person("ada", noLimits(), "claude").withPhoto()
	w.restart(conversationsOn, env{"STIPEND_PROVIDER_TIMEOUT": "3s"})
	body := fmt.Sprintf(`{"conversation_id":%q}`, k.id)
	h2 := &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	h2.Protocols.SetUnencryptedHTTP2(true)
	defer h2.CloseIdleConnections()
	for _, leaveUnread := range []func(){
		func() { k.listUnread(w.newLine(), 3) },
		func() {
			// Several on one connection, since a socket's buffers can take one whole.
			conn := k.rawPost(pb.Conversations_ListEvents_FullMethodName, len(body), body)
			for range 8 {
				must(t, errOf(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
					pb.Conversations_ListEvents_FullMethodName, k.token(), len(body), body)))
			}
		},
		func() {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, k.url(pb.Conversations_ListEvents_FullMethodName), strings.NewReader(body))
			must(t, err)
			req.Header = http.Header{"Authorization": {"Bearer " + k.token()}, "Content-Type": {"application/json"}}
			resp, err := h2.RoundTrip(req)
			must(t, err)
			t.Cleanup(func() { _ = resp.Body.Close() })
		},
	} {
		leaveUnread()
		eventually(t, "it counts", func() bool { return w.number(buffered) >= 3e6 })
		eventually(t, "it has timed out", func() bool { return w.number(buffered) == 0 })
	}
}

func TestAConnectionThatOthersUseIsNotClosedForOnePersonsUnreadReplies(t *testing.T) {
	w := newWorld(t, conversationsOn)
	k, ben := w.person("ada", noLimits(), "claude").withPhoto(), w.person("ben", noLimits(), "claude").talk("")
	w.restart(conversationsOn, env{"STIPEND_PROVIDER_TIMEOUT": "1s", "STIPEND_HEARTBEAT": "150ms"})
	proxy := w.newLine()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	watch, err := ben.on(proxy.replica).WatchEvents(ctx, &pb.WatchEventsRequest{ConversationId: ben.id})
	must(t, err)
	must(t, errOf(watch.Recv()))
	k.listUnread(proxy, 2)
	for range 40 { // heartbeats, for several timeouts
		must(t, errOf(watch.Recv()))
	}
	equal(t, w.number(buffered) >= 6e6, true)
	cancel()
	eventually(t, "it is closed once Ben has left", func() bool { return w.number(buffered) == 0 })
}

func TestBytesHaveARateForEachPerson(t *testing.T) {
	w := newWorld(t, env{"STIPEND_PERSON_MIB_PER_SECOND": "1"})
	ada, large := w.known("ada"), history("claude", user(image("image/png", make([]byte, 30<<20))))
	eventually(t, "a large one is refused", func() bool {
		r := refusalOf(ada.ask(large).err)
		return r.facts["limit"] == "bytes_per_second" && r.retry > 0
	})
	ada.offered()
	refused(t, w.known("ben").ask(large).err, "NOT_GRANTED")
}

func TestAToolsReplyCountsWhileItIsRead(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "large", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "look", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat("x", 8<<20)}}}, nil
	})
	tools := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(tools.Close)
	w := newWorld(t, modesEnv(t, "servers: {s: {url: '"+tools.URL+"'}}\nmodes: {m: {tools: {s: {look: allow}}}}"), env{"STIPEND_PERSON_MAX_BUFFERED_MIB": "4"})
	w.awaitTools(1)
	ada := w.person("ada", noLimits(), "claude")
	w.plays("look {}", "Done.")
	equal(t, ada.answered(inMode("m")).story(), "started look? look! Done. finished:3")

	upload := ada.rawPost(pb.Assistant_Ask_FullMethodName, 1<<20, "{")
	eventually(t, "the upload counts", func() bool { return w.number(buffered) >= 1<<20 })
	w.plays("look {}", "Done.")
	equal(t, ada.answered(inMode("m")).story(), "started look? look!UNAVAILABLE Done. finished:3")
	must(t, upload.Close())
	eventually(t, "nothing is left", func() bool { return w.number(buffered) == 0 })
}
