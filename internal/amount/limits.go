package amount

import (
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// Limit is one of a budget's four limits, for flags, columns and forms.
type Limit struct {
	// Name is what people type, such as daily_cost, and Field is the name in the API.
	Name, Field string
	in          func(*pb.Limits) **int64
}

// Limits lists the four limits.
var Limits = []Limit{
	{"daily_cost", "daily_cost_micros", func(l *pb.Limits) **int64 { return &l.DailyCostMicros }},
	{"monthly_cost", "monthly_cost_micros", func(l *pb.Limits) **int64 { return &l.MonthlyCostMicros }},
	{"daily_tokens", "daily_tokens", func(l *pb.Limits) **int64 { return &l.DailyTokens }},
	{"monthly_tokens", "monthly_tokens", func(l *pb.Limits) **int64 { return &l.MonthlyTokens }},
}

// IsMoney tells a limit on cost from one on tokens.
func (l Limit) IsMoney() bool { return strings.HasSuffix(l.Name, "_cost") }

// Get returns the limit in a budget, or nil if it has none.
func (l Limit) Get(budget *pb.Limits) *int64 {
	if budget == nil {
		return nil
	}
	return *l.in(budget)
}

// Set reads text into the limit in a budget.
func (l Limit) Set(budget *pb.Limits, p Parser, text string) (err error) {
	if l.IsMoney() {
		*l.in(budget), err = p.Money(text)
	} else {
		*l.in(budget), err = p.Tokens(text)
	}
	return err
}

// Used returns the part of a person's use that the limit is on.
func (l Limit) Used(p *pb.Person) int64 {
	use := p.GetUsedThisMonth()
	if strings.HasPrefix(l.Name, "daily_") {
		use = p.GetUsedToday()
	}
	if l.IsMoney() {
		return use.GetCostMicros()
	}
	return use.GetTokens()
}

// Format writes an amount in the limit's unit. Nil is None.
func (l Limit) Format(n *int64) string {
	switch {
	case n == nil:
		return None
	case l.IsMoney():
		return Money(*n)
	}
	return Count(*n)
}
