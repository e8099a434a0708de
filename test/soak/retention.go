//go:build unix

package main

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// bystanders is how many well-behaved people ask while retention runs.
const bystanders = 200

// A retentionOutcome is how the run's own month was removed.
type retentionOutcome struct {
	before, during *phase
	lasted         time.Duration
	// stayed counts the rows of that month that are left in the log and the figures.
	stayed int64
}

// forgetTheRun has people ask on the last day on which the run is kept, and on the next while
// all replicas remove it at once, as they do after midnight.
func forgetTheRun(ctx context.Context, l *load, model *noisyProvider) (*retentionOutcome, error) {
	d, asOperator := l.deployment, rig.Bearing(ctx, rig.OperatorToken())
	end := figures.CalendarAt(d.midnight).Month.AddDate(0, 3, 0)
	err := d.clock.Set(end.Add(-time.Hour))
	for slot := 1; slot < len(d.slots); slot++ {
		err = errors.Join(err, d.fill(ctx, slot))
	}
	_, policyErr := l.operator().SetPolicy(asOperator, &pb.SetPolicyRequest{
		Policy: &pb.Policy{DefaultPlan: new(openPlan), DailyCapMicros: new(int64(1e12))}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"default_plan", "daily_cap_micros"}},
	})
	if err = errors.Join(err, policyErr, awaitTools(ctx, d)); err != nil {
		return nil, err
	}
	apps, err := enrolApps(ctx, d, model, min(bystanders, len(l.people)))
	if err != nil {
		return nil, err
	}

	for _, a := range apps {
		a.stored, a.plain = false, true
	}
	// Collecting the soak's own garbage among a million questions takes both cores for seconds.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	o := &retentionOutcome{}
	for _, lasts := range []time.Duration{2 * thinkingTime, l.phase} { // the first only warms the replicas up
		stop := startApps(ctx, apps, l.seed)
		pause(ctx, lasts)
		o.before = stop()
	}

	stop := startApps(ctx, apps, l.seed)
	err, began := d.clock.Set(end), time.Now()
	var forgetting errgroup.Group
	for slot := range d.slots {
		forgetting.Go(func() error {
			_, err := pb.NewAssistantOperatorClient(d.replica(slot).conn).ForgetOldFigures(asOperator, &pb.ForgetOldFiguresRequest{})
			return err
		})
	}
	err = errors.Join(err, forgetting.Wait())
	o.lasted = time.Since(began)
	pause(ctx, thinkingTime-o.lasted) // so that each has asked
	o.during = stop()
	old := " WHERE day < '" + figures.KeptFrom(end).Format(daily) + "')"
	return o, errors.Join(err, d.primary.Query(ctx, rig.Database, "SELECT (SELECT count(*) FROM questions"+old+" + (SELECT count(*) FROM figures"+old, &o.stayed))
}

// checkRetention checks that the month is gone, and that no one noticed.
func (r *report) checkRetention() {
	r.addLine("Retention", "removed the run in %v; %d rows stayed", r.lasted.Round(100*time.Millisecond), r.stayed)
	if r.stayed > 0 {
		r.breach("retention left %d rows", r.stayed)
	}
	r.comparePhases("retention", r.before, r.during)
}
