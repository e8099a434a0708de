//go:build unix

// Soak asks real replicas a great many questions on tight budgets, and compares
// Stipend's figures with a ledger that the mock provider keeps by itself. It
// prints a report, and exits with 1 on any breach.
//
//	go run ./test/soak
//	go run ./test/soak -cap
//	go run ./test/soak -chaos
//	go run ./test/soak -chaos -hold
//	go run ./test/soak -plans
//	go run ./test/soak -noisy
//	go run ./test/soak -outage
//	go run ./test/soak -all
//
// The seed fixes what each question is and how the provider treats it. Timing,
// and so which questions a budget refuses, differs from run to run.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	questions, people, replicas int
	// askers is how many people ask at a time, each up to five questions at once.
	askers int
	seed   uint64
	chaos  bool
	// wholeHolds has cut answers counted at their holds, so that no estimate excuses an excess.
	wholeHolds bool
	// capped puts all people under one daily cap on money.
	capped bool
	// plans gives people plans, groups and credit under a cap, kills replicas, and has
	// midnight pass. With monthEnds, that midnight also ends a month.
	plans, monthEnds bool

	// noisy has people ask for a phase by themselves, and for another beside people who flood.
	noisy bool
	phase time.Duration
	// outage has a provider go down for a third of each of five phases, and the settings change all the while.
	outage bool
	// all is chaos and plans together, with a fallback, every front, bouts of noise that last a phase, and retention.
	all bool
	// timed checks the time to first text, the error of estimates and the growth of tables, which a short run cannot.
	timed bool
	// cgroup is where the replicas get a memory limit from the kernel, or empty.
	cgroup string
}

// kills reports whether replicas are killed.
func (o options) kills() bool { return o.chaos || o.plans }

// usualQuestions is the length of a run, for which the steps of shared budgets are chosen.
const usualQuestions = 70_000

// length is how many times longer than usual the run is, and at least 1.
func (o options) length() int64 { return int64(max(o.questions/usualQuestions, 1)) }

func main() {
	var o options
	flag.IntVar(&o.questions, "questions", 0, "how many questions to ask, at least (default 70000; with -all, a million)")
	flag.IntVar(&o.people, "people", 0, "how many people there are (default 200; with -chaos or -plans, 600; with -all, 2500; with -noisy, 48 well-behaved ones)")
	flag.IntVar(&o.replicas, "replicas", 0, "how many replicas to run (default 3; with -noisy, 2)")
	flag.IntVar(&o.askers, "askers", 0, "how many people ask at a time (default 48; with -chaos or -plans, 600; with -all, 800)")
	flag.Uint64Var(&o.seed, "seed", 1, "the seed of all choices")
	flag.BoolVar(&o.chaos, "chaos", false, "also kill replicas, restart the database and promote its standby")
	flag.BoolVar(&o.wholeHolds, "hold", false, "count cut answers at their whole holds, and allow no excess at all")
	flag.BoolVar(&o.capped, "cap", false, "also keep the whole instance under a tight daily cap")
	flag.BoolVar(&o.plans, "plans", false, "give people plans, groups and credit under a cap, kill replicas, and have midnight pass")
	flag.BoolVar(&o.monthEnds, "month-ends", false, "with -plans: that midnight also ends a month")
	flag.BoolVar(&o.noisy, "noisy", false, "instead, compare well-behaved people's answers with and without others who flood")
	flag.BoolVar(&o.outage, "outage", false, "instead, take the first of two providers down for a third of the time, and keep reloading keys and prices")
	flag.BoolVar(&o.all, "all", false, "-chaos and -plans, with a fallback, every front and people who flood; then have retention remove the run")
	flag.DurationVar(&o.phase, "phase", 0, "how long each phase lasts (default 100s with -noisy, which has two; 24s with -outage, which has five, and with -all, for each bout of floods)")
	flag.BoolVar(&o.timed, "timed", true, "check the error of estimates, the p99 time to first text and the growth of tables, all of which take a long run")
	flag.StringVar(&o.cgroup, "cgroup", "", "with -noisy: the `folder` of a version 2 cgroup, in which each replica gets its memory limit")
	timeout := flag.Duration("timeout", 2*time.Hour, "when to give up")
	sender := flag.Bool("send-floods", false, "be the process that -noisy starts to send its floods")
	delayed := flag.String("delay", "", "be the process that -noisy starts to delay the database at this `address`")
	flag.Parse()
	if *delayed != "" {
		exitOn(delay(*delayed, os.Stdin, os.Stdout))
		return
	}
	if *sender {
		exitOn(sendFloods(os.Stdin, os.Stdout))
		return
	}
	if o.noisy {
		o.people, o.replicas = cmp.Or(o.people, 48), cmp.Or(o.replicas, 2)
		o.phase = cmp.Or(o.phase, 100*time.Second)
	}
	if o.all {
		o.questions, o.people, o.askers, o.chaos, o.plans = cmp.Or(o.questions, 1_000_000), cmp.Or(o.people, 2500), cmp.Or(o.askers, 800), true, true
	}
	o.questions, o.phase = cmp.Or(o.questions, usualQuestions), cmp.Or(o.phase, 24*time.Second)
	if o.kills() {
		o.people, o.askers = cmp.Or(o.people, 600), cmp.Or(o.askers, 600)
	}
	o.people, o.replicas, o.askers = cmp.Or(o.people, 200), cmp.Or(o.replicas, 3), cmp.Or(o.askers, 48)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	err := run(ctx, o, os.Stdout)
	cancel()
	stop()
	exitOn(err)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

// run runs the soak and prints the report. A breach is an error.
func run(ctx context.Context, o options, out io.Writer) error {
	if min(o.questions, o.people, o.replicas, o.askers) < 1 {
		return errors.New("questions, people, replicas and askers must be 1 or more")
	}
	if o.monthEnds && !o.plans {
		return errors.New("-month-ends needs -plans")
	}
	o.capped = o.capped || o.plans
	if (o.noisy || o.outage) && (o.chaos || o.capped || o.noisy == o.outage) {
		return errors.New("-noisy and -outage each go with no other form")
	}
	form := soak
	if o.noisy {
		form = soakNoisily
	} else if o.outage {
		form = soakThroughOutages
	}
	result, err := form(ctx, o)
	if err != nil {
		return err
	}
	r := checkAll(result)
	r.print(out)
	if len(r.breaches) > 0 {
		return fmt.Errorf("%d breaches", len(r.breaches))
	}
	return nil
}
