//go:build unix

// Package stage runs the built binary for the tests of the client libraries, which are in other
// languages. They reach it through proxies, and bring about faults by plain HTTP; see Stage.controls.
package stage

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/demo/toolserver"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/test/rig"
)

// Stage is one replica with the assistants "claude", "vectors" and "ears", and the mode "notes". It stores conversations,
// sends heartbeats every 200 ms, and grants everyone 1.00 a day.
type Stage struct {
	// Env has STIPEND_ADDR for gRPC, STIPEND_URL for HTTP, and STAGE_URL for the controls.
	Env []string
	// URL is the service's HTTP address.
	URL string
	// Origin is the one from which pages may call, and Pages what is served there.
	Origin string
	Pages  *http.ServeMux

	t        *testing.T
	binary   string
	settings map[string]string
	model    model
	proxies  []*rig.Proxy
	operator pb.AssistantOperatorClient

	mu      sync.Mutex
	replica *rig.Replica
}

// Start returns a Stage that ends with the test. Its package needs pgtest.Main.
func Start(t *testing.T) *Stage {
	s := &Stage{t: t, Pages: http.NewServeMux(), model: model{bodies: map[string][]string{}, gates: map[string]gate{}}}
	serve := func(h http.Handler) string {
		server := httptest.NewServer(h)
		t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
		return server.URL
	}
	s.Origin = serve(s.Pages)
	s.Pages.Handle("/stage/", http.StripPrefix("/stage", s.controls()))
	modes := filepath.Join(t.TempDir(), "modes.yaml")
	s.must(os.WriteFile(modes, fmt.Appendf(nil, modesFile, serve(toolserver.Handler("token"))), 0o600))
	s.settings = map[string]string{
		"DATABASE_URL": pgtest.URL(t), "STIPEND_CONVERSATIONS": "on", "STIPEND_MODES_FILE": modes, "STIPEND_HEARTBEAT": "200ms", "STIPEND_HOLD_LEASE": "3s",
		"STIPEND_ALLOWED_ORIGINS": s.Origin, "ASSISTANTS": "claude vectors ears", "ASSISTANT_CLAUDE_PROTOCOL": "anthropic", "ASSISTANT_CLAUDE_MODEL": "claude-test",
		"ASSISTANT_CLAUDE_BASE_URL": serve(fakeprovider.Script(s.model.answer)), "ASSISTANT_CLAUDE_PROVIDER": "The Provider",
		"ASSISTANT_CLAUDE_PRICE_INPUT": "3", "ASSISTANT_CLAUDE_PRICE_OUTPUT": "15",
	}
	others := serve(fakeprovider.Script(answerWhole))
	for id, kind := range map[string]string{"VECTORS": "embedding", "EARS": "transcription"} {
		for name, value := range map[string]string{"KIND": kind, "PROTOCOL": "openai", "MODEL": kind, "BASE_URL": others} {
			s.settings["ASSISTANT_"+id+"_"+name] = value
		}
	}
	for _, name := range []string{"STIPEND_GRPC_ADDR", "STIPEND_HTTP_ADDR"} {
		addr, err := rig.FreeAddr()
		s.must(err)
		proxy, err := rig.StartProxy(addr)
		s.must(err)
		t.Cleanup(func() { _ = proxy.Close() })
		s.settings[name], s.proxies = addr, append(s.proxies, proxy)
	}
	s.URL = "http://" + s.proxies[1].Addr
	s.Env = []string{"STIPEND_ADDR=" + s.proxies[0].Addr, "STIPEND_URL=" + s.URL, "STAGE_URL=" + s.Origin + "/stage"}

	var err error
	s.binary, err = rig.Build(t.Context(), t.TempDir())
	s.must(err)
	s.must(s.start())
	t.Cleanup(s.kill)
	conn, err := rig.Dial(s.settings["STIPEND_GRPC_ADDR"])
	s.must(err)
	t.Cleanup(func() { _ = conn.Close() })
	s.operator = pb.NewAssistantOperatorClient(conn)
	policy := &pb.Policy{DefaultAssistants: []string{"claude", "vectors", "ears"}, DefaultBudget: &pb.Limits{DailyCostMicros: new(int64(1_000_000))}}
	_, err = s.operator.SetPolicy(rig.Bearing(t.Context(), rig.OperatorToken()), &pb.SetPolicyRequest{Policy: policy})
	s.must(err)
	return s
}

