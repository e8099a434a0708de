package main

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/instance"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/test/rig"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// A shell runs commands with one environment.
type shell struct {
	t       *testing.T
	environ []string
	stdin   string
}

type outcome struct {
	code           int
	stdout, stderr string
}

func (s shell) try(args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(s.t.Context(), args, s.environ, strings.NewReader(s.stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// ok returns the standard output of a command that must pass.
func (s shell) ok(args ...string) string {
	s.t.Helper()
	o := s.try(args...)
	if o.code != 0 {
		s.t.Fatalf("%v: %s%s", args, o.stdout, o.stderr)
	}
	return o.stdout
}

// fails checks that a command fails, and says this.
func (s shell) fails(want string, args ...string) {
	s.t.Helper()
	if o := s.try(args...); o.code == 0 || !strings.Contains(o.stderr, want) {
		s.t.Errorf("%v: want a failure with %q, got %+v", args, want, o)
	}
}

func (s shell) with(environ ...string) shell {
	s.environ = append(environ[:0:0], s.environ...)
	s.environ = append(s.environ, environ...)
	return s
}

func (s shell) typing(stdin string) shell {
	s.stdin = stdin
	return s
}

func has(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

// echoing sets two assistants, the first with prices, that repeat what they are asked.
func echoing(t *testing.T) []string {
	provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		c.Reasoning("Hm.", "")
		c.Answer(fakeprovider.Usage{Input: 1000, Output: 200}, "You said: ", c.Prompt())
	}))
	t.Cleanup(provider.Close)
	environ := []string{"ASSISTANTS=echo free", "ASSISTANT_ECHO_PRICE_INPUT=3", "ASSISTANT_ECHO_PRICE_OUTPUT=15"}
	for _, p := range []string{"ASSISTANT_ECHO", "ASSISTANT_FREE"} {
		environ = append(environ, p+"_PROTOCOL=openai", p+"_MODEL=m", p+"_BASE_URL="+provider.URL)
	}
	return environ
}

// serving starts an instance in a parallel test, and returns a shell with its settings.
func serving(t *testing.T, environ ...string) shell {
	t.Parallel()
	sh := shell{t: t, environ: echoing(t)}.with("DATABASE_URL="+pgtest.URL(t), "STIPEND_AUTH_SECRET="+rig.Secret,
		"STIPEND_GRPC_ADDR=127.0.0.1:0", "STIPEND_HTTP_ADDR=127.0.0.1:0").with(environ...)
	env, _ := settings.Load(sh.environ, "")
	s, err := settings.Read(env)
	if err != nil {
		t.Fatal(err)
	}
	in, err := instance.Start(t.Context(), s, instance.World{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(in.Stop)
	return sh.with("STIPEND_GRPC_ADDR="+in.GRPCAddr, "STIPEND_HTTP_ADDR="+in.HTTPAddr)
}

func TestTheDemoNeedsNoSettings(t *testing.T) {
	t.Parallel()
	o := shell{t: t}.try("demo")
	if o.code != 0 || strings.Contains(o.stderr, "msg=audit") {
		t.Fatalf("exit code %d:\n%s", o.code, o.stderr)
	}
	has(t, o.stdout, "NOT_AGREED", "I am no model", "LIMIT_REACHED", "the tool says: Noted.", "demo-user demo 3 0 30 51 0.000855")
	has(t, o.stdout, `the plan "free"`, "top-up of 5.00 USD", "Credit left: 4.999", "demo-member demo 2 0")
}

func TestTheDemoAsksAConfiguredAssistantAndLeavesTheConfiguredDatabaseAlone(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, environ: echoing(t)}.with("DATABASE_URL=not even a URL", "STIPEND_TLS_CERT=missing.pem")
	has(t, sh.ok("demo"), "You said: What is a stipend?", "demo-user echo 2 0 2,000 400 0.012", "Credit left: 4.999", "demo-member scripted_demo 2 0")
}

func TestTheDemosSnippetsWorkAsPasted(t *testing.T) {
	t.Parallel()
	rig.Need(t, "grpcurl")
	rig.Need(t, "curl")
	const python = "../../test/clients/.venv/bin"
	if _, err := os.Stat(python); err != nil {
		rig.Skip(t, "run `make test/clients/.venv` first")
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, stdout := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- run(ctx, []string{"demo", "--stay"}, nil, nil, stdout, io.Discard)
		stdout.Close()
	}()
	const withExports = `[ -z "$STIPEND_URL" ] || curl -sS "$STIPEND_URL/v1/models" -H "Authorization: Bearer $STIPEND_TOKEN"`
	var pasted strings.Builder
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		switch {
		case strings.HasPrefix(lines.Text(), "# "):
			var snippet string
			for lines.Scan() && lines.Text() != "" {
				snippet += lines.Text() + "\n"
			}
			out, err := exec.Command("sh", "-c", "set -e; export no_proxy=127.0.0.1 PATH="+python+":$PATH; "+snippet+withExports).CombinedOutput()
			if err != nil {
				t.Errorf("%s: %v\n%s", snippet, err, out)
			}
			pasted.Write(out)
		case strings.Contains(lines.Text(), "/console/"):
			has(t, overviewAt(t, lines.Text()), "Sample data", "Spend by day", "Sample large")
		case strings.Contains(lines.Text(), "Ctrl-C"):
			stop()
		}
	}
	has(t, pasted.String(), "grpc.health.v1.Health", "STOP_END", `"dailyTokens": "50000"`, `"chat.completion"`, `"requests": "6"`, `"privacy_url"`)
	if code := <-code; code != 0 {
		t.Errorf("the demo ended with %d", code)
	}
}

func TestServeNamesItsBadSettings(t *testing.T) {
	o := shell{t: t}.with("HOME=/home/ada", "STIPEND_MAX_AT_ONCE=many", "STIPEND_HARTBEAT=1s", "STIPEND_HTTP_PORT=80", "ASSISTANTS=a").try("serve")
	has(t, o.stderr, "STIPEND_MAX_AT_ONCE:", "ASSISTANT_A_PROTOCOL:", "Did you mean STIPEND_HEARTBEAT?", "STIPEND_HTTP_PORT is no setting")
	if o.code == 0 {
		t.Error("it passed")
	}
}
