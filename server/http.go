package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
)

// The API over HTTP is the same methods behind other framing: Connect and
// gRPC-Web from connect-go, and server-sent events. It does not go through
// grpc.Server's own ServeHTTP, which reads a body before anyone has checked the
// token, buffers it without a limit, and cannot drain.

var connectErrors = connect.NewErrorWriter()

func (s *Server) newHTTPServer() *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler: http.HandlerFunc(s.serveHTTP), Protocols: protocols, MaxHeaderBytes: 64 << 10,
		TLSConfig: s.config.TLS.Clone(), ReadHeaderTimeout: handshakeTimeout, IdleTimeout: 5 * time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, capacity.ConnAt(conn.RemoteAddr()))
		},
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
	}
}

// addHTTP serves a method over HTTP. The gate comes before any framing, and so before the body is read.
func (s *Server) addHTTP(m *method) {
	// JSON carries images as base64.
	maxRequest := gate.RuleOf(m.name).MaxRequest
	maxBody := int64(maxRequest/3*4 + min(maxRequest, 1<<20))
	framed := connectHandler(m)
	s.mux.HandleFunc(m.path, func(w http.ResponseWriter, r *http.Request) {
		if s.answerOrigin(w, r) {
			return
		}
		client := clientOf(r)
		call, err := s.gate.Enter(r.Context(), client.share, m.name, r.Header.Values("Authorization"))
		if err == nil && r.ContentLength > maxBody {
			err = call.TooLarge()
		}
		if err == nil {
			err = client.reserveBody(0)
		}
		if err != nil {
			_ = connectErrors.Write(w, r, connectError(call.End(r.Context(), err)))
			return
		}
		x := &httpExchange{server: s, method: m, call: call, client: client}
		r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
		r.Body = &boundedBody{ReadCloser: r.Body, left: maxBody, x: x}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds a stream back
		if m.stream != nil && wantsEvents(r) {
			x.serveEvents(w, r)
		} else {
			framed.ServeHTTP(w, r)
		}
		if !x.ended && x.refused != nil {
			_ = call.End(r.Context(), x.refused) // Connect has answered by itself
		}
	})
}

type exchangeKey struct{}

// An httpExchange is a call over HTTP. Its framing sets read and, for a stream, write.
type httpExchange struct {
	server *Server
	method *method
	call   *gate.Call
	client *httpClient
	read   func() (*rawRequest, error)
	write  func(proto.Message) error
	// refused is why the body was not read to its end.
	refused *refusal.Error

	mu    sync.Mutex
	ended bool
}

// handle runs the method, and makes sure that nothing writes once it has returned.
func (x *httpExchange) handle(ctx context.Context) (proto.Message, error) {
	reply, err := x.server.handle(ctx, x.call, x.method, x)
	if !x.mu.TryLock() {
		// A send is stuck on a client that has stopped reading.
		x.client.Abort()
		x.mu.Lock()
	}
	defer x.mu.Unlock()
	x.ended = true
	return reply, connectError(err)
}

func (x *httpExchange) receive(call *gate.Call, request proto.Message) error {
	body, err := x.read()
	_ = x.client.controller().SetReadDeadline(time.Time{})
	switch {
	case err == nil:
		return body.decode(call, request)
	case x.refused != nil:
		return x.refused
	case refusal.ReasonOf(err) != "":
		return err
	}
	return badFraming()
}

func (x *httpExchange) send(message proto.Message) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended || x.write(message) != nil {
		return gate.ErrClientGone
	}
	return nil
}

// credit is none: over HTTP, any write can block.
func (*httpExchange) credit() int { return 0 }

// boundedBody refuses a body that has not said its length, once it grows past its limit or its share.
type boundedBody struct {
	io.ReadCloser
	left int64
	x    *httpExchange
}

func (b *boundedBody) Read(p []byte) (int, error) {
	if b.x.refused != nil {
		return 0, connectError(gate.Refuse(b.x.refused))
	}
	n, err := b.ReadCloser.Read(p)
	b.x.refused, _ = errors.AsType[*refusal.Error](err)
	if b.left -= int64(n); b.left < 0 {
		b.x.refused = b.x.call.TooLarge()
	}
	if b.x.refused != nil {
		// Connect answers a unary call by itself when its body cannot be read.
		return n, connectError(gate.Refuse(b.x.refused))
	}
	return n, err
}
