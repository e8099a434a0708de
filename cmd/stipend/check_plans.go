package main

import (
	"context"
	"math"

	"github.com/stipend/stipend/assistants"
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
		var modes, warnings []string
		for _, m := range s.Modes.Modes {
			modes = append(modes, m.Name)
		}
		for _, p := range plans {
			warnings = append(warnings, assistants.PlanWarnings(p, s.Assistants, modes)...)
		}
		return "they agree with the settings", warningOf(warnings)
	})
}
