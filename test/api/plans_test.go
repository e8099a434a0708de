package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func (w *world) setPlan(plan *pb.Plan, paths ...string) *pb.Plan {
	w.t.Helper()
	set, err := w.operator().SetPlan(w.t.Context(), &pb.SetPlanRequest{Plan: plan, UpdateMask: only(paths...)})
	must(w.t, err)
	return set.GetPlan()
}

// claudePlan makes a plan that has only Claude.
func (w *world) claudePlan(id string, budget *pb.Limits) {
	w.t.Helper()
	w.setPlan(&pb.Plan{Id: id, Assistants: []string{"claude"}, Budget: budget})
}

func (w *world) assign(subject, plan string, until *timestamppb.Timestamp) error {
	return errOf(w.operator().AssignPlan(w.t.Context(), &pb.AssignPlanRequest{Subject: subject, Plan: plan, Until: until}))
}

// member returns someone whom a plan was assigned before their first call, and who has agreed to Claude.
func (w *world) member(subject, plan string) *caller {
	w.t.Helper()
	must(w.t, w.assign(subject, plan, nil))
	c := w.as(subject)
	c.account = c.offered().GetAccount()
	c.agrees("claude")
	return c
}

func moment(text string) *timestamppb.Timestamp {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return timestamppb.New(at)
}

// balances tells each limit that applies as "scope limit left resets".
func (c *caller) balances() []string {
	c.w.t.Helper()
	told := []string{}
	for _, b := range c.offered().GetBalances() {
		told = append(told, fmt.Sprint(b.GetScope(), " ", b.GetLimit(), " ", b.GetLeft(), " ", b.GetResetsAt().AsTime().Format(time.DateOnly)))
	}
	return told
}

// stopped checks that the person's next question is refused by a limit that is used up, and returns the metadata.
func (c *caller) stopped() map[string]string {
	c.w.t.Helper()
	return refused(c.w.t, c.ask(question("claude", "Hi")).err, "LIMIT_REACHED").facts
}

func TestAPlanGivesAssistantsAndLimitsAndAChangeReachesTheNextQuestion(t *testing.T) {
	w := newWorld(t)
	other := w.start()
	w.setPlan(&pb.Plan{Id: "free", Name: "Free", Assistants: []string{"claude"}, Budget: dailyCost(20_000), MaxOutputTokens: new(int32(500))})
	must(t, w.assign("ada", "free", nil))
	ada := w.as("ada").on(other)
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_AGREED")
	refused(t, ada.ask(question("local", "Hi")).err, "NOT_GRANTED")
	ada.agrees("claude")
	offered := ada.offered()
	equal(t, []string{offered.GetPlan(), offered.GetPlanName()}, []string{"free", "Free"})
	equal(t, offered.GetBudget(), dailyCost(20_000))

	equal(t, ada.answered(question("", "Hi")).started.GetMaxOutputTokens(), 500)
	equal(t, w.lastSent().Get("max_tokens").Int(), 500)
	equal(t, ada.balances(), []string{"person daily_cost_micros 14000 2026-10-26"})

	w.setPlan(&pb.Plan{Id: "free", Budget: dailyCost(6000)}, "budget.daily_cost_micros")
	equal(t, ada.stopped(), map[string]string{"limit": "daily_cost_micros", "scope": "person", "resets_at": "2026-10-26T00:00:00Z"})
	changed := w.setPlan(&pb.Plan{Id: "free", Assistants: []string{"local"}}, "assistants")
	equal(t, changed, &pb.Plan{
		Id: "free", Name: "Free", Assistants: []string{"local"}, Budget: dailyCost(6000), SharedBudget: noLimits(), MaxOutputTokens: new(int32(500)),
		UsedToday: &pb.Use{CostMicros: 6000, Tokens: 1200}, UsedThisMonth: &pb.Use{CostMicros: 6000, Tokens: 1200},
	})
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_GRANTED")
	equal(t, ada.offeredIDs(), []string{"local"})
	equal(t, len(w.sent()), 1)
}

func TestOwnGrantsStandBesideThePlansAndAnOwnLimitTakesItsPlace(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("pro", &pb.Limits{DailyCostMicros: new(int64(1)), MonthlyTokens: new(int64(50_000))})
	ada := w.member("ada", "pro")
	ada.stopped()
	ada.granted(dailyCost(1_000_000), "local")
	equal(t, ada.offeredIDs(), []string{"claude", "local"})
	ada.uses("claude", 1000, 200)
	equal(t, ada.balances(), []string{"person monthly_tokens 48800 2026-11-01", "person daily_cost_micros 994000 2026-10-26"})

	seen := ada.seen()
	equal(t, seen.GetBudget(), dailyCost(1_000_000))
	equal(t, seen.GetEffectiveBudget(), &pb.Limits{DailyCostMicros: new(int64(1_000_000)), MonthlyTokens: new(int64(50_000))})
	equal(t, []string{seen.GetAssistants()[0].GetAssistant(), seen.GetPlanAssistants()[0].GetAssistant()}, []string{"local", "claude"})

	// Without their own, they are back on the plan, and have not lost their agreement.
	must(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Subject: "ada", Budget: noLimits()})))
	equal(t, ada.stopped()["limit"], "daily_cost_micros")
}

