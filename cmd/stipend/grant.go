package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// limitFlags are the flags of a budget's four limits.
type limitFlags struct {
	flags  *pflag.FlagSet
	prefix string
}

func addLimitFlags(cmd *cobra.Command, prefix string) limitFlags {
	f := limitFlags{cmd.Flags(), prefix}
	for _, limit := range amount.Limits {
		usage := "a `count` such as 200k, or none"
		if limit.IsMoney() {
			usage = "an `amount` such as 2.50, or none"
		}
		f.flags.String(f.name(limit), "", usage)
	}
	return f
}

func (f limitFlags) name(limit amount.Limit) string {
	return f.prefix + strings.ReplaceAll(limit.Name, "_", "-")
}

// read returns the limits that were given, and their paths below a field.
func (f limitFlags) read(currency, field string) (budget *pb.Limits, paths []string, err error) {
	budget = &pb.Limits{}
	for _, limit := range amount.Limits {
		given, err := readFlag(f.flags, f.name(limit), func(text string) error { return limit.Set(budget, amount.Parser{Currency: currency}, text) })
		if err != nil {
			return nil, nil, err
		}
		if given {
			paths = append(paths, field+"."+limit.Field)
		}
	}
	return budget, paths, nil
}

// readFlag parses a flag if it was given. An empty value, as an unset shell
// variable leaves, must not lift a limit.
func readFlag(flags *pflag.FlagSet, name string, parse func(string) error) (given bool, err error) {
	if !flags.Changed(name) {
		return false, nil
	}
	text := flags.Lookup(name).Value.String()
	if strings.TrimSpace(text) == "" {
		return true, fmt.Errorf("--%s is empty; for no limit, write %s", name, amount.None)
	}
	if err := parse(text); err != nil {
		return true, fmt.Errorf("--%s %q won't do: %w", name, text, err)
	}
	return true, nil
}

func (a *app) assistantsFlag(cmd *cobra.Command, usage string) *[]string {
	ids := cmd.Flags().StringSliceP("assistant", "a", nil, usage+"; repeat it, or part ids by commas")
	a.completeFlag(cmd, "assistant", suggestAssistants)
	return ids
}

func (a *app) grantCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "grant {PERSON... | --file FILE}",
		Short: "Give people assistants and a budget",
		Long: "Adds assistants to people, who are named by handle, subject or account. It sets the\n" +
			"limits that are given and leaves their others. A first grant needs a limit, or --no-limits.\n\n" +
			"With --file it reads CSV with the columns subject, handle, assistants, daily_cost,\n" +
			"monthly_cost, daily_tokens and monthly_tokens, and adds people who are not known yet.\n" +
			"An empty cell is no limit. Every row is checked before any is applied.\n\n" +
			"The columns plan and group assign those, and a row with either needs no assistants.\n" +
			"There an empty cell changes nothing, and none ends the assignment.",
		Example: "  stipend grant ada ben --assistant claude --daily-cost 2.50 --monthly-tokens 5M\n" +
			"  stipend grant --file people.csv --dry-run",
		ValidArgsFunction: a.completing(suggestPeople),
	}
	ids, limits := a.assistantsFlag(cmd, "an assistant's `id`"), addLimitFlags(cmd, "")
	noLimits := cmd.Flags().Bool("no-limits", false, "lift every limit that is not given")
	file := cmd.Flags().String("file", "", "read people from this CSV `file`, or - for standard input")
	dryRun := cmd.Flags().Bool("dry-run", false, "with --file: check it and say what would change")
	return a.operatorCommand(cmd, func(o operator, names []string) error {
		setUp, err := o.setUp()
		if err != nil {
			return err
		}
		budget, paths, err := limits.read(setUp.GetCurrency(), "budget")
		switch {
		case err != nil:
			return err
		case *file != "" && (len(names)+len(*ids)+len(paths) > 0 || *noLimits):
			return errors.New("with --file, the people, assistants and limits all come from the file")
		case *file != "":
			return o.grantFile(*file, setUp, *dryRun)
		case *dryRun:
			return errors.New("--dry-run goes with --file")
		case len(names) == 0:
			return errors.New("name the people, as in `stipend grant ada --assistant ID --daily-cost 2.50`, or give --file")
		case len(*ids) == 0:
			return fmt.Errorf("give --assistant; the instance sets: %s", strings.Join(idsOf(setUp), ", "))
		case *noLimits:
			paths = []string{"budget"}
		}
		persons, err := o.findAll(names)
		if err != nil {
			return err
		}
		if err := needLimits(persons, paths); err != nil {
			return err
		}
		_, err = o.Grant(o.ctx, &pb.GrantRequest{
			Accounts: accountsOf(persons), Assistants: *ids, Budget: budget, UpdateMask: &fieldmaskpb.FieldMask{Paths: append(paths, "assistants")},
		})
		if err != nil {
			return err
		}
		return o.showGranted(persons, setUp)
	})
}

