// Package api_test drives replicas in this process through the real gRPC API,
// against real PostgreSQL. Only providers, issuers and the clock are fake.
package api_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/instance"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/internal/settings"
)

func TestMain(m *testing.M) {
	// Nothing may depend on the service's own zone.
	time.Local = time.FixedZone("Tokyo", 9*60*60)
	code := pgtest.Main(m)
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

const (
	secret    = "a test secret of thirty-two bytes or more"
	claudeKey = "sk-ant-secret-key"
)

type env = map[string]string

var usualEnv = env{
	"STIPEND_AUTH_SECRET":    secret,
	"STIPEND_GRPC_ADDR":      "127.0.0.1:0",
	"STIPEND_HTTP_ADDR":      "127.0.0.1:0",
	"STIPEND_SHUTDOWN_GRACE": "1s",
	"ASSISTANTS":             "claude local",

	"ASSISTANT_CLAUDE_NAME":         "Claude",
	"ASSISTANT_CLAUDE_PROTOCOL":     "anthropic",
	"ASSISTANT_CLAUDE_MODEL":        "claude-test",
	"ASSISTANT_CLAUDE_KEY":          claudeKey,
	"ASSISTANT_CLAUDE_BASE_URL":     "http://anthropic.test",
	"ASSISTANT_CLAUDE_IMAGES":       "on",
	"ASSISTANT_CLAUDE_PRICE_INPUT":  "3",
	"ASSISTANT_CLAUDE_PRICE_OUTPUT": "15",

	"ASSISTANT_LOCAL_PROTOCOL": "openai",
	"ASSISTANT_LOCAL_MODEL":    "llama-test",
	"ASSISTANT_LOCAL_BASE_URL": "http://ollama:11434/v1",
}

// assistantEnv sets one assistant with the id "other" in place of the usual two.
func assistantEnv(protocol string, more env) env {
	e := env{
		"ASSISTANTS": "other", "ASSISTANT_OTHER_PROTOCOL": protocol, "ASSISTANT_OTHER_MODEL": "other-model",
		"ASSISTANT_OTHER_KEY": "other-key", "ASSISTANT_OTHER_BASE_URL": "http://other.test",
	}
	for name, value := range more {
		e["ASSISTANT_OTHER_"+name] = value
	}
	return e
}

// A world is a database, a clock, a provider behind every host name, and a replica.
type world struct {
	*replica
	t        *testing.T
	database string
	clock    atomic.Pointer[time.Time]
	provider *httptest.Server
	upkeep   time.Duration
	load     func() (settings.Env, error)

	mu      sync.Mutex
	script  fakeprovider.Script
	counter fakeprovider.Script
	calls   []*fakeprovider.Call
	log     bytes.Buffer
}

type replica struct {
	*instance.Instance
	conn *grpc.ClientConn
}

func (r *replica) stop() {
	r.Stop()
	_ = r.conn.Close()
}

// newWorld starts a world in a parallel test, with the usual settings under the given ones.
func newWorld(t *testing.T, envs ...env) *world {
	t.Parallel()
	w := emptyWorld(t)
	w.replica = w.start(envs...)
	return w
}

// emptyWorld has no replica yet.
func emptyWorld(t *testing.T) *world {
	w := &world{t: t, database: pgtest.URL(t), upkeep: time.Hour}
	w.setClock("2026-10-25T22:30:00Z")
	w.reports(1000, 200)
	w.counter = func(c *fakeprovider.Call) { c.Reply(404, `{}`) }
	w.provider = httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		w.mu.Lock()
		script := w.counter
		if !c.Counting {
			script, w.calls = w.script, append(w.calls, c)
		}
		w.mu.Unlock()
		script(c)
	}))
	t.Cleanup(w.provider.Close)
	return w
}

