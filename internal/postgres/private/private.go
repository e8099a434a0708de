// Package private runs a real PostgreSQL for Stipend alone, so that nobody has
// to set up a database first.
//
// It keeps two things in the data folder: the cluster, in "postgres", and
// "postgres.lock". Its invariants:
//
//   - One Stipend uses a folder at a time. The lock is the kernel's, so it ends
//     with its holder, and whatever the next holder finds there is left over.
//   - A cluster is complete or absent: it is made in a staging folder, then renamed into place.
//   - No other user gets in. The socket lies in a private folder and asks for a
//     random password. Only Windows uses TCP, on loopback.
//   - PostgreSQL stops when told to, not at a terminal's Ctrl-C. On Linux and
//     Windows it ends with a killed Stipend; elsewhere the next start stops it.
//   - No process is signalled on the evidence of a pid file alone.
package private

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// database and role are the names in the URL.
	database = "stipend"
	role     = "stipend"

	// pollEvery is the polling interval for state in other processes.
	pollEvery = 10 * time.Millisecond
	// stopTimeout is how long PostgreSQL's processes get to end.
	stopTimeout = 30 * time.Second
)

// Options say where and how PostgreSQL runs.
type Options struct {
	// Dir is the data folder. It is made if it is missing.
	Dir string
	// Throwaway allows an empty Dir: the data then lies in a temporary folder,
	// which Stop removes. A Dir that is given is never removed.
	Throwaway bool
	// Log gets PostgreSQL's own log, its routine lines at debug level. Nil
	// discards it.
	Log *slog.Logger
	// Settings are PostgreSQL's, such as "max_connections". Those that say where
	// it listens cannot be changed.
	Settings map[string]string
}

func (o Options) logger() *slog.Logger {
	if o.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return o.Log
}

// Server is a running PostgreSQL.
type Server struct {
	cluster    cluster
	address    address
	postmaster *postmaster

	// cleanups release what Start acquired, in reverse order.
	cleanups []func() error
	stop     sync.Once
	stopErr  error
}

// Start starts PostgreSQL, making the cluster if the folder has none, and
// returns once it takes queries. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{}
	if err := s.start(ctx, opts); err != nil {
		return nil, fmt.Errorf("start the private PostgreSQL: %w", errors.Join(err, s.Stop()))
	}
	return s, nil
}

// URL is the address of the database "stipend", for pgx or libpq. It holds the
// password, so keep it out of logs.
func (s *Server) URL() string { return s.address.url(database) }

// Done is closed when PostgreSQL has exited. If nobody asked it to, Stop says why.
func (s *Server) Done() <-chan struct{} { return s.postmaster.done }

// Stop ends open sessions, shuts PostgreSQL down and frees the folder. Further
// calls return the first one's result.
func (s *Server) Stop() error {
	s.stop.Do(func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			s.stopErr = errors.Join(s.stopErr, cleanup())
		}
	})
	return s.stopErr
}

func (s *Server) start(ctx context.Context, opts Options) error {
	dir, err := s.takeFolder(ctx, opts)
	if err != nil {
		return err
	}
	if s.cluster, err = openCluster(ctx, dir, opts); err != nil {
		return err
	}
	if err := s.cluster.clearLeftovers(ctx); err != nil {
		return err
	}
	if s.address, err = s.cluster.chooseAddress(ctx); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.address.release)
	if s.address.password, err = s.cluster.password(); err != nil {
		return err
	}

	settings := defaultSettings()
	maps.Copy(settings, opts.Settings)
	maps.Copy(settings, s.address.settings())
	if s.postmaster, err = s.cluster.launch(ctx, settings); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.postmaster.stop)
	return s.ensureDatabase(ctx)
}

// takeFolder makes and locks the data folder, and returns its real path.
func (s *Server) takeFolder(ctx context.Context, opts Options) (string, error) {
	dir := opts.Dir
	if dir == "" {
		if !opts.Throwaway {
			return "", errors.New("there is no data folder: set STIPEND_DATA_DIR")
		}
		temp, err := makeThrowaway(ctx)
		if err != nil {
			return "", err
		}
		s.cleanups = append(s.cleanups, func() error { return os.RemoveAll(temp) })
		dir = temp
	}
	dir, err := makeFolder(dir)
	if err != nil {
		return "", fmt.Errorf("make the data folder (STIPEND_DATA_DIR): %w", err)
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return "", err
	}
	s.cleanups = append(s.cleanups, lock.Close)
	return dir, nil
}

// defaultSettings leave durability as PostgreSQL has it: on.
func defaultSettings() map[string]string {
	return map[string]string{
		// A failed statement and its details can quote what people sent.
		"log_min_error_statement": "panic",
		"log_error_verbosity":     "terse",
		// Lines then start with their severity; our log adds the time.
		"log_line_prefix": "",
	}
}

func (s *Server) ensureDatabase(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, s.address.url("postgres"))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()

	var exists bool
	err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)", database).Scan(&exists)
	if err == nil && !exists {
		_, err = conn.Exec(ctx, "CREATE DATABASE "+database)
	}
	if err != nil {
		return fmt.Errorf("create the database: %w", err)
	}
	return nil
}

// poll waits until done reports true, or the context ends.
func poll(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollEvery):
		}
	}
	return nil
}
