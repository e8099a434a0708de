package assistants

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Warnings returns a sentence for each part of the policy that will not do what
// it says with these assistants configured.
func (p Policy) Warnings(configured []Assistant) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	missing, unpriced, _ := sortOut(p.DefaultAssistants, configured)
	if len(missing) > 0 {
		outcome := "new people get only the others"
		if len(missing) == len(p.DefaultAssistants) {
			outcome = "new people get nothing until it can be given"
		}
		warn("the default grant names %s, which ASSISTANTS does not, so %s; see stipend policy --default-assistant", strings.Join(missing, ", "), outcome)
	}
	if b := p.DefaultBudget; b != nil && len(unpriced) > 0 && limitsOnlyMoney(*b) {
		warn("the default budget limits only money, so nothing stops %s, which has no prices", strings.Join(unpriced, ", "))
	}
	if (p.DailyCapMicros != nil || p.MonthlyCapMicros != nil) && !slices.ContainsFunc(configured, func(a Assistant) bool { return a.Prices != nil }) {
		warn("a cap is set, but no assistant has prices, so it stops nothing")
	}
	if anyWithin(0, 1, p.DailyCapMicros, p.MonthlyCapMicros) {
		warn("a cap is 0, so no question that costs money passes")
	}
	if b := p.DefaultBudget; b != nil && len(p.DefaultAssistants) > 0 && anyWithin(0, leastTokens, b.DailyTokens, b.MonthlyTokens) {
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

// PlanWarnings is Warnings for a plan, with these assistants and the modes of these names configured.
func PlanWarnings(p queries.Plan, configured []Assistant, modes []string) (warnings []string) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, "the plan "+p.ID+" "+fmt.Sprintf(format, args...))
	}
	if len(p.Assistants) == 0 {
		warn("has no assistants, so its members have only their own grants")
	}
	// A question is admitted only with room for this much output. A limit of 0 is meant: its members pay by credit.
	shortest := min(cmp.Or(p.MaxOutputTokens, budget.MinOutput), budget.MinOutput)
	missing, unpriced, priced := sortOut(p.Assistants, configured)
	for _, a := range priced {
		if a.Chats() && anyWithin(1, a.Prices.Cost(llm.Usage{Output: shortest}), p.DailyCostMicros, p.MonthlyCostMicros) {
			warn("allows less money than %d output tokens of %s cost, so only credit pays for its questions", shortest, a.ID)
		}
	}
	if anyWithin(1, shortest, p.DailyTokens, p.MonthlyTokens) {
		warn("allows fewer than %d tokens, too few for a question that sets no lower ceiling", shortest)
	}
	if len(missing) > 0 {
		warn("names %s, which ASSISTANTS does not; see stipend plan set --assistant", strings.Join(missing, ", "))
	}
	missing = slices.DeleteFunc(slices.Clone(p.Modes), func(name string) bool { return slices.Contains(modes, name) })
	if len(missing) > 0 {
		warn("names the mode %s, which STIPEND_MODES_FILE does not; see stipend plan set --mode", strings.Join(missing, ", "))
	}
	if p.ModesOnly && (len(modes) == 0 || len(missing) > 0 && len(missing) == len(p.Modes)) {
		warn("allows only questions in a mode and has no mode that is configured, so its members can ask nothing")
	}
	each := budget.Limits{DailyCostMicros: p.DailyCostMicros, MonthlyCostMicros: p.MonthlyCostMicros, DailyTokens: p.DailyTokens, MonthlyTokens: p.MonthlyTokens}
	shared := budget.Limits{
		DailyCostMicros: p.SharedDailyCostMicros, MonthlyCostMicros: p.SharedMonthlyCostMicros, DailyTokens: p.SharedDailyTokens, MonthlyTokens: p.SharedMonthlyTokens,
	}
	if len(unpriced) > 0 && limitsOnlyMoney(each.Or(shared)) {
		warn("limits only money, so nothing stops %s, which has no prices", strings.Join(unpriced, ", "))
	}
	return warnings
}

// sortOut returns the ids that are not configured, those without prices, and the other assistants.
func sortOut(ids []string, configured []Assistant) (missing, unpriced []string, priced []*Assistant) {
	for _, id := range ids {
		switch i := slices.IndexFunc(configured, func(a Assistant) bool { return a.ID == id }); {
		case i < 0:
			missing = append(missing, id)
		case configured[i].Prices == nil:
			unpriced = append(unpriced, id)
		default:
			priced = append(priced, &configured[i])
		}
	}
	return missing, unpriced, priced
}

// leastTokens is about the least room with which a question is admitted.
const leastTokens = 300

// anyWithin reports whether one of the limits is at least from, and below to.
func anyWithin(from, to int64, limits ...*int64) bool {
	return slices.ContainsFunc(limits, func(limit *int64) bool { return limit != nil && *limit >= from && *limit < to })
}

func limitsOnlyMoney(l budget.Limits) bool {
	return l.DailyTokens == nil && l.MonthlyTokens == nil && (l.DailyCostMicros != nil || l.MonthlyCostMicros != nil)
}