// needLimits keeps a first grant from being unlimited by accident.
func needLimits(persons []*pb.Person, paths []string) error {
	if i := slices.IndexFunc(persons, hasNoGrant); i >= 0 && len(paths) == 0 {
		if persons[i].GetPlan() != "" {
			return fmt.Errorf("%q has a plan, which a grant would outlast: give a limit such as --daily-cost 2.50, or say --no-limits to leave only the plan's", persons[i].GetHandle())
		}
		return fmt.Errorf("%q has no budget yet: give a limit such as --daily-cost 2.50, or say --no-limits", persons[i].GetHandle())
	}
	return nil
}

func hasNoGrant(p *pb.Person) bool { return len(p.GetAssistants()) == 0 }

func hasNoGrantOrPlan(p *pb.Person) bool { return hasNoGrant(p) && p.GetPlan() == "" }

func (a *app) changeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "change PERSON",
		Short:             "Change a person's limits, or replace their assistants",
		Long:              "Changes only what is given, and leaves the rest. A person's own limit takes the place of\ntheir plan's, and none brings the plan's back.",
		Example:           "  stipend change ada --daily-cost 5\n  stipend change ada --monthly-tokens none --assistant claude,local",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPeople),
	}
	ids, limits := a.assistantsFlag(cmd, "the `id` of each assistant that they are to have"), addLimitFlags(cmd, "")
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		setUp, err := o.setUp()
		if err != nil {
			return err
		}
		budget, paths, err := limits.read(setUp.GetCurrency(), "budget")
		if err != nil {
			return err
		}
		if len(*ids) > 0 {
			paths = append(paths, "assistants")
		}
		if len(paths) == 0 {
			return errors.New("say what to change, such as --daily-cost 2.50 or --assistant ID; to take all away, use `stipend revoke`")
		}
		p, err := o.find(args[0])
		if err != nil {
			return err
		}
		if hasNoGrantOrPlan(p) {
			return fmt.Errorf("%q has no grant to change; use `stipend grant`", p.GetHandle())
		}
		_, err = o.Change(o.ctx, &pb.ChangeRequest{Account: p.GetAccount(), Assistants: *ids, Budget: budget, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
		if err != nil {
			return err
		}
		return o.showGranted([]*pb.Person{p}, setUp)
	})
}

func (a *app) revokeCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "revoke PERSON...",
		Short:             "Take away people's assistants, budget, assigned plan and agreements",
		Long:              "Their figures, group and credit stay, and the default grant does not come back. The default\nplan, or one that their token names, still applies: to stop them, use `stipend people block`.",
		Example:           "  stipend revoke ada",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completing(suggestPeople),
	}, func(o operator, names []string) error {
		persons, err := o.findAll(names)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(persons, hasNoGrantOrPlan); i >= 0 {
			return fmt.Errorf("%q has no grant to revoke; nothing was changed", persons[i].GetHandle())
		}
		for _, p := range persons {
			left, err := o.Revoke(o.ctx, &pb.RevokeRequest{Account: p.GetAccount()})
			if err != nil {
				return fmt.Errorf("revoking %q and those after: %w", p.GetHandle(), err)
			}
			if left.GetPlan() != "" {
				o.say("%s, and can ask once they agree again. To stop them, use `stipend people block`.", stillHas(p.GetHandle(), left.GetPlan(), left.GetPlanSource()))
			}
		}
		return o.showPeople(persons)
	})
}
