package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/settings"
)

// roles each have a flag, whose name is also the default subject.
var roles = []struct {
	name, usage string
	job         bool
	scope       func(settings.Local) string
}{
	{"operator", "give it the operator's scope", false, func(l settings.Local) string { return l.OperatorScope }},
	{"retention", "give it the scope that may only call ForgetOldFigures", true, func(l settings.Local) string { return l.RetentionScope }},
	{"support", "give it the scope that reads people, questions and figures, and adds credit", false, func(l settings.Local) string { return l.SupportScope }},
	{"billing", "give it the scope that assigns plans and groups, adds and revokes credit, and records use", true, func(l settings.Local) string { return l.BillingScope }},
	{"backend", "give it the scope that asks on people's behalf", true, func(l settings.Local) string { return l.BackendScope }},
}

func (a *app) tokenCommand() *cobra.Command {
	var claims auth.Claims
	given := map[string]*bool{}
	var ttl string
	var others []string
	cmd := &cobra.Command{
		Use:   "token [SUBJECT]",
		Short: "Mint a token with the instance's secret",
		Example: "  stipend token ada                  # a person\n" +
			"  stipend token ada --claim app_metadata.plan=pro\n" +
			"  stipend token --operator\n" +
			"  stipend token --backend nightly-digest --ttl 90d\n" +
			"  stipend token --retention --ttl 365d",
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			s, err := a.commandSettings()
			if err != nil {
				return err
			}
			if claims.TTL, err = parseTTL(ttl); err != nil {
				return err
			}
			if claims.Others, err = parseClaims(others); err != nil {
				return err
			}
			if len(args) == 1 {
				claims.Subject = args[0]
			}
			// A job's token is no person's.
			asks := true
			for _, role := range roles {
				if *given[role.name] {
					claims.Subject, claims.Scopes = cmp.Or(claims.Subject, role.name), append(claims.Scopes, role.scope(s.Local))
					asks = asks && !role.job
				}
			}
			if asks && s.PersonScope != "" {
				claims.Scopes = append(claims.Scopes, s.PersonScope)
			}
			if claims.Subject == "" {
				return errors.New("name the person's subject, as in `stipend token ada`, or pass --operator, --support, --billing, --backend or --retention")
			}
			token, err := mint(s.Local, claims, true)
			if err == nil {
				fmt.Fprintln(a.stdout, token)
			}
			return err
		},
	}
	flags := cmd.Flags()
	for _, role := range roles {
		given[role.name] = flags.Bool(role.name, false, role.usage)
	}
	flags.StringSliceVar(&claims.Scopes, "scope", nil, "give it another `scope`")
	flags.StringVar(&claims.Username, "handle", "", "the person's `name` for operators")
	flags.StringArrayVar(&others, "claim", nil, "add a claim as `name=value`, named as in STIPEND_AUTH_PLAN_CLAIM; may be repeated")
	flags.StringVar(&ttl, "ttl", "1h", "the `time` that it lasts, such as 30m, 12h or 90d")
	return cmd
}

// operatorClaims are those of an operator, who may also ask as a person.
func operatorClaims(local settings.Local, subject string, ttl time.Duration) auth.Claims {
	return auth.Claims{Subject: cmp.Or(subject, "operator"), TTL: ttl, Scopes: append(strings.Fields(local.PersonScope), local.OperatorScope)}
}

// ownClaims are those that have a flag of their own, or that decide whether a token is valid.
var ownClaims = []string{"iss", "sub", "aud", "iat", "nbf", "exp", "scope", "preferred_username"}

// parseClaims keeps a dotted path as one name, which the service reads as it does nested objects.
func parseClaims(pairs []string) (map[string]string, error) {
	claims := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case name == "" || value == "":
			return nil, fmt.Errorf("--claim %q won't do: write name=value, such as app_metadata.plan=pro", pair)
		case slices.Contains(ownClaims, name):
			return nil, fmt.Errorf("--claim %q won't do: %s is not for it to set; see SUBJECT, --scope, --handle and --ttl", pair, name)
		case claims[name] != "":
			return nil, fmt.Errorf("--claim names %q twice", name)
		}
		claims[name] = value
	}
	return claims, nil
}

func parseTTL(text string) (time.Duration, error) {
	ttl, err := time.ParseDuration(text)
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		ttl = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || ttl <= 0 {
		return 0, fmt.Errorf("--ttl %q won't do: write a time such as 30m, 12h or 90d", text)
	}
	return ttl, nil
}

// mint signs a token with the local instance's secret. With create, it makes a
// secret that the service would make at its first start.
func mint(local settings.Local, claims auth.Claims, create bool) (string, error) {
	secret, err := local.SigningSecret(create)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w; start `stipend serve` first, which makes it, or give this command the service's --env-file", err)
	}
	if err != nil {
		return "", err
	}
	if secret == nil {
		return "", errors.New("there is no secret to sign a token with: set STIPEND_AUTH_SECRET as the service has it, " +
			"or get a token from your issuer and set STIPEND_TOKEN")
	}
	return auth.Mint(secret, claims)
}
