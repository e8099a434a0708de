package console

import (
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// A gauge is a bar: what is used of a limit.
type gauge struct {
	Label, Used, Limit string
	// Share is 0 of a limit of zero, which allows nothing and which no one comes near.
	Share float64
	Zero  bool
}

func newGauge(label string, used, limit int64, format func(int64) string) gauge {
	g := gauge{Label: label, Used: format(used), Limit: format(limit), Zero: limit == 0}
	if limit > 0 {
		g.Share = float64(used) / float64(limit)
	}
	return g
}

// Percent rounds down, so that 100 means spent. Floats make 29 of 100 a hair less than 29%.
func (g gauge) Percent() int64 { return int64(min(g.Share*100, 1e15) + 1e-9) }

// Length is the bar's, in percent.
func (g gauge) Length() int64 { return min(g.Percent(), 100) }

// Level is the bar's colour.
func (g gauge) Level() string {
	switch {
	case g.Share >= 1:
		return "spent"
	case g.Share >= 0.8:
		return "near"
	}
	return "fine"
}

func labelOf(l amount.Limit) string {
	return strings.ToUpper(l.Name[:1]) + strings.ReplaceAll(l.Name[1:], "_", " ")
}

// gauges returns a gauge for each limit that binds the person: their own, else their plan's.
func (u units) gauges(p *pb.Person) (all []gauge) {
	for _, l := range amount.Limits {
		if limit := l.Get(p.GetEffectiveBudget()); limit != nil {
			label := labelOf(l)
			if p.GetPlan() != "" && l.Get(p.GetBudget()) != nil {
				label += " (own)"
			}
			all = append(all, newGauge(label, l.Counted(p), *limit, u.formatOf(l)))
		}
	}
	return all
}

func (u units) formatOf(l amount.Limit) func(int64) string {
	if l.IsMoney() {
		return u.money
	}
	return short
}

var sharers = map[string]string{"group": "your group", "plan": "everyone on your plan"}

// sharedLeft says what is left of each limit that a person shares in a group or a plan.
func (u units) sharedLeft(balances []*pb.Balance) (lines []string) {
	for _, b := range balances {
		for _, l := range amount.Limits {
			if who := sharers[b.GetScope()]; who != "" && l.Field == b.GetLimit() {
				lines = append(lines, labelOf(l)+" of "+who+": "+u.formatOf(l)(b.GetLeft())+" left")
			}
		}
	}
	return lines
}

// budgetGauges returns a gauge for each limit of a budget that people share.
func (u units) budgetGauges(budget *pb.Limits, members amount.User) (all []gauge) {
	for _, l := range amount.Limits {
		if limit := l.Get(budget); limit != nil {
			all = append(all, newGauge(labelOf(l), l.Used(members), *limit, u.formatOf(l)))
		}
	}
	return all
}

// budget writes each limit of a budget, such as "$0.50 a day".
func (u units) budget(budget *pb.Limits) (all []string) {
	for _, l := range amount.Limits {
		if limit := l.Get(budget); limit != nil {
			words := map[string]string{"daily_cost": " a day", "monthly_cost": " a month", "daily_tokens": " tokens a day", "monthly_tokens": " tokens a month"}
			all = append(all, u.formatOf(l)(*limit)+words[l.Name])
		}
	}
	return all
}

// limitName names the limit of a balance or a refusal, such as "Daily cost of the group".
func limitName(scope, limit string) string {
	if limit == "" {
		return ""
	}
	name := strings.ReplaceAll(strings.TrimSuffix(limit, "_micros"), "_", " ")
	return strings.ToUpper(name[:1]) + name[1:] + map[string]string{"group": " of the group", "plan": " of the whole plan"}[scope]
}

// A balance is the gauge of any limit that applies to a person.
type balance struct {
	gauge
	// Held is empty without any.
	Left, Held string
}

func (u units) balance(p *pb.Person, b *pb.Balance) balance {
	format, label := short, limitName(b.GetScope(), b.GetLimit())
	if isMoney(b) {
		format = u.money
	}
	for _, l := range amount.Limits {
		if b.GetScope() == "person" && l.Field == b.GetLimit() && p.GetPlan() != "" && l.Get(p.GetBudget()) != nil {
			label += " (own)"
		}
	}
	shown := balance{gauge: newGauge(label, b.GetUsed(), b.GetAmount(), format), Left: format(b.GetLeft())}
	if b.GetHeld() > 0 {
		shown.Held = format(b.GetHeld())
	}
	return shown
}

func isMoney(b *pb.Balance) bool { return strings.HasSuffix(b.GetLimit(), "_micros") }

// capGauge is nil without a cap.
func (u units) capGauge(label string, used int64, limit *int64) *gauge {
	if limit == nil {
		return nil
	}
	return new(newGauge(label, used, *limit, u.money))
}
