package alerts

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Stored is an alert, and how its delivery stands.
type Stored = queries.ListAlertsRow

type position struct {
	RaisedAt *time.Time
	ID       uuid.UUID
}

// List returns a page of alerts, the newest first, and the next page's token.
func List(ctx context.Context, db *postgres.DB, page paging.Request) ([]Stored, string, error) {
	size, before, err := paging.Open[position](page, "alerts")
	if err != nil {
		return nil, "", err
	}
	rows, err := db.ListAlerts(ctx, queries.ListAlertsParams{Before: before.RaisedAt, BeforeID: before.ID, Most: int64(size + 1)})
	if err != nil || len(rows) <= size {
		return rows, "", err
	}
	last := rows[size-1]
	return rows[:size], paging.Token("alerts", position{&last.RaisedAt, last.ID}), nil
}
