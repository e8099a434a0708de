package postgres

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stipend/stipend/internal/pace"
)

// personTimeout is how long one query or transaction for a person may wait and run.
const personTimeout = 10 * time.Second

// A person who borrows faster than lightUse is a heavy user, until at most heavyFor after they have slowed down.
var lightUse = pace.Rate{PerSecond: 10, Burst: 5 * time.Second}

const heavyFor = 5 * time.Second

// lightBacklog is how much work a light user can have at once. A flood passes it at its start, long before its rate shows.
const lightBacklog = 6

type borrowerKey struct{}

// A borrower is whose part of the common connections some work takes.
type borrower struct {
	subject  string
	operator bool
}

// ForPerson marks work as a person's. It then takes only a few of the common
// connections at a time, and the rest of their work waits behind itself. Once it
// has a connection it runs to its end or a timeout even if ctx ends, since
// interrupting it would cost everyone that connection.
func ForPerson(ctx context.Context, subject string) context.Context {
	return context.WithValue(ctx, borrowerKey{}, borrower{subject: subject})
}

// ForOperator marks work as an operator's. All operators together leave people some connections.
func ForOperator(ctx context.Context) context.Context {
	return context.WithValue(ctx, borrowerKey{}, borrower{operator: true})
}

// A lender is a pool that limits what each borrower has of it. It runs the
// queries that need no transaction.
type lender struct {
	*pgxpool.Pool
	size int32
	// heavy has the slots that all heavy users share, so that the others never queue behind a flood.
	heavy chan struct{}
	use   *pace.Table

	mu     sync.Mutex
	queues map[borrower]*queue
}

func newLender(pool *pgxpool.Pool, size int32) *lender {
	return &lender{Pool: pool, size: size, heavy: make(chan struct{}, max(size/4, 1)), use: pace.NewTable(lightUse), queues: map[borrower]*queue{}}
}

// A queue is the connections that one borrower has, and the work that has or waits for one.
type queue struct {
	slots chan struct{}
	users int
}

// A loan is a connection, with the context to use it under. It must be ended.
type loan struct {
	conn *pgxpool.Conn
	ctx  context.Context
	end  func()
}

func (l *lender) borrow(ctx context.Context) (loan, error) {
	who, limited := ctx.Value(borrowerKey{}).(borrower)
	if !limited {
		conn, err := l.Acquire(ctx)
		if err != nil {
			return loan{}, classify(ctx, err)
		}
		return loan{conn, ctx, conn.Release}, nil
	}
	work, cancel := ctx, func() {}
	if !who.operator {
		work, cancel = WithTimeout(context.WithoutCancel(ctx), personTimeout)
	}
	q, backlog := l.join(who)
	wanted, taken := []chan struct{}{q.slots}, 0
	if !who.operator && (l.isHeavy(who.subject) || backlog > lightBacklog) {
		wanted = append(wanted, l.heavy)
	}
	leave := func() {
		for _, slots := range wanted[:taken] {
			<-slots
		}
		cancel()
		l.leave(who, q)
	}
	var err error
	for err == nil && taken < len(wanted) {
		select {
		case wanted[taken] <- struct{}{}:
			taken++
			err = context.Cause(ctx)
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-work.Done():
			err = context.Cause(work)
		}
	}
	if err == nil {
		var conn *pgxpool.Conn
		if conn, err = l.Acquire(work); err == nil {
			return loan{conn, work, func() {
				conn.Release()
				leave()
			}}, nil
		}
		err = cmp.Or(context.Cause(ctx), classify(work, err))
	}
	leave()
	return loan{}, err
}

// isHeavy counts a loan to a person.
func (l *lender) isHeavy(subject string) bool {
	debt := l.use.Wait(subject)
	if debt < heavyFor {
		l.use.Take(subject)
	}
	return debt > 0
}

func (l *lender) join(who borrower) (_ *queue, backlog int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.queues[who]
	if q == nil {
		slots := l.size / 4
		if who.operator {
			slots = l.size - max(slots, 1)
		}
		q = &queue{slots: make(chan struct{}, max(slots, 1))}
		l.queues[who] = q
	}
	q.users++
	return q, q.users
}

func (l *lender) leave(who borrower, q *queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if q.users--; q.users == 0 {
		delete(l.queues, who)
	}
}

func (l *lender) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	loan, err := l.borrow(ctx)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	defer loan.end()
	return loan.Exec(ctx, sql, args...)
}

func (l *lender) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	loan, err := l.borrow(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := loan.conn.Query(loan.ctx, sql, args...)
	if err != nil {
		defer loan.end()
		return nil, classify(loan.ctx, err)
	}
	return &loanRows{rows, loan.ctx, loan.end}, nil
}

func (l *lender) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return lazyRow(func(into ...any) error {
		loan, err := l.borrow(ctx)
		if err != nil {
			return err
		}
		defer loan.end()
		return loan.QueryRow(ctx, sql, args...).Scan(into...)
	})
}

// A loan runs the queries of a transaction, under its own context in place of theirs.

func (l loan) Exec(_ context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	tag, err := l.conn.Exec(l.ctx, sql, args...)
	return tag, classify(l.ctx, err)
}

func (l loan) Query(_ context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := l.conn.Query(l.ctx, sql, args...)
	return &loanRows{Rows: rows, ctx: l.ctx}, classify(l.ctx, err)
}

func (l loan) QueryRow(_ context.Context, sql string, args ...any) pgx.Row {
	return lazyRow(func(into ...any) error { return classify(l.ctx, l.conn.QueryRow(l.ctx, sql, args...).Scan(into...)) })
}

// lazyRow runs its query when it is scanned.
type lazyRow func(into ...any) error

func (r lazyRow) Scan(into ...any) error { return r(into...) }

type loanRows struct {
	pgx.Rows
	ctx context.Context
	// end is set until it is called, where the loan is for these rows alone.
	end func()
}

func (r *loanRows) Err() error { return classify(r.ctx, r.Rows.Err()) }

func (r *loanRows) Close() {
	if r.Rows.Close(); r.end != nil {
		r.end()
		r.end = nil
	}
}
