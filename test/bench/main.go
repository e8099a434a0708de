//go:build linux

// Bench puts the same work through a plain reverse proxy (the floor), through
// Portkey and GoModel where they are given, and through the real `stipend serve`, and prints
// how they compare. It checks that every answer came whole and was counted.
//
// Everything runs in a network namespace that has only loopback, since those
// two listen on every address.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	portkey, goModel, only, binary, baseline string
	slice                                    time.Duration
	people                                   int
}

func main() {
	var o options
	role := flag.String("role", "", "run as a part of the benchmark (used by itself)")
	flag.StringVar(&o.portkey, "portkey", "", "the `folder` in which npm installed @portkey-ai/gateway")
	flag.StringVar(&o.goModel, "gomodel", "", "a GoModel `binary` to compare with")
	flag.StringVar(&o.only, "only", "", "run only these `parts`: "+strings.Join(partNames(), ","))
	flag.StringVar(&o.binary, "binary", "", "the stipend `binary` (default: build it)")
	flag.StringVar(&o.baseline, "baseline", "", "another stipend `binary` to compare with, such as the last release")
	flag.DurationVar(&o.slice, "slice", 2*time.Second, "how long each gateway works in each of its turns")
	flag.IntVar(&o.people, "people", 100_000, "how many people the large database has, and the large plan")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch *role {
	case "":
		err = isolated(ctx, "-role=bench")
	case "bench":
		err = errors.Join(loopbackUp(), run(ctx, o))
	case "provider":
		err = serveRole(provider(), flag.Arg(0))
	case "floor":
		err = serveRole(floor(flag.Arg(1)), flag.Arg(0))
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type part struct {
	name    string
	measure func(*bench, context.Context) error
}

var parts = []part{
	{"short", (*bench).short}, {"typical", (*bench).typical}, {"burst", (*bench).burst}, {"paced", (*bench).paced}, {"chat", (*bench).chatCompletions}, {"first", (*bench).firstText},
	{"open", (*bench).openStreams}, {"people", (*bench).manyPeople}, {"large", (*bench).largeQuestions},
	{"turns", (*bench).besideTurns}, {"cap", (*bench).underACap}, {"plan", (*bench).planChange}, {"log", (*bench).longLog}, {"upgrade", (*bench).upgrade},
}

func partNames() (names []string) {
	for _, p := range parts {
		names = append(names, p.name)
	}
	return names
}

func run(ctx context.Context, o options) error {
	b, err := newBench(ctx, o)
	defer b.close()
	if err != nil {
		return err
	}
	for _, p := range parts {
		if o.only != "" && !slices.Contains(strings.Split(o.only, ","), p.name) {
			continue
		}
		fmt.Fprintf(os.Stderr, "measuring: %s\n", p.name)
		if err := p.measure(b, ctx); err != nil {
			b.report.print(os.Stdout)
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	b.report.print(os.Stdout)
	fmt.Println("\nEvery answer came whole, and each of Stipend's was counted to the token.")
	return nil
}
