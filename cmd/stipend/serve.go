package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/instance"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/internal/tracing"
)

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Long: "Runs the service until SIGTERM or Ctrl-C, then lets the answers in flight end.\n" +
			"On SIGHUP, and when a file of its settings changes, it takes up assistants, keys, prices and modes.\n" +
			"Without DATABASE_URL it runs a private PostgreSQL. docs/settings.md lists the settings.",
		Example: "  stipend serve --env-file stipend.env",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context()) },
	}
}

func (a *app) serve(ctx context.Context) error {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	env, err := a.env()
	if err != nil {
		return err
	}
	s, log, err := cli.ReadSettings(env, a.stderr)
	if err != nil {
		return err
	}
	if env.Get("GOGC") == "" {
		tuneGC(0)
	}
	if len(s.Assistants) == 0 {
		log.Warn("ASSISTANTS is empty, so nothing is offered")
	}
	// Platforms set OTEL_ names for all their programs, so a fault in them stops nothing.
	tracer, err := tracing.Start(ctx, s.OTel, versionLine(), log)
	if err != nil {
		log.Warn("no traces are exported", "error", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		tracer.Stop(ctx)
	}()
	in, err := instance.Start(ctx, s, instance.World{Log: log, Load: a.env, Tracer: tracer})
	if err != nil {
		return err
	}
	defer in.Stop()
	log.Info("serving", "grpc", in.GRPCAddr, "http", in.HTTPAddr, "tls", s.TLSCert != "", "assistants", len(s.Assistants))
	for {
		select {
		case <-hangUps:
			in.Reload()
		case <-ctx.Done():
			log.Info("shutting down", "grace", s.ShutdownGrace.String())
			return nil
		case err := <-in.Failed():
			return err
		}
	}
}

func (a *app) commandSettings() (settings.Commands, error) {
	env, err := a.env()
	if err != nil {
		return settings.Commands{}, err
	}
	s, err := settings.ReadCommands(env)
	return s, cli.SettingsError(err)
}
