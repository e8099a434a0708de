package budget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/alerts"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

const batchTimeout = 10 * time.Second

// errUnexpectedCap rolls back a batch that found a cap, and has neither its lock nor its use.
var errUnexpectedCap = errors.New("a cap was set")

// A batch is one transaction for several entries. Its first round trip locks
// their people, settles, and reads balances. Admissions are then decided here,
// and a last trip stores their holds and commits. Where a plan or a group has a shared
// limit, a trip between locks and reads it. Settlements alone take one trip, unless alerts are on.
type batch struct {
	ledger                  *Ledger
	db                      *postgres.DB
	writer                  int64
	now                     time.Time
	calendar                figures.Calendar
	admissions, settlements []*entry
	// capped says that the batch expects a cap.
	capped bool
	// alerting says that its settlements can raise alerts.
	alerting bool

	// These are what the first trip returned.
	locks    []queries.TryLockPeopleRow
	settled  []queries.SettleHoldsRow
	repeats  []queries.DropRepeatedRecordsRow
	earlier  earlier
	inputs   inputs
	line     line
	balances []queries.ReadBalancesRow
	// use is read only if capped.
	use queries.ReadInstanceUseRow
}

// runBatch sets the result of each entry.
func (l *Ledger) runBatch(entries []*entry) { l.runOn(l.open, l.config.DB.Ledger, l.writer, entries) }

// runApart runs an entry as its person's own work, so that no batch waits with it.
func (l *Ledger) runApart(e *entry) {
	l.runOn(postgres.ForPerson(l.open, e.subject), l.config.DB, 0, []*entry{e})
}

func (l *Ledger) runOn(ctx context.Context, db *postgres.DB, writer int64, entries []*entry) {
	now := l.config.Now()
	b := &batch{ledger: l, db: db, writer: writer, now: now, calendar: figures.CalendarAt(now), capped: l.capped.Load()}
	for _, e := range entries {
		if e.err, e.used = nil, nil; e.claim != nil {
			e.hold, e.refused = nil, nil
			b.admissions = append(b.admissions, e)
		} else {
			b.settlements = append(b.settlements, e)
			b.alerting = b.alerting || l.config.Alerts != nil && !e.settlement.rejected
		}
	}
	ctx, cancel := postgres.WithTimeout(ctx, batchTimeout)
	defer cancel()
	err := l.config.DB.WhileUp(ctx, b.run)
	if errors.Is(err, errUnexpectedCap) {
		b.capped = true
		err = l.config.DB.WhileUp(ctx, b.run)
	}
	if err == nil {
		return
	}
	for _, e := range entries {
		if len(entries) > 1 && (postgres.Locked(err) || !postgres.Unavailable(err)) {
			l.runBatch([]*entry{e}) // one entry's fault must not fail the others
		} else {
			e.err, e.used = err, nil
		}
	}
}

func (b *batch) run(ctx context.Context) error {
	b.line = line{}
	db, read := b.db, b.firstTrip(ctx)
	if len(b.admissions) == 0 && !b.alerting {
		err := db.Batch(ctx, read)
		b.noteSettlements()
		return err
	}
	tx, err := db.BeginBatch(ctx, read)
	if err != nil {
		return err
	}
	defer tx.Close()
	pools := newPools(b.calendar)
	people := pools.peopleOf(b.balances)
	if len(people) > 0 {
		if b.ledger.capped.Store(pools.capped()); pools.capped() && !b.capped {
			return errUnexpectedCap
		}
	}
	pools.countInstance(b.use)
	if b.noteSettlements(); b.alerting {
		pools.wantOf(b.settled, people)
	}
	allowed, newTokens := b.allowAdmissions(people, pools)
	if pools.wanted() {
		if err := tx.Batch(func(q *queries.Queries) error { return pools.lockAndRead(ctx, q) }); err != nil {
			return err
		}
	}
	holds := b.decideAdmissions(allowed, people)
	raised := b.newAlerts(allowed, people)
	if len(holds.Ids)+len(b.settled)+len(newTokens)+len(raised) == 0 && !b.line.changed() {
		return nil // a rollback does not wait for the disk
	}
	err = tx.Commit(func(q *queries.Queries) error {
		for _, e := range newTokens {
			unknown, err := e.claim.Token.Store(ctx, q, people[e.subject].Account)
			if err != nil {
				return err
			}
			b.ledger.config.Metrics.UnknownClaims(unknown)
		}
		if err := cmp.Or(b.line.write(ctx, q), alerts.Raise(ctx, q, raised, b.now)); err != nil || len(holds.Ids) == 0 {
			return err
		}
		return q.InsertHolds(ctx, holds)
	})
	if err == nil {
		b.ledger.config.Alerts.Add(raised)
		b.line.committed()
	}
	return err
}

