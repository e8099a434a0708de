// Package demo is `stipend demo`: a tour of the real API on a throwaway database,
// with a fake provider and the example tool server on loopback.
package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/instance"
	"github.com/stipend/stipend/internal/postgres/private"
	"github.com/stipend/stipend/internal/settings"
)

// Run prints the tour to stdout. It asks the first assistant in env, or else the
// fake provider, and overwrites the settings in env that name a real instance.
// With stay it then adds sample data, and serves until ctx ends.
func Run(ctx context.Context, env settings.Env, stay bool, stdout, stderr io.Writer) error {
	fakes, err := startFakes()
	if err != nil {
		return err
	}
	defer fakes.Close()
	fake := "demo"
	if env.Get("ASSISTANTS") != "" {
		fake = "scripted_demo" // less likely to be the id of one of those
	}
	fakes.addAssistant(env, fake, "Scripted demo")
	if stay {
		for _, size := range []string{"large", "medium", "small"} {
			fakes.addAssistant(env, "sample_"+size, "Sample "+size)
		}
		for name, value := range sampleSettings {
			env.Set("ASSISTANT_SAMPLE_"+name, value)
		}
	}
	isolate(env)
	fakes.addWebhook(env)
	s, _, err := cli.ReadSettings(env, stderr)
	if err != nil {
		return err
	}

	fmt.Fprintln(stderr, "Starting a throwaway PostgreSQL and the service...")
	log := slog.New(withoutAudit{slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})})
	database, err := private.Start(ctx, private.Options{Throwaway: true, Log: log})
	if err != nil {
		return err
	}
	defer func() { _ = database.Stop() }()
	s.DatabaseURL, s.SampleData = database.URL(), stay
	fakes.addMode(&s.Modes)
	in, err := instance.Start(ctx, s, instance.World{Log: log})
	if err != nil {
		return err
	}
	defer in.Stop()

	t, err := newTour(stdout, s, in, fake)
	if err != nil {
		return err
	}
	defer t.close()
	if err := t.run(ctx); err != nil || !stay {
		return err
	}
	if err := fillWithSamples(ctx, s.DatabaseURL); err != nil {
		return err
	}
	if err := t.printNextSteps(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-in.Failed():
		return err
	}
}

// sampleSettings make the sample assistants those of sample.sql.
var sampleSettings = map[string]string{
	"LARGE_MODEL": "sample-large", "LARGE_PRICE_INPUT": "5", "LARGE_PRICE_OUTPUT": "25", "LARGE_FALLBACK": "sample_medium",
	"MEDIUM_MODEL": "sample-medium", "MEDIUM_PRICE_INPUT": "2", "MEDIUM_PRICE_OUTPUT": "10", "MEDIUM_FALLBACK": "sample_small",
	"SMALL_MODEL": "sample-small", "SMALL_PRICE_INPUT": "0.4", "SMALL_PRICE_OUTPUT": "2",
}

//go:embed sample.sql
var sampleSQL string

// fillWithSamples writes to the database directly, since the API cannot backdate usage.
func fillWithSamples(ctx context.Context, databaseURL string) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sampleSQL)
	return err
}

// isolate keeps the assistants' settings, and clears those that would connect
// the demo to a real instance: its database, tokens, certificates and ports.
func isolate(env settings.Env) {
	for _, name := range []string{
		"DATABASE_URL", "DATABASE_URL_FILE", "STIPEND_AUTH_SECRET_FILE", "STIPEND_AUTH_ISSUER", "STIPEND_AUTH_JWKS_URL",
		"STIPEND_AUTH_PERSON_SCOPE", "STIPEND_TLS_CERT", "STIPEND_TLS_KEY", "STIPEND_METRICS_ADDR", "STIPEND_WEBHOOK_URL_FILE", "STIPEND_WEBHOOK_SECRET_FILE",
	} {
		env.Set(name, "")
	}
	env.Set("STIPEND_CONVERSATIONS", "on")
	env.Set("STIPEND_ADMIT_WAIT", "30s")
	env.Set("STIPEND_DATA_DIR", "unused")
	env.Set("STIPEND_AUTH_SECRET", rand.Text()+rand.Text())
	env.Set("STIPEND_GRPC_ADDR", "127.0.0.1:0")
	env.Set("STIPEND_HTTP_ADDR", "127.0.0.1:0")
}

// withoutAudit keeps audit lines, which are logged at any level, out of the tour.
type withoutAudit struct{ slog.Handler }

func (h withoutAudit) Handle(ctx context.Context, line slog.Record) error {
	if !h.Enabled(ctx, line.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, line)
}
