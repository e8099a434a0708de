//go:build unix

// Package faults_test subjects real `stipend serve` processes to real faults:
// signals, a PostgreSQL that stops or fails over, a network that loses replies,
// PgBouncer and nginx. Only the provider is a mock.
//
// Tests wait on conditions and assert no speeds, so a loaded machine makes them
// slower and not wrong.
package faults_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// testTimeout is how long a test may take. It only guards against a hang.
const testTimeout = 3 * time.Minute

var (
	binary string
	// shared is the cluster of the tests that don't stop theirs.
	shared    *rig.Postgres
	databases atomic.Int64
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	if err := setUpAround(m.Run); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func setUpAround(run func() int) error {
	ctx := context.Background()
	folder, err := rig.NewFolder()
	if err != nil {
		return err
	}
	defer func() { _ = folder.Remove() }()
	if binary, err = rig.Build(ctx, folder.Path, rig.LikeThisBinary()...); err != nil {
		return err
	}
	if shared, err = rig.StartPostgres(ctx, "fsync=off", "max_connections=300"); err != nil {
		return err
	}
	run()
	return shared.Close()
}

type env = map[string]string

// A world is a database and a provider, for one test's replicas.
type world struct {
	// unlogged says that the test's database is never migrated, or counts questions before that.
	unlogged bool
	t        *testing.T
	ctx      context.Context
	pg       *rig.Postgres
	database string
	provider *httptest.Server
	// resumed is closed by resume, and paused answers wait for it.
	resumed chan struct{}
	resume  func()
	// calls counts the questions that reached the provider, and open those it still serves.
	calls, open atomic.Int64
}

// newWorld makes the test parallel, and gives it a database in the shared cluster.
func newWorld(t *testing.T) *world {
	t.Parallel()
	return serialWorld(t)
}

func serialWorld(t *testing.T) *world {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	w := &world{t: t, ctx: ctx, pg: shared, database: fmt.Sprint("test_", databases.Add(1)), resumed: make(chan struct{})}
	w.resume = sync.OnceFunc(func() { close(w.resumed) })
	w.provider = httptest.NewServer(fakeprovider.Script(w.answer))
	t.Cleanup(w.provider.Close)
	w.must(shared.Query(ctx, rig.Database, "CREATE DATABASE "+w.database))
	t.Cleanup(w.checkLog)
	return w
}

// checkLog checks at the end of each test, whatever its faults, that the question log adds up to the figures.
func (w *world) checkLog() {
	if w.pg != shared || w.unlogged || w.t.Failed() {
		return
	}
	if wrong, err := shared.WrongLogSums(context.WithoutCancel(w.ctx), w.database); err != nil || len(wrong) > 0 {
		w.t.Errorf("the log does not add up: %v %v", wrong, err)
	}
}

// newWorldWithOwnCluster is newWorld with a cluster that the test may stop.
func newWorldWithOwnCluster(t *testing.T) *world {
	w := newWorld(t)
	w.pg, w.database = closing(w, func() (*rig.Postgres, error) { return rig.StartPostgres(w.ctx, "fsync=off") }), rig.Database
	return w
}

// closing starts something that is closed when the test ends.
func closing[T io.Closer](w *world, start func() (T, error)) T {
	w.t.Helper()
	started, err := start()
	w.must(err)
	w.t.Cleanup(func() {
		if err := started.Close(); err != nil {
			w.t.Error(err)
		}
	})
	return started
}

// proxy returns a proxy to the database, and the setting that routes a replica through it.
func (w *world) proxy() (*rig.Proxy, env) {
	proxy := closing(w, func() (*rig.Proxy, error) { return rig.StartProxy(w.pg.Addr) })
	return proxy, env{"DATABASE_URL": w.pg.URL(w.database, proxy.Addr)}
}

func (w *world) settings(envs ...env) env {
	all := env{
		"DATABASE_URL": w.pg.URL(w.database), "ASSISTANTS": assistant,
		"ASSISTANT_CLAUDE_PROTOCOL": "anthropic", "ASSISTANT_CLAUDE_MODEL": "claude-test", "ASSISTANT_CLAUDE_BASE_URL": w.provider.URL,
		"ASSISTANT_CLAUDE_PRICE_INPUT": "3", "ASSISTANT_CLAUDE_PRICE_OUTPUT": "15",
	}
	for _, e := range envs {
		maps.Copy(all, e)
	}
	return all
}

type replica struct {
	*rig.Replica
	conn *grpc.ClientConn
}

// start starts a replica and waits until it is ready.
func (w *world) start(envs ...env) *replica {
	w.t.Helper()
	return w.startBinary(binary, envs...)
}

func (w *world) startBinary(path string, envs ...env) *replica {
	w.t.Helper()
	r := w.adopt(rig.Serve(w.ctx, path, w.settings(envs...)))
	w.must(r.AwaitReady(w.ctx))
	return r
}

// adopt connects to a replica, and kills it when the test ends.
func (w *world) adopt(r *rig.Replica, err error) *replica {
	w.t.Helper()
	w.must(err)
	w.t.Cleanup(func() {
		r.Kill()
		if log := r.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, `"level":"ERROR"`) {
			w.t.Errorf("a replica logged an error:\n%s", log)
		} else if w.t.Failed() {
			w.t.Logf("a replica logged:\n%s", log)
		}
	})
	return &replica{r, w.dial(r.GRPCAddr)}
}

func (w *world) dial(addr string, options ...grpc.DialOption) *grpc.ClientConn {
	return closing(w, func() (*grpc.ClientConn, error) { return rig.Dial(addr, options...) })
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// until waits until try returns nil.
func (w *world) until(try func() error) {
	w.t.Helper()
	w.must(rig.Until(w.ctx, try))
}

func (w *world) await(what string, done <-chan struct{}) {
	w.t.Helper()
	select {
	case <-done:
	case <-w.ctx.Done():
		w.t.Fatalf("%s never happened", what)
	}
}

// awaitHolds waits until that many holds meet an SQL condition.
func (w *world) awaitHolds(n int, condition string) {
	w.t.Helper()
	w.until(func() error {
		var got int
		err := w.pg.Query(w.ctx, w.database, "SELECT count(*) FROM holds WHERE "+condition, &got)
		return errors.Join(err, same("holds with "+condition, got, n))
	})
}

// same returns an error unless got is what is wanted.
func same[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
	}
	return nil
}
