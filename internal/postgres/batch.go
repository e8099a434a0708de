package postgres

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stipend/stipend/internal/postgres/queries"
)

// Report is Batch for queries that read much, or whose filters decide which index is of use. They are planned for their values.
func (db *DB) Report(ctx context.Context, fn func(*queries.Queries) error) error {
	return db.Batch(ctx, func(q *queries.Queries) error {
		if err := q.PlanForValues(ctx); err != nil {
			return err
		}
		return fn(q)
	})
}

// Batch sends the queries that fn makes in one round trip, as one transaction.
//
// It calls fn twice. The first time each query is only queued, and returns no
// rows; the second time each returns its result. So fn must make the same
// queries both times, and none can depend on what another returned.
func (db *DB) Batch(ctx context.Context, fn func(*queries.Queries) error) error {
	loan, err := db.pool.borrow(ctx)
	if err != nil {
		return err
	}
	defer loan.end()
	return loan.pipeline("", fn, "")
}

// pipeline sends fn's queries in one round trip, between two statements that may be empty.
func (l loan) pipeline(before string, fn func(*queries.Queries) error, after string) (err error) {
	var queued queueing
	if before != "" {
		queued.batch.Queue(before)
	}
	if err := fn(queries.New(&queued)); err != nil {
		return err
	}
	if after != "" {
		queued.batch.Queue(after)
	}
	results := l.conn.SendBatch(l.ctx, &queued.batch)
	if before != "" {
		_, err = results.Exec()
	}
	if err == nil {
		err = fn(queries.New(reading{results}))
	}
	// Only Close reads the commit's acknowledgement.
	return classify(l.ctx, cmp.Or(err, results.Close()))
}

type queueing struct{ batch pgx.Batch }

func (n *queueing) Exec(_ context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	n.batch.Queue(sql, args...)
	return pgconn.CommandTag{}, nil
}

func (n *queueing) Query(_ context.Context, sql string, args ...any) (pgx.Rows, error) {
	n.batch.Queue(sql, args...)
	return noRows{}, nil
}

func (n *queueing) QueryRow(_ context.Context, sql string, args ...any) pgx.Row {
	n.batch.Queue(sql, args...)
	return noRows{}
}

// noRows has the methods of pgx.Rows that generated queries call.
type noRows struct{ pgx.Rows }

func (noRows) Next() bool        { return false }
func (noRows) Scan(...any) error { return nil }
func (noRows) Err() error        { return nil }
func (noRows) Close()            {}

type reading struct{ results pgx.BatchResults }

func (r reading) Exec(context.Context, string, ...any) (pgconn.CommandTag, error) {
	return r.results.Exec()
}

func (r reading) Query(context.Context, string, ...any) (pgx.Rows, error) { return r.results.Query() }

func (r reading) QueryRow(context.Context, string, ...any) pgx.Row { return r.results.QueryRow() }
