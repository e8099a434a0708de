//go:build unix

package main

import "slices"

// checkLimits checks that no one was served past their limit at any moment.
func (r *report) checkLimits(questions []*question) {
	byPerson := map[*person][]*question{}
	for _, q := range questions {
		byPerson[q.person] = append(byPerson[q.person], q)
		// Stipend's own count stays within the limit, estimates and all.
		if reported, limit := q.person.limitKind.reported(q.answer.Finished), q.limitAtEnd; reported > limit {
			r.breach("question %d was told a use of %d, with a limit of %d %s", q.id, reported, limit, q.person.limitKind.name)
		}
	}
	for _, k := range limitKinds {
		var people, over int
		var worst, raises int64
		for p, questions := range byPerson {
			if p.limitKind.name != k.name {
				continue
			}
			people, raises = people+1, raises+p.limit.raises()
			all, exact := r.excess(k, questions, func(q *question) int64 { return q.limit })
			if exact > 0 {
				r.breach("%s was served %d past their limit of %s", p.account, exact, k.name)
			}
			if all > 0 {
				over, worst = over+1, max(worst, all)
			}
		}
		r.addLine("Limit of "+k.name, "%d people, used up and raised %d times; through estimates %d passed it, by %d at most",
			people, raises, over, worst)
	}
}

// excess returns the most by which the questions, served together, ever passed
// the limit that stood when one of them arrived: all of them, and only those
// whose usage Stipend was told or held in full. It suits any limit that only rises.
func (r *report) excess(k limitKind, questions []*question, limit func(*question) int64) (all, reported int64) {
	served := slices.DeleteFunc(slices.Clone(questions), func(q *question) bool { return !q.reached() })
	slices.SortFunc(served, func(a, b *question) int { return a.arrived.Compare(b.arrived) })
	sumOfAll, sumOfReported := map[string]int64{}, map[string]int64{}
	for _, q := range served {
		period, known := k.periodOf(q)
		if !known {
			continue
		}
		sumOfAll[period] += k.of(q.served)
		// Of a broken assistant's questions, the figures do not tell which a kill has cut.
		if r.wholeHolds || !q.behavior.breaks() && !r.cut[q] && (!q.inDoubt() || !slices.Contains(broken, q.assistant)) {
			sumOfReported[period] += k.of(q.served)
		}
		all, reported = max(all, sumOfAll[period]-limit(q)), max(reported, sumOfReported[period]-limit(q))
	}
	return all, reported
}
