package main

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/instance"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/test/rig"
)

// refusing makes echo the only assistant, at a provider that refuses some requests with a bare 400.
func (s shell) refusing(refuses func(*fakeprovider.Call) bool, environ ...string) shell {
	provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		if refuses(c) {
			c.Reply(400, `{}`)
		} else {
			c.Answer(fakeprovider.Usage{Input: 20, Output: 2}, "OK")
		}
	}))
	s.t.Cleanup(provider.Close)
	return s.with("ASSISTANTS=echo", "ASSISTANT_ECHO_BASE_URL="+provider.URL).with(environ...)
}

func TestCheckPassesOnlyWhereQuestionsWill(t *testing.T) {
	sh := withNotes(t)
	sends := func(paths ...string) func(*fakeprovider.Call) bool {
		return func(c *fakeprovider.Call) bool {
			for _, path := range paths {
				if !c.Get(path).Exists() {
					return false
				}
			}
			return true
		}
	}
	offers := []string{"ASSISTANT_ECHO_MAX_EFFORT=high", "ASSISTANT_ECHO_IMAGES=on"}
	has(t, sh.refusing(sends("nothing"), offers...).ok("check"),
		"answers a plain question, effort low, effort medium, effort high, an image, mode notes, mode notes at effort low;",
		"the check used 154 tokens and 0.00063 USD")

	for _, tc := range []struct {
		refuses func(*fakeprovider.Call) bool
		wants   []string
	}{
		{
			func(c *fakeprovider.Call) bool {
				effort := c.Get("reasoning_effort").String()
				return effort != "" && effort != "high"
			},
			[]string{"effort low: PROVIDER_REFUSED", "effort medium: PROVIDER_REFUSED", "check its _EFFORTS", "It answers a plain question, effort high"},
		},
		{func(c *fakeprovider.Call) bool { return c.Ceiling() > 20_000 }, []string{"effort high: PROVIDER_REFUSED", "_MAX_OUTPUT_TOKENS"}},
		{sends("user"), []string{"a plain question: PROVIDER_REFUSED", "_DIALECT", "used 0 tokens"}},
		{sends("messages.0.content.0.image_url"), []string{"an image: PROVIDER_REFUSED", "check its _IMAGES"}},
		{sends(`tools.#(function.name=="add_note")`), []string{"mode notes: PROVIDER_REFUSED", "check the mode's tools"}},
		{sends("tools", "reasoning_effort"), []string{"mode notes at effort low: PROVIDER_REFUSED"}},
	} {
		o := sh.refusing(tc.refuses, offers...).try("check")
		if has(t, o.stdout, append(tc.wants, "FAILED assistant echo")...); o.code == 0 {
			t.Errorf("it passed:\n%s", o.stdout)
		}
	}
}

func TestCheckWarnsOfAnswersThatWouldDisappoint(t *testing.T) {
	sh := shell{t: t, environ: echoing(t)}.with("DATABASE_URL="+pgtest.URL(t), "STIPEND_AUTH_SECRET="+rig.Secret, "ASSISTANTS=echo")
	const usage = `,"usage":{"prompt_tokens":9,"completion_tokens":1}}`
	for event, want := range map[string]string{
		`{"choices":[{"delta":{"content":"OK"},"finish_reason":"stop"}]}`:         "reports no usage",
		`{"choices":[{"delta":{},"finish_reason":"stop"}]` + usage:                "had no text",
		`{"choices":[{"delta":{},"finish_reason":"content_filter"}]` + usage:      "declined",
		`{"choices":[{"delta":{"content":"O"},"finish_reason":"length"}]` + usage: "reached its ceiling",
	} {
		provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) { c.Event(event) }))
		has(t, sh.with("ASSISTANT_ECHO_BASE_URL="+provider.URL).ok("check"), "warning assistant echo", want)
		provider.Close()
	}
}

