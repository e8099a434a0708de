package people

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Filter narrows a list of people. The zero value matches everyone.
type Filter struct {
	// StartingWith is the start of a handle, in any case.
	StartingWith string
	// With any of these three, only people named in one of them match.
	Accounts          []uuid.UUID
	Subjects, Handles []string
	// Among leaves out all others, unless it is nil.
	Among []uuid.UUID
	// Plan, Group and GranteesOnly go by what applies at the moment Now.
	Plan, Group  string
	GranteesOnly bool
	Now          time.Time
}

func (f Filter) check() error {
	for _, text := range [][2]string{{"starting_with", f.StartingWith}, {"plan", f.Plan}, {"group", f.Group}} {
		if invalid := CheckText(text[1]); invalid != nil {
			return invalid.At("%s", text[0])
		}
	}
	if len(f.Subjects) > MaxPerCall {
		return tooMany("subjects")
	}
	if len(f.Handles) > MaxPerCall {
		return tooMany("handles")
	}
	for i, subject := range f.Subjects {
		if invalid := CheckSubject(subject); invalid != nil {
			return invalid.At("subjects[%d]", i)
		}
	}
	for i, handle := range f.Handles {
		if invalid := CheckText(handle); invalid != nil {
			return invalid.At("handles[%d]", i)
		}
	}
	return nil
}

type position struct {
	Key     string
	Account uuid.UUID
}

// List returns a page of people by handle, and the next page's token.
func List(ctx context.Context, db *postgres.DB, f Filter, page paging.Request) ([]Person, string, error) {
	if err := f.check(); err != nil {
		return nil, "", err
	}
	size, after, err := paging.Open[position](page, "people")
	if err != nil {
		return nil, "", err
	}
	rows, err := f.read(ctx, db, after, int64(size+1))
	if err != nil || len(rows) <= size {
		return rows, "", err
	}
	last := rows[size-1]
	return rows[:size], paging.Token("people", position{last.HandleKey, last.Account}), nil
}

func (f Filter) read(ctx context.Context, db *postgres.DB, after position, most int64) (rows []Person, err error) {
	prefix, named := Fold(f.StartingWith), len(f.Accounts)+len(f.Subjects)+len(f.Handles) > 0
	if !named && f.Among == nil && f.Plan == "" && f.Group == "" {
		return db.ListPeople(ctx, queries.ListPeopleParams{
			AfterKey: after.Key, AfterAccount: after.Account, Prefix: prefix, GranteesOnly: f.GranteesOnly, Now: f.Now, Most: most,
		})
	}
	where := queries.ListPeopleWhereParams{
		Named: named, Accounts: f.Accounts, Subjects: f.Subjects, Among: f.Among, Plan: f.Plan, GroupID: f.Group,
		AfterKey: after.Key, AfterAccount: after.Account, Prefix: prefix, GranteesOnly: f.GranteesOnly, Now: f.Now, Most: most,
	}
	for _, handle := range f.Handles {
		where.HandleKeys = append(where.HandleKeys, Fold(handle))
	}
	err = db.Report(ctx, func(q *queries.Queries) (err error) {
		rows, err = q.ListPeopleWhere(ctx, where)
		return err
	})
	return rows, err
}
