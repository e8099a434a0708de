//go:build unix

package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// A report is the result of checking an outcome.
type report struct {
	*outcome
	// cut has the questions that a kill kept from being settled.
	cut      map[*question]bool
	lines    []string
	breaches []string
	// checks has the format of each breach, which tells the check that found it.
	checks []string
}

// checkAll runs every check. Each adds its lines and its breaches to the report.
func checkAll(o *outcome) *report {
	r := &report{outcome: o, cut: map[*question]bool{}}
	if o.outage {
		r.checkOutages()
		r.checkEnd()
		return r
	}
	if o.noisy {
		r.checkNoise()
		r.checkHealth()
		r.checkApps()
	} else {
		r.checkRun()
		r.checkAnswers()
	}
	if r.checkEnd(); o.noisy && o.anyDied() {
		return r // the figures were not read
	}
	r.checkFigures() // finds the cut questions, which the limits need
	if r.checkLog(); o.alertsOutcome != nil {
		r.checkAlerts()
	}
	if o.plans {
		r.checkBudgets()
		r.checkRefusals()
		r.checkPools()
		r.checkCredit()
	} else {
		r.checkLimits(o.questions)
	}
	if o.all {
		r.checkFronts()
		r.checkBouts()
		r.checkGrowth()
		r.checkRetention()
	}
	r.checkCap()
	return r
}

func (r *report) addLine(label, format string, args ...any) {
	r.lines = append(r.lines, label+"\t"+fmt.Sprintf(format, args...))
}

func (r *report) breach(format string, args ...any) {
	r.breaches, r.checks = append(r.breaches, fmt.Sprintf(format, args...)), append(r.checks, format)
}

// print shows the first breaches of each check, so that many of one hide none of another.
func (r *report) print(out io.Writer) {
	const maxShown = 20
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(r.lines, "\n"))
	fmt.Fprintf(table, "Breaches\t%d\n", len(r.breaches))
	_ = table.Flush()
	found := counts{}
	for i, check := range r.checks {
		if found[check]++; found[check] <= maxShown {
			fmt.Fprintln(out, " ", r.breaches[i])
		}
	}
}

// counts lists how often each name came up, the most frequent first.
type counts map[string]int

func (c counts) sum() (n int) {
	for _, count := range c {
		n += count
	}
	return n
}

func (c counts) String() string {
	names := slices.SortedFunc(maps.Keys(c), func(a, b string) int { return cmp.Or(c[b]-c[a], cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%s: %d", name, c[name])
	}
	return strings.Join(names, ", ")
}

// deviation says how far an estimate is from the truth.
func deviation(estimate, truth int64) string {
	if truth == 0 {
		return fmt.Sprintf("%d for 0", estimate)
	}
	return fmt.Sprintf("%d for %d (%+.1f%%)", estimate, truth, 100*float64(estimate-truth)/float64(truth))
}
