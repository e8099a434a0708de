//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/test/rig"
)

var dailyTokens, dailyMoney, monthlyTokens, monthlyMoney = &limitKinds[0], &limitKinds[1], &limitKinds[2], &limitKinds[3]

const defaultPlan = "free"

// tiers are the plans, each with a limit for each member and one for all. Members of a prepaid one buy credit.
var tiers = []struct {
	id           string
	each, shared *limitKind
	prepaid      bool
}{
	{defaultPlan, dailyTokens, dailyMoney, false},
	{"team", monthlyMoney, monthlyTokens, false},
	{"trial", monthlyTokens, dailyMoney, false},
	{"by-day", dailyMoney, monthlyMoney, true},
	{"by-month", monthlyMoney, dailyTokens, true},
}

// A role is how someone comes by their plan, and what they have beside it.
type role struct {
	plan string
	// claimed says that the token names the plan and the group. An assignment that ends leaves the default plan.
	claimed, ends bool
	own           *limitKind
	// prepaid says that they buy credit when their own limit is used up.
	prepaid bool
}

var roles = []role{
	{plan: defaultPlan},
	{plan: defaultPlan, own: dailyMoney, prepaid: true},
	{plan: "team", claimed: true},
	{plan: "team", own: monthlyMoney},
	{plan: "trial", ends: true},
	{plan: "trial", ends: true, own: dailyTokens},
	{plan: "by-day"},
	{plan: "by-month", claimed: true},
}

// trialEnds are counted from midnight. The clock jumps over the first, and runs through the others.
var trialEnds = []time.Duration{-time.Hour, -midnightLead / 2, 0, midnightLead / 2}

// newBudget returns a budget at its first limit, which is also each raise: about
// ten answers for one person, and five for each asker where it is shared.
func (l *load) newBudget(class budgetClass, owner string, kind *limitKind, fixed bool) *budget {
	b := &budget{class: class, owner: owner, kind: *kind, fixed: fixed, limit: risingLimit{step: kind.step() / 2}}
	if b.shared() {
		b.limit.step *= int64(max(l.askers/8, 1)) * l.length()
	}
	b.limit.begin()
	return b
}

func (b *budget) firstLimits() *pb.Limits { return b.kind.limits(b.limit.step) }

// enrolMembers makes the plans and the groups, and people of every role in each group and in none.
func (l *load) enrolMembers(ctx context.Context) error {
	plans, plansErr := l.makePlans(ctx)
	groups, groupsErr := l.makeGroups(ctx)
	if err := errors.Join(plansErr, groupsErr); err != nil {
		return err
	}
	groups = append(groups, nil)
	var enrolling errgroup.Group
	enrolling.SetLimit(16)
	for i := range l.options.people {
		r, round := roles[i%len(roles)], i/len(roles)
		p := &person{subject: fmt.Sprint("person-", i)}
		var until time.Time
		if r.ends {
			until = l.deployment.midnight.Add(trialEnds[(i+round)%len(trialEnds)])
			p.bind(plans[defaultPlan], r.own, until, time.Time{})
		}
		p.bind(plans[r.plan], r.own, time.Time{}, until)
		if group := groups[round%len(groups)]; group != nil {
			p.group, p.bindings = group.owner, append(p.bindings, binding{budget: group})
		}
		// Broken answers are free here. So that their estimates excuse no excess, shared token limits see none.
		p.brokenStreams = (i+round)%2 == 1 && !slices.ContainsFunc(p.bindings, func(b binding) bool { return b.shared() && !b.kind.money })
		l.people = append(l.people, p)
		enrolling.Go(func() error {
			if err := l.enrolMember(ctx, p, r, until); err != nil {
				return fmt.Errorf("enrolling %s: %w", p.subject, err)
			}
			return nil
		})
	}
	return enrolling.Wait()
}

// bind gives the person a plan's budgets, but for one whose place their own limit takes.
func (p *person) bind(plan []*budget, own *limitKind, from, until time.Time) {
	for _, b := range plan {
		if b.shared() || own == nil || own.name != b.kind.name {
			p.bindings = append(p.bindings, binding{b, from, until})
		}
	}
}

