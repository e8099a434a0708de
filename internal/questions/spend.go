package questions

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// Dimensions are what spend can be summed by.
var Dimensions = []string{"day", "assistant", "model", "host", "label", "plan", "group"}

// Spend is a sum over questions. Its key is the number of its kind, and then a value for each of the Dimensions.
type Spend = queries.ListSpendRow

// Report is one page of a month's spend.
type Report struct {
	Month string
	Rows  []Spend
	// Total is over all pages.
	Total     Spend
	NextToken string
}

// A spendPosition carries the month, so that a report outlives midnight.
type spendPosition struct {
	Month string
	Key   []string
}

// Spend sums a month by some of the Dimensions. Of the filter, it takes the month, the account and the assistant.
func (l *Log) Spend(ctx context.Context, f Filter, by []string, page paging.Request) (Report, error) {
	for i, name := range by {
		if !slices.Contains(Dimensions, name) {
			return Report{}, refusal.New(refusal.Malformed, "Spend is summed by any of: %s.", strings.Join(Dimensions, ", ")).At("by[%d]", i)
		}
	}
	if fault := people.CheckText(f.Assistant); fault != nil {
		return Report{}, fault.At("assistant")
	}
	by = slices.Compact(slices.Sorted(slices.Values(by)))
	list := fmt.Sprintf("spend %q %v %q %q", f.Month, f.Account, f.Assistant, by)
	size, after, err := paging.Open[spendPosition](page, list)
	if err != nil {
		return Report{}, err
	}
	if page.Token != "" {
		f.Month = after.Month
	}
	cal, err := figures.ParseMonth(f.Month, l.now())
	if err != nil {
		return Report{}, err
	}
	var rows []Spend
	err = l.db.Report(ctx, func(q *queries.Queries) (err error) {
		rows, err = q.ListSpend(ctx, queries.ListSpendParams{
			Month: cal.Month, NextMonth: cal.NextMonth, Account: f.Account, Assistant: f.Assistant, By: by,
			After: append([]string{}, after.Key...), Most: int64(size + 2),
		})
		return err
	})
	report := Report{Month: cal.Month.Format("2006-01")}
	if err != nil || len(rows) == 0 {
		return report, err
	}
	if report.Total, report.Rows = rows[0], rows[1:]; len(report.Rows) > size {
		report.Rows = report.Rows[:size]
		report.NextToken = paging.Token(list, spendPosition{report.Month, report.Rows[size-1].Key})
	}
	return report, nil
}

// namedSplits is how many values Splits tells apart.
const namedSplits = 12

// Split is one day's use with one model, plan or label.
type Split = queries.DaySplitsRow

// Splits splits each day of a month by model, plan or label.
func (l *Log) Splits(ctx context.Context, month, by string, byTokens bool) (rows []Split, err error) {
	if by != "model" && by != "plan" && by != "label" {
		return nil, refusal.New(refusal.Malformed, "An overview is split by model, plan or label.").At("by")
	}
	cal, err := figures.ParseMonth(month, l.now())
	if err != nil {
		return nil, err
	}
	err = l.db.Report(ctx, func(q *queries.Queries) (err error) {
		rows, err = q.DaySplits(ctx, queries.DaySplitsParams{Month: cal.Month, NextMonth: cal.NextMonth, By: by, ByTokens: byTokens, Most: namedSplits})
		return err
	})
	return rows, err
}
