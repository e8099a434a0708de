package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func TestTheOverviewSplitsAnyKeptMonthAndNamesDeletedPeoplesShare(t *testing.T) {
	w := newWorld(t)
	w.setClock("2026-09-26T12:00:00Z")
	ada, ben := w.consoleMember("ada", &pb.Plan{Id: "pro", Assistants: []string{"claude"}, Budget: noLimits()}), w.person("ben", noLimits(), "claude")
	ben.uses("claude", 1_000_000, 0)
	w.reports(10_000, 0)
	for i := range 13 {
		req := question("claude", "Hi")
		req.Label = fmt.Sprintf("feature-%02d", i)
		ada.answered(req)
	}
	w.setClock("2026-09-27T12:00:00Z")
	w.operator().signedIn("/").shows("#pace", "$8.48 by the end of September, from 2 days in use")

	w.setClock("2026-10-02T12:00:00Z")
	ada.uses("claude", 100_000, 0)
	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Subject: "ben"})))
	b := w.operator().signedIn("/")
	b.shows("#pace", "$4.65 by the end of October, from 2 days in use")
	equal(t, b.text("#deleted"), "")
	b.click(`[aria-label="Month"] a:nth-child(2)`)
	b.shows("#deleted", "Deleted people account for $3.00 and 1M tokens")
	equal(t, b.text("#month, #used-most li, #near, #pace"), "$3.39 | ada $0.39")
	const deleted = " | Deleted people, or before the log $3.00 88%"
	for split, want := range map[string]string{
		"model": "claude-test $0.39 12%" + deleted, "plan": "pro $0.39 12%" + deleted,
	} {
		equal(t, b.open("/?month=2026-09&split="+split).text("#by-"+split+" li"), want)
	}
	b.open("/?month=2026-09&split=label").shows("#by-label li", "feature-11 $0.03 1%"+deleted+" | All others $0.03 1%")

	b.click(`[data-opens="export"]`)
	rows := b.eval(`fetch("/console/figures.csv?" + new URLSearchParams(new FormData(document.querySelector("#export form")))).then(r => r.text())`)
	equal(t, strings.Split(rows, "\n")[1:], []string{
		"2026-09," + ada.account + ",ada,claude,13,0,130000,0,0,0,0,0.39,USD", "2026-09,,(deleted people),claude,1,0,1000000,0,0,0,0,3.00,USD", "",
	})
	b.open("/?month=2026-07").shows("main", "Only this month and the two before it")
	b.open("/?split=subject").shows("main", "by model, plan or label")
}

func TestTheOverviewListsAllWhoAreNearALimitOrRefused(t *testing.T) {
	w := newWorld(t)
	for i := range 9 {
		p := w.person(fmt.Sprint("p", i), &pb.Limits{DailyCostMicros: new(int64(0)), DailyTokens: new(int64(10_000))}, "local")
		p.uses("local", 8400-int64(i)*10, 100)
	}
	w.person("far", dailyTokens(10_000), "local").uses("local", 1, 1)
	ada := w.person("ada", dailyTokens(1000), "local")
	ada.uses("local", 900, 80)
	refused(t, ada.ask(question("local", "Hi")).err, "LIMIT_REACHED")
	must(t, errOf(w.operator().GetPerson(t.Context(), &pb.GetPersonRequest{Subject: "ada"}))) // which stores her refusals

	b := w.operator().signedIn("/")
	b.shows("#near", "limit 10 ada Refused 98%", "p0 85% Daily tokens: 8,500 of 10k")
	equal(t, b.text("#refused li"), "ada Daily tokens, at 22:30 UTC")
	b.click("#near .hint a")
	b.shows(".people .handle", "ada | p0 | p1 | p2 | p3 | p4 | p5 | p6 | p7 | p8")
	equal(t, b.open("/people?show=refused").text(".people .handle"), "ada")
	b.open("/people/"+ada.account).shows("#verdict", "Daily tokens has only 20 tokens left. The smallest question needs")

	w.setClock("2026-10-25T22:31:00Z")
	ada.granted(dailyTokens(100_000), "local")
	b.open("/people/"+ada.account).shows("#verdict", "Nothing stops them")
	ada.uses("local", 1, 1)
	b.open("/people?show=refused").shows("main", "No one matches")
	refused(t, ada.ask(question("local", strings.Repeat("long ", 100_000))).err, "QUESTION_OVER_BUDGET")
	b.open("/people/"+ada.account).shows("#verdict", "Their last question was too large")
}

