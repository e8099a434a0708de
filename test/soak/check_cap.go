//go:build unix

package main

import "slices"

// checkCap checks that the cap is measured against the figures, and that all
// people together were never served past it.
func (r *report) checkCap() {
	r.addLine("Use of the instance", "%+v; the figures sum to %+v", r.usedByAll, r.figuresOfAll)
	if r.usedByAll != r.figuresOfAll {
		r.breach("the instance's use is %+v, but the figures sum to %+v", r.usedByAll, r.figuresOfAll)
	}
	if !r.capped {
		return
	}
	refusals := counts{}
	for _, q := range r.questions {
		if q.refusedByCap() {
			refusals[q.ending()]++
		}
	}
	served := r.questions
	if r.all {
		served = slices.Concat(served, r.flooded)
	}
	all, exact := r.excess(capKind, served, func(q *question) int64 { return q.cap })
	r.addLine("Daily cap", "used up and raised %d times (%v); all questions together passed it by %d", r.capRaises, refusals, all)
	if exact > 0 { // it differs from all only after a kill
		r.breach("the instance was served %d past its cap", exact)
	}
	if r.capRaises < 2 {
		r.breach("the cap did not bite; ask more questions")
	}
}
