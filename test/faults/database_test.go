//go:build unix

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

func unavailable(err error) bool { return status.Code(err) == codes.Unavailable }

// awaitUnready waits until a replica is unready for that reason, and yet alive.
func (w *world) awaitUnready(r *replica, why string) {
	w.t.Helper()
	w.until(func() error { return same("readiness", fmt.Sprint(r.Probe(w.ctx, "/readyz")), "/readyz: 503 "+why) })
	w.must(r.Probe(w.ctx, "/healthz"))
}

func (w *world) health(r *replica, want healthpb.HealthCheckResponse_ServingStatus) error {
	health, err := healthpb.NewHealthClient(r.conn).Check(w.ctx, &healthpb.HealthCheckRequest{})
	return errors.Join(err, same("gRPC health", health.GetStatus(), want))
}

// refusesAll checks how a replica behaves while its database is unavailable.
func (p person) refusesAll(r *replica) {
	p.t.Helper()
	calls := p.calls.Load()
	p.failsWith(p.ask(answer), "STORE_UNAVAILABLE") // whether or not it has noticed yet
	p.awaitUnready(r, "the database is away")
	p.must(p.health(r, healthpb.HealthCheckResponse_NOT_SERVING))
	p.failsWith(p.ask(answer), "STORE_UNAVAILABLE")
	_, err := p.offered()
	p.must(same("ListOffered", rig.Reason(err), "STORE_UNAVAILABLE"))
	p.must(same("questions at the provider", p.calls.Load(), calls))
}

func (w *world) awaitRecovery(r *replica) {
	w.t.Helper()
	w.must(r.AwaitReady(w.ctx))
	w.must(w.health(r, healthpb.HealthCheckResponse_SERVING))
}

func TestAReplicaWaitsForADatabaseThatIsAwayAtStartUp(t *testing.T) {
	w := newWorldWithOwnCluster(t)
	w.pg.Stop(rig.Fast)
	r := w.adopt(rig.Serve(w.ctx, binary, w.settings()))
	person{world: w, bearing: rig.Bearing(w.ctx, rig.Token("ada")), conn: r.conn}.refusesAll(r)

	w.must(w.pg.Start(w.ctx))
	w.awaitRecovery(r)
	w.finishes(w.person("ada", r.conn).ask(answer))
}

func TestAReplicaOutlivesADatabaseThatIsAwayBetweenQuestions(t *testing.T) {
	w := newWorldWithOwnCluster(t)
	r := w.start()
	p := w.person("ada", r.conn)
	for _, how := range []rig.Shutdown{rig.Fast, rig.Immediate} {
		w.finishes(p.ask(answer))
		w.pg.Stop(how)
		p.refusesAll(r)
		w.must(w.pg.Start(w.ctx))
		w.awaitRecovery(r)
	}
	w.finishes(p.ask(answer))
	p.settlesAt(whole(3))
}

func TestAnAnswerIsDeliveredAndCountedThoughTheDatabaseGoesMidStream(t *testing.T) {
	// Each outage returns the settings of a replica, and the means to begin and end it.
	for name, outage := range map[string]func(*testing.T) (w *world, settings env, begin, end func()){
		"crashed": func(t *testing.T) (*world, env, func(), func()) {
			w := newWorldWithOwnCluster(t)
			return w, nil, func() { w.pg.Stop(rig.Immediate) }, func() { w.must(w.pg.Start(w.ctx)) }
		},
		"dropped": func(t *testing.T) (*world, env, func(), func()) {
			w := newWorld(t)
			proxy, throughProxy := w.proxy()
			return w, throughProxy, proxy.Drop, proxy.Restore
		},
		"blackholed": func(t *testing.T) (*world, env, func(), func()) {
			w := newWorld(t)
			proxy, throughProxy := w.proxy()
			return w, throughProxy, proxy.Blackhole, proxy.Restore
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, settings, begin, end := outage(t)
			r := w.start(settings)
			p := w.person("ada", r.conn)
			a := p.begin(pause)

			begin()
			w.resume()
			p.refusesAll(r)
			w.finishes(a)
			if a.Finished.GetUsedToday() != nil {
				t.Error("an answer that is not counted yet tells the day's use")
			}

			end()
			w.awaitRecovery(r)
			p.settlesAt(whole(1))
			w.finishes(p.ask(answer))
		})
	}
}

