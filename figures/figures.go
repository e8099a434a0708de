// Package figures reports what was used, and forgets it after three months.
//
// There is one row for each person, assistant and UTC day. Rows are written
// only by settling a hold, in package budget; they never hold what was asked.
package figures

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Book is the figures in a database.
type Book struct {
	db  *postgres.DB
	now func() time.Time
}

// NewBook returns the figures in db. The clock says which day it is.
func NewBook(db *postgres.DB, now func() time.Time) *Book { return &Book{db: db, now: now} }

// Use is an amount of what budgets limit.
type Use struct {
	CostMicros int64
	// Tokens are input and output together.
	Tokens int64
}

// Used is a person's use of all assistants today and this month.
type Used struct {
	Today, Month Use
	// These are the parts of their costs that credit paid.
	TodayCredit, MonthCredit int64
}

// Counts are sums over questions.
type Counts struct {
	Requests          int64
	EstimatedRequests int64
	InputTokens       int64
	OutputTokens      int64
	CachedTokens      int64
	CacheWriteTokens  int64
	ReasoningTokens   int64
	CostMicros        int64
}

// Row is one person's use of one assistant in one month or day.
type Row struct {
	Account   uuid.UUID
	Handle    string
	Assistant string
	// Period is 2026-10 or 2026-10-25.
	Period string
	Counts
}

// UsedBy returns the use of those of the people who have any.
func (b *Book) UsedBy(ctx context.Context, accounts []uuid.UUID) (map[uuid.UUID]Used, error) {
	cal := CalendarAt(b.now())
	rows, err := b.db.UseOf(ctx, queries.UseOfParams{Accounts: accounts, Today: cal.Today, Month: cal.Month})
	used := make(map[uuid.UUID]Used, len(rows))
	for _, r := range rows {
		used[r.Account] = Used{Today: Use{r.DayCost, r.DayTokens}, Month: Use{r.MonthCost, r.MonthTokens}, TodayCredit: r.DayCredit, MonthCredit: r.MonthCredit}
	}
	return used, err
}

// UsedByAll returns everyone's use together, deleted people's included.
func (b *Book) UsedByAll(ctx context.Context) (Used, error) {
	cal := CalendarAt(b.now())
	rows, err := b.db.InstanceUse(ctx, cal.Month, cal.NextMonth)
	var used Used
	for _, r := range rows {
		used.Month = Use{used.Month.CostMicros + r.CostMicros, used.Month.Tokens + r.Tokens}
		if r.Day.Equal(cal.Today) {
			used.Today = Use{used.Today.CostMicros + r.CostMicros, used.Today.Tokens + r.Tokens}
		}
	}
	return used, err
}

// Own returns one person's figures by month and assistant, newest first.
func (b *Book) Own(ctx context.Context, account uuid.UUID) ([]Row, error) {
	return b.own(ctx, account, "YYYY-MM")
}

// OwnDays is Own by day.
func (b *Book) OwnDays(ctx context.Context, account uuid.UUID) ([]Row, error) {
	return b.own(ctx, account, "YYYY-MM-DD")
}

func (b *Book) own(ctx context.Context, account uuid.UUID, periodFormat string) ([]Row, error) {
	found, err := b.db.OwnFigures(ctx, periodFormat, account)
	rows := make([]Row, len(found))
	for i, r := range found {
		rows[i] = Row{Account: account, Assistant: r.Assistant, Period: r.Period, Counts: Counts{
			r.Requests, r.EstimatedRequests, r.InputTokens, r.OutputTokens,
			r.CachedTokens, r.CacheWriteTokens, r.ReasoningTokens, r.CostMicros,
		}}
	}
	return rows, err
}

// Query picks the figures of a report.
type Query struct {
	// Month is 2026-10 or a date in it; empty is this month.
	Month string
	ByDay bool
	// Account and Assistant narrow the report, where set.
	Account   *uuid.UUID
	Assistant string
}

// Report is one page of a month's figures.
type Report struct {
	Rows []Row
	// Total is over all pages. Its period is the month.
	Total     Row
	NextToken string
}

// A position carries the month, so that a report outlives midnight, and the
// total, so that the whole month is summed only for the first page.
type position struct {
	Month             string
	Total             Counts
	Key               string
	Account           uuid.UUID
	Period, Assistant string
}

// List returns a page of everyone's figures by handle, period and assistant.
func (b *Book) List(ctx context.Context, q Query, page paging.Request) (Report, error) {
	if fault := people.CheckText(q.Assistant); fault != nil {
		return Report{}, fault.At("assistant")
	}
	cal, err := ParseMonth(q.Month, b.now())
	if err != nil {
		return Report{}, err
	}
	list := fmt.Sprint("figures ", q.Month, " ", q.ByDay, " ", q.Account, " ", q.Assistant)
	size, at, err := paging.Open[position](page, list)
	if err != nil {
		return Report{}, err
	}
	if page.Token != "" {
		if cal, err = ParseMonth(at.Month, b.now()); err != nil {
			return Report{}, err
		}
	} else {
		total, err := b.db.TotalFigures(ctx, queries.TotalFiguresParams{
			Month: cal.Month, NextMonth: cal.NextMonth, Account: q.Account, Assistant: q.Assistant,
		})
		if err != nil {
			return Report{}, err
		}
		at.Month, at.Total = cal.Month.Format(monthLayout), Counts(total)
	}

	format := "YYYY-MM"
	if q.ByDay {
		format = "YYYY-MM-DD"
	}
	found, err := b.db.ListFigures(ctx, queries.ListFiguresParams{
		PeriodFormat: format, Month: cal.Month, NextMonth: cal.NextMonth, Account: q.Account, Assistant: q.Assistant,
		AfterKey: at.Key, AfterAccount: at.Account, AfterPeriod: at.Period, AfterAssistant: at.Assistant, Most: int64(size + 1),
	})
	if err != nil {
		return Report{}, err
	}
	report := Report{Total: Row{Period: at.Month, Counts: at.Total}}
	if len(found) > size {
		found = found[:size]
		last := found[size-1]
		at.Key, at.Account, at.Period, at.Assistant = last.HandleKey, last.Account, last.Period, last.Assistant
		report.NextToken = paging.Token(list, at)
	}
	for _, r := range found {
		report.Rows = append(report.Rows, Row{Account: r.Account, Handle: r.Handle, Assistant: r.Assistant, Period: r.Period, Counts: Counts{
			r.Requests, r.EstimatedRequests, r.InputTokens, r.OutputTokens,
			r.CachedTokens, r.CacheWriteTokens, r.ReasoningTokens, r.CostMicros,
		}})
	}
	return report, nil
}