func (l *load) enrolMember(ctx context.Context, p *person, r role, until time.Time) error {
	operator, asOperator := l.operator(), rig.Bearing(ctx, rig.OperatorToken())
	added, err := operator.AddPeople(asOperator, &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: p.subject}}})
	if err != nil {
		return err
	}
	p.account = added.GetPeople()[0].GetAccount()

	claims := auth.Claims{Subject: p.subject}
	if r.claimed {
		claims.Others = map[string]string{"plan": r.plan, "group": p.group}
	} else {
		_, err = operator.AssignGroup(asOperator, &pb.AssignGroupRequest{Subject: p.subject, Group: p.group})
	}
	if err == nil && !r.claimed && r.plan != defaultPlan {
		req := &pb.AssignPlanRequest{Subject: p.subject, Plan: r.plan}
		if r.ends {
			req.Until = timestamppb.New(until)
		}
		_, err = operator.AssignPlan(asOperator, req)
	}
	if err == nil && r.own != nil {
		own := l.newBudget(ownBudget, p.subject, r.own, r.prepaid)
		own.store = func(ctx context.Context, to int64) error { return l.setLimit(ctx, p, to) }
		p.limitKind, p.bindings = *r.own, append(p.bindings, binding{budget: own})
		err = own.store(ctx, own.limit.step)
	}
	if p.token = rig.TokenOf(claims); err == nil {
		// All assistants have one host.
		_, err = pb.NewAssistantClient(l.deployment.replica(0).conn).Agree(rig.Bearing(ctx, p.token), &pb.AgreeRequest{Assistant: reliable[0].id})
	}
	return err
}

// makePlans returns each plan's budgets.
func (l *load) makePlans(ctx context.Context) (map[string][]*budget, error) {
	set := func(ctx context.Context, plan *pb.Plan, paths ...string) error {
		_, err := l.operator().SetPlan(rig.Bearing(ctx, rig.OperatorToken()), &pb.SetPlanRequest{Plan: plan, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
		return err
	}
	plans := map[string][]*budget{}
	for _, t := range tiers {
		each, shared := l.newBudget(memberBudget, t.id, t.each, t.prepaid), l.newBudget(sharedBudget, t.id, t.shared, false)
		each.store = func(ctx context.Context, to int64) error {
			return set(ctx, &pb.Plan{Id: t.id, Budget: t.each.limits(to)}, "budget")
		}
		shared.store = func(ctx context.Context, to int64) error {
			return set(ctx, &pb.Plan{Id: t.id, SharedBudget: t.shared.limits(to)}, "shared_budget")
		}
		if err := set(ctx, &pb.Plan{Id: t.id, Assistants: assistantIDs(), Budget: each.firstLimits(), SharedBudget: shared.firstLimits()}); err != nil {
			return nil, fmt.Errorf("making the plan %s: %w", t.id, err)
		}
		plans[t.id] = []*budget{each, shared}
	}
	_, err := l.operator().SetPolicy(rig.Bearing(ctx, rig.OperatorToken()), &pb.SetPolicyRequest{Policy: &pb.Policy{DefaultPlan: new(defaultPlan)}})
	return plans, err
}

// makeGroups makes one for each kind of limit.
func (l *load) makeGroups(ctx context.Context) (groups []*budget, err error) {
	for _, kind := range limitKinds {
		b := l.newBudget(groupBudget, fmt.Sprint("group-", len(groups)), &kind, false)
		b.store = func(ctx context.Context, to int64) error {
			_, err := l.operator().SetGroup(rig.Bearing(ctx, rig.OperatorToken()), &pb.SetGroupRequest{Group: &pb.Group{Id: b.owner, Budget: kind.limits(to)}})
			return err
		}
		groups, err = append(groups, b), errors.Join(err, b.store(ctx, b.limit.step))
	}
	return groups, err
}
