// Package server is Stipend's API and its fronts: gRPC, Connect and gRPC-Web,
// server-sent events, and the console's calls from within the process. It also
// mounts package compat.
//
// A method's handler turns a request into calls on the packages below, and knows
// no transport. A front only frames: it takes each call through package gate
// before it reads the request, and sends the status that the gate gives it.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	// So that reflection can describe the details of errors.
	_ "google.golang.org/genproto/googleapis/rpc/errdetails"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/conversations"
	"github.com/stipend/stipend/internal/credit"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/plans"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/questions"
	"github.com/stipend/stipend/internal/reasoning"
	"github.com/stipend/stipend/internal/refused"
	"github.com/stipend/stipend/internal/tracing"
)

// Config is what a Server needs.
type Config struct {
	Assistants    *assistants.Service
	Agent         *agent.Agent
	Conversations *conversations.Service
	Ledger        *budget.Ledger
	Figures       *figures.Book
	Plans         *plans.Service
	Credit        *credit.Book
	Questions     *questions.Log
	Refused       *refused.Book
	Reasoning     *reasoning.Store
	DB            *postgres.DB
	Verifier      *auth.Verifier
	Metrics       *metrics.Metrics
	// Tracer may be nil.
	Tracer *tracing.Tracer
	Now    func() time.Time
	Log    *slog.Logger
	// TLS is nil for plain text.
	TLS *tls.Config
	Options
}

// Options are the operator's choices.
type Options struct {
	Currency string
	OwnKeys  bool
	// StoreConversations turns the service Conversations on.
	StoreConversations bool
	// The scopes that calls need. An empty PersonScope lets any valid token in.
	OperatorScope, RetentionScope, PersonScope string
	// The scopes of the roles. No one has a role whose scope is empty.
	SupportScope, BillingScope, BackendScope string
	// Heartbeat is the longest silence on a stream.
	Heartbeat time.Duration
	// Stall is the longest wait for a client that has stopped reading or sending.
	Stall time.Duration
	// MaxOpen and MaxBuffered cap this replica's open questions and their bytes.
	MaxOpen, MaxBuffered int64
	// MaxAtOnce is how many questions a person may have in flight.
	MaxAtOnce int
	// MaxConnections and MaxAnonymous cap the replica's connections, and its connections
	// and calls without a token. Here and in a person's limits, zero is the default.
	MaxConnections, MaxAnonymous int64
	// A person's calls at once and bytes in memory on this replica, and both by the second.
	PersonMaxCalls, PersonMaxBuffered, PersonCallRate, PersonByteRate int64
	// WebhookHost is where alerts go, or empty.
	WebhookHost string
	// Origins are those whose pages may call from a browser. "*" is all.
	Origins []string
	// MetricsElsewhere keeps /metrics off the API's address.
	MetricsElsewhere bool
	// SampleData has the console say that its figures are made up.
	SampleData bool
}

const (
	// handshakeTimeout is how long a client may take for TLS, and for a request's headers over HTTP/1.
	handshakeTimeout = 10 * time.Second
	// uploadPiece is how much of a request must come within each Stall.
	uploadPiece = 1 << 20
)

// Server serves the API over gRPC on one address, and over HTTP on another.
type Server struct {
	config   Config
	grpc     *grpc.Server
	http     *http.Server
	mux      *http.ServeMux
	gate     *gate.Gate
	capacity *capacity.Pool
}

// New returns a Server, which is not ready before Prepared is called.
func New(config Config) *Server {
	s := &Server{config: config, mux: http.NewServeMux(), capacity: capacity.NewPool(capacity.Limits{
		Open: config.MaxOpen, Bytes: config.MaxBuffered, Anonymous: config.MaxAnonymous, Connections: config.MaxConnections,
		QuestionsEach: int64(config.MaxAtOnce), CallsEach: config.PersonMaxCalls, CallRate: config.PersonCallRate,
		BytesEach: config.PersonMaxBuffered, ByteRate: config.PersonByteRate,
	})}
	s.gate = gate.New(gate.Config{
		Verifier: config.Verifier, OperatorScope: config.OperatorScope, RetentionScope: config.RetentionScope, PersonScope: config.PersonScope,
		RoleScopes: map[gate.Role]string{gate.Support: config.SupportScope, gate.Billing: config.BillingScope, gate.Backend: config.BackendScope},
		AccountOf:  s.accountOf, Refused: config.Refused.Note,
		StoreConversations: config.StoreConversations, Metrics: config.Metrics, Tracer: config.Tracer, Log: config.Log,
	})
	s.grpc, s.http = s.newGRPCServer(), s.newHTTPServer()
	byPath := map[string]*method{}
	for _, api := range s.services() {
		s.addGRPC(api)
		for _, m := range api.methods {
			s.addHTTP(m)
			byPath[m.path] = m
		}
	}
	s.addCompatible()
	s.addConsole(byPath)
	s.addProbes()
	healthpb.RegisterHealthServer(builtIn{s, gate.Health}, &healthAPI{server: s})
	reflection.Register(builtIn{s, gate.Reflection})
	return s
}

// Prepared tells the server that the database has its schema.
func (s *Server) Prepared() { s.gate.Prepared.Store(true) }

// Serve serves until Shutdown, or until a listener fails.
func (s *Server) Serve(grpcListener, httpListener net.Listener) error {
	httpListener = s.capacity.Listen(httpListener)
	failed := make(chan error, 2)
	go func() { failed <- s.grpc.Serve(grpcConns{s.capacity.Listen(grpcListener)}) }()
	go func() {
		if s.config.TLS != nil {
			failed <- s.http.ServeTLS(httpListener, "", "")
		} else {
			failed <- s.http.Serve(httpListener)
		}
	}()
	for range 2 {
		if err := <-failed; err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
			return err
		}
	}
	return nil
}

// flushTimeout is how long clients get to take the last of their streams.
const flushTimeout = 2 * time.Second

// Shutdown goes unready, takes no new question, and lets those in flight end
// until ctx does. Then it cuts the rest, which are counted as far as they came.
func (s *Server) Shutdown(ctx context.Context) {
	idle := s.capacity.Close()
	s.config.Assistants.EndWaits()
	stopped := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(stopped)
	}()
	select {
	case <-idle:
	case <-ctx.Done():
		s.config.Log.Warn("cutting the answers that are still in flight")
	}
	s.config.Agent.Cut()

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if s.http.Shutdown(last) != nil {
		_ = s.http.Close()
	}
	select {
	case <-stopped:
	case <-last.Done():
		s.grpc.Stop()
		<-stopped
	}
	// Turns store their end by themselves, unless the database is away.
	defer time.AfterFunc(flushTimeout, s.config.Conversations.Close).Stop()
	<-idle
}

// Forget is retention. It returns how many rows of figures and how many conversations went.
func (s *Server) Forget(ctx context.Context) (rows, conversations int64, err error) {
	if rows, err = s.config.Figures.Forget(ctx); err == nil {
		conversations, err = s.config.Conversations.Forget(ctx)
	}
	if err == nil {
		err = s.config.Reasoning.Forget(ctx)
	}
	return rows, conversations, err
}
