//go:build unix

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// An oldBinary is the path of a released stipend.
type oldBinary string

// An upgrade replaces one replica at a time, so every release must work beside
// this build, on the schema that this build migrates to.
func TestUpgradeFromEachRelease(t *testing.T) {
	t.Parallel()
	releases, err := rig.Releases("../..")
	if err != nil || len(releases) == 0 {
		t.Fatal("no releases are listed: ", err)
	}
	for _, release := range releases {
		t.Run(release.Name, func(t *testing.T) {
			path, err := release.Build(t.Context(), filepath.Dir(binary))
			if errors.Is(err, rig.ErrNoHistory) {
				rig.Skip(t, err.Error())
			} else if err != nil {
				t.Fatal(err)
			}
			old := oldBinary(path)
			t.Run("the old replica serves through the migration", old.servesThroughTheMigration)
			t.Run("its turns run through the migration", old.runsTurnsThroughTheMigration)
			t.Run("one budget holds across both", old.sharesOneBudget)
			t.Run("a cap holds over members and others", old.sharesACapWithMembers)
			t.Run("it counts a member's lapsed holds", old.countsAMembersLapsedHolds)
			t.Run("each counts the other's lapsed holds", old.bothWays(countsLapsedHolds))
			t.Run("a conversation moves between them", old.bothWays(continuesAConversation))
			t.Run("each ends the other's turn with all its steps", old.bothWays(endsATurnOfManySteps))
			t.Run("the old commands work", old.commandsWork)
			if release.Name != "v1" {
				t.Run("a group's budget holds across both", old.sharesAGroupsBudget)
				return
			}
			// Only v1 knows no plans and keeps no log.
			t.Run("the migration waits for a backup, and questions do not", old.servesWhileTheMigrationWaits)
			t.Run("it serves no one whose terms it cannot know", old.isFenced)
			t.Run("what it does is in the log and the histories", old.keepsRecords)
		})
	}
}

func (b oldBinary) start(w *world, envs ...env) *replica {
	w.t.Helper()
	return w.startBinary(string(b), envs...)
}

// bothWays runs a test from the old replica to the new one, and the other way
// round. The test calls start to get the two; the old one always starts first.
func (b oldBinary) bothWays(test func(w *world, start func(env) (from, to *replica))) func(*testing.T) {
	return func(t *testing.T) {
		t.Parallel()
		t.Run("old to new", func(t *testing.T) {
			w := newWorld(t)
			test(w, func(e env) (from, to *replica) { return b.start(w, e), w.start(e) })
		})
		t.Run("new to old", func(t *testing.T) {
			w := newWorld(t)
			test(w, func(e env) (from, to *replica) {
				to = b.start(w, e)
				return w.start(e), to
			})
		})
	}
}

func (b oldBinary) servesThroughTheMigration(t *testing.T) {
	w := newWorld(t)
	w.unlogged = true
	old := b.start(w)
	ada := w.person("ada", old.conn)
	w.finishes(ada.ask(answer))
	inFlight := ada.begin(pause)

	// Ben asks one question after another for as long as the new replica starts.
	ben := w.person("ben", old.conn)
	starting, started := context.WithCancel(w.ctx)
	defer started()
	asked := make(chan []*rig.Answer, 1)
	go func() {
		var answers []*rig.Answer
		for starting.Err() == nil {
			answers = append(answers, ben.ask(answer).Rest())
		}
		asked <- answers
	}()
	upgraded := w.start()
	started()
	answers := <-asked
	for _, a := range answers {
		w.finishes(a)
	}

	w.resume()
	w.finishes(inFlight)
	w.must(old.Probe(w.ctx, "/readyz"))
	// Until it is replaced, the old replica may also be restarted.
	replicas := []*replica{old, upgraded, b.start(w)}
	for i, r := range replicas {
		w.finishes(ada.over(r.conn).ask(answer))
		w.finishes(w.person(fmt.Sprint("newcomer-", i), r.conn).over(old.conn).ask(answer))
	}
	for _, r := range replicas {
		ada.over(r.conn).settlesAt(whole(5))
		ben.over(r.conn).settlesAt(whole(int64(len(answers))))
	}
}