func TestCheckWarnsOfTypedPricesThatDifferFromTheTable(t *testing.T) {
	sh := shell{t: t, environ: echoing(t)}.with("DATABASE_URL="+pgtest.URL(t), "STIPEND_AUTH_SECRET="+rig.Secret, "ASSISTANTS=echo",
		"ASSISTANT_ECHO_MODEL=gpt-4o", "ASSISTANT_ECHO_CATALOG_PROVIDER=openai")
	has(t, sh.ok("check"), "warning prices of echo", "_PRICE_INPUT", "2.5")
	has(t, sh.with("ASSISTANT_CURRENCY=EUR").ok("check"), "not compared", "STIPEND_USD_RATE")
	if got := sh.with("ASSISTANT_ECHO_PRICE_INPUT=2.5", "ASSISTANT_ECHO_PRICE_OUTPUT=10", "ASSISTANT_ECHO_PRICE_CACHE_READ=1.25").ok("check"); strings.Contains(got, "prices of") {
		t.Errorf("the table's own prices gave a warning:\n%s", got)
	}
}

func TestCheckHangsUpOnALongAnswer(t *testing.T) {
	provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		c.Reasoning(strings.Repeat("four", 300), "")
		<-c.Request.Context().Done()
	}))
	defer provider.Close()
	sh := shell{t: t, environ: echoing(t)}.with("DATABASE_URL="+pgtest.URL(t), "STIPEND_AUTH_SECRET="+rig.Secret, "ASSISTANT_ECHO_BASE_URL="+provider.URL)
	has(t, sh.ok("check"), "ok assistant echo", "ok policy none is stored yet")
}

func TestCheckComparesThePolicyWithTheSettings(t *testing.T) {
	sh := serving(t)
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1", "--daily-cap", "5")
	has(t, sh.ok("check"), "ok policy it agrees with the settings")
	has(t, sh.with("ASSISTANTS=free").ok("check"), "warning policy the default grant names echo", "get nothing until", "a cap is set, but")
	sh.ok("policy", "--default-assistant", "echo,free", "--pause")
	has(t, sh.with("ASSISTANTS=free").ok("check"), "new people get only the others", "nothing stops free", "paused")
	sh.ok("policy", "--daily-cap", "0", "--default-daily-tokens", "100")
	has(t, sh.ok("check"), "a cap is 0", "fewer than 300 tokens")
}

func TestCheckReadsThePolicyOfARunningPrivateDatabase(t *testing.T) {
	t.Parallel()
	// Under root, PostgreSQL's own user must be able to reach the folder.
	dir, err := os.MkdirTemp("", "stipend-check-")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o711) //nolint:gosec // It is a folder.
	}
	if err != nil {
		t.Fatal(err)
	}
	sh := shell{t: t, environ: echoing(t)}.with("STIPEND_DATA_DIR="+dir+"/data", "STIPEND_GRPC_ADDR=127.0.0.1:0", "STIPEND_HTTP_ADDR=127.0.0.1:0")
	env, _ := settings.Load(sh.environ, "")
	s, err := settings.Read(env)
	if err != nil {
		t.Fatal(err)
	}
	in, err := instance.Start(t.Context(), s, instance.World{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(in.Stop)
	t.Cleanup(stop)
	sh.with("STIPEND_GRPC_ADDR="+in.GRPCAddr).ok("policy", "--pause")
	has(t, sh.ok("check"), "warning policy all questions are paused")
	stop()
	has(t, sh.ok("check"), "ok policy not read")
}

func TestCheckSaysWhereTracesGoOrWhyNoneDo(t *testing.T) {
	sh := shell{t: t, environ: echoing(t)}.with("STIPEND_DATA_DIR=" + t.TempDir())
	has(t, sh.with("OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1").ok("check"), "ok traces they go to", "127.0.0.1:1")
	has(t, sh.with("OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:1").ok("check"), "warning traces none are exported: OTEL_EXPORTER_OTLP_ENDPOINT must be a URL")
}

func TestCheckWarnsWhereItHasNoAssistantToCheck(t *testing.T) {
	sh := shell{t: t}.with("DATABASE_URL="+pgtest.URL(t), "STIPEND_AUTH_SECRET="+rig.Secret)
	has(t, sh.ok("check"), "warning settings assistants: 0", "--env-file")
}

func TestSetupHasTheContextWindow(t *testing.T) {
	has(t, serving(t, "ASSISTANT_ECHO_CONTEXT_WINDOW=123000").ok("setup", "--json"), "contextWindow", "123000")
}
