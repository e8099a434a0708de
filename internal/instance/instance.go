// Package instance wires the parts into one running replica. It lies outside
// cmd so that the demo and the tests run the very wiring that `serve` does.
package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/private"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/internal/tracing"
	"github.com/stipend/stipend/server"
)

// World is what a replica takes from outside, beside its settings.
type World struct {
	Log *slog.Logger
	// Now and Dial default to the real clock and network. Dial reaches providers and tool servers.
	Now  func() time.Time
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// UpkeepEvery is how often Now is read to see whether a new day has begun.
	// It defaults to a minute.
	UpkeepEvery time.Duration
	// Load returns the settings as they are now. Without it there is no reload.
	Load func() (settings.Env, error)
	// Tracer may be nil.
	Tracer *tracing.Tracer
}

// Instance is a running replica.
type Instance struct {
	// These are where it listens. MetricsAddr may be empty.
	GRPCAddr, HTTPAddr, MetricsAddr string

	settings settings.Settings
	world    World
	server   *server.Server
	failed   chan error
	reloads  chan struct{}
	// undo has what Stop does, in the order of starting.
	undo []func()
}

// lastSettlements is how long a stopping replica waits for a database that is away.
const lastSettlements = 5 * time.Second

// Start starts a replica. A database that is away is no error: the replica
// listens, unready, until it comes. The context bounds only the start.
func Start(ctx context.Context, s settings.Settings, world World) (_ *Instance, err error) {
	if world.Now == nil {
		world.Now = time.Now
	}
	world.UpkeepEvery = cmp.Or(world.UpkeepEvery, time.Minute)
	in := &Instance{settings: s, world: world, failed: make(chan error, 1), reloads: make(chan struct{}, 1)}
	defer func() {
		if err != nil {
			in.Stop()
		}
	}()
	db, err := in.openDatabase(ctx)
	if err != nil {
		return nil, err
	}
	config, err := in.assemble(db)
	if err != nil {
		return nil, err
	}
	grpcListener, err := in.listen(ctx, "STIPEND_GRPC_ADDR", s.GRPCAddr)
	if err != nil {
		return nil, err
	}
	httpListener, err := in.listen(ctx, "STIPEND_HTTP_ADDR", s.HTTPAddr)
	if err != nil {
		return nil, err
	}
	in.GRPCAddr, in.HTTPAddr = grpcListener.Addr().String(), httpListener.Addr().String()

	if err := in.serveMetrics(ctx, config.Metrics); err != nil {
		return nil, err
	}

	in.server = server.New(config)
	in.onStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), s.ShutdownGrace)
		defer cancel()
		in.server.Shutdown(ctx)
	})
	if err := in.prepare(ctx, config); worthWaiting(err) && ctx.Err() == nil {
		world.Log.Warn("the database is away; not ready until it comes", "error", err)
		in.background(func(ctx context.Context) { in.prepareLater(ctx, config) })
	} else if err != nil {
		return nil, err
	}
	in.background(in.forgetDaily)
	in.background(func(ctx context.Context) { in.forgetReasoning(ctx, config.Reasoning) })
	if s.Webhook != nil {
		in.sendAlerts(config)
	}
	gaugeHealth(config)
	in.background(func(ctx context.Context) { in.watchHealth(ctx, config) })
	if world.Load != nil {
		in.background(func(ctx context.Context) { in.keepReloading(ctx, config) })
	}

	go func() { in.fail(in.server.Serve(grpcListener, httpListener)) }()
	return in, nil
}

// Failed gets the error that keeps the replica from going on.
func (in *Instance) Failed() <-chan error { return in.failed }

// Stop lets the answers in flight end, counts them, and stops everything.
func (in *Instance) Stop() {
	for len(in.undo) > 0 {
		last := in.undo[len(in.undo)-1]
		in.undo = in.undo[:len(in.undo)-1]
		last()
	}
}

func (in *Instance) onStop(undo func()) { in.undo = append(in.undo, undo) }

func (in *Instance) fail(err error) {
	if err != nil {
		select {
		case in.failed <- err:
		default:
		}
	}
}

// background runs fn until Stop comes to it.
func (in *Instance) background(fn func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { fn(ctx) })
	in.onStop(func() {
		cancel()
		running.Wait()
	})
}

func (in *Instance) listen(ctx context.Context, setting, addr string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	in.onStop(func() { _ = listener.Close() })
	return listener, nil
}

// serveMetrics serves the metrics on their own address, if they have one.
func (in *Instance) serveMetrics(ctx context.Context, m *metrics.Metrics) error {
	if in.settings.MetricsAddr == "" {
		return nil
	}
	listener, err := in.listen(ctx, "STIPEND_METRICS_ADDR", in.settings.MetricsAddr)
	if err != nil {
		return err
	}
	in.MetricsAddr = listener.Addr().String()
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", m.Handler())
	own := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = own.Serve(listener) }()
	in.onStop(func() { _ = own.Close() })
	return nil
}

func (in *Instance) openDatabase(ctx context.Context) (*postgres.DB, error) {
	url := in.settings.DatabaseURL
	if url == "" {
		own, err := private.Start(ctx, private.Options{Dir: in.settings.DataDir, Log: in.world.Log})
		if err != nil {
			return nil, fmt.Errorf("starting the private PostgreSQL (see STIPEND_DATA_DIR and DATABASE_URL): %w", err)
		}
		in.world.Log.Info("started the private PostgreSQL", "folder", in.settings.DataDir)
		in.onStop(func() {
			if err := own.Stop(); err != nil {
				in.world.Log.Error("the private PostgreSQL did not stop cleanly", "error", err)
			}
		})
		in.background(func(ctx context.Context) {
			select {
			case <-own.Done():
				in.fail(errors.New("the private PostgreSQL has stopped"))
			case <-ctx.Done():
			}
		})
		url = own.URL()
	}
	db, err := postgres.Open(url, in.world.Log)
	if err != nil {
		return nil, fmt.Errorf("DATABASE_URL: %w", err)
	}
	in.onStop(db.Close)
	in.background(db.Watch)
	return db, nil
}
