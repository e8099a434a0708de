package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stipend/stipend/internal/console"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/internal/weburl"
)

func (a *app) consoleCommand() *cobra.Command {
	var origin, ttl string
	cmd := &cobra.Command{
		Use:   "console [SUBJECT]",
		Short: "Print a link that signs in to the web console",
		Long: "The link holds an operator's token, in the name of SUBJECT or else of `operator`. Anyone who has\n" +
			"it is an operator until it ends. With STIPEND_TOKEN and no SUBJECT, it holds that token.",
		Example: "  stipend console\n  stipend console ada --url https://stipend.example.com --ttl 8h",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.commandSettings()
			if err != nil {
				return err
			}
			if origin, err = consoleOrigin(s, origin); err != nil {
				return err
			}
			lifetime, err := parseTTL(ttl)
			if err != nil {
				return err
			}
			token, subject := s.Token, strings.Join(args, "")
			switch {
			case token == "" || subject != "":
				if token, err = mint(s.Local, operatorClaims(s.Local, subject, lifetime), false); err != nil {
					return err
				}
				fmt.Fprintf(a.stderr, "This link signs in as an operator, for %s:\n", ttl)
			case cmd.Flags().Changed("ttl"):
				return errors.New("--ttl cannot shorten STIPEND_TOKEN. Name a subject to mint a new token, or leave --ttl out")
			default:
				fmt.Fprintln(a.stderr, "This link holds STIPEND_TOKEN, and lasts as long as that does:")
			}
			_, err = fmt.Fprintln(a.stdout, console.SignInLink(origin, token))
			return err
		},
	}
	cmd.Flags().StringVar(&origin, "url", "", "the `address` at which a browser reaches the HTTP port (default: the local instance)")
	cmd.Flags().StringVar(&ttl, "ttl", "30m", "the `time` that the link and the sign-in last")
	return cmd
}

// consoleOrigin returns the scheme and host of the address given, or of the local instance.
func consoleOrigin(s settings.Commands, given string) (string, error) {
	if given == "" && s.Addr != "" {
		return "", errors.New("STIPEND_ADDR names only the gRPC port. Say where the console is, as in --url https://stipend.example.com")
	}
	local := "http://" + dialAddr(s.HTTPAddr)
	if s.TLSCert != "" {
		local = "https://" + dialAddr(s.HTTPAddr)
	}
	u := weburl.Parse(cmp.Or(given, local))
	if u == nil || !slices.Contains([]string{"", "/", "/console", "/console/"}, u.Path) {
		return "", fmt.Errorf("--url %q won't do: write a scheme and a host, such as https://stipend.example.com", given)
	}
	return u.Scheme + "://" + u.Host, nil
}
