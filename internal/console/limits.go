package console

import (
	"net/url"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// A field is one limit in a form.
type field struct{ Name, Label, Unit, Value, Placeholder string }

// fields returns a budget's four fields, whose names start with the prefix. The budget may be nil.
func (u units) fields(prefix string, budget *pb.Limits) (all []field) {
	for _, l := range amount.Limits {
		f := field{Name: prefix + l.Name, Label: labelOf(l), Placeholder: "No limit"}
		if l.IsMoney() {
			f.Unit = u.currency
		}
		if limit := l.Get(budget); limit != nil {
			f.Value = l.Format(limit)
		}
		all = append(all, f)
	}
	return all
}

// ownFields has only a person's own limits as values, so that saving copies none of a plan's.
func (u units) ownFields(p *pb.Person) []field {
	all := u.fields("", p.GetBudget())
	for i, l := range amount.Limits {
		if p.GetPlan() != "" && all[i].Value != "" {
			all[i].Placeholder = "The plan’s"
		} else if p.GetPlan() != "" {
			all[i].Placeholder = "The plan’s: " + l.Format(l.Get(p.GetEffectiveBudget()))
		}
	}
	return all
}

// readLimits returns the limits that were edited among the fields with a prefix, and their paths
// for an update mask. The API's field for them has that prefix before "budget".
func (u units) readLimits(form url.Values, prefix string) (budget *pb.Limits, paths []string, err error) {
	budget = &pb.Limits{}
	for _, l := range amount.Limits {
		text, changed := edited(form, prefix+l.Name)
		if !changed {
			continue
		}
		if err := l.Set(budget, amount.Parser{Currency: u.currency}, text); err != nil {
			return nil, nil, mistake("%s: %v.", limitName("", prefix+l.Name), err)
		}
		paths = append(paths, prefix+"budget."+l.Field)
	}
	return budget, paths, nil
}

var errNoLimit = mistake("Set at least one limit. To go without any, write “none” in one of them.")

// emptied reports whether a form had limits among the fields with these prefixes, and now has all of them blank.
func emptied(form url.Values, prefixes ...string) bool {
	had := false
	for _, prefix := range prefixes {
		for _, l := range amount.Limits {
			text, changed := edited(form, prefix+l.Name)
			if had = had || changed; text != "" {
				return false
			}
		}
	}
	return had
}
