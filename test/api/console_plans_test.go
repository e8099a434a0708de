package api_test

import (
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// consoleMember sets a plan, and returns someone who has it and has agreed to its first assistant.
func (w *world) consoleMember(subject string, plan *pb.Plan) *caller {
	must(w.t, errOf(w.operator().SetPlan(w.t.Context(), &pb.SetPlanRequest{Plan: plan})))
	must(w.t, errOf(w.operator().AssignPlan(w.t.Context(), &pb.AssignPlanRequest{Subject: subject, Plan: plan.GetId()})))
	member := w.known(subject)
	member.agrees(plan.GetAssistants()[0])
	return member
}

func TestTheConsoleShowsWhatBindsAPlansMember(t *testing.T) {
	w := newWorld(t)
	ctx, operator := t.Context(), w.operator()
	ada := w.consoleMember("ada", &pb.Plan{Id: "pro", Assistants: []string{"claude"}, Budget: dailyCost(4000)})
	must(t, errOf(operator.SetGroup(ctx, &pb.SetGroupRequest{Group: &pb.Group{Id: "smiths", Budget: noLimits()}})))
	must(t, errOf(operator.AssignGroup(ctx, &pb.AssignGroupRequest{Subject: "ada", Group: "smiths"})))
	must(t, errOf(operator.AddCredit(ctx, &pb.AddCreditRequest{Subject: "ada", Id: "pay", CostMicros: 5_002_000})))
	ada.uses("claude", 1000, 200) // 0.006
	must(t, errOf(operator.BlockPerson(ctx, &pb.BlockPersonRequest{Subject: "ada"})))

	b := operator.signedIn("/")
	b.shows("#near", "Daily cost: $0.004 of $0.004")
	b.open("/people").shows(".people", "Blocked Plan pro Group smiths $5.00 of credit", "Claude (plan)", "Daily cost $0.004 of $0.004")
	equal(t, strings.Contains(b.text(".people"), "No grant"), false)
	b.open("/people/"+ada.account).shows("main", "Plan pro", "Every question of theirs is refused", "In their plan Agreed", "Credit paid $0.002")
	b.shows("#use", "Today $0.006", "Daily cost $0.004 of $0.004")
}

func TestEditingAMemberInTheConsoleCopiesNothingOfThePlan(t *testing.T) {
	w := newWorld(t)
	ada := w.consoleMember("ada", &pb.Plan{Id: "pro", Assistants: []string{"claude"}, Budget: dailyCost(2_000_000)})
	b := w.operator().signedIn("/people/" + ada.account)
	equal(t, b.eval(`document.querySelector('[name="daily_cost"]').placeholder`), "The plan’s: 2.00")
	b.click(`#change [value="local"]`)
	b.click("#change .primary")
	b.shows("#change [role=alert]", "outlasts their plan")

	b.open("/people/" + ada.account)
	b.types(`#change [name="daily_tokens"]`, "9k\r")
	b.shows("#use", "Daily cost $0.00 of $2.00", "Daily tokens (own) 0 of 9,000")
	equal(t, ada.seen().GetBudget(), dailyTokens(9000))
	equal(t, len(ada.seen().GetAssistants()), 0)

	for _, own := range []int{1, 0} {
		b.open("/people/" + ada.account).click(`#change [value="local"]`)
		b.click("#change .primary")
		b.shows("#toast", "Saved.")
		equal(t, len(ada.seen().GetAssistants()), own)
		equal(t, ada.seen().GetBudget(), dailyTokens(9000))
		equal(t, ada.seen().GetPlan(), "pro")
	}

	must(t, errOf(w.operator().SetPolicy(t.Context(), &pb.SetPolicyRequest{Policy: &pb.Policy{DefaultPlan: new("pro")}})))
	b.open("/people/" + ada.account).click("#revoke")
	b.click("#confirm .primary")
	b.shows("#toast", "They still have the plan pro (the default).")
	b.shows("#membership", "Plan pro, the default")
}

func TestAPlansMemberChatsInTheConsole(t *testing.T) {
	w := newWorld(t)
	ctx, operator := t.Context(), w.operator()
	plan := &pb.Plan{Id: "pro", Name: "<b>Pro</b>", Assistants: []string{"claude"}, Budget: dailyCost(1_000_000), SharedBudget: dailyCost(50_006_000)}
	w.consoleMember("the-operator", plan)
	b := operator.signedIn("/chat")
	b.says("Hi")
	b.shows("#budget", "$0.006 of $1.00", "Daily cost of everyone on your plan: $50.00 left", "Your plan is <b>Pro</b>.")

	plan.ModesOnly = true
	must(t, errOf(operator.SetPlan(ctx, &pb.SetPlanRequest{Plan: plan})))
	b.open("/chat").shows("#budget", "only questions in a mode")
	equal(t, b.eval(`String(document.querySelectorAll('#mode [value=""]').length)`), "0")

	must(t, errOf(operator.BlockPerson(ctx, &pb.BlockPersonRequest{Subject: "the-operator"})))
	b.open("/chat").shows("main", "An operator has blocked you")
}
