//go:build unix

package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/internal/postgres/private"
)

const (
	role = "stipend"
	// Database is the one that a new cluster has.
	Database = "postgres"
)

// Shutdown is a way to stop PostgreSQL.
type Shutdown syscall.Signal

// Fast ends the sessions and writes a checkpoint. Immediate simulates a crash.
const (
	Fast      = Shutdown(syscall.SIGINT)
	Immediate = Shutdown(syscall.SIGQUIT)
)

// Postgres is a PostgreSQL cluster on loopback TCP. It keeps its address when
// it is stopped and started, which only one goroutine at a time may do.
type Postgres struct {
	Addr string

	bin, password string
	settings      []string
	folder        *Folder
	daemon        *daemon
	lastRefusal   time.Time
}

// StartPostgres makes a cluster and starts it, with settings such as "fsync=off".
func StartPostgres(ctx context.Context, settings ...string) (*Postgres, error) {
	bin, err := private.Binaries(ctx, private.Options{})
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: bin, password: rand.Text(), settings: settings}
	err = p.create(ctx, "initdb", "--username", role, "--pwfile=password", "--auth=password", "--encoding=UTF8", "--locale=C")
	if err != nil {
		return nil, err
	}
	return p, nil
}

// AddStandby starts a streaming standby, for which every commit waits from then on.
func (p *Postgres) AddStandby(ctx context.Context) (*Postgres, error) {
	standby := &Postgres{bin: p.bin, password: p.password, settings: p.settings}
	err := standby.create(ctx, "pg_basebackup", "--host=127.0.0.1", "--port", portOf(p.Addr), "--username", role,
		"--write-recovery-conf", "--checkpoint=fast", "--no-manifest")
	if err != nil {
		return nil, err
	}
	// This comes after the copy, so that the standby waits for no one once it is promoted.
	err = errors.Join(
		p.Query(ctx, Database, "ALTER SYSTEM SET synchronous_standby_names = '*'"),
		p.Query(ctx, Database, "SELECT pg_reload_conf()"))
	if err == nil {
		err = Until(ctx, func() error {
			return p.Query(ctx, Database, "SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync'", new(int))
		})
	}
	if err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

// create has one of PostgreSQL's programs make the data, and starts the server.
func (p *Postgres) create(ctx context.Context, program string, args ...string) (err error) {
	if p.Addr, err = FreeAddr(); err != nil {
		return err
	}
	if p.folder, err = NewFolder(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.folder.Remove())
		}
	}()
	if err := p.folder.write("password", p.password); err != nil {
		return err
	}
	cmd := p.folder.command(filepath.Join(p.bin, program), append(args, "--pgdata=data", "--no-sync")...)
	cmd.Env = append(cmd.Env, "PGPASSWORD="+p.password)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return p.Start(ctx)
}

// Start starts a stopped cluster, and returns once it accepts queries.
func (p *Postgres) Start(ctx context.Context) error {
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", portOf(p.Addr), "-k", ""}
	// A standby finds a restarted primary at once, and the log that it has missed.
	for _, setting := range append([]string{"wal_retrieve_retry_interval=100ms", "wal_keep_size=256MB"}, p.settings...) {
		args = append(args, "-c", setting)
	}
	p.lastRefusal = time.Now()
	started, err := startDaemon(ctx, p.folder.command(filepath.Join(p.bin, "postgres"), args...), syscall.Signal(Immediate), func() error {
		tried := time.Now()
		err := p.Query(ctx, Database, "SELECT")
		if err != nil {
			p.lastRefusal = tried
		}
		return err
	})
	if err == nil {
		p.daemon = started
	}
	return err
}

// AcceptingSince returns when the cluster last began to accept connections. That
// is the start of the last attempt that it refused, so it is never too late, and
// too early by one polling interval.
func (p *Postgres) AcceptingSince() time.Time { return p.lastRefusal }

// Stop stops the cluster, and returns once it has ended.
func (p *Postgres) Stop(how Shutdown) { p.daemon.stop(syscall.Signal(how)) }

// Promote makes a standby the primary. Stop the old one first.
func (p *Postgres) Promote(ctx context.Context) error {
	return p.Query(ctx, Database, "SELECT true WHERE pg_promote()", new(bool))
}

// Close stops the cluster and removes its data.
func (p *Postgres) Close() error {
	p.Stop(Immediate)
	return p.folder.Remove()
}

// URL returns the URL of a database. Any addresses replace the cluster's
// own: that of a proxy, or those of a primary and its standby.
func (p *Postgres) URL(database string, addrs ...string) string {
	if len(addrs) == 0 {
		addrs = []string{p.Addr}
	}
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, p.password, strings.Join(addrs, ","), database)
}

// Query runs a statement on a connection of its own. With destinations it scans
// the first row into them, and there must be one.
func (p *Postgres) Query(ctx context.Context, database, sql string, into ...any) error {
	conn, err := pgx.Connect(ctx, p.URL(database))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if len(into) > 0 {
		return conn.QueryRow(ctx, sql).Scan(into...)
	}
	_, err = conn.Exec(ctx, sql)
	return err
}
