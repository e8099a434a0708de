package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/private"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/internal/tracing"
)

const checkTimeout = time.Minute

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Test the settings, the database, the policy, the plans, the issuer, the webhook, each assistant and each tool server",
		Long: "Needs no running service, and changes nothing in the database. It asks each assistant for\n" +
			"one word as a person would: plainly, at each effort, with each kind of image or file, and in\n" +
			"each mode. The other kinds of assistant get two texts, or a short recording.\n" +
			"It prints what that cost, which no figure counts. A warning does not fail the check.",
		Example: "  stipend check --env-file stipend.env",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.check(cmd.Context()) },
	}
}

// A probe tests one thing, and says what it found.
type probe struct {
	name string
	run  func(context.Context) (string, error)
}

func (a *app) check(ctx context.Context) error {
	env, err := a.env()
	if err != nil {
		return err
	}
	s, _, err := cli.ReadSettings(env, a.stderr)
	if err != nil {
		return err
	}
	providers := llm.NewHTTPClient(nil)
	defer providers.CloseIdleConnections()
	probes := []probe{
		{"database", func(ctx context.Context) (string, error) { return checkDatabase(ctx, s) }},
		{"policy", func(ctx context.Context) (string, error) { return checkPolicy(ctx, s) }},
		{"plans", func(ctx context.Context) (string, error) { return checkPlans(ctx, s) }},
		{"tokens", func(ctx context.Context) (string, error) { return checkTokens(ctx, s) }},
	}
	if s.Webhook != nil {
		probes = append(probes, probe{"webhook", func(ctx context.Context) (string, error) {
			return "it took an alert of the type test", s.Webhook.Test(ctx, providers.Transport)
		}})
	}
	if collector, err := tracing.Collector(s.OTel); collector != "" || err != nil {
		probes = append(probes, probe{"traces", func(context.Context) (string, error) {
			if err != nil {
				return "", warning("none are exported: " + err.Error())
			}
			return "they go to " + collector + " (not called for this check)", nil
		}})
	}
	modes := sync.OnceValue(func() []assistants.Trial { return s.Modes.Trials(ctx, providers.Transport) })
	for _, assistant := range s.Assistants {
		// Each of its questions has a time limit of its own.
		probes = append(probes, probe{"assistant " + assistant.ID, func(context.Context) (string, error) {
			return checkAssistant(ctx, assistant, providers, modes(), s.Currency)
		}})
		if found := warningOf(s.PriceWarnings(assistant, time.Now())); found != nil {
			probes = append(probes, probe{"prices of " + assistant.ID, func(context.Context) (string, error) { return "", found }})
		}
	}
	for _, server := range s.Modes.Servers {
		probes = append(probes, probe{"tool server " + server.Name, func(ctx context.Context) (string, error) {
			return "it has every tool that the modes name", s.Modes.Check(ctx, server, providers.Transport)
		}})
	}

	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	rows := make([][]string, len(probes))
	var running sync.WaitGroup
	for i, p := range probes {
		running.Go(func() {
			found, err := p.run(limited)
			if rows[i] = []string{"ok", p.name, found}; err != nil {
				rows[i] = []string{"FAILED", p.name, strings.Join(strings.Fields(err.Error()), " ")}
			}
			if errors.As(err, new(warning)) {
				rows[i][0] = "warning"
			}
		})
	}
	running.Wait()
	settingsRow := []string{"ok", "settings", fmt.Sprintf("assistants: %d, warnings: %d", len(s.Assistants), len(s.Warnings))}
	if len(s.Assistants) == 0 {
		settingsRow[0], settingsRow[2] = "warning", settingsRow[2]+"; set ASSISTANTS, or give the service's --env-file"
	}
	if err := cli.WriteTable(a.stdout, append([][]string{settingsRow}, rows...)); err != nil {
		return err
	}
	if slices.ContainsFunc(rows, func(row []string) bool { return row[0] == "FAILED" }) {
		return errors.New("some checks failed")
	}
	return nil
}

func checkDatabase(ctx context.Context, s settings.Settings) (string, error) {
	if s.DatabaseURL == "" {
		binaries, err := private.Binaries(ctx, private.Options{Dir: s.DataDir})
		return fmt.Sprintf("private, in %s, run by %s (not started for this check)", s.DataDir, binaries), err
	}
	db, err := postgres.Open(s.DatabaseURL, slog.New(slog.DiscardHandler))
	if err == nil {
		defer db.Close()
		err = db.Check(ctx, s.Currency)
	}
	if err != nil {
		return "", fmt.Errorf("DATABASE_URL: %w", err)
	}
	return "reachable, and fit for Stipend", nil
}
