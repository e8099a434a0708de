//go:build unix

package faults_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestAPersonLockedFromOutsideStallsNoOneElse(t *testing.T) {
	w := newWorld(t)
	r := w.start()
	ada, ben := w.person("ada", r.conn), w.person("ben", r.conn)
	outside, err := pgx.Connect(w.ctx, w.pg.URL(w.database))
	w.must(err)
	defer outside.Close(w.ctx)
	_, err = outside.Exec(w.ctx, "BEGIN; SELECT FROM people WHERE subject = 'ada' FOR UPDATE")
	w.must(err)

	waiting := ada.ask(answer)
	w.until(func() error {
		return w.pg.Query(w.ctx, w.database, `SELECT true FROM pg_stat_activity WHERE datname = current_database()
			AND (wait_event_type = 'Lock' OR query LIKE '%name: PersonIsFree%') AND pid <> pg_backend_pid() LIMIT 1`, new(bool))
	})
	// Had Ben waited for Ada's batch to time out, her question would have failed with it.
	for range 3 {
		w.finishes(ben.ask(answer))
	}
	w.must(same("questions that reached the provider", w.calls.Load(), 3))

	_, err = outside.Exec(w.ctx, "ROLLBACK")
	w.must(err)
	w.finishes(waiting)
	ada.settlesAt(whole(1))
	ben.settlesAt(whole(3))
}
