//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/test/rig"
)

// watchEvery is how often memory and leases are read.
const watchEvery = 100 * time.Millisecond

// replicaHealth is how one replica bore the run.
type replicaHealth struct {
	replica *replica
	// idle and peak are its resident memory, in MiB.
	idle, peak float64
	// death says how it died, if it did.
	death string
	// buffered and lapsed are its metrics after the noise, and unread why they could not be read.
	buffered, lapsed float64
	unread           error
}

// watch follows the replicas' memory and the leases until stop. Its context ends with any replica.
func (n *noisyOutcome) watch(ctx context.Context, d *deployment) (_ context.Context, stop func() error, err error) {
	for _, r := range d.all {
		h := &replicaHealth{replica: r, idle: rig.MemoryOf(r.Process.Pid, "VmRSS")}
		if h.idle == 0 {
			return nil, nil, errors.New("the noisy form needs Linux, to read the replicas' memory")
		}
		n.health = append(n.health, h)
	}
	conn, err := pgx.Connect(ctx, d.primary.URL(rig.Database))
	if err != nil {
		return nil, nil, err
	}
	running, end := context.WithCancel(ctx)
	var watching sync.WaitGroup
	for _, h := range n.health {
		watching.Go(func() {
			defer end()
			for h.alive() && pause(running, watchEvery) {
				continue
			}
		})
	}
	var leaseErr error
	n.leastLease = holdLease
	watching.Go(func() {
		for leaseErr == nil && pause(running, watchEvery) {
			var left time.Duration
			leaseErr = conn.QueryRow(ctx, `SELECT least((SELECT min(lease_until) FROM holds) - now(),
				(SELECT min(lease_until) FROM conversations WHERE state = 'thinking') - now(), '1 hour')`).Scan(&left)
			n.leastLease = min(n.leastLease, left)
		}
	})
	return running, func() error {
		end()
		watching.Wait()
		return errors.Join(leaseErr, conn.Close(ctx))
	}, nil
}

// alive notes the replica's peak, and kills it past the limit as the kernel would.
func (h *replicaHealth) alive() bool {
	peak := rig.MemoryOf(h.replica.Process.Pid, "VmHWM")
	switch h.peak = max(h.peak, peak); {
	case peak == 0:
		h.death = fmt.Sprint("it ended: ", h.replica.Wait())
	case peak > memoryLimitMiB:
		h.replica.Kill()
		h.death = fmt.Sprintf("it was killed at %.0f MiB", peak)
	}
	return h.death == ""
}

func (n *noisyOutcome) anyDied() bool {
	return slices.ContainsFunc(n.health, func(h *replicaHealth) bool { return h.death != "" })
}

// awaitCalm gives the replicas time to free what the noise took. What stays is for the report to name.
func (n *noisyOutcome) awaitCalm(ctx context.Context) {
	calming, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, h := range n.health {
		_ = rig.Until(calming, func() error {
			var page string
			if page, h.unread = h.replica.Get(ctx, "/metrics"); h.unread != nil {
				return h.unread
			}
			var errs [2]error
			h.buffered, errs[0] = metric(page, "stipend_buffered_bytes")
			h.lapsed, errs[1] = metric(page, "stipend_lapsed_holds_total")
			if h.unread = errors.Join(errs[:]...); h.buffered != 0 {
				return errors.New("bytes are buffered")
			}
			return nil
		})
	}
}

// cpuSeconds returns what the soak itself and the replicas have used so far.
func cpuSeconds(ctx context.Context, d *deployment) (used [2]float64) {
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own)
	used[0] = time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds()
	for _, r := range d.all {
		page, _ := r.Get(ctx, "/metrics") // the figure is only reported
		seconds, _ := metric(page, "process_cpu_seconds_total")
		used[1] += seconds
	}
	return used
}

func metric(page, name string) (float64, error) {
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}
