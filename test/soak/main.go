//go:build unix

// Soak asks real replicas a great many questions on tight budgets, and compares
// Stipend's figures with a ledger that the mock provider keeps by itself. It
// prints a report, and exits with 1 on any breach.
//
//	go run ./test/soak
//	go run ./test/soak -cap
//	go run ./test/soak -chaos
//
// The seed fixes what each question is and how the provider treats it. Timing,
// and so which questions a budget refuses, differs from run to run.
package main

import (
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
	// capped puts all people under one daily cap on money.
	capped bool
}

func main() {
	var o options
	flag.IntVar(&o.questions, "questions", 70_000, "how many questions to ask, at least")
	flag.IntVar(&o.people, "people", 200, "how many people there are")
	flag.IntVar(&o.replicas, "replicas", 3, "how many replicas to run")
	flag.IntVar(&o.askers, "askers", 48, "how many people ask at a time")
	flag.Uint64Var(&o.seed, "seed", 1, "the seed of all choices")
	flag.BoolVar(&o.chaos, "chaos", false, "also kill replicas, restart the database and promote its standby")
	flag.BoolVar(&o.capped, "cap", false, "also keep the whole instance under a tight daily cap")
	timeout := flag.Duration("timeout", 30*time.Minute, "when to give up")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	err := run(ctx, o, os.Stdout)
	cancel()
	stop()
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
	result, err := soak(ctx, o)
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
