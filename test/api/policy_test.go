package api_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func only(paths ...string) *fieldmaskpb.FieldMask { return &fieldmaskpb.FieldMask{Paths: paths} }

func (w *world) setPolicy(policy *pb.Policy, paths ...string) *pb.Policy {
	w.t.Helper()
	set, err := w.operator().SetPolicy(w.t.Context(), &pb.SetPolicyRequest{Policy: policy, UpdateMask: only(paths...)})
	must(w.t, err)
	return set.GetPolicy()
}

func (c *caller) offeredIDs() []string {
	ids := []string{}
	for _, offer := range c.offered().GetAssistants() {
		ids = append(ids, offer.GetId())
	}
	return ids
}

func TestTheDefaultGrantIsGivenOnceAtAPersonsFirstCall(t *testing.T) {
	w := newWorld(t)
	early, added := w.as("early"), w.known("added")
	early.offered()
	w.setPolicy(&pb.Policy{DefaultAssistants: []string{"local"}, DefaultBudget: dailyTokens(9000)})
	chosen := w.known("chosen")
	chosen.granted(dailyCost(5), "claude")

	ada := w.as("ada")
	refused(t, ada.ask(question("", "Hi")).err, "NOT_AGREED")
	equal(t, ada.offered().GetBudget(), dailyTokens(9000))
	equal(t, added.offeredIDs(), []string{"local"})
	equal(t, early.offeredIDs(), []string{})
	equal(t, chosen.offeredIDs(), []string{"claude"})
	equal(t, chosen.offered().GetBudget(), dailyCost(5))

	must(t, errOf(w.operator().Revoke(t.Context(), &pb.RevokeRequest{Account: ada.offered().GetAccount()})))
	w.setPolicy(&pb.Policy{DefaultAssistants: []string{"claude"}})
	equal(t, ada.offeredIDs(), []string{})
	equal(t, added.offeredIDs(), []string{"local"})
}

func TestSetPolicyLeavesWhatItDoesNotName(t *testing.T) {
	w := newWorld(t)
	want := &pb.Policy{DefaultAssistants: []string{"local"}, DefaultBudget: dailyTokens(9000), DailyCapMicros: new(int64(5)), Paused: new(true)}
	w.setPolicy(want)

	want.Paused = new(false)
	equal(t, w.setPolicy(&pb.Policy{Paused: new(false)}), want)
	want.DailyCapMicros, want.DefaultBudget.MonthlyTokens = nil, new(int64(7))
	equal(t, w.setPolicy(&pb.Policy{DefaultBudget: &pb.Limits{MonthlyTokens: new(int64(7))}}, "daily_cap_micros", "default_budget.monthly_tokens"), want)
	want.DefaultBudget.DailyTokens = new(int64(8))
	equal(t, w.setPolicy(&pb.Policy{DefaultBudget: dailyTokens(8)}), want)
	equal(t, w.setPolicy(&pb.Policy{DefaultAssistants: []string{"set-no-more"}}, "paused"), want)
	want.DefaultBudget = noLimits()
	equal(t, w.setPolicy(&pb.Policy{DefaultBudget: noLimits()}), want)

	for reason, req := range map[string]*pb.SetPolicyRequest{
		"MALFORMED":         {Policy: &pb.Policy{}, UpdateMask: only("paused", "cap")},
		"INVALID_LIMIT":     {Policy: &pb.Policy{Paused: new(true), MonthlyCapMicros: new(int64(-1))}},
		"ASSISTANT_NOT_SET": {Policy: &pb.Policy{Paused: new(true), DefaultAssistants: []string{"unheard-of"}}},
	} {
		refused(t, errOf(w.operator().SetPolicy(t.Context(), req)), reason)
	}
	equal(t, w.setPolicy(nil), want)
}

func TestADefaultGrantNeedsABudgetEvenAnEmptyOne(t *testing.T) {
	w := newWorld(t)
	refused(t, errOf(w.operator().SetPolicy(t.Context(), &pb.SetPolicyRequest{Policy: &pb.Policy{DefaultAssistants: []string{"claude"}}})), "INVALID_LIMIT")
	w.setPolicy(&pb.Policy{DefaultAssistants: []string{"claude"}, DefaultBudget: noLimits()})
	equal(t, w.as("ada").offeredIDs(), []string{"claude"})
}

