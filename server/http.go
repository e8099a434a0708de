package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/gate"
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
	framed := connectHandler(m)
	s.mux.HandleFunc(m.path, func(w http.ResponseWriter, r *http.Request) {
		if s.answerOrigin(w, r) {
			return
		}
		client, format := clientOf(r), formatOf(r, m)
		if format.text {
			var text *webTextWriter
			text, r = asWebBinary(client, r)
			defer text.close()
			w = text
		}
		call, err := s.gate.Enter(r.Context(), client.share, m.name, gate.CredentialsOf(r.Header.Values))
		if err == nil && r.ContentLength > int64(maxBody(call.Rule)) {
			err = call.TooLarge()
		}
		if err != nil {
			_ = connectErrors.Write(w, r, connectError(call.End(r.Context(), err)))
			return
		}
		x := &httpExchange{server: s, method: m, call: call, client: client, format: format}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds a stream back
		if m.stream != nil && !x.format.enveloped {
			x.serveEvents(w, r)
		} else {
			x.serveConnect(framed, w, r)
		}
	})
}

// An httpExchange is a call over HTTP.
type httpExchange struct {
	server *Server
	method *method
	call   *gate.Call
	client *httpClient
	format bodyFormat
	// rewrite, if set, turns the body into the request's JSON. A stream's framing sets write.
	rewrite func([]byte) ([]byte, error)
	write   func(proto.Message) error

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
