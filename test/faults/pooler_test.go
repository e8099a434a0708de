//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

const poolerSetting = "default_query_exec_mode=cache_describe"

// pooledURL connects through a PgBouncer with fewer connections than there are replicas.
func (w *world) pooledURL() string {
	program := rig.Need(w.t, "pgbouncer")
	pooler := closing(w, func() (*rig.Front, error) { return rig.StartPgBouncer(w.ctx, program, w.pg, 2) })
	return w.pg.URL(w.database, pooler.Addr)
}

func TestEverythingWorksThroughATransactionPooler(t *testing.T) {
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) { workThroughPooler(t, mode) })
	}
}

func workThroughPooler(t *testing.T, mode string) {
	w := newWorld(t)
	settings := w.settings(shortLease, env{"DATABASE_URL": w.pooledURL() + "&default_query_exec_mode=" + mode})

	// The replicas migrate the empty database together.
	var started [3]*rig.Replica
	var errs [3]error
	var working sync.WaitGroup
	for i := range started {
		working.Go(func() { started[i], errs[i] = rig.Serve(w.ctx, binary, settings) })
	}
	working.Wait()
	var people []person
	for i := range started {
		r := w.adopt(started[i], errs[i])
		w.must(r.AwaitReady(w.ctx))
		people = append(people, w.person(fmt.Sprint("person-", i), r.conn))
	}

	for i, p := range people {
		working.Go(func() {
			for j := range 10 {
				errs[i] = errors.Join(errs[i], p.over(people[j%3].conn).ask(answer).Rest().Err)
			}
		})
	}
	working.Wait()
	w.must(errors.Join(errs[:]...))
	for _, p := range people {
		p.settlesAt(whole(10))
	}

	p := people[0]
	p.over(people[2].conn).begin(hang)
	w.awaitEstimates(1)
	started[2].Kill()
	p.settlesAt(whole(10).plus(cut))

	operator, ctx := pb.NewAssistantOperatorClient(p.conn), rig.Bearing(w.ctx, rig.OperatorToken())
	listed, err := operator.ListPeople(ctx, &pb.ListPeopleRequest{})
	w.must(errors.Join(err, same("people", len(listed.GetPeople()), 3)))
	figures, err := operator.ListFigures(ctx, &pb.ListFiguresRequest{})
	w.must(errors.Join(err, same("requests", figures.GetTotal().GetRequests(), 31)))
	_, err = operator.Change(ctx, &pb.ChangeRequest{Account: p.account, Assistants: []string{assistant}, Budget: &pb.Limits{DailyTokens: new(int64(0))}})
	w.must(err)
	w.failsWith(p.over(people[1].conn).ask(answer), "LIMIT_REACHED")
	_, err = operator.Revoke(ctx, &pb.RevokeRequest{Account: p.account})
	w.must(err)
	w.failsWith(p.over(people[1].conn).ask(answer), "NOT_GRANTED")
	_, err = operator.DeletePerson(ctx, &pb.DeletePersonRequest{Account: p.account})
	w.must(err)
	_, err = operator.ForgetOldFigures(ctx, &pb.ForgetOldFiguresRequest{})
	w.must(err)
}

func TestAPoolerWithoutItsSettingIsRefusedWithAdvice(t *testing.T) {
	w := newWorld(t)
	w.unlogged = true
	settings := w.settings(env{"DATABASE_URL": w.pooledURL()})
	for range 2 { // the second start finds what the first left in the pooler's connections
		r, err := rig.Serve(w.ctx, binary, settings)
		if err == nil {
			w.adopt(r, nil)
			t.Fatal("the replica started, and would fail its calls at random")
		}
		if !strings.Contains(err.Error(), poolerSetting) || !strings.Contains(err.Error(), "DATABASE_URL") {
			t.Fatalf("the error does not say what to set: %v", err)
		}
	}
}
