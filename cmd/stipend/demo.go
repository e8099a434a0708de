package main

import (
	"github.com/spf13/cobra"

	"github.com/stipend/stipend/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var stay bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Grant, agree, ask, run into a limit and top up a plan, on a throwaway database",
		Long: "Walks through Stipend over its real gRPC API, on a private PostgreSQL that is removed\n" +
			"afterwards. It asks your first assistant two short questions if any is set, and else\n" +
			"a fake provider on this machine. It never touches your own database.",
		Example: "  stipend demo\n  stipend demo --stay --env-file stipend.env",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env()
			if err != nil {
				return err
			}
			return demo.Run(cmd.Context(), env, stay, a.stdout, a.stderr)
		},
	}
	cmd.Flags().BoolVar(&stay, "stay", false, "keep serving, with sample figures, and print a link to the console and requests to paste")
	return cmd
}
