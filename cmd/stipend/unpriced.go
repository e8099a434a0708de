package main

import (
	"slices"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// unstopped returns those of the assistants that have no prices, if the budgets limit only money.
func unstopped(setUp *pb.GetSetUpResponse, ids []string, budgets ...*pb.Limits) (unpriced []string) {
	var money, tokens bool
	for _, b := range budgets {
		money = money || b != nil && (b.DailyCostMicros != nil || b.MonthlyCostMicros != nil)
		tokens = tokens || b != nil && (b.DailyTokens != nil || b.MonthlyTokens != nil)
	}
	for _, a := range setUp.GetAssistants() {
		if money && !tokens && slices.Contains(ids, a.GetId()) && a.GetPriceInput()+a.GetPriceMinute() == "" {
			unpriced = append(unpriced, a.GetId())
		}
	}
	return unpriced
}

func (o operator) warnOfUnstopped(ids []string) {
	if slices.Sort(ids); len(ids) > 0 {
		o.say("Only money is limited, so nothing stops %s, which has no prices. Set its prices, or add a limit such as --daily-tokens 200k.",
			strings.Join(slices.Compact(ids), ", "))
	}
}

// showGranted shows people after a change of their assistants or limits.
func (o operator) showGranted(persons []*pb.Person, setUp *pb.GetSetUpResponse) error {
	now, err := o.reread(persons)
	if err != nil {
		return err
	}
	var ids []string
	for _, p := range now {
		for _, granted := range slices.Concat(p.GetAssistants(), p.GetPlanAssistants()) {
			ids = append(ids, unstopped(setUp, []string{granted.GetAssistant()}, p.GetEffectiveBudget())...)
		}
	}
	o.warnOfUnstopped(ids)
	return o.printPeople(now)
}
