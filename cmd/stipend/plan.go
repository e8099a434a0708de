package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

func (a *app) planCommand() *cobra.Command {
	return parentCommand("plan", "List, set, delete and assign plans, such as a free and a paid tier",
		a.planListCommand(), a.planSetCommand(), a.planDeleteCommand(), a.planAssignCommand(), a.planUnassignCommand())
}

func (a *app) planListCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "list [PLAN...]",
		Short:             "List plans with their limits, and what their members have used together",
		ValidArgsFunction: a.completing(suggestPlans),
	}, func(o operator, ids []string) error {
		all, err := o.listPlans(ids...)
		if err != nil {
			return err
		}
		if err := needAll("plan", ids, all.GetPlans()); err != nil {
			return err
		}
		return o.print(all, plansTable(all.GetPlans()))
	})
}

func (a *app) planSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set PLAN",
		Short: "Create a plan, or change one",
		Long: "Changes only what is given, for every member from their next question. A new plan needs a\n" +
			"limit, or --no-limits. The plain limits are for each member, and the shared ones for all together.",
		Example: "  stipend plan set free --assistant claude --daily-cost 0.10 --shared-daily-cost 50\n" +
			"  stipend plan set free --mode tutor --modes-only\n" +
			"  stipend plan set pro --name Pro --assistant claude,local --monthly-cost 15",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPlans, nil),
	}
	f := a.addPlanFlags(cmd)
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		known, err := o.listPlans(args[0])
		if err != nil {
			return err
		}
		setUp, err := o.GetSetUp(o.ctx, &pb.GetSetUpRequest{SkipPeople: true})
		if err != nil {
			return err
		}
		plan, paths, err := f.read(known.GetCurrency())
		if err != nil {
			return err
		}
		plan.Id = args[0]
		mask, err := maskToSet("plan", plan.GetId(), len(known.GetPlans()) > 0, paths)
		if err != nil {
			return err
		}
		set, err := o.SetPlan(o.ctx, &pb.SetPlanRequest{Plan: plan, UpdateMask: mask})
		if err != nil {
			return err
		}
		if len(set.GetPlan().GetAssistants()) == 0 {
			o.say("The plan has no assistants, so its members have only their own grants. Add some with --assistant.")
		}
		plan = set.GetPlan()
		o.warnOfUnstopped(unstopped(setUp, plan.GetAssistants(), plan.GetBudget(), plan.GetSharedBudget()))
		known.Plans = []*pb.Plan{plan}
		return o.print(known, plansTable(known.GetPlans()))
	})
}

// planFlags are the flags of `plan set`.
type planFlags struct {
	flags                         *pflag.FlagSet
	each, shared                  limitFlags
	name                          *string
	assistants, modes             *[]string
	noLimits, allModes, modesOnly *bool
}

func (a *app) addPlanFlags(cmd *cobra.Command) planFlags {
	flags := cmd.Flags()
	f := planFlags{
		flags: flags, each: addLimitFlags(cmd, ""), shared: addLimitFlags(cmd, "shared-"),
		name:       flags.String("name", "", "the `name` that an app may show (default: the id)"),
		assistants: a.assistantsFlag(cmd, "the `id` of each assistant that members are to have, or none"),
		modes:      flags.StringSlice("mode", nil, "the `name` of each mode that members may use (default: all)"),
		noLimits:   flags.Bool("no-limits", false, "lift every limit that is not given, the shared ones too"),
		allModes:   flags.Bool("all-modes", false, "let members use every mode"),
		modesOnly:  flags.Bool("modes-only", false, "questions must name a mode and have no system prompt; --modes-only=false ends that"),
	}
	flags.String("max-output-tokens", "", "the highest output ceiling: a `count` such as 2k, or none")
	cmd.MarkFlagsMutuallyExclusive("mode", "all-modes")
	return f
}

// read returns what was given, and its paths.
func (f planFlags) read(currency string) (plan *pb.Plan, paths []string, err error) {
	plan = &pb.Plan{Name: *f.name, Modes: *f.modes, ModesOnly: *f.modesOnly}
	var shared []string
	if plan.Budget, paths, err = f.each.read(currency, "budget"); err != nil {
		return nil, nil, err
	}
	if plan.SharedBudget, shared, err = f.shared.read(currency, "shared_budget"); err != nil {
		return nil, nil, err
	}
	if paths = append(paths, shared...); *f.noLimits {
		paths = []string{"budget", "shared_budget"}
	}
	if _, err := readFlag(f.flags, "max-output-tokens", func(text string) (err error) {
		plan.MaxOutputTokens, err = parseCeiling(text)
		return err
	}); err != nil {
		return nil, nil, err
	}
	// An unset shell variable must not take the assistants away, or allow every mode.
	if f.flags.Changed("assistant") && len(*f.assistants) == 0 {
		return nil, nil, errors.New("--assistant is empty; for no assistants, write " + amount.None)
	}
	if f.flags.Changed("mode") && len(*f.modes) == 0 {
		return nil, nil, errors.New("--mode is empty; for every mode, pass --all-modes")
	}
	plan.Assistants = slices.DeleteFunc(*f.assistants, func(id string) bool { return id == amount.None })
	for _, flag := range []struct{ name, path string }{
		{"name", "name"}, {"assistant", "assistants"}, {"max-output-tokens", "max_output_tokens"}, {"mode", "modes"}, {"modes-only", "modes_only"},
	} {
		if f.flags.Changed(flag.name) {
			paths = append(paths, flag.path)
		}
	}
	if *f.allModes {
		paths = append(paths, "modes")
	}
	return plan, paths, nil
}

