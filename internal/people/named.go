package people

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// Ref is how a field of an operator's request names a person: by subject, or else by account.
type Ref struct {
	account        uuid.UUID
	subject, field string
}

// ByAccount names a person by the request's account.
func ByAccount(account uuid.UUID) Ref { return Ref{account: account, field: "account"} }

// ByAccounts names people by the request's accounts.
func ByAccounts(accounts []uuid.UUID) []Ref {
	refs := make([]Ref, len(accounts))
	for i, account := range accounts {
		refs[i] = Ref{account: account, field: accountsField(i)}
	}
	return refs
}

// BySubject names a person by the request's subject.
func BySubject(subject string) (Ref, error) { return subjectIn(subject, "subject") }

func subjectIn(subject, field string) (Ref, error) {
	if invalid := CheckSubject(subject); invalid != nil {
		return Ref{}, invalid.At("%s", field)
	}
	return Ref{subject: subject, field: field}, nil
}

// One reads a request that has either an account or a subject.
func One(account, subject string) (Ref, error) {
	switch {
	case subject == "":
		parsed, err := ParseAccount(account, "account")
		return ByAccount(parsed), err
	case account != "":
		return Ref{}, refusal.New(refusal.Malformed, "Give an account or a subject, not both.").At("subject")
	}
	return BySubject(subject)
}

// Many reads a request that has any of accounts, subject and subjects.
func Many(accounts []string, subject string, subjects []string) ([]Ref, error) {
	parsed, err := ParseAccounts(accounts)
	if err != nil {
		return nil, err
	}
	refs := ByAccounts(parsed)
	if subject != "" {
		ref, err := BySubject(subject)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	if len(refs)+len(subjects) > MaxPerCall {
		return nil, tooMany("subjects")
	}
	for i, subject := range subjects {
		ref, err := subjectIn(subject, fmt.Sprintf("subjects[%d]", i))
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

// Field returns the request's field that names the person.
func (r Ref) Field() string { return r.field }

// Account returns the account that is named. It refuses a subject that is not known.
func (r Ref) Account(ctx context.Context, db *postgres.DB) (uuid.UUID, error) {
	if r.subject == "" {
		return r.account, nil
	}
	person, err := r.Person(ctx, db)
	return person.Account, err
}

// Person returns who is named. It refuses someone who is not known.
func (r Ref) Person(ctx context.Context, db *postgres.DB) (person Person, err error) {
	if r.subject == "" {
		person, err = db.PersonByAccount(ctx, r.account)
	} else {
		person, err = db.PersonBySubject(ctx, r.subject)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return person, r.notFound()
	} else if err == nil {
		noteNamed(ctx, person.Account)
	}
	return person, err
}

// AddUnlessKnown adds the person whom a request's subject names. It waits for no lock of someone who is known.
func AddUnlessKnown(ctx context.Context, db *postgres.DB, subject string) (added bool, err error) {
	who, err := BySubject(subject)
	if err != nil {
		return false, err
	}
	if _, err = who.Person(ctx, db); refusal.ReasonOf(err) != refusal.NotFound {
		return false, err
	}
	return true, db.Tx(ctx, func(q *queries.Queries) error {
		_, err := AddAndLock(ctx, q, who)
		return err
	})
}

func (r Ref) notFound() error {
	if r.subject != "" {
		return refusal.New(refusal.NotFound, "No person has this subject.").At("%s", r.field)
	}
	return refusal.New(refusal.NotFound, "No person has the account %s.", r.account).With("account", r.account.String()).At("%s", r.field)
}

// Lock locks the people's rows until the transaction ends, and returns their
// accounts in order. It refuses someone who is not known.
func Lock(ctx context.Context, q *queries.Queries, refs ...Ref) ([]uuid.UUID, error) {
	return lock(ctx, q, refs, Ref.notFound)
}

// LockKnown is Lock for a call that takes something away: it leaves out those who are not known.
func LockKnown(ctx context.Context, q *queries.Queries, refs ...Ref) ([]uuid.UUID, error) {
	return lock(ctx, q, refs, func(Ref) error { return nil })
}

// AddAndLock is Lock for a call that gives something: it first adds the subjects that are not known.
func AddAndLock(ctx context.Context, q *queries.Queries, refs ...Ref) ([]uuid.UUID, error) {
	var insert newPeople
	for _, r := range refs {
		if r.subject != "" {
			insert.add(r.subject, r.subject, false)
		}
	}
	if len(insert.Subjects) > 0 {
		if err := q.InsertPeople(ctx, queries.InsertPeopleParams(insert)); err != nil {
			return nil, err
		}
	}
	return lock(ctx, q, refs, func(r Ref) error {
		if r.subject == "" {
			return r.notFound()
		}
		return notAdded().At("%s", r.field)
	})
}

func lock(ctx context.Context, q *queries.Queries, refs []Ref, missing func(Ref) error) ([]uuid.UUID, error) {
	var accounts []uuid.UUID
	var subjects []string
	for _, r := range refs {
		if r.subject != "" {
			subjects = append(subjects, r.subject)
		} else {
			accounts = append(accounts, r.account)
		}
	}
	rows, err := q.LockNamed(ctx, accounts, subjects)
	if err != nil {
		return nil, err
	}
	locked := make(map[Ref]uuid.UUID, 2*len(rows))
	for _, row := range rows {
		locked[Ref{account: row.Account}], locked[Ref{subject: row.Subject}] = row.Account, row.Account
	}
	accounts = make([]uuid.UUID, 0, len(refs))
	for _, r := range refs {
		if account, known := locked[Ref{account: r.account, subject: r.subject}]; known {
			accounts = append(accounts, account)
		} else if err := missing(r); err != nil {
			return nil, err
		}
	}
	noteNamed(ctx, accounts...)
	return accounts, nil
}

// Delete deletes a person and all that is stored of them, but for a block. Their use stays in
// the sums of all deleted people's, which a question of theirs that is in flight joins as it ends.
func Delete(ctx context.Context, db *postgres.DB, r Ref) error {
	return db.Tx(ctx, func(q *queries.Queries) error {
		accounts, err := Lock(ctx, q, r)
		if err == nil {
			err = q.KeepUseOfDeleted(ctx, accounts[0])
		}
		if err == nil {
			err = q.DeletePerson(ctx, accounts[0])
		}
		return err
	})
}
