//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
)

// report is a Markdown table, so that it can go into the manual as it is.
type report struct{ rows []string }

// add compares Stipend's figure with another. A target of 0 is none.
func (r *report) add(name, unit string, ours float64, other string, theirs, target float64) {
	verdict := ""
	if target > 0 {
		verdict = fmt.Sprintf("%g: met", target)
		if ours/theirs > target {
			verdict = fmt.Sprintf("%g: **missed**", target)
		}
	}
	r.rows = append(r.rows, fmt.Sprintf("| %s | %s %s | %s: %s %s | %.2f | %s |", name, figure(ours), unit, other, figure(theirs), unit, ours/theirs, verdict))
}

// figure writes three digits or more, and no exponent.
func figure(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

// targets are the most that Stipend's figure may be, as a ratio to that of the gateway named.
type targets map[string]float64

// compare adds a row for each gateway but the first, which is Stipend.
func (r *report) compare(name, unit string, gateways []*gateway, figures []float64, most targets) {
	for i, g := range gateways[1:] {
		r.add(name, unit, figures[0], g.name, figures[i+1], most[g.name])
		name = ""
	}
}

func (r *report) print(w io.Writer) {
	fmt.Fprintln(w, "| Work | Stipend | Beside | Ratio | Target |\n| --- | --- | --- | --- | --- |")
	fmt.Fprintln(w, strings.Join(r.rows, "\n"))
}
