//go:build unix

package faults_test

import (
	"errors"
	"strings"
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
		metrics, err := r.Get(w.ctx, "/metrics")
		return errors.Join(err, same("Ada's question is open", strings.Contains(metrics, "\nstipend_open_questions 1\n"), true))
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
