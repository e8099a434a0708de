//go:build unix

package main

import (
	"math"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// checkBudgets checks that no person, plan or group was served past a budget at any moment.
func (r *report) checkBudgets() {
	// A payer is a budget, and for one that each person has to themselves also the person.
	type payer struct {
		*budget
		person *person
	}
	counted, limits := map[payer][]*question{}, map[payer]map[*question]int64{}
	for _, q := range r.questions {
		for i, b := range q.person.bindings {
			key := payer{b.budget, q.person}
			if b.shared() {
				key.person = nil
			}
			switch {
			case !q.reached():
			case b.covers(q):
				if counted[key] = append(counted[key], q); limits[key] == nil {
					limits[key] = map[*question]int64{}
				}
				limits[key][q] = q.limits[i] + r.creditFor(b.budget, q)
			case b.misses(q) && !b.shared():
				// A person's use under another plan counts against this one's limit.
				counted[key] = append(counted[key], q)
			}
		}
	}
	for _, class := range budgetClasses {
		var budgets, over int
		var worst int64
		for key, questions := range counted {
			if key.class != class {
				continue
			}
			all, exact := r.excess(key.kind, questions, func(q *question) int64 {
				// What takes nothing of a limit is served also where a change of plan has left someone past it.
				if limit, bound := limits[key][q]; bound && key.kind.of(q.served) > 0 {
					return limit
				}
				return math.MaxInt64
			})
			if budgets++; all > 0 {
				over, worst = over+1, max(worst, all)
			}
			if who := "its members were"; exact > 0 {
				if key.person != nil {
					who = key.person.subject + " was"
				}
				r.breach("%s of %s, in %s: %s served %d past it", class.name, key.owner, key.kind.name, who, exact)
			}
		}
		r.addLine("Kept: "+class.name, "%d checked; through estimates %d were passed, by %d at most", budgets, over, worst)
	}
}

// creditFor returns how far credit may take a question past a limit: by what it
// paid in that period, as far as it had been given.
func (r *report) creditFor(b *budget, q *question) int64 {
	if b.shared() || !b.kind.money {
		return 0
	}
	_, paid := r.costOf(q.person, b.kind, q.arrived)
	return min(paid, q.granted)
}

// checkRefusals checks that each refusal names a budget that applied, that budgets of
// every class were used up in both units, and that each class and the cap refused on both days.
func (r *report) checkRefusals() {
	met := newCoverage()
	for _, q := range r.questions {
		if !met.add(q, q.reached(), r.midnight) {
			r.breach("question %d of %s was refused by no budget of theirs: %v", q.id, q.person.subject, q.answer.Err)
		}
	}
	for i, day := range r.days {
		r.addLine("Refused on "+day.start.Format(daily), "%v", met.refused[i])
		for _, name := range met.silentOn(i) {
			r.breach("no %s refused anyone on %s; ask more questions", name, day.start.Format(daily))
		}
	}
	r.addLine("Served after a plan's end", "%d", met.afterTrial)
	for _, missing := range met.missing() {
		r.breach("%s", missing)
	}
}

// checkPools checks that what shared budgets are measured against is their members' figures.
func (r *report) checkPools() {
	plus := func(sum use, u *pb.Use) use { return use{sum.tokens + u.GetTokens(), sum.cost + u.GetCostMicros()} }
	for _, day := range r.days {
		var ofPeople, ofPlans use
		ofMembers := map[string]use{}
		for _, u := range day.people {
			ofPeople = plus(ofPeople, u)
		}
		for _, p := range r.people {
			ofMembers[p.group] = plus(ofMembers[p.group], day.people[p.subject])
		}
		for id, u := range day.groups {
			if used := plus(use{}, u); used != ofMembers[id] {
				r.breach("on %s %s used %+v, but its members %+v", day.start.Format(daily), id, used, ofMembers[id])
			}
		}
		// Everyone has a plan at all times.
		for _, u := range day.plans {
			ofPlans = plus(ofPlans, u)
		}
		if r.addLine("Use on "+day.start.Format(daily), "of the plans %+v; of the people %+v", ofPlans, ofPeople); ofPlans != ofPeople {
			r.breach("on %s the plans used %+v, but their members %+v", day.start.Format(daily), ofPlans, ofPeople)
		}
	}
}
