package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/settings"
)

func checkPlans(ctx context.Context, s settings.Settings) (string, error) {
	return checkStored(ctx, s, "", func(db *postgres.DB) (string, error) {
		plans, err := db.ListPlans(ctx, queries.ListPlansParams{Most: math.MaxInt32})
		if err != nil || len(plans) == 0 {
			return noneStored, err
		}
		var warnings []string
		for _, p := range plans {
			warnings = append(warnings, planWarnings(p, s)...)
		}
		return "they agree with the settings", warningOf(warnings)
	})
}

// planWarnings returns a sentence for each part of a plan that will not do what it says with these settings.
func planWarnings(p queries.Plan, s settings.Settings) (warnings []string) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, "the plan "+p.ID+" "+fmt.Sprintf(format, args...))
	}
	// A question is admitted only with room for this much output.
	shortest := min(cmp.Or(p.MaxOutputTokens, budget.MinOutput), budget.MinOutput)
	below := func(least int64, limits ...*int64) bool {
		return slices.ContainsFunc(limits, func(n *int64) bool { return n != nil && *n > 0 && *n < least })
	}
	if len(p.Assistants) == 0 {
		warn("has no assistants, so its members have only their own grants")
	}
	var missing, unpriced []string
	for _, id := range p.Assistants {
		switch i := slices.IndexFunc(s.Assistants, func(a assistants.Assistant) bool { return a.ID == id }); {
		case i < 0:
			missing = append(missing, id)
		case s.Assistants[i].Prices == nil:
			unpriced = append(unpriced, id)
		case s.Assistants[i].Chats() && below(s.Assistants[i].Prices.Cost(llm.Usage{Output: shortest}), p.DailyCostMicros, p.MonthlyCostMicros):
			warn("allows less money than %d output tokens of %s cost, so only credit pays for its questions", shortest, id)
		}
	}
	if below(shortest, p.DailyTokens, p.MonthlyTokens) {
		warn("allows fewer than %d tokens, too few for a question that sets no lower ceiling", shortest)
	}
	if len(missing) > 0 {
		warn("names %s, which ASSISTANTS does not; see stipend plan set --assistant", strings.Join(missing, ", "))
	}
	missing = slices.DeleteFunc(slices.Clone(p.Modes), func(name string) bool {
		return slices.ContainsFunc(s.Modes.Modes, func(m *agent.Mode) bool { return m.Name == name })
	})
	if len(missing) > 0 {
		warn("names the mode %s, which STIPEND_MODES_FILE does not; see stipend plan set --mode", strings.Join(missing, ", "))
	}
	if p.ModesOnly && (len(s.Modes.Modes) == 0 || len(missing) > 0 && len(missing) == len(p.Modes)) {
		warn("allows only questions in a mode and has no mode that is configured, so its members can ask nothing")
	}
	anySet := func(limits ...*int64) bool {
		return slices.ContainsFunc(limits, func(n *int64) bool { return n != nil })
	}
	if len(unpriced) > 0 && anySet(p.DailyCostMicros, p.MonthlyCostMicros, p.SharedDailyCostMicros, p.SharedMonthlyCostMicros) &&
		!anySet(p.DailyTokens, p.MonthlyTokens, p.SharedDailyTokens, p.SharedMonthlyTokens) {
		warn("limits only money, so nothing stops %s, which has no prices", strings.Join(unpriced, ", "))
	}
	return warnings
}
