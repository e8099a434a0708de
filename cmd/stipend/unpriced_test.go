package main

import (
	"strings"
	"testing"
)

func TestALimitOfOnlyMoneyOnAnAssistantWithoutPricesIsWarnedOf(t *testing.T) {
	sh := serving(t)
	sh.ok("people", "add", "ada")
	for _, step := range []struct {
		command string
		warns   bool
	}{
		{"grant ada -a echo --daily-cost 1", false},
		{"grant ada -a free", true},
		{"change ada --monthly-tokens 1M", false},
		{"change ada --monthly-tokens none", true},
		{"change ada --daily-cost none", false},
		{"plan set basic -a echo,free --shared-daily-cost 1", true},
		{"plan set basic --daily-tokens 9k", false},
	} {
		if got := sh.try(strings.Fields(step.command)...); got.code != 0 || strings.Contains(got.stderr, "nothing stops free, which") != step.warns {
			t.Errorf("%s: %+v", step.command, got)
		}
	}
}