const modesFile = `servers:
  notes: {url: "%s/mcp", headers: {Authorization: Bearer token}}
modes:
  notes:
    tools:
      notes: {list_notes: allow, clear_notes: ask}
`

func (s *Stage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Command returns a command in a folder, with the stage's Env beside this process's.
func (s *Stage) Command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, append(os.Environ(), s.Env...), time.Second
	return cmd
}

// Run runs a command, which must pass, and returns its output.
func (s *Stage) Run(cmd *exec.Cmd) string {
	s.t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func (s *Stage) start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	replica, err := rig.Serve(s.t.Context(), s.binary, s.settings)
	if err != nil {
		return err
	}
	s.replica = replica
	return replica.AwaitReady(s.t.Context())
}

func (s *Stage) kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replica.Kill()
}

// controls takes any method. Each path has its one argument as the query, and answers in plain text once it is done.
func (s *Stage) controls() http.Handler {
	proxies := func(do func(*rig.Proxy)) (any, error) {
		for _, p := range s.proxies {
			do(p)
		}
		return "", nil
	}
	mux := http.NewServeMux()
	for path, control := range map[string]func(ctx context.Context, argument string) (any, error){
		// These take a subject.
		"/token": func(_ context.Context, subject string) (any, error) { return rig.Token(subject), nil },
		"/expired-token": func(_ context.Context, subject string) (any, error) {
			return auth.Mint([]byte(rig.Secret), auth.Claims{Subject: subject, IssuedAt: time.Now().Add(-2 * time.Hour), TTL: time.Hour})
		},
		"/use-up": func(ctx context.Context, subject string) (any, error) {
			return s.operator.RecordUse(ctx, &pb.RecordUseRequest{Subject: subject, Id: "all", CostMicros: 1_000_000})
		},
		"/charged": s.charged,
		// This gives a second of silence as a WAV file, in base64.
		"/recording": func(context.Context, string) (any, error) {
			return base64.StdEncoding.EncodeToString(fakeprovider.WAV(100, make([]byte, 100))), nil
		},
		// These take the words of a question.
		"/requests": func(_ context.Context, words string) (any, error) { return len(s.model.requests(words)), nil },
		"/last-request": func(_ context.Context, words string) (any, error) {
			all := append([]string{""}, s.model.requests(words)...)
			return all[len(all)-1], nil
		},
		"/release": func(_ context.Context, words string) (any, error) { s.model.gate(words).open(); return "", nil },
		// Until /restore, the clients' connections are closed after /cut, and carry nothing after /silence. A silenced one stays so.
		"/cut":     func(context.Context, string) (any, error) { return proxies((*rig.Proxy).Drop) },
		"/silence": func(context.Context, string) (any, error) { return proxies((*rig.Proxy).Blackhole) },
		"/restore": func(context.Context, string) (any, error) { return proxies((*rig.Proxy).Restore) },
		"/kill":    func(context.Context, string) (any, error) { s.kill(); return "", nil },
		"/start":   func(context.Context, string) (any, error) { return "", s.start() },
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			argument, err := url.QueryUnescape(r.URL.RawQuery)
			var result any
			if err == nil {
				result, err = control(rig.Bearing(r.Context(), rig.OperatorToken()), argument)
			}
			if w.Header().Set("Content-Type", "text/plain"); err != nil {
				w.WriteHeader(http.StatusInternalServerError)
				result = err
			}
			fmt.Fprint(w, result)
		})
	}
	return mux
}

// charged returns how many of a person's questions were counted, once none is in flight.
func (s *Stage) charged(ctx context.Context, subject string) (any, error) {
	err := rig.Until(ctx, func() error {
		person, err := s.operator.GetPerson(ctx, &pb.GetPersonRequest{Subject: subject})
		if len(person.GetHolds()) > 0 {
			return errors.New("a question is in flight")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	figures, err := s.operator.ListFigures(ctx, &pb.ListFiguresRequest{Subject: subject})
	return figures.GetTotal().GetRequests(), err
}