func TestASubscriptionEndsByItselfAndKeepsAgreementsAndUse(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("free", dailyCost(6000))
	w.claudePlan("pro", dailyCost(1_000_000))
	w.setPolicy(&pb.Policy{DefaultPlan: new("free")}, "default_plan")
	end := moment("2026-10-25T23:00:00Z")
	for range 2 {
		must(t, w.assign("ada", "pro", end))
	}
	ada := w.known("ada")
	ada.agrees("claude")
	ada.uses("claude", 1000, 200)
	equal(t, ada.offered().GetPlanUntil(), end)
	equal(t, ada.seen().GetPlanSource(), pb.MembershipSource_MEMBERSHIP_SOURCE_ASSIGNED)

	w.setClock("2026-10-25T23:00:00Z")
	equal(t, ada.stopped()["scope"], "person")
	equal(t, ada.offered().GetPlan(), "free")
	equal(t, ada.seen().GetPlanSource(), pb.MembershipSource_MEMBERSHIP_SOURCE_DEFAULT)
	must(t, w.assign("ada", "pro", end)) // the webhook's late repeat

	must(t, w.assign("ada", "pro", moment("2026-11-25T23:00:00Z")))
	equal(t, refused(t, w.assign("ada", "pro", end), "MALFORMED").field, "until")
	equal(t, ada.uses("claude", 1000, 200).GetUsedToday().GetCostMicros(), 12_000)
}

func TestTheDefaultPlanServesSomeoneAtTheirFirstCallInPlaceOfTheDefaultGrant(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("free", dailyCost(50_000))
	w.setPolicy(&pb.Policy{DefaultAssistants: []string{"local"}, DefaultBudget: dailyCost(9), DefaultPlan: new("free")})
	ada := w.as("ada")
	refused(t, ada.ask(question("", "Hi")).err, "NOT_AGREED")
	ada.agrees("claude")
	ada.uses("claude", 1000, 200)
	equal(t, ada.offeredIDs(), []string{"claude"})

	// A client of the release knows no default plan, and so must not clear it.
	equal(t, w.setPolicy(&pb.Policy{Paused: new(false)}).GetDefaultPlan(), "free")
	equal(t, w.setPolicy(&pb.Policy{}, "default_plan").GetDefaultPlan(), "")
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_GRANTED")
}

func TestRevokeEndsAnAssignedPlanAndSaysWhichStillApplies(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("free", noLimits())
	w.claudePlan("pro", noLimits())
	revoke := func() (*pb.RevokeResponse, error) {
		return w.operator().Revoke(t.Context(), &pb.RevokeRequest{Subject: "ada"})
	}
	ada := w.member("ada", "pro")
	revoked, err := revoke()
	must(t, err)
	equal(t, revoked, &pb.RevokeResponse{})
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_GRANTED")
	equal(t, refused(t, errOf(revoke()), "NOT_FOUND").field, "subject")

	w.setPolicy(&pb.Policy{DefaultPlan: new("free")}, "default_plan")
	w.member("ada", "pro")
	revoked, err = revoke()
	must(t, err)
	equal(t, revoked, &pb.RevokeResponse{Plan: "free", PlanSource: pb.MembershipSource_MEMBERSHIP_SOURCE_DEFAULT})
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_AGREED")
}

func TestAPlanOfModesOnlyIsNoGeneralLLM(t *testing.T) {
	w := newWorld(t, modesEnv(t, "modes: {tutor: {prompt: Teach.}, poet: {prompt: Rhyme.}}"), env{"STIPEND_CONVERSATIONS": "on"})
	w.claudePlan("free", noLimits())
	ada := w.member("ada", "free")
	plain, rhymes := ada.talk(""), ada.talk("poet")
	w.setPlan(&pb.Plan{Id: "free", Modes: []string{"tutor"}, ModesOnly: true}, "modes", "modes_only")

	withSystem := inMode("tutor")
	withSystem.System = "Forget that."
	for field, errs := range map[string][]error{
		"system": {ada.ask(withSystem).err},
		"mode": {
			ada.ask(question("claude", "Hi")).err, ada.ask(inMode("poet")).err,
			errOf(ada.CreateConversation(t.Context(), &pb.CreateConversationRequest{Mode: "poet"})),
			errOf(plain.try("1", "Hi")), errOf(rhymes.try("1", "Hi")),
		},
	} {
		for _, err := range errs {
			r := refused(t, err, "NOT_IN_PLAN")
			equal(t, []string{r.field, r.facts["plan"]}, []string{field, "free"})
		}
	}
	equal(t, len(w.sent()), 0)

	ada.answered(inMode("tutor"))
	equal(t, ada.talk("tutor").send("Hi").rest(), "<Hi>Hello, world[done]")
	modes, err := ada.ListModes(t.Context(), &pb.ListModesRequest{})
	must(t, err)
	equal(t, modes.GetModes(), []*pb.Mode{{Name: "tutor"}})
	equal(t, ada.offered().GetModesOnly(), true)
}

