//go:build unix

package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

func soakBriefly(t *testing.T, o options) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	o.questions, o.people, o.replicas, o.askers, o.seed = 3000, 40, 3, 16, 1
	if o.kills() { // whose answers are slow
		o.people, o.askers = 80, 80
	}
	if err := run(ctx, o, t.Output()); err != nil {
		t.Fatal(err)
	}
}

func TestBudgetsAndTheCapHoldAndFiguresMatchUnderCancelsAndProviderFaults(t *testing.T) {
	soakBriefly(t, options{capped: true})
}

func TestNoAnswerIsLostOrCountedTwiceOrPassesALimitUnderKillsRestartsAndAFailover(t *testing.T) {
	soakBriefly(t, options{chaos: true, wholeHolds: true})
}

func TestPlansGroupsAndCreditHoldThroughKillsAndMidnight(t *testing.T) {
	soakBriefly(t, options{plans: true})
}

func TestQuestionsRideOutOutagesAndReloads(t *testing.T) {
	soakBriefly(t, options{outage: true, phase: 3 * time.Second})
}

func TestPeopleWhoFloodCostNoReplicaItsLifeAndNoOneElseAnAnswer(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the replicas' memory is read from /proc")
	}
	soakWithFloods(t, "-noisy", "-phase=12s")
}

func TestFiguresMatchOnEveryFrontThroughFallbacksChaosFloodsAndRetention(t *testing.T) {
	soakWithFloods(t, "-all", "-questions=3000", "-people=80", "-askers=80", "-phase=3s")
}

// soakWithFloods builds the soak and its replicas without the race detector. It would multiply
// the memory that is checked, and slow the soak's own proxy until the database seems away.
func soakWithFloods(t *testing.T, flags ...string) {
	binary := filepath.Join(t.TempDir(), "soak")
	for _, args := range [][]string{{"go", "build", "-o", binary, "."}, append([]string{binary, "-timed=false", "-timeout=6m"}, flags...)} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		if err := cmd.Run(); err != nil {
			t.Fatal(err)
		}
	}
}