func TestAMaskChangesOneLimitAndLeavesTheRest(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", &pb.Limits{DailyTokens: new(int64(1)), MonthlyTokens: new(int64(2))}, "local")
	change := func(req *pb.ChangeRequest) error {
		req.Account = ada.account
		return errOf(w.operator().Change(t.Context(), req))
	}
	must(t, change(&pb.ChangeRequest{Assistants: []string{"set-no-more"}, Budget: dailyCost(3), UpdateMask: only("budget.daily_cost_micros", "budget.daily_tokens")}))
	must(t, errOf(w.operator().Grant(t.Context(), &pb.GrantRequest{
		Accounts: []string{ada.account}, Assistants: []string{"claude"}, Budget: dailyCost(4), UpdateMask: only("budget.daily_cost_micros"),
	})))
	equal(t, ada.offeredIDs(), []string{"claude", "local"})
	must(t, change(&pb.ChangeRequest{Assistants: []string{"claude"}, UpdateMask: only("assistants")}))
	equal(t, ada.offeredIDs(), []string{"claude"})
	equal(t, ada.offered().GetBudget(), &pb.Limits{DailyCostMicros: new(int64(4)), MonthlyTokens: new(int64(2))})

	refused(t, change(&pb.ChangeRequest{UpdateMask: only("budget.daily_tokens")}), "INVALID_LIMIT")
	refused(t, change(&pb.ChangeRequest{Budget: noLimits(), UpdateMask: only("daily_tokens")}), "MALFORMED")
	ada = w.known("ben")
	refused(t, change(&pb.ChangeRequest{Budget: noLimits(), UpdateMask: only("budget")}), "NOT_FOUND")
}

func TestAPauseRefusesNewQuestionsOnEveryReplica(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "local").on(w.start())
	release := w.pauses(1, 1)
	underWay := ada.begin(question("local", "Hi"))

	w.setPolicy(&pb.Policy{Paused: new(true)})
	refused(t, ada.ask(question("local", "Hi")).err, "PAUSED")
	release()
	must(t, underWay.rest().err)
	equal(t, len(w.sent()), 1)

	w.setPolicy(&pb.Policy{Paused: new(false)})
	ada.uses("local", 1, 1)
}

func TestTheCapCountsWhatDeletedPeopleSpentAndHold(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude", "local")
	ada.uses("claude", 50, 390)
	w.setPolicy(&pb.Policy{DailyCapMicros: new(int64(13_000))})
	release := w.pauses(50, 390)
	underWay := ada.begin(question("claude", "Hi"))
	equal(t, underWay.started.GetMaxOutputTokens() < 7000/15, true)
	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Account: ada.account})))

	equal(t, refused(t, ben.ask(question("claude", "Hi")).err, "BUDGET_HELD").facts["limit"], "daily_cap_micros")
	release()
	must(t, underWay.rest().err)
	reached(t, ben.ask(question("claude", "Hi")), "daily_cap_micros", nextDay)
	ben.uses("local", 1, 1)

	w.setClock(nextDay)
	ben.uses("claude", 1000, 200)
	w.setPolicy(&pb.Policy{MonthlyCapMicros: new(int64(18_000))})
	reached(t, ben.ask(question("claude", "Hi")), "monthly_cap_micros", nextMonth)
	policy, err := w.operator().GetPolicy(t.Context(), &pb.GetPolicyRequest{})
	must(t, err)
	equal(t, policy.GetUsedToday(), &pb.Use{CostMicros: 6000, Tokens: 1200})
	equal(t, policy.GetUsedThisMonth(), &pb.Use{CostMicros: 18_000, Tokens: 2082})
}

func TestFiftyPeopleAtOnceOverTwoReplicasStayWithinTheCap(t *testing.T) {
	w := newWorld(t)
	replicas := []*replica{w.replica, w.start()}
	const limit = 80_000
	w.setPolicy(&pb.Policy{DailyCapMicros: new(int64(limit))})
	var served atomic.Int64
	w.answers(func(c *fakeprovider.Call) {
		served.Add(10*3 + c.Ceiling()*15)
		c.Answer(fakeprovider.Usage{Input: 10, Output: c.Ceiling()}, "Hello")
	})
	var people []*caller
	for i := range 50 {
		people = append(people, w.person(fmt.Sprint(i), noLimits(), "claude").on(replicas[i%2]))
	}

	var asking sync.WaitGroup
	for _, p := range people {
		asking.Go(func() {
			req := question("claude", "Hi")
			req.MaxOutputTokens = new(int32(1000))
			err := p.ask(req).err
			if r := refusalOf(err); err != nil && r.facts["limit"] != "daily_cap_micros" {
				t.Error(err)
			}
		})
	}
	asking.Wait()
	if n := served.Load(); n > limit || n < 5*15_030 {
		t.Errorf("the provider served %d under a cap of %d", n, limit)
	}
}

func TestWithoutACapQuestionsShareNoLock(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	w.person("ben", noLimits(), "claude").on(w.start()).uses("claude", 1, 1)

	// Hold every row that is not Ada's own.
	conn, err := pgx.Connect(t.Context(), w.database)
	must(t, err)
	defer conn.Close(t.Context())
	must(t, errOf(conn.Exec(t.Context(), `BEGIN; SELECT FROM instance FOR UPDATE; SELECT FROM instance_use FOR UPDATE;
		SELECT FROM people WHERE subject <> 'ada' FOR UPDATE`)))

	equal(t, ada.uses("claude", 1, 1).GetUsedToday().GetTokens(), 2)
}