func (b oldBinary) servesWhileTheMigrationWaits(t *testing.T) {
	w := newWorld(t)
	w.unlogged = true
	ada := w.person("ada", b.start(w).conn)
	backup, err := pgx.Connect(w.ctx, w.pg.URL(w.database))
	w.must(err)
	defer backup.Close(w.ctx)
	_, err = backup.Exec(w.ctx, "BEGIN; LOCK TABLE conversations IN ACCESS SHARE MODE")
	w.must(err)

	var starting errgroup.Group
	var started *rig.Replica
	starting.Go(func() (err error) {
		started, err = rig.Serve(w.ctx, binary, w.settings())
		return err
	})
	w.until(func() error {
		var pid int
		return w.pg.Query(w.ctx, w.database, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'", &pid)
	})
	for range 5 {
		w.finishes(ada.ask(answer))
	}
	w.must(backup.Close(w.ctx))
	err = starting.Wait()
	upgraded := w.adopt(started, err)
	w.must(upgraded.AwaitReady(w.ctx))
	w.finishes(ada.over(upgraded.conn).ask(answer))
	ada.settlesAt(whole(6))
}

// The old replica has prepared its statements by then, for tables that the migration replaces.
func (b oldBinary) runsTurnsThroughTheMigration(t *testing.T) {
	w := newWorld(t)
	w.unlogged = true
	tools, _ := w.withTools()
	k := w.person("ada", b.start(w, tools).conn).conversation()
	for range 8 {
		k.send("Hi").sees("message text_delta turn_completed")
	}
	k.send("muse").sees("message text_delta")
	w.start(tools)
	w.resume()
	k.sees("text_delta turn_completed")
	k.send("recap").sees("message text_delta")
	w.must(same("history", k.last.GetTextDelta().GetText(), strings.Repeat("Hi Fine. ", 8)+"muse Well, yes. recap"))
}

func countsLapsedHolds(w *world, start func(env) (from, to *replica)) {
	doomed, survivor := start(shortLease)
	p := w.person("ada", survivor.conn)

	// The estimate that one stores is replaced by the other's late settlement.
	a := p.over(doomed.conn).begin(pause)
	w.awaitEstimates(1)
	w.must(doomed.Process.Signal(syscall.SIGSTOP))
	p.settlesAt(cut)
	w.must(doomed.Process.Signal(syscall.SIGCONT))
	w.resume()
	w.finishes(a)
	p.settlesAt(whole(1))

	p.over(doomed.conn).begin(hang)
	w.awaitEstimates(1)
	doomed.Kill()
	w.awaitInstanceUse(survivor, p.settlesAt(whole(1).plus(cut)))
}

func continuesAConversation(w *world, start func(env) (from, to *replica)) {
	const asks, runs = "message permission_asked ", "permission_answered tool_started tool_completed text_delta turn_completed "
	tools, ran := w.withTools()
	from, to := start(tools)
	ada := w.person("ada", from.conn)
	here := ada.conversation().send("pay")
	here.sees(asks)
	here.allow(here.last.GetPermissionAsked()).sees(runs)
	here.send("pay").sees(asks)

	there := &conversation{person: ada.over(to.conn), id: here.id}
	there.sees(asks + runs + asks)
	listed, err := there.api().ListEvents(ada.bearing, &pb.ListEventsRequest{ConversationId: here.id})
	w.must(errors.Join(err, same("listed events", int64(len(listed.GetEvents())), here.last.GetNumber())))
	got, err := there.api().GetConversation(ada.bearing, &pb.GetConversationRequest{ConversationId: here.id})
	waiting := got.GetConversation().GetPermission()
	w.must(errors.Join(err, same("waiting permission", waiting.GetId(), here.last.GetPermissionAsked().GetId())))
	there.allow(waiting).sees(runs)
	here.sees(runs)
	w.must(same("tool calls", ran.Load(), 2))

	// A turn that runs on one is watched live on the other.
	there.send("muse")
	here.sees("message text_delta")
	w.resume()
	here.sees("text_delta turn_completed")

	// The model is given what both have stored.
	here.send("recap").sees("message text_delta")
	w.must(same("history", here.last.GetTextDelta().GetText(), "pay call done Fine. pay call done Fine. muse Well, yes. recap"))
	here.sees("turn_completed")
	for _, k := range []*conversation{here, there} {
		k.settlesAt(tally{6, 0, 60, 30, 630})
	}
}

func endsATurnOfManySteps(w *world, start func(env) (from, to *replica)) {
	const tool = "tool_started tool_completed "
	tools, _ := w.withTools()
	from, to := start(tools)
	ada := w.person("ada", from.conn)
	// Each turn waits on one replica, goes on on the other or the same, and then hangs in a tool.
	errands := func(first, then *replica) *conversation {
		k := ada.over(first.conn).conversation().send("errands")
		k.sees("message " + tool + tool + "permission_asked")
		k.conn = then.conn
		k.allow(k.last.GetPermissionAsked()).sees("permission_answered " + tool + tool + "tool_started")
		k.conn = to.conn
		return k
	}
	stop := func(k *conversation) {
		_, err := k.api().StopTurn(k.bearing, &pb.StopTurnRequest{ConversationId: k.id})
		w.must(err)
	}
	recalls := func(k *conversation, history string) {
		k.send("recap").sees("message text_delta")
		w.must(same("history", strings.HasPrefix(k.last.GetTextDelta().GetText(), history), true))
		k.sees("turn_completed")
		var off int
		w.must(w.pg.Query(w.ctx, w.database, `SELECT count(*) FROM conversations c WHERE bytes <>
			(SELECT sum(length(message) + length(result)) FROM turns WHERE conversation = c.id) + (SELECT sum(length(event)) FROM events WHERE conversation = c.id)`, &off))
		w.must(same("conversations whose size is miscounted", off, 0))
	}
	const steps = "errands call call call call call done done done done "

	stopped, expired, musing := errands(from, from), errands(to, from), ada.conversation().send("muse")
	musing.sees("message text_delta")
	musing.conn = to.conn
	stop(stopped)
	stop(musing)
	from.Kill()
	stopped.sees("tool_failed turn_stopped")
	musing.sees("turn_stopped")
	expired.sees("tool_failed turn_failed")
	w.until(expired.holdsNothing)
	recalls(stopped, steps)
	recalls(expired, steps)
	recalls(musing, "muse Well recap")
}
