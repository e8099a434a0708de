package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/refusal"
)

func (a *app) policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Show or change the default grant and plan, the caps and the pause switches",
		Long: "Changes only what is given, and shows the policy. The default grant goes to each person\n" +
			"once, at their first call, unless they were granted something before. The caps are on\n" +
			"what everyone spends together. The default plan is that of everyone who has no other.",
		Example: "  stipend policy --default-assistant claude --default-daily-cost 0.50\n" +
			"  stipend policy --default-plan free\n" +
			"  stipend policy --daily-cap 200 --monthly-cap 3000\n  stipend policy --pause\n  stipend policy --pause-assistant claude",
		Args: cobra.NoArgs,
	}
	flags, limits := cmd.Flags(), addLimitFlags(cmd, "default-")
	ids := flags.StringSlice("default-assistant", nil, "the `id` of each assistant in the default grant, or none")
	plan := flags.String("default-plan", "", "the `id` of the plan of everyone who has no other, or none")
	flags.String("daily-cap", "", "an `amount` such as 200, or none")
	flags.String("monthly-cap", "", "an `amount` such as 3000, or none")
	pause, resume := flags.Bool("pause", false, "refuse all new questions"), flags.Bool("resume", false, "end the pause")
	pauseIDs := flags.StringSlice("pause-assistant", nil, "the `id` of an assistant that is to take no questions; its fallbacks do")
	resumeIDs := flags.StringSlice("resume-assistant", nil, "the `id` of one that is to take them again")
	cmd.MarkFlagsMutuallyExclusive("pause", "resume")
	a.completeFlag(cmd, "pause-assistant", suggestAssistants)
	a.completeFlag(cmd, "resume-assistant", suggestAssistants)
	a.completeFlag(cmd, "default-assistant", suggestAssistants)
	a.completeFlag(cmd, "default-plan", suggestPlans)

	return a.operatorCommand(cmd, func(o operator, _ []string) error {
		now, err := o.GetPolicy(o.ctx, &pb.GetPolicyRequest{})
		if err != nil {
			return err
		}
		wanted := &pb.Policy{}
		var paths []string
		if wanted.DefaultBudget, paths, err = limits.read(now.GetCurrency(), "default_budget"); err != nil {
			return err
		}
		for flag, limit := range map[string]**int64{"daily-cap": &wanted.DailyCapMicros, "monthly-cap": &wanted.MonthlyCapMicros} {
			given, err := readFlag(flags, flag, func(text string) (err error) {
				*limit, err = amount.Parser{Currency: now.GetCurrency()}.Money(text)
				return err
			})
			if err != nil {
				return err
			}
			if given {
				paths = append(paths, strings.ReplaceAll(flag, "-", "_")+"_micros")
			}
		}
		if len(*ids) > 0 {
			wanted.DefaultAssistants = slices.DeleteFunc(*ids, func(id string) bool { return id == amount.None })
			paths = append(paths, "default_assistants")
		}
		if flags.Changed("default-plan") {
			if wanted.DefaultPlan, err = o.defaultPlan(*plan); err != nil {
				return err
			}
			paths = append(paths, "default_plan")
		}
		if *pause || *resume {
			wanted.Paused, paths = pause, append(paths, "paused")
		}
		if len(*pauseIDs)+len(*resumeIDs) > 0 {
			if wanted.PausedAssistants, err = pausedAfter(now.GetPolicy().GetPausedAssistants(), *pauseIDs, *resumeIDs); err != nil {
				return err
			}
			paths = append(paths, "paused_assistants")
		}
		if len(paths) > 0 {
			set, err := o.SetPolicy(o.ctx, &pb.SetPolicyRequest{Policy: wanted, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
			if cli.ReasonOf(err) == refusal.InvalidLimit {
				return errors.New("a default grant needs a budget: give a limit such as --default-daily-cost 0.50, or write none for it")
			} else if err != nil {
				return err
			}
			if now.Policy = set.GetPolicy(); now.GetPolicy().GetDefaultPlan() != "" && len(now.GetPolicy().GetDefaultAssistants()) > 0 {
				o.say("No one gets the default grant while there is a default plan.")
			}
		}
		return o.print(now, policyTable(now))
	})
}

func pausedAfter(paused, pause, resume []string) ([]string, error) {
	for _, id := range resume {
		if !slices.Contains(paused, id) {
			return nil, fmt.Errorf("%q is not paused; those that are: %s", id, cmp.Or(strings.Join(paused, ", "), amount.None))
		}
	}
	return append(slices.DeleteFunc(paused, func(id string) bool { return slices.Contains(resume, id) }), pause...), nil
}

// defaultPlan reads the flag's value, which is nil for none.
func (o operator) defaultPlan(id string) (*string, error) {
	if strings.TrimSpace(id) == "" {
		return nil, errors.New("--default-plan is empty; for no plan, write " + amount.None)
	}
	// A service without plans fails here, more clearly than it would on the mask.
	found, err := o.listPlans(id)
	if err != nil || id == amount.None {
		return nil, err
	}
	return &id, needAll("plan", []string{id}, found.GetPlans())
}

func policyTable(r *pb.GetPolicyResponse) [][]string {
	p, money := r.GetPolicy(), amount.Limits[0]
	spent := func(use *pb.Use) string {
		return "(" + amount.Money(use.GetCostMicros()) + " " + r.GetCurrency() + " spent)"
	}
	rows := [][]string{
		{"Paused", yesOrNo(p.GetPaused())},
		{"Daily cap", money.Format(p.DailyCapMicros) + " " + spent(r.GetUsedToday())},
		{"Monthly cap", money.Format(p.MonthlyCapMicros) + " " + spent(r.GetUsedThisMonth())},
		{"Default assistants", cmp.Or(strings.Join(p.GetDefaultAssistants(), ","), amount.None)},
	}
	for _, limit := range amount.Limits {
		rows = append(rows, []string{"Default " + strings.ToLower(columnTitle(limit)), limit.Format(limit.Get(p.GetDefaultBudget()))})
	}
	return append(rows, []string{"Default plan", cmp.Or(p.GetDefaultPlan(), amount.None)},
		[]string{"Paused assistants", cmp.Or(strings.Join(p.GetPausedAssistants(), ","), amount.None)})
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
