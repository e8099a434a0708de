// Package questions reads the question log, which package budget writes as it settles.
package questions

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Log is the question log in a database.
type Log struct {
	db  *postgres.DB
	now func() time.Time
}

// NewLog returns the log in db. The clock says which month it is.
func NewLog(db *postgres.DB, now func() time.Time) *Log { return &Log{db: db, now: now} }

// Row is a question, with its person's present names.
type Row = queries.ListQuestionsRow

// Filter picks questions. All but the month narrow it only where set.
type Filter struct {
	// Month is 2026-10 or a date in it; empty is this month.
	Month            string
	Account          *uuid.UUID
	Label, Assistant string
	ID               uuid.UUID
}

// Position is the place of a question in the log.
type Position struct {
	Day time.Time
	ID  uuid.UUID
}

// List returns a page of a month's questions, newest first, and the next page's token.
func (l *Log) List(ctx context.Context, f Filter, page paging.Request) ([]Row, string, error) {
	if fault := people.CheckText(f.Label); fault != nil {
		return nil, "", fault.At("label")
	}
	if fault := people.CheckText(f.Assistant); fault != nil {
		return nil, "", fault.At("assistant")
	}
	cal, err := figures.ParseMonth(f.Month, l.now())
	if err != nil {
		return nil, "", err
	}
	list := fmt.Sprintf("questions %q %v %q %q %v", f.Month, f.Account, f.Label, f.Assistant, f.ID)
	size, before, err := paging.Open[Position](page, list)
	if err != nil {
		return nil, "", err
	}
	if page.Token == "" {
		before.Day = cal.NextMonth
	} else {
		cal = figures.CalendarAt(before.Day) // a list outlives midnight
	}
	rows, err := l.Before(ctx, f, cal.Month, before, size+1)
	if err != nil || len(rows) <= size {
		return rows, "", err
	}
	return rows[:size], paging.Token(list, PositionOf(rows[size-1])), nil
}

// PositionOf returns a question's place.
func PositionOf(row Row) Position { return Position{row.Question.Day, row.Question.ID} }

// Before returns some questions from before a place back to a day, whatever the filter's month.
func (l *Log) Before(ctx context.Context, f Filter, firstDay time.Time, before Position, most int) ([]Row, error) {
	if f.Account == nil {
		return l.db.ListQuestions(ctx, queries.ListQuestionsParams{
			FirstDay: firstDay, BeforeDay: before.Day, BeforeID: before.ID, Label: f.Label, Assistant: f.Assistant, ID: f.ID, Most: int64(most),
		})
	}
	own, err := l.db.ListQuestionsOf(ctx, queries.ListQuestionsOfParams{
		Account: *f.Account, FirstDay: firstDay, BeforeDay: before.Day, BeforeID: before.ID, Label: f.Label, Assistant: f.Assistant, ID: f.ID, Most: int64(most),
	})
	rows := make([]Row, len(own))
	for i, row := range own {
		rows[i] = Row(row)
	}
	return rows, err
}
