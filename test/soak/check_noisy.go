//go:build unix

package main

import (
	"maps"
	"runtime"
	"slices"
	"time"
)

// minForP99 is the fewest questions of a phase from which a 99th percentile is taken.
const minForP99 = 1000

// checkNoise reports the floods, and checks that they reached every limit.
func (r *report) checkNoise() {
	r.addLine("Run", "%d replicas, the database %v away, %d well-behaved and %d noisy people, seed %d, %v",
		r.replicas, databaseLatency, r.options.people, len(r.people)-r.options.people, r.seed, r.took.Round(time.Second))
	r.addLine("Noisy calls", "%d (%v)", r.noise.all.sum(), r.noise.all)
	for _, name := range slices.Sorted(maps.Keys(r.noise.endings)) {
		r.addLine("  "+name, "%d (%v)", r.noise.endings[name].sum(), r.noise.endings[name])
	}
	r.addLine("Refused for load", "%v", r.noise.refused)
	r.addLine("Brought about", "%v", r.noise.seen)
	r.addLine("Cores busy in the noise", "%.2f by the soak and %.2f by the replicas, of %d; PostgreSQL and the floods' sender are not counted", r.cores[0], r.cores[1], runtime.NumCPU())
	if err := r.noise.missing(); err != nil {
		r.breach("%v", err)
	}
}

// checkHealth checks the replicas' lives, memory and leases.
func (r *report) checkHealth() {
	enforcer := "the soak, which kills a replica whose resident memory passes it"
	if r.cgroup != "" {
		enforcer = "a cgroup for each replica, and " + enforcer
	}
	r.addLine("Memory limit", "%d MiB, kept by %s", memoryLimitMiB, enforcer)
	for i, h := range r.health {
		r.addLine("Replica's memory", "%.0f MiB idle, %.0f at its peak: %.0f more, of %d allowed; %.0f bytes buffered after the noise",
			h.idle, h.peak, h.peak-h.idle, 2*maxBufferedMiB, h.buffered)
		if h.death != "" {
			r.breach("replica %d died: %s", i, h.death)
		}
		if h.peak-h.idle > 2*maxBufferedMiB {
			r.breach("replica %d took %.0f MiB more than when idle", i, h.peak-h.idle)
		}
		if h.unread != nil && !r.anyDied() {
			r.breach("the metrics of replica %d could not be read: %v", i, h.unread)
		}
		if h.buffered != 0 {
			r.breach("replica %d kept %.0f bytes buffered", i, h.buffered)
		}
		if h.lapsed > 0 {
			r.breach("replica %d found %.0f holds lapsed", i, h.lapsed)
		}
	}
	r.addLine("Leases of holds and turns", "at least %v of %v were always left", r.leastLease.Round(10*time.Millisecond), holdLease)
	// One with less could have lapsed, and been cleared away, before the next reading.
	if r.leastLease < 2*watchEvery {
		r.breach("a lease ran out")
	}
}

// checkApps checks that the well-behaved people did not notice the noise.
func (r *report) checkApps() {
	if r.noiseErr != nil {
		r.breach("during the noise: %v", r.noiseErr)
	}
	r.comparePhases("the noise", r.quiet, r.loud)
}

// comparePhases checks that what ran in the second failed no question, and at most doubled the p99 time to first text.
func (r *report) comparePhases(what string, without, with *phase) {
	for _, p := range []*phase{without, with} {
		name := map[*phase]string{without: "without ", with: "with "}[p] + what
		r.addLine("Well-behaved, "+name, "%d answered, %d refused or failed", len(p.all()), p.failures.sum())
		for _, failure := range slices.Sorted(maps.Keys(p.failures)) {
			r.breach("%d times %s: %s", p.failures[failure], name, failure)
		}
		if least := map[bool]int{false: 1, true: minForP99}[r.timed]; len(p.all()) < least {
			r.breach("fewer than %d questions were answered %s", least, name)
		}
	}
	compare := func(label string, quiet, loud []time.Duration) (ratio float64) {
		ratio = float64(percentile(loud, 99)) / float64(percentile(quiet, 99))
		r.addLine(label, "p50 %v without and %v with %s; p99 %v and %v, or %.2f times",
			percentile(quiet, 50), percentile(loud, 50), what, percentile(quiet, 99), percentile(loud, 99), ratio)
		return ratio
	}
	if ratio := compare("Time to first text", without.all(), with.all()); r.timed && ratio > 2 {
		r.breach("%s made the p99 time to first text %.2f times as long", what, ratio)
	}
	for _, kind := range slices.Sorted(maps.Keys(without.firstText)) {
		compare("  of a "+kind, without.firstText[kind], with.firstText[kind])
	}
}

func (p *phase) all() []time.Duration {
	return slices.Concat(slices.Collect(maps.Values(p.firstText))...)
}

// percentile is by nearest rank, and 0 for no times.
func percentile(times []time.Duration, p int) time.Duration {
	if len(times) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(times))[(len(times)*p-1)/100].Round(100 * time.Microsecond)
}
