package main

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// peopleTable shows the limits that bind. Its last four columns are there only
// if someone has something in them, so scripts that know none see no change.
func peopleTable(persons []*pb.Person) [][]string {
	header := slices.Concat([]string{"HANDLE", "SUBJECT", "ASSISTANTS"}, limitTitles(), []string{"ACCOUNT"})
	wide := slices.ContainsFunc(persons, func(p *pb.Person) bool {
		return p.GetPlan() != "" || p.GetGroup() != "" || p.GetCreditMicros() > 0 || p.GetBlocked()
	})
	if wide {
		header = append(header, "PLAN", "GROUP", "CREDIT", "BLOCKED")
	}
	rows := [][]string{header}
	for _, p := range persons {
		ids := append(assistantCells(p.GetAssistants(), ""), assistantCells(p.GetPlanAssistants(), "(plan)")...)
		row := []string{p.GetHandle(), p.GetSubject(), cmp.Or(strings.Join(ids, ","), "-")}
		for _, limit := range amount.Limits {
			// A service without plans sends no effective budget.
			cell := outOf(limit, p, cmp.Or(p.GetEffectiveBudget(), p.GetBudget()))
			if p.GetPlan() != "" && limit.Get(p.GetBudget()) != nil {
				cell += " (own)"
			}
			row = append(row, cell)
		}
		if row = append(row, p.GetAccount()); wide {
			row = append(row, planCell(p), cmp.Or(p.GetGroup(), "-")+sourceNotes[p.GetGroupSource()], amount.Money(p.GetCreditMicros()), yesOrNo(p.GetBlocked()))
		}
		rows = append(rows, row)
	}
	return rows
}

func assistantCells(grants []*pb.GrantedAssistant, note string) (ids []string) {
	for _, grant := range grants {
		if ids = append(ids, grant.GetAssistant()+note); !grant.GetAssistantSet() {
			ids[len(ids)-1] += "(not set)"
		}
	}
	return ids
}

var sourceNotes = map[pb.MembershipSource]string{pb.MembershipSource_MEMBERSHIP_SOURCE_CLAIM: " (token)", pb.MembershipSource_MEMBERSHIP_SOURCE_DEFAULT: " (default)"}

func planCell(p *pb.Person) string {
	if until := p.GetPlanUntil(); until != nil {
		return p.GetPlan() + " (until " + formatTime(until) + ")"
	}
	return cmp.Or(p.GetPlan(), "-") + sourceNotes[p.GetPlanSource()]
}

func columnTitle(limit amount.Limit) string {
	return strings.ToUpper(strings.ReplaceAll(limit.Name, "_", " "))
}

func limitTitles() (titles []string) {
	for _, limit := range amount.Limits {
		titles = append(titles, columnTitle(limit))
	}
	return titles
}

// outOf writes use beside its limit. Alone, a use of 0 would read as a limit of 0.
func outOf(kind amount.Limit, user amount.User, budget *pb.Limits) string {
	limit := kind.Get(budget)
	if limit == nil {
		return kind.Format(new(kind.Used(user))) + " used"
	}
	return kind.Format(new(kind.Counted(user))) + " of " + kind.Format(limit)
}
