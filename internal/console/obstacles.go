package console

import (
	"math"
	"slices"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/refusal"
)

// An obstacle is one answer to "why can't they ask?".
type obstacle struct{ What, Remedy string }

// obstacles returns all that stands in the way of a person's next question, the weightiest first.
func (u units) obstacles(d personData) (all []obstacle) {
	p := d.GetPerson()
	if p.GetBlocked() {
		all = append(all, obstacle{"They are blocked.", "Every question of theirs is refused until an operator unblocks them."})
	}
	if d.GetPaused() {
		all = append(all, obstacle{"All questions are paused.", "An operator resumes them under Policy."})
	}
	all = append(all, assistantObstacles(d)...)
	before := len(all)
	for _, b := range d.GetBalances() {
		if o := u.limitObstacle(d, b); o.What != "" {
			all = append(all, o)
		}
	}
	if r := lastRefusal(d); r != nil && len(all) == before {
		all = append(all, obstacle{
			"Their last question was too large for what was left: " + limitName(r.GetScope(), r.GetLimit()) + ".", "A short one in a new chat fits.",
		})
	}
	return all
}

func assistantObstacles(d personData) (all []obstacle) {
	granted := slices.DeleteFunc(d.Granted(), func(g *pb.GrantedAssistant) bool { return !g.GetAssistantSet() })
	switch {
	case len(d.Granted()) == 0:
		return []obstacle{{"They have no assistant.", "They need a grant or a plan."}}
	case len(granted) == 0:
		return []obstacle{{"None of their assistants is configured any more.", "They need a grant or a plan with another."}}
	case !slices.ContainsFunc(granted, func(g *pb.GrantedAssistant) bool { return g.GetAgreedAt() != nil }):
		all = append(all, obstacle{"They have agreed to no provider of their assistants.", "Only they can, in the app."})
	}
	const remedy = "Its questions are refused, unless a fallback takes them."
	for _, a := range d.GetAssistantStates() {
		if a.GetPaused() {
			all = append(all, obstacle{a.GetName() + " is paused.", remedy})
		} else if a.GetFailing() {
			all = append(all, obstacle{a.GetName() + " is failing.", remedy})
		}
	}
	return all
}

// limitObstacle is empty where a limit, with any credit, has room for the smallest question to each of their assistants.
func (u units) limitObstacle(d personData, b *pb.Balance) obstacle {
	p, left, credit := d.GetPerson(), b.GetLeft(), int64(0)
	shown, ownMoney := u.balance(p, b), b.GetScope() == "person" && isMoney(b)
	need, format := (*pb.Use).GetTokens, func(n int64) string { return amount.Count(n) + " tokens" }
	if isMoney(b) {
		need, format = (*pb.Use).GetCostMicros, u.exactMoney
	}
	if ownMoney {
		credit = p.GetCreditMicros()
	}
	var needs []string
	least := int64(math.MaxInt64)
	for _, a := range d.GetAssistantStates() {
		if n := need(a.GetSmallestQuestion()); n > left+credit {
			needs, least = append(needs, format(n)+" for "+a.GetName()), min(least, n)
		}
	}
	if needs == nil {
		if b.GetHeld() > 0 && b.GetHeld() >= left+credit {
			return obstacle{shown.Label + ": all that is left is held for questions in flight.", "What they don’t use comes back when they end."}
		}
		return obstacle{}
	}

	o := obstacle{shown.Label + " has only " + format(left) + " left.", "The smallest question needs " + strings.Join(needs, ", and ") + "."}
	if shown.Zero {
		o.What = shown.Label + " is 0."
	} else if left == 0 {
		o.What = shown.Label + " is used up: " + shown.Used + " of " + shown.Limit + "."
	}
	if least <= b.GetAmount()+credit {
		o.Remedy += " It resets on " + when(b.GetResetsAt()) + " UTC."
	} else {
		o.Remedy += " A reset will not help."
	}
	if credit > 0 {
		o.Remedy += " Their " + u.exactMoney(credit) + " of credit is too little; more would pay."
	} else if ownMoney {
		o.Remedy += " Credit would pay, and they have none."
	}
	return o
}

// lastRefusal returns the person's latest refusal, if it was for a question's size, and was today and after their last question.
func lastRefusal(d personData) *pb.Refusal {
	if len(d.GetRefusals()) == 0 || d.GetRefusals()[0].GetReason() != string(refusal.QuestionOverBudget) {
		return nil
	}
	r := d.GetRefusals()[0]
	at := r.GetLastAt().AsTime()
	admitted := slices.ContainsFunc(d.Questions, func(q *pb.Question) bool { return q.GetOutcome() != "RECORDED" && q.GetAskedAt().AsTime().After(at) })
	if admitted || at.Before(d.today) {
		return nil
	}
	return r
}

// causeOf puts the usual reasons of a refusal or a failure into words. It is empty for others.
func causeOf(reason string) string {
	return map[refusal.Reason]string{
		refusal.LimitReached: "A limit was used up", refusal.QuestionOverBudget: "Too large for what was left",
		refusal.BudgetHeld: "The rest was held for other questions", refusal.TooManyAtOnce: "Too much at once",
		refusal.NotGranted: "The assistant was not granted", refusal.NotAgreed: "No agreement to the provider",
		refusal.Blocked: "Blocked", refusal.Paused: "Paused",
		refusal.ProviderBusy: "The provider was busy", refusal.ProviderFailed: "The provider failed", refusal.ProviderRefused: "The provider refused the question",
		refusal.ContextOverflow: "Too long for the model",
	}[refusal.Reason(reason)]
}
