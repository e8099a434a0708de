// Package people stores everyone who has called or been added. A person is a
// token's subject: opaque, case-sensitive text. Everything else is keyed by
// their account.
package people

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// MaxPerCall is how many people one call may name.
const MaxPerCall = 10_000

// Person is a person's row, with their budget.
type Person = queries.Person

// Name is how a token or an operator names someone. The handle may be empty.
type Name struct {
	Subject, Handle string
	// Claims are the token's, or nil.
	Claims *Claims
	// By is the subject of the backend that calls on their behalf, or empty.
	By string
}

// Know returns the person who is calling, and inserts them if they are new.
// Their handle follows their token's, unless an operator gave one. It refuses
// someone new who is blocked, or whom a backend names, so that a deleted person stays deleted.
func Know(ctx context.Context, db *postgres.DB, caller Name) (Person, error) {
	if CheckLine(caller.Handle) != nil {
		caller.Handle = "" // an invalid user name must not lock its owner out
	}
	person, err := db.PersonBySubject(ctx, caller.Subject)
	if err == nil && (person.HandleGiven || caller.Handle == "" || caller.Handle == person.Handle) {
		return person, nil
	}
	if errors.Is(err, pgx.ErrNoRows) {
		var blocked bool
		if blocked, err = db.IsBlocked(ctx, caller.Subject); blocked {
			err = refusal.PersonBlocked()
		} else if err == nil && caller.By != "" {
			err = refusal.New(refusal.NotGranted, "No person has the subject that this call is on behalf of.").With("known", "false")
		}
	}
	if err != nil {
		return Person{}, err
	}
	stored, err := store(ctx, db, []Name{caller}, false)
	if err != nil {
		return Person{}, err
	}
	return stored[0], nil
}

// Add inserts the people who are new and sets the handles given. It returns them in order.
func Add(ctx context.Context, db *postgres.DB, names []Name) ([]Person, error) {
	if len(names) > MaxPerCall {
		return nil, tooMany("people")
	}
	handles := map[string]string{}
	for i, name := range names {
		if invalid := CheckSubject(name.Subject); invalid != nil {
			return nil, invalid.At("people[%d].subject", i)
		}
		if invalid := CheckLine(name.Handle); invalid != nil {
			return nil, invalid.At("people[%d].handle", i)
		}
		if name.Handle == "" {
			continue
		}
		if earlier, ok := handles[name.Subject]; ok && earlier != name.Handle {
			return nil, refusal.New(refusal.Malformed, "This subject was given another handle earlier in the list.").At("people[%d].handle", i)
		}
		handles[name.Subject] = name.Handle
	}
	added, err := store(ctx, db, names, true)
	for _, person := range added {
		noteNamed(ctx, person.Account)
	}
	return added, err
}

// store inserts the new people and renames the known ones, all or none.
func store(ctx context.Context, db *postgres.DB, names []Name, byOperator bool) ([]Person, error) {
	var insert newPeople
	var rename queries.RenamePeopleParams
	for _, name := range names {
		handle, given := name.Handle, byOperator && name.Handle != ""
		if handle == "" {
			handle = name.Subject
		} else {
			rename.Subjects = append(rename.Subjects, name.Subject)
			rename.Handles = append(rename.Handles, handle)
			rename.HandleKeys = append(rename.HandleKeys, Fold(handle))
			rename.HandlesGiven = append(rename.HandlesGiven, given)
		}
		insert.add(name.Subject, handle, given)
	}
	ordered := make([]Person, len(names))
	err := db.Tx(ctx, func(q *queries.Queries) error {
		if err := q.InsertPeople(ctx, queries.InsertPeopleParams(insert)); err != nil {
			return err
		}
		if _, err := q.LockSubjects(ctx, insert.Subjects); err != nil {
			return err
		}
		if err := q.RenamePeople(ctx, rename); err != nil {
			return err
		}
		rows, err := q.PeopleBySubject(ctx, insert.Subjects)
		if err != nil {
			return err
		}
		bySubject := make(map[string]Person, len(rows))
		for _, row := range rows {
			bySubject[row.Subject] = row
		}
		for i, name := range names {
			var ok bool
			if ordered[i], ok = bySubject[name.Subject]; !ok {
				return notAdded().At("people[%d].subject", i)
			}
		}
		return nil
	})
	return ordered, err
}

// newPeople are what one statement inserts.
type newPeople queries.InsertPeopleParams

func (n *newPeople) add(subject, handle string, given bool) {
	n.Accounts = append(n.Accounts, newAccount(subject))
	n.Subjects = append(n.Subjects, subject)
	n.Handles = append(n.Handles, handle)
	n.HandleKeys = append(n.HandleKeys, Fold(handle))
	n.HandlesGiven = append(n.HandlesGiven, given)
}

func notAdded() *refusal.Error {
	return refusal.New(refusal.Malformed, "This subject is another person's account, or its person was deleted just now.")
}

// newAccount returns the subject itself where that is a UUID as we write them.
// Any other gets a random one, which says nothing of the person.
func newAccount(subject string) uuid.UUID {
	if account, err := uuid.Parse(subject); err == nil && account.String() == subject {
		return account
	}
	return uuid.New()
}

func tooMany(field string) error {
	return refusal.New(refusal.TooLarge, "One call can name at most %d people.", MaxPerCall).At("%s", field)
}