// parseCeiling refuses 0, which allows nothing in a limit and is no ceiling in the API.
func parseCeiling(text string) (*int32, error) {
	n, err := amount.Parser{}.Tokens(text)
	if err != nil || n == nil {
		return nil, err
	}
	if *n < 1 || *n > math.MaxInt32 {
		return nil, fmt.Errorf("a ceiling is from 1 to %s, or %s", amount.Count(math.MaxInt32), amount.None)
	}
	return new(int32(*n)), nil
}

// maskToSet returns the mask that changes only these paths of a plan or a group, or nil to create it.
func maskToSet(kind, id string, exists bool, paths []string) (*fieldmaskpb.FieldMask, error) {
	switch {
	case exists && len(paths) == 0:
		return nil, fmt.Errorf("say what to change, such as --daily-cost 2.50; `stipend %s list` shows what is set", kind)
	case exists:
		return &fieldmaskpb.FieldMask{Paths: paths}, nil
	case strings.EqualFold(id, amount.None):
		return nil, fmt.Errorf("%q means no %s in flags and files; pick another id", id, kind)
	case !slices.ContainsFunc(paths, func(path string) bool { return strings.Contains(path, "budget") }):
		return nil, fmt.Errorf("there is no %s %q yet, and a new one needs a limit such as --daily-cost 2.50, or --no-limits", kind, id)
	}
	return nil, nil
}

func (a *app) planDeleteCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "delete PLAN",
		Short:             "Delete a plan that no one has",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPlans, nil),
	}, func(o operator, args []string) error {
		done, err := o.DeletePlan(o.ctx, &pb.DeletePlanRequest{Id: args[0]})
		if err != nil {
			return err
		}
		return o.print(done, [][]string{{"Deleted the plan " + args[0] + "."}})
	})
}

// listPlans returns the plans on all pages: those with these ids, or without any, all.
func (o operator) listPlans(ids ...string) (*pb.ListPlansResponse, error) {
	all := &pb.ListPlansResponse{}
	for req, more := (&pb.ListPlansRequest{Ids: ids, PageSize: pageSize}), true; more; more = req.GetPageToken() != "" {
		page, err := o.ListPlans(o.ctx, req)
		if err != nil {
			return nil, err
		}
		all.Plans, all.Currency, req.PageToken = append(all.Plans, page.GetPlans()...), page.GetCurrency(), page.GetNextPageToken()
	}
	return all, nil
}

// needAll refuses an id that is not among the plans or groups that were found.
func needAll[T identified](kind string, ids []string, found []T) error {
	known := idsIn(found)
	for _, id := range ids {
		if !slices.Contains(known, id) {
			return fmt.Errorf("there is no %s %q. `stipend %[1]s list` shows those there are", kind, id)
		}
	}
	return nil
}

// plansTable has two rows for a plan: what each member has, and what they share.
func plansTable(plans []*pb.Plan) [][]string {
	rows := [][]string{slices.Concat([]string{"ID", "NAME", "ASSISTANTS", "MODES", "MAX OUTPUT", "LIMITS FOR"}, limitTitles())}
	for _, p := range plans {
		modes, ceiling := cmp.Or(strings.Join(p.GetModes(), ","), "all"), "-"
		if p.GetModesOnly() {
			modes += " (modes only)"
		}
		if p.GetMaxOutputTokens() > 0 {
			ceiling = amount.Count(int64(p.GetMaxOutputTokens()))
		}
		each := []string{p.GetId(), p.GetName(), cmp.Or(strings.Join(p.GetAssistants(), ","), "-"), modes, ceiling, "each member"}
		together := []string{"", "", "", "", "", "all together"}
		for _, limit := range amount.Limits {
			each = append(each, limit.Format(limit.Get(p.GetBudget())))
			together = append(together, outOf(limit, p, p.GetSharedBudget()))
		}
		rows = append(rows, each, together)
	}
	return rows
}