func TestPlansAndGroupsAreMadeChangedFilledAndDeletedInTheConsole(t *testing.T) {
	w := newWorld(t, env{"STIPEND_AUTH_PLAN_CLAIM": "plan", "STIPEND_AUTH_GROUP_CLAIM": "group"})
	ctx, operator := t.Context(), w.operator()
	ada := w.known("ada")
	b := operator.signedIn("/plans")
	b.click(`[data-opens="new"]`)
	b.types(`#new [name="pool"]`, "a/pro")
	b.click(`#new [value="claude"]`)
	b.click("#new .primary")
	b.shows("#new [role=alert]", "Set at least one limit")
	b.set(`#new [name="monthly_cost"]`, "5")
	b.saves("#new .primary", 0, "The plan is made.")

	// Another operator's change meanwhile is not undone.
	must(t, errOf(operator.SetPlan(ctx, &pb.SetPlanRequest{Plan: &pb.Plan{Id: "a/pro", Assistants: []string{"claude"}, Budget: dailyTokens(9000)}})))
	b.set(`#change [name="name"]`, "<b>Pro</b>")
	b.set(`#change [name="shared_daily_cost"]`, "50")
	b.set(`#change [name="max_output_tokens"]`, "2k")
	b.saves("#change .primary", 0, "Saved.")
	listed, err := operator.ListPlans(ctx, &pb.ListPlansRequest{})
	must(t, err)
	equal(t, listed.GetPlans()[0], &pb.Plan{
		Id: "a/pro", Name: "<b>Pro</b>", Assistants: []string{"claude"}, Budget: dailyTokens(9000), SharedBudget: dailyCost(50_000_000),
		MaxOutputTokens: new(int32(2000)), UsedToday: &pb.Use{}, UsedThisMonth: &pb.Use{},
	})
	b.set(`#change [name="daily_tokens"]`, "")
	b.set(`#change [name="shared_daily_cost"]`, "")
	b.click("#change .primary")
	b.shows("#change [role=alert]", "Set at least one limit")
	must(t, errOf(operator.AssignPlan(ctx, &pb.AssignPlanRequest{Subject: "ada", Plan: "a/pro", Until: timestamppb.New(w.now().AddDate(0, 1, 0))})))
	b.types("#assign textarea", "ada, ben")
	b.click("#assign button")
	b.shows("#confirm", "It ends: never. That replaces the end of ada’s plan a/pro on 2026-11-25.")
	b.click("#confirm [autofocus]")
	b.saves("#assign button", 1, "Assigned 2 people.")

	b.open("/groups").click(`[data-opens="new"]`)
	b.types(`#new [name="pool"]`, "smiths")
	b.saves("#new .primary", 0, "The group is made.")
	b.set(`#change [name="daily_cost"]`, "1")
	b.saves("#change .primary", 0, "Saved.")
	b.types("#assign textarea", "ada")
	b.saves("#assign button", 1, "Assigned 1 person.")
	w.claiming(auth.Claims{Subject: "cleo", Others: map[string]string{"plan": "a/pro", "group": "smiths"}}).offered()
	w.claiming(auth.Claims{Subject: "dan", Others: map[string]string{"plan": "gone", "group": "gone"}}).offered()
	ada.agrees("claude")
	ada.uses("claude", 1000, 200)

	b.open("/groups").shows("#list", "smiths Members 2 Today $0.006", "Daily cost $0.006 of $1.00")
	b.click(`[data-opens="new"]`)
	b.types(`#new [name="pool"]`, "smiths\r")
	b.shows("#new [role=alert]", "exists already")
	equal(t, b.open("/groups?id=smiths").text("#members .handle"), "ada | cleo")
	b.open("/plans").shows("#list", "<b>Pro</b> a/pro Members 3 Today $0.006", "9,000 tokens a day", "$0.006 of $50.00")
	b.click("#list h2 a")
	b.click("#members .head a")
	b.shows(".people .handle", "ada | ben | cleo")
	b.open("/plans?id=a/pro").saves("#delete", 1, "People are still assigned")

	must(t, errOf(operator.SetPlan(ctx, &pb.SetPlanRequest{Plan: &pb.Plan{Id: "old"}})))
	must(t, errOf(operator.SetGroup(ctx, &pb.SetGroupRequest{Group: &pb.Group{Id: "old"}})))
	for _, kind := range []string{"plan", "group"} {
		b.open("/"+kind+"s?id=old").saves("#delete", 1, "The "+kind+" is deleted.")
		b.open("/"+kind+"s?id=old").shows("main", "There is no "+kind)
	}
}

func TestAssistantsShowTheirHealthAndArePaused(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_FALLBACK": "local"})
	ada := w.person("ada", noLimits(), "claude")
	ada.uses("claude", 1000, 200)
	b := w.operator().signedIn("/assistants")
	b.shows("#assistant-claude", "No outage seen", "This month $0.006", "Falls back to local", "3 input, 15 output")
	b.shows("#assistant-local", "Only token limits stop it")

	b.saves("#assistant-local .switch", 1, "local is paused.")
	b.saves("#assistant-claude .switch", 1, "claude is paused.")
	refused(t, ada.ask(question("claude", "Hi")).err, "PAUSED")
	b.saves("#assistant-claude .switch", 0, "claude takes questions again.")
	equal(t, b.text("h2 .tag"), "No outage seen | Paused")

	w.answers(func(c *fakeprovider.Call) {
		c.Header().Set("Retry-After", "50")
		c.Reply(529, `{}`)
	})
	refused(t, ada.ask(question("claude", "Hi")).err, "PROVIDER_BUSY")
	b.open("/assistants").shows("#assistant-claude", "Failing", "PROVIDER_BUSY")
	b.open("/").shows("main", "Claude is failing", "local is paused")
	b.open("/people/"+ada.account).shows("#verdict", "Claude is failing")
}

