package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/internal/postgres/queries"
)

// begin starts a transaction. Sums after a lock need a fresh snapshot, whatever
// the server's default. And a replica that is cut off midway must not keep its
// locks until TCP gives up, hours later, nor may PostgreSQL keep them while it compiles a query.
const begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL jit = off"

// Tx runs fn in a transaction, which is committed unless fn fails. Between its
// queries, fn must not wait for anything.
func (db *DB) Tx(ctx context.Context, fn func(*queries.Queries) error) error {
	loan, err := db.pool.borrow(ctx)
	if err != nil {
		return err
	}
	defer loan.close()
	if _, err := loan.Exec(ctx, begin); err != nil {
		return err
	}
	if err := fn(queries.New(loan)); err != nil {
		return err
	}
	tag, err := loan.Exec(ctx, "commit")
	if err == nil && tag.String() == "ROLLBACK" {
		return pgx.ErrTxCommitRollback
	}
	return err
}

// close rolls back what is not committed, and ends the loan.
func (l loan) close() {
	if conn := l.conn.Conn(); conn.PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(l.ctx, "ROLLBACK") // after a failure, the pool closes the connection
	}
	l.end()
}

// BatchTx is a transaction of two round trips, each a Batch: one locks and
// reads, and the other writes what was decided and commits.
type BatchTx struct{ loan loan }

// BeginBatch starts a transaction with the queries of read, which it calls twice
// as Batch does. One of them must set idle_in_transaction_session_timeout.
// Unless there is an error, the caller must Close the transaction.
func (db *DB) BeginBatch(ctx context.Context, read func(*queries.Queries) error) (BatchTx, error) {
	loan, err := db.pool.borrow(ctx)
	if err != nil {
		return BatchTx{}, err
	}
	if err = loan.pipeline("BEGIN", read, ""); err != nil {
		loan.close()
	}
	return BatchTx{loan}, err
}

// Batch makes one more round trip, for a read that depends on the first.
func (tx BatchTx) Batch(read func(*queries.Queries) error) error {
	return tx.loan.pipeline("", read, "")
}

// Commit sends the queries of write, which it calls twice as Batch does, and commits.
func (tx BatchTx) Commit(write func(*queries.Queries) error) error {
	return tx.loan.pipeline("", write, "COMMIT")
}

// Close rolls back what is not committed, and frees the connection.
func (tx BatchTx) Close() { tx.loan.close() }
