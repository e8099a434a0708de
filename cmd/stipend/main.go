// Stipend stands between an app's users and its LLM bill. This binary is the
// service, and the commands that call it over gRPC.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stipend/stipend/internal/inert"
	"github.com/stipend/stipend/internal/settings"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for an orderly end; a second one ends the process,
	// unless the command has asked for it.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Environ(), os.Stdin, os.Stdout, os.Stderr))
}

// app is what every command shares. Results go to stdout, the rest to stderr.
type app struct {
	environ        []string
	envFile        string
	stdin          io.Reader
	stdout, stderr io.Writer
}

// run runs a command line, and returns its exit code.
func run(ctx context.Context, args, environ []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{environ: environ, stdin: stdin, stdout: stdout, stderr: stderr}
	root := &cobra.Command{
		Use:           "stipend",
		Short:         "LLM assistants for an app's users, within budgets",
		Long:          "Stipend lets an app's users ask LLM assistants without a provider key, within budgets that hold.\nTry `stipend demo`, which needs no settings.",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.envFile, "env-file", "", "read settings from this `file`; the environment overrides it")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Running it:", []*cobra.Command{a.demoCommand(), a.serveCommand(), a.checkCommand(), a.tokenCommand(), a.versionCommand()}},
		{"As an operator:", []*cobra.Command{
			a.setupCommand(), a.peopleCommand(), a.grantCommand(), a.changeCommand(), a.revokeCommand(),
			a.planCommand(), a.groupCommand(), a.creditCommand(), a.recordCommand(),
			a.policyCommand(), a.overviewCommand(), a.figuresCommand(), a.questionsCommand(), a.forgetCommand(), a.consoleCommand(),
		}},
		{"As a person:", []*cobra.Command{a.askCommand(), a.chatCommand(), a.embedCommand(), a.transcribeCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "stipend:", inert.Text(explain(err)))
		return 1
	}
	return 0
}

// parentCommand returns a command that only holds others.
func parentCommand(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// refuseEmpty refuses these flags with an empty value, as an unset shell variable leaves.
func refuseEmpty(names ...string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		for _, name := range names {
			if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		return nil
	}
}

func (a *app) env() (settings.Env, error) { return settings.Load(a.environ, a.envFile) }