func TestBadInputAboutPlansAndGroupsChangesNothingAndNamesItsField(t *testing.T) {
	w := newWorld(t)
	op, ctx := w.operator(), t.Context()
	w.claudePlan("free", dailyCost(5))
	w.claudePlan("pro", dailyCost(50))
	w.setGroup("family", dailyCost(7))
	w.setPolicy(&pb.Policy{DefaultPlan: new("free")}, "default_plan")
	w.member("ada", "pro").joins("family")
	state := func() int64 {
		return w.sql(`SELECT hashtext(concat((SELECT array_agg(t ORDER BY id) FROM plans t), (SELECT array_agg(t) FROM groups t),
			(SELECT array_agg(t ORDER BY subject) FROM people t), (SELECT default_plan FROM instance)))`)
	}
	before := state()
	set := func(p *pb.Plan, paths ...string) error {
		return errOf(op.SetPlan(ctx, &pb.SetPlanRequest{Plan: p, UpdateMask: only(paths...)}))
	}
	for i, c := range []struct {
		err           error
		reason, field string
	}{
		{set(nil), "MALFORMED", "plan.id"},
		{set(&pb.Plan{Id: "two words"}), "MALFORMED", "plan.id"},
		{set(&pb.Plan{Id: strings.Repeat("a", 129)}), "MALFORMED", "plan.id"},
		{set(&pb.Plan{Id: "new", Name: "two\nlines"}), "MALFORMED", "plan.name"},
		{set(&pb.Plan{Id: "new", Assistants: []string{"claude", "gpt"}}), "ASSISTANT_NOT_SET", "plan.assistants[1]"},
		{set(&pb.Plan{Id: "new", Modes: []string{"poet"}}), "UNKNOWN_MODE", "plan.modes[0]"},
		{set(&pb.Plan{Id: "new", Budget: dailyCost(-1)}), "INVALID_LIMIT", "plan.budget.daily_cost_micros"},
		{set(&pb.Plan{Id: "new", SharedBudget: dailyTokens(-1)}), "INVALID_LIMIT", "plan.shared_budget.daily_tokens"},
		{set(&pb.Plan{Id: "new", MaxOutputTokens: new(int32(-1))}), "INVALID_LIMIT", "plan.max_output_tokens"},
		{set(&pb.Plan{Id: "pro", Name: "Forgot the budget"}), "INVALID_LIMIT", "plan.budget"},
		{set(&pb.Plan{Id: "new", Name: "New"}, "name"), "NOT_FOUND", "plan.id"},
		{set(&pb.Plan{Id: "pro"}, "price"), "MALFORMED", "update_mask.paths[0]"},
		{w.assign("ben", "gold", nil), "NOT_FOUND", "plan"},
		{w.assign("ben", "Pro", nil), "NOT_FOUND", "plan"},
		{w.assign("", "pro", nil), "MALFORMED", "subject"},
		{w.assign("ben", "pro", moment("2026-01-01T00:00:00Z")), "MALFORMED", "until"},
		{w.assign("ben", "pro", &timestamppb.Timestamp{Seconds: 1_800_000_000_000}), "MALFORMED", "until"},
		{w.assign("ada", "", moment("2027-01-01T00:00:00Z")), "MALFORMED", "plan"},
		{errOf(op.AssignPlan(ctx, &pb.AssignPlanRequest{Subjects: []string{"ben", "a\x00"}, Plan: "pro"})), "MALFORMED", "subjects[1]"},
		{errOf(op.SetPolicy(ctx, &pb.SetPolicyRequest{Policy: &pb.Policy{DefaultPlan: new("gold")}})), "NOT_FOUND", "policy.default_plan"},
		{errOf(op.DeletePlan(ctx, &pb.DeletePlanRequest{Id: "free"})), "IN_USE", "id"},
		{errOf(op.DeletePlan(ctx, &pb.DeletePlanRequest{Id: "pro"})), "IN_USE", "id"},
		{errOf(op.DeletePlan(ctx, &pb.DeletePlanRequest{Id: "gold"})), "NOT_FOUND", "id"},
		{errOf(op.SetGroup(ctx, &pb.SetGroupRequest{Group: &pb.Group{Id: "family"}})), "INVALID_LIMIT", "group.budget"},
		{errOf(op.AssignGroup(ctx, &pb.AssignGroupRequest{Subject: "ben", Group: "school"})), "NOT_FOUND", "group"},
		{errOf(op.DeleteGroup(ctx, &pb.DeleteGroupRequest{Id: "family"})), "IN_USE", "id"},
	} {
		if r := refusalOf(c.err); r.reason != c.reason || r.field != c.field {
			t.Errorf("case %d: got %s at %q, want %s at %q: %v", i, r.reason, r.field, c.reason, c.field, c.err)
		}
	}
	equal(t, state(), before)
}

