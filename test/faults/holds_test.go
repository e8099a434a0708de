//go:build unix

package faults_test

import (
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

var shortLease = env{"STIPEND_HOLD_LEASE": "2s"}

func TestFiftyAtOnceOverTwoReplicasStayWithinABudgetForFive(t *testing.T) {
	w := newWorld(t)
	manyAtOnce := env{"STIPEND_MAX_AT_ONCE": "100"}
	replicas := []*replica{w.start(manyAtOnce), w.start(manyAtOnce)}
	five := whole(5)
	people := []person{
		w.personWith("tokens", replicas[0].conn, &pb.Limits{MonthlyTokens: new(five.input + five.output)}),
		w.personWith("money", replicas[0].conn, &pb.Limits{MonthlyCostMicros: &five.cost}),
	}

	// No answer ends before every question is admitted or refused.
	answers := make([][50]*rig.Answer, len(people))
	var asking sync.WaitGroup
	for i, p := range people {
		for j := range answers[i] {
			asking.Go(func() { answers[i][j] = p.over(replicas[j%2].conn).ask(pause).ReadUntil(rig.HasText) })
		}
	}
	asking.Wait()
	w.resume()

	var served int64
	for i, p := range people {
		var admitted int64
		for _, a := range answers[i] {
			if a.Started == nil {
				w.failsWith(a, "BUDGET_HELD")
				continue
			}
			w.finishes(a)
			admitted++
		}
		// A hold is a little more than its answer, so the fifth need not fit.
		if admitted < 4 || admitted > 5 {
			t.Errorf("a budget of %s for five answers admitted %d", p.subject, admitted)
		}
		p.settlesAt(whole(admitted))
		served += admitted
	}
	w.must(same("questions at the provider", w.calls.Load(), served))
}

func TestNoHoldStaysHoweverAQuestionEnds(t *testing.T) {
	w := newWorld(t)
	// With one question at a time, a hold that stayed would refuse the next.
	oneAtOnce := env{"STIPEND_MAX_AT_ONCE": "1"}
	p := w.person("ada", w.start(oneAtOnce, shortLease).conn)
	var want tally
	recovers := func(counted tally) {
		t.Helper()
		p.settlesAt(want.plus(counted))
		w.finishes(p.ask(answer))
		want = want.plus(counted).plus(whole(1))
	}

	w.failsWith(p.ask(fail), "PROVIDER_FAILED")
	recovers(tally{requests: 1})

	closed, err := rig.FreeAddr()
	w.must(err)
	unconnected := w.start(oneAtOnce, env{"ASSISTANT_CLAUDE_BASE_URL": "http://" + closed})
	w.failsWith(p.over(unconnected.conn).ask(answer), "PROVIDER_FAILED")
	recovers(tally{requests: 1})

	shortTimeout := w.start(oneAtOnce, env{"STIPEND_PROVIDER_TIMEOUT": "3s"})
	w.failsWith(p.over(shortTimeout.conn).ask(hang), "PROVIDER_FAILED")
	recovers(cut)

	w.must(p.leave(pause, rig.HasText))
	w.failsWith(p.ask(answer), "TOO_MANY_AT_ONCE")
	w.resume()
	recovers(whole(1))

	doomed := w.start(oneAtOnce, shortLease)
	p.over(doomed.conn).begin(hang)
	w.awaitEstimates(1)
	doomed.Kill()
	recovers(cut)
}

func TestADeadReplicasEstimateGrowsUntilItsDeathOrIsItsWholeHold(t *testing.T) {
	w := newWorld(t)
	// No renewal comes before the kill, so only the beats tell how long the model has worked.
	lease := env{"STIPEND_HOLD_LEASE": "8s"}
	doomed, holding := w.start(lease), w.start(lease, env{"STIPEND_CUT_ANSWERS": "hold"})
	survivor := w.start(lease)
	ada, ben := w.person("ada", survivor.conn), w.person("ben", survivor.conn)
	ben.over(holding.conn).begin(hang)
	offered, err := ben.offered()
	w.must(err)
	holding.Kill()

	began := time.Now()
	ada.over(doomed.conn).begin(hang)
	w.awaitHolds(1, "output_speed > 0 AND (SELECT seen_at FROM writers w WHERE w.writer = holds.writer) > admitted_at + interval '0.8 s'")
	doomed.Kill()
	lived := time.Since(began)

	w.awaitHolds(0, "true")
	estimate, adasErr := ada.tally()
	whole, bensErr := ben.tally()
	w.must(errors.Join(adasErr, bensErr, same("tokens and cost", [2]int64{whole.input + whole.output, whole.cost}, [2]int64{offered.GetHeld().GetTokens(), offered.GetHeld().GetCostMicros()})))
	if most := cutOutput + int64(100*lived.Seconds()) + 45; estimate.output < 60 || estimate.output > most {
		t.Errorf("%d output tokens were counted for %v at 100 a second", estimate.output, lived)
	}
}

func TestALateSettlementReplacesTheEstimate(t *testing.T) {
	w := newWorld(t)
	frozen, other := w.start(shortLease), w.start(shortLease)
	p := w.person("ada", other.conn)
	a := p.over(frozen.conn).begin(pause)
	w.awaitEstimates(1)

	w.must(frozen.Process.Signal(syscall.SIGSTOP))
	p.settlesAt(cut)
	w.until(func() error {
		metrics, err := other.Get(t.Context(), "/metrics")
		return errors.Join(err, same("one lapse in the metrics", strings.Contains(metrics, "\nstipend_lapsed_holds_total 1\n"), true))
	})

	w.must(frozen.Process.Signal(syscall.SIGCONT))
	w.resume()
	w.finishes(a)
	p.settlesAt(whole(1))
	w.awaitHolds(0, "true")
}

func TestAnAdmissionWhoseAcknowledgementIsLostIsNotLeftBehind(t *testing.T) {
	w := newWorld(t)
	proxy, throughProxy := w.proxy()
	// The lease outlasts the test, and the lost hold would take the only slot.
	p := w.person("ada-lovelace", w.start(throughProxy, env{"STIPEND_HOLD_LEASE": "1h", "STIPEND_MAX_AT_ONCE": "1"}).conn)

	lost := proxy.SwallowCommit([]byte(p.subject))
	w.finishes(p.ask(answer))
	w.await("the loss", lost)
	p.settlesAt(whole(1))
	w.must(same("questions at the provider", w.calls.Load(), 1))
}

func TestAQuestionIsNoRepeatOfItsOwnLostAdmission(t *testing.T) {
	w := newWorld(t)
	proxy, throughProxy := w.proxy()
	p := w.person("ada-lovelace", w.start(throughProxy).conn)
	req := rig.Question(assistant, answer, output)
	req.RequestId = "one"

	lost := proxy.SwallowCommit([]byte(p.subject))
	w.finishes(rig.Ask(p.bearing, p.conn, req))
	w.await("the loss", lost)
	w.failsWith(rig.Ask(p.bearing, p.conn, req), "ALREADY_ASKED")
	p.settlesAt(whole(1))
}

func TestASettlementWhoseAcknowledgementIsLostCountsOnce(t *testing.T) {
	w := newWorld(t)
	proxy, throughProxy := w.proxy()
	r := w.start(throughProxy)
	p := w.person("ada-lovelace", r.conn)
	a := p.begin(pause)

	lost := proxy.SwallowCommit([]byte(p.subject))
	w.resume()
	w.finishes(a)
	w.await("the loss", lost)
	w.terminate(r) // it has no retry left after this
	p.over(w.start().conn).settlesAt(whole(1))
}
