package server

import (
	"context"
	"io"
	"log/slog"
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

// uploadTimeout is how long a request's body may take.
const uploadTimeout = 5 * time.Minute

var connectErrors = connect.NewErrorWriter()

func (s *Server) newHTTPServer() *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler: http.HandlerFunc(s.serveHTTP), Protocols: protocols, MaxHeaderBytes: 64 << 10,
		TLSConfig: s.config.TLS.Clone(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
	}
}

type shareKey struct{}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	share := s.capacity.Open(nil)
	defer share.Release()
	s.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), shareKey{}, share)))
}

func shareOf(r *http.Request) *capacity.Share { return r.Context().Value(shareKey{}).(*capacity.Share) }

// addHTTP serves a method over HTTP. The gate comes before any framing, and so before the body is read.
func (s *Server) addHTTP(m *method) {
	framed := connectHandler(m)
	// JSON carries images as base64.
	maxBody := int64(gate.RuleOf(m.name).MaxRequest/3*4 + 1<<20)
	s.mux.HandleFunc(m.path, func(w http.ResponseWriter, r *http.Request) {
		if s.answerOrigin(w, r) {
			return
		}
		call, err := s.gate.Enter(r.Context(), shareOf(r), m.name, r.Header.Values("Authorization"))
		if err == nil && r.ContentLength > maxBody {
			err = call.TooLarge()
		}
		if err != nil {
			_ = connectErrors.Write(w, r, connectError(call.End(r.Context(), err)))
			return
		}
		x := &httpExchange{server: s, method: m, call: call, controller: http.NewResponseController(w)}
		if r.ContentLength != 0 {
			_ = x.controller.SetReadDeadline(time.Now().Add(uploadTimeout))
		}
		r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
		r.Body = &boundedBody{ReadCloser: r.Body, left: maxBody, x: x}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds a stream back
		if m.stream != nil && wantsEvents(r) {
			x.serveEvents(w, r)
		} else {
			framed.ServeHTTP(w, r)
		}
	})
}

type exchangeKey struct{}

// An httpExchange is a call over HTTP. Its framing sets read and, for a stream, write.
type httpExchange struct {
	server     *Server
	method     *method
	call       *gate.Call
	controller *http.ResponseController
	read       func() (*rawRequest, error)
	write      func(proto.Message) error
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
		_ = x.controller.SetWriteDeadline(time.Now())
		x.mu.Lock()
	}
	defer x.mu.Unlock()
	x.ended = true
	return reply, connectError(err)
}

func (x *httpExchange) receive(call *gate.Call, request proto.Message) error {
	body, err := x.read()
	_ = x.controller.SetReadDeadline(time.Time{})
	switch {
	case err == nil:
		return body.decode(call, request)
	case x.refused != nil:
		return x.refused
	case refusal.ReasonOf(err) != "":
		return err
	case connect.CodeOf(err) == connect.CodeResourceExhausted:
		return call.TooLarge()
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

// boundedBody refuses a body that grows past its limit without having said its length.
type boundedBody struct {
	io.ReadCloser
	left int64
	x    *httpExchange
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= int64(n); b.left < 0 {
		b.x.refused = b.x.call.TooLarge()
		// Connect answers a unary call by itself when its body cannot be read.
		return n, connectError(gate.Refuse(b.x.refused))
	}
	return n, err
}
