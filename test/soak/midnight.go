//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/test/rig"
)

// midnightLead is how long before midnight the clock is set, to run through it.
const midnightLead = time.Second

// startClock starts the replicas' clock at noon before a midnight that is still to come.
func (d *deployment) startClock(folder string, monthEnds bool) error {
	next := figures.CalendarAt(time.Now().Add(12 * time.Hour))
	if d.midnight = next.NextMonth; !monthEnds {
		if d.midnight = next.Tomorrow; d.midnight.Equal(next.NextMonth) {
			d.midnight = d.midnight.AddDate(0, 0, 1)
		}
	}
	d.clock = rig.Clock(filepath.Join(folder, "clock"))
	return d.clock.Set(d.midnight.Add(-12 * time.Hour))
}

// passMidnight kills a replica in the day's last second, so that its holds lapse on the next.
func (l *load) passMidnight(ctx context.Context, kill fault) error {
	d := l.deployment
	awaitCoverage(ctx, time.Minute, func() bool { return len(l.met.silentOn(0)) == 0 })
	if err := errors.Join(d.clock.Set(d.midnight.Add(-midnightLead)), kill.do(ctx)); err != nil {
		return err
	}
	err := rig.Until(ctx, func() error {
		if now := d.clock.Now(); now.Before(d.midnight) {
			return fmt.Errorf("it is only %v", now)
		}
		return nil
	})
	// Limits only rise, so those of a day bite on the second only once it has had more use than the first.
	l.atLeast = 3 * int(l.asked.Load())
	return err
}
