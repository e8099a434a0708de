package budget

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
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

// Record counts the use as a question's is counted, whatever the limits, unless the person has
// a record with that id. It returns its id in the log. It adds someone who is unknown.
func (l *Ledger) Record(ctx context.Context, r Record) (id uuid.UUID, repeated bool, err error) {
	if err := r.check(); err != nil {
		return id, false, err
	}
	if err := people.AddUnlessKnown(ctx, l.config.DB, r.Subject); err != nil {
		return id, false, err
	}
	e := &entry{
		subject: r.Subject, record: &r, key: keyOf("record", r.Subject, r.ID),
		hold:       &Hold{ID: uuid.Must(uuid.NewV7())},
		settlement: &settlement{Counts: figures.Counts{Requests: 1, CostMicros: r.CostMicros}, outcome: recorded, providerRequestID: r.ID},
	}
	switch err := l.batcher.do(e); {
	case err != nil:
		return id, false, err
	case e.first != nil && e.first.FirstMicros != r.CostMicros:
		return id, false, refusal.New(refusal.Malformed,
			"The person has a use with this id, of %d millionths. Another amount needs another id.", e.first.FirstMicros).At("cost_micros")
	case e.first != nil:
		return e.first.FirstID, true, nil
	case e.used == nil:
		return id, false, refusal.New(refusal.NotFound, "The person was deleted just now.").At("subject")
	}
	return e.hold.ID, false, nil
}

func (r Record) check() error {
	if r.ID == "" {
		return refusal.New(refusal.Malformed, "Give the use an id, such as its job's, so that a repeat counts nothing.").At("id")
	}
	if invalid := people.CheckLine(r.ID); invalid != nil {
		return invalid.At("id")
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
