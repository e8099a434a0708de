package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stipend/stipend/internal/wait"
)

const (
	probeEvery     = 500 * time.Millisecond
	probeAwayEvery = 100 * time.Millisecond
	probeTimeout   = 3 * time.Second
	// checkCurrency knows other replicas by this text.
	probeQuery = "SELECT pg_postmaster_start_time(), current_setting('transaction_read_only')::boolean"
)

// health holds the current epoch, or nil while the database is away.
type health struct {
	epoch atomic.Pointer[epoch]
	// currency is the replica's, once it is prepared.
	currency atomic.Pointer[string]
}

// An epoch is an unbroken stretch of time in which one server has answered.
type epoch struct {
	since time.Time
	// server is when that server started, which tells it from its successor.
	server time.Time
	ctx    context.Context
	end    context.CancelFunc
}

// Up reports whether the database answered when it was last asked.
func (h *health) Up() bool { return h.epoch.Load() != nil }

// UpFor returns how long the same server has answered without a break.
func (h *health) UpFor() time.Duration {
	if s := h.epoch.Load(); s != nil {
		return time.Since(s.since)
	}
	return 0
}

// WhileUp runs fn with a context that also ends when the database is found to
// be away, so that no work waits on a server that has gone silent. It returns
// ErrAway for that, and without running fn if the database is away already.
func (h *health) WhileUp(ctx context.Context, fn func(context.Context) error) error {
	s := h.epoch.Load()
	if s == nil {
		return ErrAway
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(ErrAway) })()
	err := fn(ctx)
	if _, refused := errors.AsType[*pgconn.ConnectError](err); refused && !Unavailable(err) {
		// A refused password is fatal at start-up. Here it is not the work's fault, and the work may be retried.
		err = fmt.Errorf("%w: %s", errConnection, err.Error())
	}
	if h.epoch.Load() != s && Unavailable(err) || errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), ErrAway) {
		return ErrAway
	}
	return err
}

// Watch keeps checking whether the database is there, until ctx ends. It uses a
// connection of its own, so a busy pool is not taken for an outage.
func (db *DB) Watch(ctx context.Context) {
	p := prober{config: db.pool.Config().ConnConfig}
	p.config.DialFunc = db.sockets.dial // not in the set, which is cut while the database is away
	defer p.close()
	for lost := false; ; {
		server, err := p.probe(ctx, probeQuery+" -- "+*cmp.Or(db.currency.Load(), new("starting")))
		if ctx.Err() != nil {
			return
		}
		if s := db.epoch.Load(); s != nil && (err != nil || !s.server.Equal(server)) {
			db.epoch.Store(nil)
			db.sockets.cut()
			s.end()
			lost = true
			for _, pool := range db.pools() {
				pool.Reset()
			}
			db.log.Warn("lost the database", "error", withPoolerAdvice(err))
		}
		pause := probeEvery
		if err != nil {
			pause = probeAwayEvery
		} else if !db.Up() {
			s := &epoch{since: time.Now(), server: server}
			s.ctx, s.end = context.WithCancel(context.Background())
			db.sockets.reopen()
			db.epoch.Store(s)
			if lost {
				db.log.Info("the database is back")
			}
		}
		if !wait.For(ctx, pause) {
			return
		}
	}
}

type prober struct {
	config *pgx.ConnConfig
	conn   *pgx.Conn
}

// probe returns when the server started, if it is one that can be written to.
func (p *prober) probe(ctx context.Context, query string) (server time.Time, err error) {
	reused := p.conn != nil
	if !reused {
		// The configuration has a timeout for each of its hosts.
		if p.conn, err = pgx.ConnectConfig(ctx, p.config); err != nil {
			return server, err
		}
	}
	probing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var readOnly bool
	err = p.conn.QueryRow(probing, query).Scan(&server, &readOnly)
	if err == nil && readOnly {
		err = errors.New("the server is read-only")
	}
	if err != nil {
		p.close()
		if reused && probing.Err() == nil {
			// One closed connection is no outage: poolers and proxies recycle them.
			return p.probe(ctx, query)
		}
	}
	return server, err
}

func (p *prober) close() {
	if p.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = p.conn.Close(ctx)
		p.conn = nil
	}
}