func TestThePolicyIsSetInTheConsoleWhichShowsTheWebhooksDeliveries(t *testing.T) {
	w, hook := alertingWorld(t)
	ctx, operator := t.Context(), w.operator()
	must(t, errOf(operator.SetPlan(ctx, &pb.SetPlanRequest{Plan: &pb.Plan{Id: "free", Assistants: []string{"claude"}, Budget: dailyTokens(10_000)}})))
	b := operator.signedIn("/policy")
	b.shows("#alerts", "No alert has been raised")
	b.set(`[name="default_plan"]`, "free")
	b.types(`[name="monthly_cap"]`, "-1\r")
	b.shows("#caps [role=alert]", "Monthly cap:")
	b.set(`[name="monthly_cap"]`, "3000")
	b.saves("#caps .primary", 0, "Saved.")
	b.shows("#caps", "Monthly cap $0.00 of $3,000.00")

	// What was picked in the other form is still there.
	b.click("#default-grant summary")
	b.click(`#defaults [value="local"]`)
	b.click("#defaults .primary")
	b.shows("#defaults [role=alert]", "Set at least one limit")
	b.set(`[name="default_daily_tokens"]`, "5k")
	b.saves("#defaults .primary", 0, "Saved.")
	policy, err := operator.GetPolicy(ctx, &pb.GetPolicyRequest{})
	must(t, err)
	equal(t, policy.GetPolicy(), &pb.Policy{
		MonthlyCapMicros: new(int64(3_000_000_000)), DefaultPlan: new("free"), DefaultAssistants: []string{"local"}, DefaultBudget: dailyTokens(5000), Paused: new(false),
	})

	delivery := func(subject, want string) {
		p := w.known(subject)
		p.agrees("claude")
		p.uses("claude", 8000, 100)
		eventually(t, want, func() bool { return strings.Contains(b.open("/policy").text("#alerts li:first-child"), want) })
	}
	delivery("ada", "limit.near ada Daily tokens, 25 Oct 2026, 22:30 UTC Delivered HTTP 2")
	hook.replies(func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusBadGateway) })
	w.setClock("2026-10-25T22:31:00Z")
	delivery("ben", "Retrying HTTP 502")

	first, err := operator.ListAlerts(ctx, &pb.ListAlertsRequest{PageSize: 1})
	must(t, err)
	second, err := operator.ListAlerts(ctx, &pb.ListAlertsRequest{PageSize: 1, PageToken: first.GetNextPageToken()})
	must(t, err)
	equal(t, strings.Contains(second.GetAlerts()[0].GetBodyJson(), `"ada"`) && second.GetNextPageToken() == "", true)
}

func TestAnEmptyInstanceLeadsOnAndNoPageOverflowsAPhone(t *testing.T) {
	w := newWorld(t, env{"ASSISTANTS": ""})
	b := w.operator().signedIn("/")
	b.shows("#first-steps", "ASSISTANTS=claude")
	w.restart()
	b.origin = "http://" + w.HTTPAddr
	b.open("/").click("#first-steps .primary")
	b.shows("h1", "Grant yourself an assistant")

	long := strings.Repeat("x", 120)
	ada := w.consoleMember(long, &pb.Plan{Id: long, Assistants: []string{"claude"}, Budget: dailyTokens(10_000)})
	must(t, errOf(w.operator().SetGroup(t.Context(), &pb.SetGroupRequest{Group: &pb.Group{Id: long}})))
	must(t, errOf(w.operator().AddCredit(t.Context(), &pb.AddCreditRequest{Subject: long, Id: long, Reason: long, CostMicros: 1})))
	ada.uses("claude", 8000, 100)
	b.do(chromedp.EmulateViewport(390, 720))
	for _, path := range []string{"/?split=plan", "/people?plan=" + long, "/people/" + ada.account, "/plans", "/plans?id=" + long, "/groups", "/groups?id=" + long, "/assistants", "/policy"} {
		if got := b.open(path).eval(`document.documentElement.scrollWidth - innerWidth + " " + [...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
			.filter(e => !e.ariaLabel && !e.labels.length).length`); !strings.HasSuffix(got, " 0") || got[0] != '0' && got[0] != '-' {
			t.Errorf("%s: its overflow and its fields without a label are %s", path, got)
		}
	}
}
