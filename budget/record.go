package budget

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	// recordedAssistant stands for an assistant in the figures of recorded use. No real one can have this id.
	recordedAssistant = "(recorded)"
	// maxRecorded keeps the sum of millions of records within an int64.
	maxRecorded = 1e12
)

// Record is what an app spent for a person elsewhere.
type Record struct {
	Subject, ID, Label string
	CostMicros         int64
	// By is the subject of whoever records it.
	By string
}

// Recorded is what came of a Record.
type Recorded struct {
	// ID is its id in the log.
	ID                    uuid.UUID
	Repeated, AddedPerson bool
}

// Record counts the use as a question's is counted, whatever the limits, unless the
// person has a record with that id. It adds someone who is unknown.
func (l *Ledger) Record(ctx context.Context, r Record) (done Recorded, err error) {
	if err := r.check(); err != nil {
		return done, err
	}
	if done.AddedPerson, err = people.AddUnlessKnown(ctx, l.config.DB, r.Subject); err != nil {
		return done, err
	}
	done.ID = uuid.Must(uuid.NewV7())
	e := &entry{
		subject: r.Subject, record: &r, key: keyOf(recordKey, r.Subject, r.ID), hold: &Hold{ID: done.ID},
		settlement: &settlement{Counts: figures.Counts{Requests: 1, CostMicros: r.CostMicros}, outcome: recorded, providerRequestID: r.ID},
	}
	switch err = l.batcher.do(e); {
	case err != nil:
	case e.first != nil && e.first.FirstMicros != r.CostMicros:
		err = refusal.New(refusal.Malformed, "The person has a use with this id, of %s (%d millionths). Another amount needs another id.",
			amount.Money(e.first.FirstMicros), e.first.FirstMicros).At("cost_micros")
	case e.first != nil:
		done.ID, done.Repeated = e.first.FirstID, true
	case e.used == nil:
		err = refusal.New(refusal.NotFound, "The person was deleted just now.").At("subject")
	}
	return done, err
}

// RevokeRecord takes a record back from wherever it was counted, and returns its cost, or 0 if there is none.
func (l *Ledger) RevokeRecord(ctx context.Context, subject, id string) (micros int64, err error) {
	who, err := people.BySubject(subject)
	if err = cmp.Or(err, checkRecordID(id)); err != nil {
		return 0, err
	}
	var undo settlements
	err = l.settleAlone(ctx, l.config.DB, []string{subject}, &undo, func(q *queries.Queries, _ []string) error {
		accounts, err := people.Lock(ctx, q, who)
		if err != nil {
			return err
		}
		found, err := q.ReopenRecord(ctx, accounts[0], keyOf(recordKey, subject, id))
		for _, record := range found {
			micros = record.CostMicros
			undo.add(record.ID, settlement{Counts: figures.Counts{Requests: -1, CostMicros: -micros}, outcome: released, rejected: true})
		}
		return err
	})
	return micros, err
}

func checkRecordID(id string) error {
	if id == "" {
		return refusal.New(refusal.Malformed, "Give the use's id, such as its job's, so that a repeat counts nothing.").At("id")
	}
	if invalid := people.CheckLine(id); invalid != nil {
		return invalid.At("id")
	}
	return nil
}

func (r Record) check() error {
	if err := checkRecordID(r.ID); err != nil {
		return err
	}
	if r.CostMicros < 1 || r.CostMicros > maxRecorded {
		return refusal.New(refusal.InvalidLimit, "A use costs from 1 to 10^12 millionths, not %d.", r.CostMicros).At("cost_micros")
	}
	return CheckLabel(r.Label)
}

// holdRecords gives those of the settlements that are records their holds, unless they are repeats.
func (b *batch) holdRecords(ctx context.Context, q *queries.Queries) (err error) {
	p := queries.HoldRecordsParams{Now: b.now, Today: b.calendar.Today, Assistant: recordedAssistant}
	for _, e := range b.settlements {
		if e.record != nil {
			p.Ids, p.Subjects, p.Keys = append(p.Ids, e.hold.ID), append(p.Subjects, e.subject), append(p.Keys, e.key)
			p.Labels, p.AskedBy = append(p.Labels, e.record.Label), append(p.AskedBy, e.record.By)
		}
	}
	if len(p.Ids) == 0 {
		return nil
	}
	if err = q.HoldRecords(ctx, p); err == nil {
		b.repeats, err = q.DropRepeatedRecords(ctx, p.Ids)
	}
	return err
}

// firstOf returns the record that an entry repeats, or nil.
func (b *batch) firstOf(e *entry) *queries.DropRepeatedRecordsRow {
	if i := slices.IndexFunc(b.repeats, func(row queries.DropRepeatedRecordsRow) bool { return row.ID == e.hold.ID }); i >= 0 {
		return &b.repeats[i]
	}
	return nil
}
