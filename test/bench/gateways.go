//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// A gateway is something that questions can be put through.
type gateway struct {
	name string
	// pid is its process, and database the postmaster that works for it, or 0.
	pid, database int
	// httpAddr and askers are set for Stipend, whose questions go over gRPC.
	httpAddr string
	askers   *askers
	// connect opens one client's connection.
	connect func() (client, error)
	// stop ends it, and checks its figures.
	stop func() error
}

// A client asks over one connection. It calls first at the first text, and fails
// unless the answer is whole.
type client interface {
	ask(ctx context.Context, w work, first func()) error
	Close() error
}

func whole(w work, text *strings.Builder, ended bool) error {
	if !ended || text.String() != strings.Repeat(word, w.chunks) {
		return fmt.Errorf("an answer of %d words came with %d bytes (ended properly: %t)", w.chunks, text.Len(), ended)
	}
	return nil
}

func httpGateway(name, addr string, trust *tls.Config, process child, header http.Header) *gateway {
	g := &gateway{name: name, stop: func() error { return nil }, connect: func() (client, error) {
		return newHTTPClient(addr, trust, header, &askers{tokens: []string{"key"}}), nil
	}}
	if process.Cmd != nil {
		g.pid, g.stop = process.Process.Pid, func() error { process.stop(); return nil }
	}
	return g
}

func (b *bench) startFloor() (*gateway, error) {
	process, err := startRole("floor", b.certificate, originOf(b.provider.addr, b.trust))
	if err != nil {
		return nil, err
	}
	return httpGateway("floor", process.addr, b.trust, process, http.Header{}), nil
}

type httpClient struct {
	transport *http.Transport
	url       string
	header    http.Header
	*askers
}

// originOf is https where there is a certificate to trust.
func originOf(addr string, trust *tls.Config) string {
	if trust != nil {
		return "https://" + addr
	}
	return "http://" + addr
}

func newHTTPClient(addr string, trust *tls.Config, header http.Header, people *askers) httpClient {
	return httpClient{&http.Transport{DisableCompression: true, TLSClientConfig: trust}, originOf(addr, trust) + "/v1/chat/completions", header, people}
}

// askers are the people who ask one gateway, and what they have got of it.
type askers struct {
	tokens         []string
	answers, words atomic.Int64
}

func (a *askers) anyToken() string { return a.tokens[rand.N(len(a.tokens))] }

func (a *askers) got(w work) {
	a.answers.Add(1)
	a.words.Add(int64(w.chunks))
}

func (c httpClient) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

// typicalJSON opens the messages of a typical question.
var typicalJSON = sync.OnceValue(func() string {
	var tools, turns []string
	for _, name := range toolNames {
		tools = append(tools, fmt.Sprintf(`{"type":"function","function":{"name":%q,"description":%q,"parameters":%s}}`, name, toolDescription, toolSchema))
	}
	for i, text := range earlierTurns {
		turns = append(turns, fmt.Sprintf(`{"role":%q,"content":%q},`, []string{"user", "assistant"}[i%2], text))
	}
	return `"tools":[` + strings.Join(tools, ",") + `],"messages":[` + strings.Join(turns, "")
})

func (c httpClient) ask(ctx context.Context, w work, first func()) error {
	opening := `"messages":[`
	if w.typical {
		opening = typicalJSON()
	}
	body := `{"model":"m","stream":true,"stream_options":{"include_usage":true},` + opening + `{"role":"user","content":"` + w.prompt() + `"}]}`
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = c.header.Clone()
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.anyToken())
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var text strings.Builder
	ended := false
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok {
			piece := gjson.GetBytes(data, "choices.0.delta.content").Str
			if text.Len() == 0 && piece != "" {
				first()
			}
			text.WriteString(piece)
			ended = string(data) == "[DONE]"
		}
	}
	c.got(w)
	return whole(w, &text, ended)
}

// startStipend starts a replica on a database, whose figures must grow by exactly what is asked.
func (b *bench) startStipend(ctx context.Context, binary string, db *database, overrides map[string]string) (*gateway, error) {
	before, err := db.counted(ctx)
	if err != nil {
		return nil, err
	}
	replica, err := b.serve(ctx, binary, db, overrides)
	if err != nil {
		return nil, err
	}
	people := &askers{tokens: db.tokens}
	return &gateway{
		name: "Stipend", httpAddr: replica.HTTPAddr, pid: replica.Process.Pid, database: db.postmaster, askers: people,
		connect: func() (client, error) { return b.connectTo(replica, people) },
		stop: func() error {
			replica.Kill()
			if err := db.grewBy(ctx, before, people); err != nil {
				return fmt.Errorf("%w\n%s", err, replica.Log())
			}
			return nil
		},
	}, nil
}

