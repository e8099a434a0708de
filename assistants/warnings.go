package assistants

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stipend/stipend/budget"
)

// Warnings returns a sentence for each part of the policy that will not do what
// it says with these assistants configured.
func (p Policy) Warnings(configured []Assistant) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	var missing, unpriced []string
	for _, id := range p.DefaultAssistants {
		switch i := slices.IndexFunc(configured, func(a Assistant) bool { return a.ID == id }); {
		case i < 0:
			missing = append(missing, id)
		case configured[i].Prices == nil:
			unpriced = append(unpriced, id)
		}
	}
	if len(missing) > 0 {
		outcome := "new people get only the others"
		if len(missing) == len(p.DefaultAssistants) {
			outcome = "new people get nothing until it can be given"
		}
		warn("the default grant names %s, which ASSISTANTS does not, so %s; see stipend policy --default-assistant", strings.Join(missing, ", "), outcome)
	}
	if len(unpriced) > 0 && limitsOnlyMoney(p.DefaultBudget) {
		warn("the default budget limits only money, so nothing stops %s, which has no prices", strings.Join(unpriced, ", "))
	}
	if (p.DailyCapMicros != nil || p.MonthlyCapMicros != nil) && !slices.ContainsFunc(configured, func(a Assistant) bool { return a.Prices != nil }) {
		warn("a cap is set, but no assistant has prices, so it stops nothing")
	}
	if isBelow(1, p.DailyCapMicros, p.MonthlyCapMicros) {
		warn("a cap is 0, so no question that costs money passes")
	}
	if b := p.DefaultBudget; b != nil && len(p.DefaultAssistants) > 0 && isBelow(leastTokens, b.DailyTokens, b.MonthlyTokens) {
		warn("the default budget has fewer than %d tokens, too few for a question that sets no lower ceiling", leastTokens)
	}
	if p.DefaultPlan != "" && len(p.DefaultAssistants) > 0 {
		warn("no one gets the default grant while there is a default plan; see stipend policy --default-plan")
	}
	if p.Paused {
		warn("all questions are paused; see stipend policy --resume")
	}
	if len(p.PausedAssistants) > 0 {
		warn("these assistants are paused: %s; see stipend policy --resume-assistant", strings.Join(p.PausedAssistants, ", "))
	}
	return warnings
}

// leastTokens is about the least room with which a question is admitted.
const leastTokens = 300

func isBelow(least int64, limits ...*int64) bool {
	return slices.ContainsFunc(limits, func(limit *int64) bool { return limit != nil && *limit < least })
}

func limitsOnlyMoney(l *budget.Limits) bool {
	return l != nil && l.DailyTokens == nil && l.MonthlyTokens == nil && (l.DailyCostMicros != nil || l.MonthlyCostMicros != nil)
}