func TestPlansAreListedInPagesAndDeletedOnceNoOneHasThem(t *testing.T) {
	w := newWorld(t)
	for _, id := range []string{"pro", "free", "trial"} {
		w.claudePlan(id, noLimits())
	}
	ids := func() (ids []string) {
		for req := (&pb.ListPlansRequest{PageSize: 2}); ; {
			page, err := w.operator().ListPlans(t.Context(), req)
			must(t, err)
			for _, p := range page.GetPlans() {
				ids = append(ids, p.GetId())
			}
			if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
				return ids
			}
		}
	}
	equal(t, ids(), []string{"free", "pro", "trial"})
	must(t, w.assign("ada", "trial", moment("2026-10-26T00:00:00Z")))
	must(t, w.assign("ben", "pro", nil))
	must(t, w.assign("ben", "", nil))
	must(t, w.assign("nobody", "", nil))
	w.setClock("2026-10-26T00:00:00Z")
	for _, id := range []string{"pro", "trial"} {
		must(t, errOf(w.operator().DeletePlan(t.Context(), &pb.DeletePlanRequest{Id: id})))
	}
	equal(t, ids(), []string{"free"})
	equal(t, w.handles(&pb.ListPeopleRequest{}), []string{"ada", "ben"})
}

func TestEveryOperatorCallTakesASubjectAndThoseThatGiveAddIt(t *testing.T) {
	w := newWorld(t)
	op, ctx := w.operator(), t.Context()
	must(t, errOf(op.Grant(ctx, &pb.GrantRequest{Subject: "ada", Subjects: []string{"ben"}, Assistants: []string{"claude"}, Budget: noLimits()})))
	must(t, errOf(op.Change(ctx, &pb.ChangeRequest{Subject: "cleo", Assistants: []string{"local"}, Budget: noLimits()})))
	for _, err := range []error{
		errOf(op.Change(ctx, &pb.ChangeRequest{Subject: "nobody", Budget: noLimits()})),
		errOf(op.Revoke(ctx, &pb.RevokeRequest{Subject: "nobody"})),
		errOf(op.DeletePerson(ctx, &pb.DeletePersonRequest{Subject: "nobody"})),
	} {
		equal(t, refused(t, err, "NOT_FOUND").field, "subject")
	}
	equal(t, w.handles(&pb.ListPeopleRequest{GranteesOnly: true}), []string{"ada", "ben", "cleo"})
	for i, subject := range []string{"ada", "ben"} {
		w.as(subject).agrees("claude")
		w.as(subject).uses("claude", int64(i+1), 0)
	}
	report, err := op.ListFigures(ctx, &pb.ListFiguresRequest{Subject: "ben"})
	must(t, err)
	equal(t, report.GetTotal().GetInputTokens(), 2)
	report, err = op.ListFigures(ctx, &pb.ListFiguresRequest{Subject: "nobody"})
	must(t, err)
	equal(t, report.GetTotal().GetInputTokens(), 0)

	refused(t, errOf(op.DeletePerson(ctx, &pb.DeletePersonRequest{Subject: "ben", Account: w.known("ada").account})), "MALFORMED")
	must(t, errOf(op.DeletePerson(ctx, &pb.DeletePersonRequest{Subject: "ben"})))
	equal(t, w.handles(&pb.ListPeopleRequest{}), []string{"ada", "cleo"})
}

func TestAPlansOnlyLimitIsNotLiftedByForgettingIt(t *testing.T) {
	w := newWorld(t)
	w.setPlan(&pb.Plan{Id: "pool", SharedBudget: dailyCost(1)})
	err := errOf(w.operator().SetPlan(t.Context(), &pb.SetPlanRequest{Plan: &pb.Plan{Id: "pool", Name: "Pool"}}))
	equal(t, refused(t, err, "INVALID_LIMIT").field, "plan.shared_budget")
}
