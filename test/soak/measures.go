//go:build unix

package main

import (
	"strings"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// A tally is a sum of requests. Cached is a part of input, and cost is in millionths.
type tally struct{ requests, estimated, input, cached, output, cost int64 }

func (t tally) plus(u tally) tally {
	return tally{t.requests + u.requests, t.estimated + u.estimated, t.input + u.input, t.cached + u.cached, t.output + u.output, t.cost + u.cost}
}

func (t tally) minus(u tally) tally {
	return t.plus(tally{-u.requests, -u.estimated, -u.input, -u.cached, -u.output, -u.cost})
}

func (t tally) tokens() int64 { return t.input + t.output }

// The layouts that name a UTC day and month.
const (
	daily   = time.DateOnly
	monthly = "2006-01"
)

// A limitKind is a period and a unit that can be limited.
type limitKind struct {
	name, period string
	money        bool
	limits       func(int64) *pb.Limits
}

var limitKinds = []limitKind{
	{"daily tokens", daily, false, func(n int64) *pb.Limits { return &pb.Limits{DailyTokens: &n} }},
	{"daily money", daily, true, func(n int64) *pb.Limits { return &pb.Limits{DailyCostMicros: &n} }},
	{"monthly tokens", monthly, false, func(n int64) *pb.Limits { return &pb.Limits{MonthlyTokens: &n} }},
	{"monthly money", monthly, true, func(n int64) *pb.Limits { return &pb.Limits{MonthlyCostMicros: &n} }},
}

// field is its name in Limits, and in a refusal.
func (k limitKind) field() string {
	return strings.NewReplacer(" money", "_cost_micros", " ", "_").Replace(k.name)
}

// step is the first limit, and each raise: enough for about twenty answers.
func (k limitKind) step() int64 {
	if k.money {
		return 65_000
	}
	return 11_000
}

// capKind is the instance's cap.
var capKind = limitKind{name: "daily cap", period: daily, money: true}

// capStep is the first cap, and each raise: about twenty answers for each asker, or three slow ones.
func capStep(o options) int64 {
	if o.kills() {
		return 10_000 * int64(o.askers) * o.length()
	}
	return 60_000 * int64(o.askers)
}

func (k limitKind) of(t tally) int64 {
	if k.money {
		return t.cost
	}
	return t.tokens()
}

// reported returns the use that a finished answer reports for this kind of limit.
func (k limitKind) reported(f *pb.Finished) int64 {
	use := f.GetUsedThisMonth()
	if k.period == daily {
		use = f.GetUsedToday()
	}
	return k.of(tally{input: use.GetTokens(), cost: use.GetCostMicros()})
}

// periodOf returns the day or month on which a question counts. That is unknown
// for one that was in flight to the provider as the period ended.
func (k limitKind) periodOf(q *question) (period string, known bool) {
	period = q.arrived.UTC().Format(k.period)
	return period, period == q.asked.UTC().Format(k.period)
}
