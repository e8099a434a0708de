// Package plans keeps the operator's plans and groups, and assigns people to them.
//
// Nothing of a plan is copied onto its members: package budget reads it as it
// admits. So a change is one row, and reaches them with their next question.
package plans

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// maxIDs is how many ids a list may be narrowed to.
const maxIDs = 1000

// Config is what a Service needs.
type Config struct {
	DB  *postgres.DB
	Now func() time.Time
	// These refuse an assistant or a mode that is not configured.
	CheckAssistants, CheckModes func(names []string, field string) error
}

// Service is the plans and groups in a database.
type Service struct{ config Config }

// New returns a Service.
func New(config Config) *Service { return &Service{config} }

// A kind is "plan" or "group", as pool_use and messages have it.
type kind string

const (
	planKind  kind = "plan"
	groupKind kind = "group"
)

// validID takes the ids that identity providers and billing systems give.
var validID = regexp.MustCompile(`^[A-Za-z0-9._:|@/+-]{1,128}$`)

func (k kind) checkID(id, field string) error {
	if !validID.MatchString(id) {
		return refusal.New(refusal.Malformed, "A %s's id is 1 to 128 letters, digits or any of ._:|@/+- and has no space.", k).At("%s", field)
	}
	return nil
}

func (k kind) notFound(id, field string) error {
	return refusal.New(refusal.NotFound, "There is no %s %q.", k, id).With(string(k), id).At("%s", field)
}

// keep refuses an id that names nothing, unless it is empty. The query keeps the row from being deleted.
func (k kind) keep(ctx context.Context, query func(context.Context, string) ([]string, error), id, field string) error {
	if id == "" {
		return nil
	}
	if err := k.checkID(id, field); err != nil {
		return err
	}
	found, err := query(ctx, id)
	if err == nil && len(found) == 0 {
		return k.notFound(id, field)
	}
	return err
}

// checkMembers refuses to delete what people are still in.
func (k kind) checkMembers(assigned, claimed int64) error {
	switch {
	case assigned > 0:
		return refusal.New(refusal.InUse, "People are still assigned to this %s: %d. Assign them another, or none.", k, assigned).At("id")
	case claimed > 0:
		return refusal.New(refusal.InUse, "People still have a token that names this %s: %d. Wait until those have expired.", k, claimed).At("id")
	}
	return nil
}

// deleted turns the result of deleting a row into the call's.
func (k kind) deleted(id string, rows int64, err error) error {
	if fault, ok := errors.AsType[*pgconn.PgError](err); ok && fault.Code == "23503" { // a foreign key
		return refusal.New(refusal.InUse, "This %s came into use just now.", k).At("id")
	}
	if err == nil && rows == 0 {
		return k.notFound(id, "id")
	}
	return err
}

// assign runs a change under the people's locks. With an id, it adds those who are unknown.
func (s *Service) assign(ctx context.Context, who []people.Ref, id string, change func(*queries.Queries, []uuid.UUID) error) error {
	if len(who) == 0 {
		return people.CheckSubject("").At("subject")
	}
	return s.config.DB.Tx(ctx, func(q *queries.Queries) error {
		lock := people.AddAndLock
		if id == "" {
			lock = people.LockKnown
		}
		accounts, err := lock(ctx, q, who...)
		if err != nil {
			return err
		}
		return change(q, accounts)
	})
}

// Query picks a page of plans or groups.
type Query struct {
	// IDs narrow it, where there are any.
	IDs          []string
	Page         paging.Request
	CountMembers bool
}

// list returns a page by id, and the next page's token.
func list[Row any](k kind, query Query, idOf func(Row) string, read func(queries.ListPlansParams) ([]Row, error)) ([]Row, string, error) {
	if len(query.IDs) > maxIDs {
		return nil, "", refusal.New(refusal.TooLarge, "One call can name at most %d ids.", maxIDs).At("ids")
	}
	var ids []string // nil is all
	for i, id := range query.IDs {
		if err := k.checkID(id, fmt.Sprintf("ids[%d]", i)); err != nil {
			return nil, "", err
		}
		ids = append(ids, id)
	}
	size, after, err := paging.Open[string](query.Page, string(k))
	if err != nil {
		return nil, "", err
	}
	rows, err := read(queries.ListPlansParams{After: after, Ids: ids, Most: int64(size + 1)})
	if err != nil || len(rows) <= size {
		return rows, "", err
	}
	return rows[:size], paging.Token(string(k), idOf(rows[size-1])), nil
}

// usedIn returns the use of each of the pools.
func (s *Service) usedIn(ctx context.Context, q *queries.Queries, k kind, ids ...string) (map[string]figures.Used, error) {
	cal := figures.CalendarAt(s.config.Now())
	rows, err := q.ReadPoolUse(ctx, queries.ReadPoolUseParams{Kind: string(k), Pools: ids, Today: cal.Today, Month: cal.Month})
	used := make(map[string]figures.Used, len(rows))
	for _, r := range rows {
		used[r.Pool] = figures.Used{
			Today: figures.Use{CostMicros: r.DayCost, Tokens: r.DayTokens}, Month: figures.Use{CostMicros: r.MonthCost, Tokens: r.MonthTokens},
		}
	}
	return used, err
}

// membersOf returns how many people each of the pools applies to.
func (s *Service) membersOf(ctx context.Context, k kind, ids []string) (map[string]int64, error) {
	var ofPlans []queries.CountPlansMembersRow
	var ofGroups []queries.CountGroupsMembersRow
	err := s.config.DB.Report(ctx, func(q *queries.Queries) (err error) {
		if k == planKind {
			ofPlans, err = q.CountPlansMembers(ctx, s.config.Now(), ids)
		} else {
			ofGroups, err = q.CountGroupsMembers(ctx, ids)
		}
		return err
	})
	members := map[string]int64{}
	for _, row := range ofPlans {
		members[row.ID] = row.Members
	}
	for _, row := range ofGroups {
		members[row.ID] = row.Members
	}
	return members, err
}
