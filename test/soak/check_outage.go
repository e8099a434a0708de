//go:build unix

package main

import (
	"maps"
	"strings"
	"time"
)

func (r *report) checkOutages() {
	o := r.outageOutcome
	r.addLine("Run", "%d replicas, %d people, seed %d, %v", r.replicas, len(o.accounts), r.seed, r.took.Round(time.Second))
	asked := o.ofBoth.sum()
	share := 100 * float64(o.ofBoth[first]+o.ofBoth[second]) / float64(asked)
	r.addLine("Agreed to both hosts", "%d questions, %.2f%% answered (%v)", asked, share, o.ofBoth)
	r.addLine("Agreed to the first", "%v", o.ofOne)
	r.addLine("While it was down", "%d questions; it got %d requests", o.askedWhileDown, o.whileDown)
	r.addLine("Without agreement", "%d requests", o.unagreed)
	r.addLine("Reloads", "%d, through %d generations of keys and prices", o.reloads, len(o.generations))
	if share <= 99 || o.ofBoth[first] == 0 || o.ofBoth[second] == 0 {
		r.breach("not over 99%% were answered, or not by both providers")
	}
	if o.unagreed > 0 || o.ofOne[second] > 0 {
		r.breach("questions reached a host without agreement")
	}
	if len(o.generations) < len(outages) {
		r.breach("the settings were hardly reloaded")
	}
	for _, endings := range []counts{o.ofBoth, o.ofOne} {
		for ending, n := range endings {
			if ending != first && ending != second && !strings.HasPrefix(ending, "PROVIDER_") {
				r.breach("%d questions were lost as %s", n, ending)
			}
		}
	}
	r.checkBothLedgers()
}

// checkBothLedgers compares figures and log with the bills. A question that no provider took is a request to Stipend alone.
func (r *report) checkBothLedgers() {
	o, counted, answers := r.outageOutcome, maps.Clone(r.figures), 0
	for id, logged := range r.log {
		key := row{logged.GetAccount(), logged.GetAssistant()}
		if logged.GetRejected() {
			counted[key] = counted[key].minus(tally{requests: 1})
		} else if answers++; o.answeredBy[id] != logged.GetAssistant() {
			r.breach("question %s was answered by %q, and logged under %s", id, o.answeredBy[id], logged.GetAssistant())
		}
	}
	maps.DeleteFunc(counted, func(_ row, t tally) bool { return t == tally{} })
	if !maps.Equal(counted, o.billed) || answers != len(o.answeredBy) || len(r.wrongLogSums) > 0 {
		r.breach("the figures or the log differ from the providers' ledgers")
	}
	for _, id := range []string{first, second} {
		var ours, theirs tally
		for _, account := range o.accounts {
			ours, theirs = ours.plus(counted[row{account, id}]), theirs.plus(o.billed[row{account, id}])
		}
		r.addLine("The "+id+" provider", "figures %+v; its ledger %+v", ours, theirs)
	}
}