func (b *bench) serve(ctx context.Context, binary string, db *database, overrides map[string]string) (*rig.Replica, error) {
	settings := map[string]string{
		"DATABASE_URL": db.server.URL(), "STIPEND_MAX_AT_ONCE": "64", "ASSISTANTS": "mock",
		"ASSISTANT_MOCK_PROTOCOL": "openai", "ASSISTANT_MOCK_MODEL": "m", "ASSISTANT_MOCK_KEY": "key", "ASSISTANT_MOCK_IMAGES": "on",
		"ASSISTANT_MOCK_BASE_URL": originOf(b.provider.addr, b.trust) + "/v1", "ASSISTANT_MOCK_PRICE_INPUT": "3", "ASSISTANT_MOCK_PRICE_OUTPUT": "15",
	}
	if b.trust != nil {
		settings["STIPEND_TLS_CERT"], settings["STIPEND_TLS_KEY"], settings["SSL_CERT_FILE"] = b.certificate, b.certificate, b.certificate
	}
	maps.Copy(settings, overrides)
	return rig.Serve(ctx, binary, settings)
}

func (b *bench) connectTo(replica *rig.Replica, people *askers) (client, error) {
	security := insecure.NewCredentials()
	if b.trust != nil {
		security = credentials.NewTLS(b.trust)
	}
	conn, err := grpc.NewClient(replica.GRPCAddr, grpc.WithTransportCredentials(security))
	return grpcClient{conn, pb.NewAssistantClient(conn), pb.NewAssistantOperatorClient(conn), pb.NewConversationsClient(conn), people}, err
}

type grpcClient struct {
	io.Closer
	api           pb.AssistantClient
	operator      pb.AssistantOperatorClient
	conversations pb.ConversationsClient
	*askers
}

var photo = bytes.Repeat([]byte{0xff, 0xd8, 0x17, 0x42, 0x99}, 1e6)

// ask asks as someone picked at random from all in the database.
func (c grpcClient) ask(ctx context.Context, w work, first func()) error {
	if w.audio+w.inputs > 0 {
		return c.askOtherKind(ctx, w)
	}
	parts := []*pb.Part{{Kind: &pb.Part_Text{Text: w.prompt()}}}
	if w.pdf > 0 {
		data := slices.Concat([]byte("%PDF-"), make([]byte, w.pdf), []byte("%%EOF"))
		parts = append(parts, &pb.Part{Kind: &pb.Part_File{File: &pb.InlineFile{MediaType: "application/pdf", Data: data}}})
	}
	for left := w.images; left > 0; left -= len(photo) {
		parts = append(parts, &pb.Part{Kind: &pb.Part_Image{Image: &pb.InlineImage{MediaType: "image/jpeg", Data: photo[:min(left, len(photo))]}}})
	}
	req := &pb.AskRequest{Assistant: "mock"}
	if w.typical {
		for _, name := range toolNames {
			req.Tools = append(req.Tools, &pb.Tool{Name: name, Description: toolDescription, InputSchemaJson: toolSchema})
		}
		for i, text := range earlierTurns {
			req.Messages = append(req.Messages, &pb.Message{Role: pb.Role_ROLE_USER + pb.Role(i%2), Parts: []*pb.Part{{Kind: &pb.Part_Text{Text: text}}}})
		}
	}
	req.Messages = append(req.Messages, &pb.Message{Role: pb.Role_ROLE_USER, Parts: parts})
	stream, err := c.api.Ask(rig.Bearing(ctx, c.anyToken()), req)
	var text strings.Builder
	ended := false
	for err == nil {
		var event *pb.AskResponse
		event, err = stream.Recv()
		piece := event.GetTextDelta().GetText()
		if text.Len() == 0 && piece != "" {
			first()
		}
		text.WriteString(piece)
		ended = ended || event.GetFinished() != nil
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	c.got(w)
	return whole(w, &text, ended)
}
