package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

func (a *app) planAssignCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "assign PLAN PERSON...",
		Short: "Give people a plan",
		Long: "It takes the place of any plan assigned before, and of that one's end. Their agreements and use\n" +
			"stay, and so do their own limits, which take the place of the plan's.",
		Example:           "  stipend plan assign pro ada ben\n  stipend plan assign pro ada --until 30d",
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: a.completing(suggestPlans, suggestPeople),
	}
	cmd.Flags().String("until", "", "the `time` at which it ends: "+timeForms)
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		until, err := readTimeFlag(cmd.Flags(), "until")
		if err != nil {
			return err
		}
		found, err := o.listPlans(args[0])
		if err := needAssignable("plan", args[0], found.GetPlans(), err); err != nil {
			return err
		}
		return o.assign(args[1:], func(subjects []string) error {
			_, err := o.AssignPlan(o.ctx, &pb.AssignPlanRequest{Subjects: subjects, Plan: args[0], Until: until})
			return err
		}, func(p *pb.Person) { o.warnOfOwnLimits(p, found.GetPlans()[0]) })
	})
}

// needAssignable refuses an id that is not among those listed, such as an empty one, which
// would end the assignment. A token that can't list them leaves other ids to the service.
func needAssignable[T identified](kind, id string, listed []T, listErr error) error {
	switch {
	case listErr != nil && !lacksScope(listErr):
		return listErr
	case listErr != nil && id != "":
		return nil
	}
	return needAll(kind, []string{id}, listed)
}

// warnOfOwnLimits says which of a plan's limits do not bind a member, and how to make them.
func (o operator) warnOfOwnLimits(p *pb.Person, plan *pb.Plan) {
	var own, flags []string
	for _, limit := range amount.Limits {
		if n := limit.Get(p.GetBudget()); n != nil {
			own = append(own, fmt.Sprintf("%s %s (the plan has %s)", strings.ToLower(columnTitle(limit)), limit.Format(n), limit.Format(limit.Get(plan.GetBudget()))))
			flags = append(flags, "--"+limitFlags{}.name(limit)+" "+amount.None)
		}
	}
	if len(own) > 0 {
		o.say("%q has limits of their own, which take the place of the plan's: %s.\nTo remove them: stipend change %s %s",
			p.GetHandle(), strings.Join(own, ", "), p.GetAccount(), strings.Join(flags, " "))
	}
}

func (a *app) planUnassignCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "unassign PERSON...",
		Short:             "End people's assigned plan",
		Long:              "They then have the plan that their token names, else the default one, else none.",
		Example:           "  stipend plan unassign ada",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completing(suggestPeople),
	}, func(o operator, names []string) error {
		return o.assign(names, func(subjects []string) error {
			_, err := o.AssignPlan(o.ctx, &pb.AssignPlanRequest{Subjects: subjects})
			return err
		}, func(p *pb.Person) {
			if p.GetPlan() != "" {
				o.say("%s.", stillHas(p.GetHandle(), p.GetPlan(), p.GetPlanSource()))
			} else if !hasNoGrant(p) && proto.Size(p.GetBudget()) == 0 {
				o.say("%q keeps a grant of their own, which has no limits. Set one with `stipend change`, or use `stipend revoke`.", p.GetHandle())
			}
		})
	})
}

// stillHas says why someone has a plan that is not assigned.
func stillHas(handle, plan string, source pb.MembershipSource) string {
	why := "it is the default"
	if source == pb.MembershipSource_MEMBERSHIP_SOURCE_CLAIM {
		why = "their token names it"
	}
	return fmt.Sprintf("%q still has the plan %s, since %s", handle, plan, why)
}

func (a *app) groupAssignCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "assign GROUP PERSON...",
		Short:             "Put people in a group",
		Long:              "A person is in at most one group, so it takes the place of any other. It gives no assistants.",
		Example:           "  stipend group assign smiths ada ben",
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: a.completing(suggestGroups, suggestPeople),
	}, func(o operator, args []string) error {
		found, err := o.listGroups(args[0])
		if err := needAssignable("group", args[0], found.GetGroups(), err); err != nil {
			return err
		}
		return o.assign(args[1:], func(subjects []string) error {
			_, err := o.AssignGroup(o.ctx, &pb.AssignGroupRequest{Subjects: subjects, Group: args[0]})
			return err
		}, func(*pb.Person) {})
	})
}

func (a *app) groupUnassignCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "unassign PERSON...",
		Short:             "Take people out of their assigned group",
		Long:              "They are then in the group that their token names, if any.",
		Example:           "  stipend group unassign ada",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completing(suggestPeople),
	}, func(o operator, names []string) error {
		return o.assign(names, func(subjects []string) error {
			_, err := o.AssignGroup(o.ctx, &pb.AssignGroupRequest{Subjects: subjects})
			return err
		}, func(p *pb.Person) {
			if p.GetGroup() != "" {
				o.say("%q is still in the group %s, since their token names it.", p.GetHandle(), p.GetGroup())
			}
		})
	})
}

// assign finds people and makes one change for all. It then lets remark see each, and prints them.
func (o operator) assign(names []string, change func(subjects []string) error, remark func(*pb.Person)) error {
	persons, err := o.findAll(names)
	if lacksScope(err) { // the billing scope reads no people
		if err := change(names); err != nil {
			return err
		}
		return o.print(&pb.ListPeopleResponse{}, [][]string{{"Done. This token can't look people up, so the names were taken as subjects."}})
	}
	if err != nil {
		return err
	}
	var subjects []string
	for _, p := range persons {
		subjects = append(subjects, p.GetSubject())
	}
	if err := change(subjects); err != nil {
		return err
	}
	now, err := o.bySubjects(subjects)
	if err != nil {
		return err
	}
	for _, p := range now {
		remark(p)
	}
	return o.printPeople(now)
}

// bySubjects returns those of the subjects' people who are known.
func (o operator) bySubjects(subjects []string) (known []*pb.Person, err error) {
	for batch := range slices.Chunk(subjects, pageSize) {
		found, err := o.listPeople(&pb.ListPeopleRequest{Subjects: batch, PageSize: pageSize}, nil)
		if err != nil {
			return nil, err
		}
		known = append(known, found...)
	}
	return known, nil
}
