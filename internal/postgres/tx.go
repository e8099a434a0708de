package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stipend/stipend/internal/postgres/queries"
)

// begin starts a transaction. Sums after a lock need a fresh snapshot, whatever
// the server's default. And a replica that is cut off midway must not keep its
// locks until TCP gives up, hours later.
const begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'"

// Tx runs fn in a transaction, which is committed unless fn fails. Between its
// queries, fn must not wait for anything.
func (db *DB) Tx(ctx context.Context, fn func(*queries.Queries) error) error {
	tx, err := db.pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin})
	if err != nil {
		return classify(ctx, err)
	}
	defer func() { _ = tx.Rollback(ctx) }() // a failure closes the connection
	if err := fn(queries.New(classifying{tx})); err != nil {
		return err
	}
	return classify(ctx, tx.Commit(ctx))
}

// BatchTx is a transaction of two round trips, each a Batch: one locks and
// reads, and the other writes what was decided and commits.
type BatchTx struct{ conn *pgxpool.Conn }

// BeginBatch starts a transaction with the queries of read, which it calls twice
// as Batch does. The first query must set idle_in_transaction_session_timeout.
// Unless there is an error, the caller must Close the transaction.
func (db *DB) BeginBatch(ctx context.Context, read func(*queries.Queries) error) (BatchTx, error) {
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return BatchTx{}, classify(ctx, err)
	}
	tx := BatchTx{conn}
	if err = pipeline(ctx, conn, "BEGIN", read, ""); err != nil {
		tx.Close(ctx)
	}
	return tx, err
}

// Commit sends the queries of write, which it calls twice as Batch does, and commits.
func (tx BatchTx) Commit(ctx context.Context, write func(*queries.Queries) error) error {
	return pipeline(ctx, tx.conn, "", write, "COMMIT")
}

// Close rolls back what is not committed, and frees the connection.
func (tx BatchTx) Close(ctx context.Context) {
	if conn := tx.conn.Conn(); conn.PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK") // after a failure, the pool closes the connection
	}
	tx.conn.Release()
}