// firstTrip returns the queries that lock, settle and read.
func (b *batch) firstTrip(ctx context.Context) func(*queries.Queries) error {
	settle := settlements{Today: b.calendar.Today, Month: b.calendar.Month, Writer: b.writer}
	read := queries.ReadBalancesParams{Now: b.now, Today: b.calendar.Today, Month: b.calendar.Month, Alerting: b.ledger.config.Alerts != nil}
	// A settlement that runs apart may wait for a lock, and must not keep the cap's meanwhile.
	lockCap := b.alerting && b.writer != 0
	var askers []string
	var keys []uuid.UUID
	for _, e := range b.admissions {
		read.Subjects, lockCap = append(read.Subjects, e.subject), lockCap || e.claim.Prices != nil
		if e.key != uuid.Nil {
			askers, keys = append(askers, e.subject), append(keys, e.key)
		}
	}
	subjects := slices.Clone(read.Subjects)
	for _, e := range b.settlements {
		settle.add(e.hold.ID, *e.settlement)
		subjects = append(subjects, e.subject)
	}
	if b.alerting {
		read.Subjects = subjects
	}
	return func(q *queries.Queries) (err error) {
		if b.capped && lockCap {
			err = q.LockCap(ctx)
		}
		if err == nil {
			err = q.BeginBatch(ctx)
		}
		if err == nil {
			b.locks, err = q.TryLockPeople(ctx, subjects)
		}
		if err == nil {
			err = b.holdRecords(ctx, q)
		}
		if err == nil && len(b.settlements) > 0 {
			b.settled, err = q.SettleHolds(ctx, queries.SettleHoldsParams(settle))
		}
		if err == nil && len(keys) > 0 {
			b.earlier, err = q.FindRequests(ctx, askers, keys)
		}
		if err == nil {
			err = cmp.Or(b.inputs.read(ctx, q, b.admissions, b.now), b.line.read(ctx, q, b.admissions))
		}
		if err == nil && len(read.Subjects) > 0 {
			b.balances, err = q.ReadBalances(ctx, read)
		}
		if err == nil && len(read.Subjects) > 0 && b.capped {
			b.use, err = q.ReadInstanceUse(ctx, read.Today, read.Month)
		}
		return err
	}
}

// lockOf reports whether the person existed when the batch took its locks, and whether it has theirs.
func (b *batch) lockOf(subject string) (exists, locked bool) {
	i := slices.IndexFunc(b.locks, func(row queries.TryLockPeopleRow) bool { return row.Subject == subject })
	return i >= 0, i >= 0 && b.locks[i].Locked
}

func (b *batch) noteSettlements() {
	for _, e := range b.settlements {
		if i := slices.IndexFunc(b.settled, func(row queries.SettleHoldsRow) bool { return row.ID == e.hold.ID }); i >= 0 {
			e.used = e.usedAfter(b.settled[i], b.calendar)
		} else if e.first = b.firstOf(e); e.first != nil {
			continue
		} else if exists, locked := b.lockOf(e.subject); exists && !locked {
			e.err = postgres.ErrLocked
		}
	}
}

// usedAfter adds a settlement to the use that it saw before.
func (e *entry) usedAfter(before queries.SettleHoldsRow, cal figures.Calendar) *figures.Used {
	used := &figures.Used{
		Today: figures.Use{CostMicros: before.DayCost, Tokens: before.DayTokens}, TodayCredit: before.DayCredit,
		Month: figures.Use{CostMicros: before.MonthCost, Tokens: before.MonthTokens}, MonthCredit: before.MonthCredit,
	}
	add := func(use *figures.Use, credit *int64, since time.Time) {
		if !e.hold.day.Before(since) {
			use.CostMicros += e.settlement.CostMicros
			use.Tokens += e.settlement.InputTokens + e.settlement.OutputTokens
			*credit += before.CreditMicros
		}
	}
	add(&used.Today, &used.TodayCredit, cal.Today)
	add(&used.Month, &used.MonthCredit, cal.Month)
	return used
}
