//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stipend/stipend/test/rig"
)

const (
	// questionsPerCycle is how many questions there are to each cycle of faults.
	questionsPerCycle = 15_000
	mostCycles        = 12
	// longestQuestion is from its asking to its count, with a wait, a silence and a restart of the database.
	longestQuestion = 30 * time.Second
	// recovery is how long the replicas may take to find that the database is back.
	recovery = 5 * time.Second
	// faultGap separates the faults. An answer that was delivered during an outage is
	// known only to its replica until it is stored, and a kill must not prevent that.
	faultGap = time.Second
)

// A fault is one injected failure, with its recovery.
type fault struct {
	name string
	do   func(context.Context) error
}

// stopDatabase returns what to call once it is back.
func (d *deployment) stopDatabase(how rig.Shutdown) (back func()) {
	d.backAt.Store(math.MaxInt32)
	d.primary.Stop(how)
	return func() { d.backAt.Store(time.Now().Unix()) }
}

// injectFaults spreads the faults over the run's questions.
func (o *outcome) injectFaults(ctx context.Context, d *deployment, l *load) error {
	kill := fault{"kill -9 of a replica", func(ctx context.Context) error {
		slot := (len(o.killed) + 1) % len(d.slots)
		r := d.replica(slot)
		r.Kill()
		r.killed = time.Now()
		o.killed = append(o.killed, r.killed)
		return d.fill(ctx, slot)
	}}
	restart := func(name string, how rig.Shutdown) fault {
		return fault{name, func(ctx context.Context) error {
			defer d.stopDatabase(how)()
			return d.primary.Start(ctx)
		}}
	}
	promote := fault{"promotion of the standby", func(ctx context.Context) error {
		defer d.stopDatabase(rig.Immediate)()
		d.primary = d.standby
		return d.primary.Promote(ctx)
	}}

	var faults []fault
	cycles := min(max(l.questions/questionsPerCycle, 1), mostCycles)
	for cycle := range cycles {
		if !l.chaos {
			faults = append(faults, kill, kill)
			continue
		}
		faults = append(faults, kill, restart("database restart", rig.Fast), kill, restart("database crash", rig.Immediate))
		if cycle == cycles/2 {
			faults = append(faults, promote, kill)
		}
	}
	if l.plans {
		midnight := fault{"kill -9 just before midnight", func(ctx context.Context) error { return l.passMidnight(ctx, kill) }}
		faults = slices.Insert(faults, len(faults)/4, midnight)
	}
	for i, f := range faults {
		if err := l.awaitAsked(ctx, l.questions*(i+1)/(len(faults)+1)); err != nil {
			return err
		}
		if err := errors.Join(o.noteSizes(ctx, d), f.do(ctx), d.awaitReady(ctx)); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		o.events = append(o.events, f.name)
		// The replicas must serve again before the next fault, also after the last.
		if err := l.awaitAsked(ctx, int(l.asked.Load())+4*l.askers); err != nil {
			return err
		}
		pause(ctx, faultGap)
	}
	return nil
}
