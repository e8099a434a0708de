//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// member returns someone in the plan and the group, who calls the operator's replica.
func (o operator) member(subject string) person {
	o.assignPlan(subject, plan)
	o.assignGroup(subject, group)
	return o.newcomer(subject, o.replica)
}

func (b oldBinary) sharesAGroupsBudget(t *testing.T) {
	w, five := newWorld(t), whole(5)
	old, o := b.besideNew(w, env{"STIPEND_MAX_AT_ONCE": "100"})
	o.setGroup(&pb.Limits{MonthlyTokens: new(five.input + five.output + slack)})
	members := []person{o.member("ada"), o.member("ben"), o.member("cleo")}
	limitCase{whileHeld: "BUDGET_HELD", onceUsed: "LIMIT_REACHED"}.holds(w, members, members[0].begin(pause), o.replica, old)
	w.must(errors.Join(w.heldSumsAreRight(), o.poolsUsed(five)))
}

// A replica of v1 sums the holds themselves. The new one has running sums, which lack v1's holds.
func (b oldBinary) sharesACapWithMembers(t *testing.T) {
	t.Parallel()
	for byOld := 1; byOld < 5; byOld += 3 {
		t.Run(fmt.Sprint("with ", byOld, " of five holds by the old replica"), func(t *testing.T) {
			w := newWorld(t)
			old, o := b.besideNew(w, env{"STIPEND_MAX_AT_ONCE": "100"})
			o.setPolicy(&pb.Policy{MonthlyCapMicros: new(whole(5).cost + 15*slack)})
			o.setGroup(&pb.Limits{MonthlyTokens: new(int64(1e6))})
			ada, ben := o.member("ada"), w.person("ben", old.conn)
			var open []*rig.Answer
			for i := range 5 {
				if i < byOld {
					open = append(open, ben.begin(pause))
				} else {
					open = append(open, ada.begin(pause))
				}
			}
			refuseAll := func(reason string) {
				var asking sync.WaitGroup
				refused := make([]*rig.Answer, 12)
				for i := range refused {
					asking.Go(func() { refused[i] = []person{ada, ben, ben.over(o.conn)}[i%3].ask(answer).Rest() })
				}
				asking.Wait()
				for _, a := range refused {
					w.failsWith(a, reason)
					w.must(same("the limit", rig.Refusal(a.Err).GetMetadata()["limit"], "monthly_cap_micros"))
				}
			}
			refuseAll("BUDGET_HELD")
			w.must(w.heldSumsAreRight())

			w.resume()
			for _, a := range open {
				w.finishes(a)
			}
			w.awaitInstanceUse(old, whole(5))
			w.awaitInstanceUse(o.replica, whole(5))
			refuseAll("LIMIT_REACHED")
			w.must(errors.Join(same("questions at the provider", w.calls.Load(), 5), w.heldSumsAreRight(), o.poolsUsed(whole(int64(5-byOld)))))
		})
	}
}

func (b oldBinary) countsAMembersLapsedHolds(t *testing.T) {
	// The plan's limit covers a part of the first estimate, and credit pays for the rest.
	const allowance, credit = 100, 1_000_000
	setUp := func(t *testing.T) (w *world, old *replica, o operator, ada person) {
		w = newWorld(t)
		old, o = b.besideNew(w, shortLease)
		o.setPlan(&pb.Plan{Budget: &pb.Limits{MonthlyCostMicros: new(int64(allowance))}})
		ada = o.member("ada")
		o.addCredit(ada.subject, credit)
		return w, old, o, ada
	}
	// counted checks all that a member's use is counted in, once the old replica has it in the figures.
	counted := func(o operator, ada person, want tally) {
		o.t.Helper()
		o.awaitInstanceUse(o.replica, want)
		credits, err := o.ListCredits(o.bearing, &pb.ListCreditsRequest{Subject: ada.subject})
		o.must(err)
		offered, err := ada.over(o.conn).offered()
		o.must(errors.Join(err, o.heldSumsAreRight(), o.poolsUsed(want),
			same("credit spent", credits.GetCredits()[0].GetSpentMicros(), want.cost-allowance),
			same("credit left", credits.GetCreditMicros(), credit-want.cost+allowance),
			same("use that credit paid", offered.GetUsedThisMonth().GetCreditMicros(), want.cost-allowance)))
	}

	t.Parallel()
	t.Run("of a killed replica", func(t *testing.T) {
		w, old, o, ada := setUp(t)
		ada.begin(hang)
		ada.begin(hang)
		w.awaitEstimates(2)
		w.must(w.heldSumsAreRight())
		// The holds settle where they were admitted.
		o.assignGroup(ada.subject, "")
		o.Kill()
		// Only the old replica is there to count them.
		both := ada.over(old.conn).settlesAt(cut.plus(cut))
		counted(w.operator(w.start()), ada, both)
	})
	t.Run("of a replica that comes back", func(t *testing.T) {
		w, old, o, ada := setUp(t)
		a := ada.begin(pause)
		w.awaitEstimates(1)
		w.must(o.Process.Signal(syscall.SIGSTOP))
		lapsed := ada.over(old.conn).settlesAt(cut)
		w.must(o.Process.Signal(syscall.SIGCONT))
		w.must(o.AwaitReady(w.ctx))
		counted(o, ada, lapsed)

		w.resume()
		w.finishes(a)
		ada.over(old.conn).settlesAt(whole(1))
		counted(o, ada, whole(1))
	})
}

// poolsUsed returns nil if the plan and the group have both used this much.
func (o operator) poolsUsed(want tally) error {
	plans, plansErr := o.ListPlans(o.bearing, &pb.ListPlansRequest{})
	groups, groupsErr := o.ListGroups(o.bearing, &pb.ListGroupsRequest{})
	if err := errors.Join(plansErr, groupsErr); err != nil {
		return err
	}
	var days [2]int64
	err := o.pg.Query(o.ctx, o.database, "SELECT sum(tokens)::bigint, sum(cost_micros)::bigint FROM pool_use WHERE NOT monthly", &days[0], &days[1])
	pair := func(u *pb.Use) [2]int64 { return [2]int64{u.GetTokens(), u.GetCostMicros()} }
	used := [2]int64{want.input + want.output, want.cost}
	return errors.Join(err, same("both pools' tokens and cost by day", days, [2]int64{2 * used[0], 2 * used[1]}),
		same("the plan's tokens and cost", pair(plans.GetPlans()[0].GetUsedThisMonth()), used),
		same("the group's tokens and cost", pair(groups.GetGroups()[0].GetUsedThisMonth()), used))
}

func (w *world) heldSumsAreRight() error {
	wrong, err := w.pg.WrongHeldSums(w.ctx, w.database)
	return errors.Join(err, same("running sums that differ from the holds", fmt.Sprint(wrong), "[]"))
}
