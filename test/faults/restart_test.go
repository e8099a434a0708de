//go:build unix

package faults_test

import (
	"syscall"
	"testing"

	"github.com/stipend/stipend/test/rig"
)

// terminate sends SIGTERM, and waits for an orderly end.
func (w *world) terminate(r *replica) {
	w.t.Helper()
	w.must(r.Process.Signal(syscall.SIGTERM))
	w.must(r.Wait())
}

func TestASignalRightAfterFinishedLosesNothing(t *testing.T) {
	w := newWorld(t)
	p := w.person("ada", w.start().conn)
	for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		r := w.start()
		w.must(p.over(r.conn).ask(answer).ReadUntil(rig.HasFinished).Err)
		w.must(r.Process.Signal(signal))
		_ = r.Wait()
		w.must(p.counted(whole(int64(i + 1))))
	}
}

func TestSIGTERMGoesUnreadyAndLetsAnswersEnd(t *testing.T) {
	w := newWorld(t)
	r := w.start(env{"STIPEND_SHUTDOWN_GRACE": "1h"})
	p := w.person("ada", r.conn)
	a := p.begin(pause)
	w.must(p.leave(pause, rig.HasText)) // an answer whose client has left may finish too

	w.must(r.Process.Signal(syscall.SIGTERM))
	w.awaitUnready(r, "shutting down")
	if refused := p.ask(answer).Rest(); !unavailable(refused.Err) {
		t.Errorf("a new question got %v, want Unavailable", refused.Err)
	}

	w.resume()
	w.finishes(a)
	w.must(r.Wait())
	w.must(p.over(w.start().conn).counted(whole(2)))
}

func TestSIGTERMCutsAndCountsTheRestAfterTheGrace(t *testing.T) {
	w := newWorld(t)
	// The lease outlasts the test: the stopping replica must do the counting itself.
	r := w.start(env{"STIPEND_SHUTDOWN_GRACE": "1s", "STIPEND_HOLD_LEASE": "1h"})
	p := w.person("ada", r.conn)
	a := p.begin(hang)

	w.terminate(r)
	w.failsWith(a, "SHUTTING_DOWN")
	p.over(w.start().conn).settlesAt(cut)
}

func TestThePrivateDatabaseSurvivesSIGKILLMidStream(t *testing.T) {
	w := newWorld(t)
	w.unlogged = true
	folder, err := rig.NewFolder()
	w.must(err)
	t.Cleanup(func() { w.must(folder.Remove()) })
	private := env{"DATABASE_URL": "", "STIPEND_DATA_DIR": folder.Path}

	first := w.start(private, shortLease)
	p := w.person("ada", first.conn)
	w.finishes(p.ask(answer))
	a := p.begin(hang)
	first.Kill()
	if !unavailable(a.Rest().Err) {
		t.Errorf("the killed answer ended with %v, want Unavailable", a.Err)
	}

	second := w.start(private, shortLease)
	defer w.terminate(second) // which stops its PostgreSQL before the folder goes
	p = p.over(second.conn)
	w.until(p.holdsNothing)
	// Whether a renewal stored the opening's estimate before the kill depends on timing.
	got, err := p.tally()
	w.must(err)
	if least, most := whole(1), whole(2); got.requests != 2 || got.estimated != 1 ||
		got.input <= least.input || got.output < least.output || got.output > most.output {
		t.Errorf("counted %+v, want one whole answer and one estimate", got)
	}
	w.finishes(p.ask(answer))
}