func (w *world) settings(envs ...env) (settings.Settings, error) {
	all := maps.Clone(usualEnv)
	all["DATABASE_URL"] = w.database
	for _, e := range envs {
		maps.Copy(all, e)
	}
	var environ []string
	for name, value := range all {
		environ = append(environ, name+"="+value)
	}
	loaded, err := settings.Load(environ, "")
	if err != nil {
		return settings.Settings{}, err
	}
	loaded.Now = w.now()
	return settings.Read(loaded)
}

func (w *world) launch(s settings.Settings) (*replica, error) {
	in, err := instance.Start(w.t.Context(), s, instance.World{
		Log: slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug})), Now: w.now, UpkeepEvery: w.upkeep, Load: w.load,
		Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if !strings.HasPrefix(addr, "127.0.0.1:") {
				addr = w.provider.Listener.Addr().String()
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	})
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient(in.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	r := &replica{in, conn}
	w.t.Cleanup(r.stop)
	return r, err
}

// start starts one more replica.
func (w *world) start(envs ...env) *replica {
	w.t.Helper()
	s, err := w.settings(envs...)
	must(w.t, err)
	r, err := w.launch(s)
	must(w.t, err)
	return r
}

// restart replaces the replica by one with other settings.
func (w *world) restart(envs ...env) {
	w.t.Helper()
	w.stop()
	w.replica = w.start(envs...)
}

func (w *world) now() time.Time { return w.clock.Load().Local() }

func (w *world) setClock(moment string) {
	now, err := time.Parse(time.RFC3339, moment)
	must(w.t, err)
	w.clock.Store(&now)
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

// answers sets what the provider does from now on.
func (w *world) answers(script fakeprovider.Script) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.script = script
}

// counts sets what the provider's counting endpoint does.
func (w *world) counts(script fakeprovider.Script) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counter = script
}

func (w *world) reports(input, output int64) {
	w.answers(func(c *fakeprovider.Call) {
		c.Answer(fakeprovider.Usage{Input: input, Output: output}, "Hello", ", ", "world")
	})
}

// pauses makes the provider stop after a first delta, until release is called.
func (w *world) pauses(input, output int64) (release func()) {
	gate := make(chan struct{})
	w.answers(func(c *fakeprovider.Call) {
		usage := fakeprovider.Usage{Input: input, Output: output}
		c.Begin(usage)
		c.Text("Hello")
		select {
		case <-gate:
			c.Text(", world")
			c.End(fakeprovider.Done, usage)
		case <-c.Request.Context().Done():
		}
	})
	return sync.OnceFunc(func() { close(gate) })
}

// sent returns the questions that reached the provider.
func (w *world) sent() []*fakeprovider.Call {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.calls)
}

func (w *world) lastSent() *fakeprovider.Call {
	w.t.Helper()
	sent := w.sent()
	if len(sent) == 0 {
		w.t.Fatal("nothing reached the provider")
	}
	return sent[len(sent)-1]
}

// sql runs a statement behind the service's back, and returns its one number, if any.
func (w *world) sql(query string, args ...any) (n int64) {
	w.t.Helper()
	conn, err := pgx.Connect(w.t.Context(), w.database)
	must(w.t, err)
	defer conn.Close(w.t.Context())
	rows, err := conn.Query(w.t.Context(), query, args...)
	must(w.t, err)
	defer rows.Close()
	for rows.Next() {
		must(w.t, rows.Scan(&n))
	}
	must(w.t, rows.Err())
	return n
}

// rowsWith counts the rows of all tables in which the text appears.
func (w *world) rowsWith(text string) int64 {
	w.t.Helper()
	return w.sql(`SELECT sum((xpath('//n/text()', query_to_xml(
		format('SELECT count(*) AS n FROM %I t WHERE strpos(t::text, %L) + strpos(t::text, %L) > 0',
		       table_name, $1::text, encode(convert_to($1::text, 'UTF8'), 'hex')), false, true, '')))[1]::text::bigint)
		FROM information_schema.tables WHERE table_schema = current_schema() AND table_type = 'BASE TABLE'`, text)
}
