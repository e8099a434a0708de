//go:build unix

package main

import (
	"cmp"
	"strings"
	"time"
)

// checkRun reports what happened, and checks that the run exercised the limits.
func (r *report) checkRun() {
	endings, behaviors, events, kinds := counts{}, counts{}, counts{}, counts{}
	reached := 0
	for _, q := range r.questions {
		endings[q.ending()]++
		if q.reached() {
			reached++
			behaviors[q.behavior.name]++
			kinds[cmp.Or(kindSettings[q.assistant.settingPrefix()+"KIND"], "chat")]++
		}
	}
	r.addLine("Run", "%d replicas, %d people, seed %d, %v", r.replicas, len(r.people), r.seed, r.took.Round(time.Second))
	if r.kills() {
		for _, event := range r.events {
			events[event]++
		}
		r.addLine("Chaos", "%v", events)
	}
	r.addLine("Asked", "%d (%v)", len(r.questions), endings)
	r.addLine("Reached the provider", "%d (%v)", reached, behaviors)
	r.addLine("By kind", "%v", kinds)

	if 2*reached < r.options.questions {
		r.breach("fewer than half of the questions reached the provider")
	}
	if endings["LIMIT_REACHED"] == 0 || endings["BUDGET_HELD"] == 0 {
		r.breach("the limits did not bite; ask more questions for each person")
	}
}

// checkEnd checks that nothing is held, also by the running sums, and that no replica logged an error.
func (r *report) checkEnd() {
	r.addLine("Held at the end", "%d; running sums that differ: %d", r.held, len(r.wrongHeldSums))
	if r.held > 0 {
		r.breach("%d holds stayed", r.held)
	}
	for _, sum := range r.wrongHeldSums {
		r.breach("the running sum of what is held in %s", sum)
	}
	for _, line := range r.loggedErrors {
		r.breach("a replica logged: %s", line)
	}
}

// checkAnswers compares what each client was told with what the provider did.
func (r *report) checkAnswers() {
	for _, q := range r.questions {
		var right bool
		switch ending := q.ending(); ending {
		case "finished":
			f := q.answer.Finished
			u := f.GetUsage()
			reported := tally{1, 0, u.GetInputTokens(), u.GetCachedTokens(), u.GetOutputTokens(), f.GetCostMicros()}
			right = q.behavior.name == answered.name && reported == q.served && !u.GetEstimated()
		case "LIMIT_REACHED", "QUESTION_OVER_BUDGET", "BUDGET_HELD", "TOO_MANY_AT_ONCE":
			right = !q.reached()
		case "Canceled":
			right = q.leave != nil || q.timeout > 0
		case "STORE_UNAVAILABLE":
			right = r.chaos && !q.reached() && (q.metOutage || !r.timed)
		case "Unavailable":
			right = q.metKill()
		default:
			if right = strings.HasPrefix(ending, "PROVIDER_") && q.reached() && q.behavior.name != answered.name; q.metCoolDown() || q.stranded() {
				right = !q.reached()
			}
		}
		if !right {
			r.breach("question %d (%s) ended as %s, and the provider served %+v: %v %v",
				q.id, q.behavior.name, q.ending(), q.served, q.answer.Finished.GetUsage(), q.answer.Err)
		}
	}
}