func TestConnectionsToASilentHostDoNotClogThePool(t *testing.T) {
	w := newWorld(t)
	proxy, throughProxy := w.proxy()
	r := w.start(throughProxy)
	p := w.person("ada", r.conn)
	fillPool := func() {
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() { _, _ = p.offered() })
		}
		calls.Wait()
	}
	fillPool() // opens all of the pool's connections
	proxy.Blackhole()
	fillPool() // and leaves a call stuck on each
	proxy.Restore()
	w.awaitRecovery(r)

	// The driver would wait 15 s on each of them before it opened a new one.
	var cancel context.CancelFunc
	p.bearing, cancel = context.WithTimeout(p.bearing, 10*time.Second)
	defer cancel()
	w.finishes(p.ask(answer))
}

func TestAReplicaCutOffInsideATransactionDoesNotKeepItsLocks(t *testing.T) {
	w := newWorld(t)
	proxy, throughProxy := w.proxy()
	cutOff := w.start(throughProxy)
	p := w.person("ada", w.start().conn)

	account := uuid.MustParse(p.account)
	locked := proxy.BlackholeAfter(account[:])
	_, err := pb.NewAssistantOperatorClient(cutOff.conn).Revoke(rig.Bearing(w.ctx, rig.OperatorToken()), &pb.RevokeRequest{Account: p.account})
	w.await("the lock", locked)
	w.must(same("Revoke", rig.Reason(err), "STORE_UNAVAILABLE"))

	w.finishes(p.ask(answer))
	p.settlesAt(whole(1))
}

func TestNoHoldLapsesWithinALeaseOfTheDatabaseComingBack(t *testing.T) {
	const lease = 4 * time.Second
	w := newWorldWithOwnCluster(t)
	settings := env{"STIPEND_HOLD_LEASE": lease.String()}
	doomed, other := w.start(settings), w.start(settings)
	p := w.person("ada", other.conn)
	p.over(doomed.conn).begin(hang)
	w.awaitEstimates(1)

	w.pg.Stop(rig.Fast)
	doomed.Kill() // to the other replica, a dead one looks like one that is slow to come back
	time.Sleep(lease)
	w.must(w.pg.Start(w.ctx))

	p.settlesAt(cut)
	// Neither PostgreSQL's start-up nor the time it takes to see the lapse counts as grace.
	var lapsed time.Time
	w.must(w.pg.Query(w.ctx, w.database, "SELECT lapsed_at FROM lapsed_holds", &lapsed))
	if waited := lapsed.Sub(w.pg.AcceptingSince()); waited < lease {
		t.Errorf("the hold lapsed %v after the database came back, within the lease of %v", waited, lease)
	}
}

func TestAReplicaFollowsAFailover(t *testing.T) {
	w := newWorldWithOwnCluster(t)
	standby := closing(w, func() (*rig.Postgres, error) { return w.pg.AddStandby(w.ctx) })
	// The standby comes first, so the replica must skip it until it is promoted.
	r := w.start(env{"DATABASE_URL": w.pg.URL(w.database, standby.Addr, w.pg.Addr)})
	p := w.person("ada", r.conn)
	w.finishes(p.ask(answer))
	a := p.begin(pause)

	w.pg.Stop(rig.Immediate)
	p.refusesAll(r)
	w.resume()
	w.finishes(a)

	w.must(standby.Promote(w.ctx))
	w.awaitRecovery(r)
	w.finishes(p.ask(answer))
	p.settlesAt(whole(3))
}
