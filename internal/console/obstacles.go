package console

import (
	"slices"
	"strings"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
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
	spent := false
	for _, b := range d.GetBalances() {
		if o := u.limitObstacle(p, b); o.What != "" {
			all, spent = append(all, o), true
		}
	}
	if r := lastRefusal(d); r != nil && !spent && r.GetReason() == string(refusal.QuestionOverBudget) {
		all = append(all, obstacle{"Their last question was too large for what was left: " + limitName(r.GetScope(), r.GetLimit()) + ".", "A shorter one may fit."})
	} else if r != nil && !spent && r.GetReason() == string(refusal.LimitReached) {
		all = append(all, obstacle{"Their last question was refused at a limit: " + limitName(r.GetScope(), r.GetLimit()) + ".",
			"Too little was left of it for an answer. If it was raised since, they can ask again."})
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
	for _, g := range granted {
		remedy := "Its questions are refused, unless a fallback takes them."
		if a := d.Assistants.find(g.GetAssistant()); a.GetPaused() {
			all = append(all, obstacle{a.GetName() + " is paused.", remedy})
		} else if a.GetHealth().GetFailing() {
			all = append(all, obstacle{a.GetName() + " is failing: " + a.GetHealth().GetCause() + ".", remedy})
		}
	}
	return all
}

// limitObstacle is empty where the limit has room, or credit pays in its place.
func (u units) limitObstacle(p *pb.Person, b *pb.Balance) obstacle {
	shown, ownMoney := u.balance(p, b), b.GetScope() == "person" && isMoney(b)
	switch {
	case b.GetLeft() > b.GetHeld(), ownMoney && p.GetCreditMicros() > 0:
		return obstacle{}
	case b.GetLeft() > 0:
		return obstacle{shown.Label + ": all that is left is held for questions in flight.", "What they don’t use comes back when they end."}
	case shown.Zero && isMoney(b):
		return obstacle{shown.Label + " is 0.", "It allows only assistants without prices."}
	case shown.Zero:
		return obstacle{shown.Label + " is 0.", "It allows nothing."}
	}
	o := obstacle{shown.Label + " is used up: " + shown.Used + " of " + shown.Limit + ".", "It resets on " + when(b.GetResetsAt()) + " UTC."}
	if ownMoney {
		o.Remedy += " Credit would pay until then."
	}
	return o
}

// lastRefusal returns the person's latest refusal, unless they were admitted or given credit for it since, or its limit has reset.
func lastRefusal(d personData) *pb.Refusal {
	if len(d.GetRefusals()) == 0 {
		return nil
	}
	r := d.GetRefusals()[0]
	at := r.GetLastAt().AsTime()
	admitted := slices.ContainsFunc(d.Questions, func(q *pb.Question) bool { return q.GetOutcome() != "RECORDED" && q.GetAskedAt().AsTime().After(at) })
	calendar := figures.CalendarAt(at)
	current := slices.ContainsFunc(d.GetBalances(), func(b *pb.Balance) bool {
		resets := b.GetResetsAt().AsTime()
		return b.GetScope() == r.GetScope() && b.GetLimit() == r.GetLimit() &&
			(resets.Equal(calendar.Tomorrow) || resets.Equal(calendar.NextMonth) && strings.HasPrefix(b.GetLimit(), "monthly"))
	})
	credited := r.GetScope() == "person" && strings.HasSuffix(r.GetLimit(), "_micros") &&
		slices.ContainsFunc(d.Credits, func(c *pb.Credit) bool { return c.GetLeftMicros() > 0 && c.GetAddedAt().AsTime().After(at) })
	if admitted || credited || !current {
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
