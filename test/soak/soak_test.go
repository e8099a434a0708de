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

func soakBriefly(t *testing.T, chaos, capped bool) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	if err := run(ctx, options{questions: 3000, people: 40, replicas: 3, askers: 16, seed: 1, chaos: chaos, capped: capped}, t.Output()); err != nil {
		t.Fatal(err)
	}
}

func TestBudgetsAndTheCapHoldAndFiguresMatchUnderCancelsAndProviderFaults(t *testing.T) {
	soakBriefly(t, false, true)
}

func TestNoAnswerIsLostOrCountedTwiceUnderKillsRestartsAndAFailover(t *testing.T) {
	soakBriefly(t, true, false)
}

// This soak and its replicas are built without the race detector. It would multiply
// the memory that is checked, and slow the soak's own proxy until the database seems away.
func TestPeopleWhoFloodCostNoReplicaItsLifeAndNoOneElseAnAnswer(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the replicas' memory is read from /proc")
	}
	binary := filepath.Join(t.TempDir(), "soak")
	for _, args := range [][]string{{"go", "build", "-o", binary, "."}, {binary, "-noisy", "-phase=12s", "-timed=false", "-timeout=6m"}} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		if err := cmd.Run(); err != nil {
			t.Fatal(err)
		}
	}
}
