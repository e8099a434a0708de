//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/stipend/stipend/test/rig"
)

const (
	databaseLatency = 20 * time.Millisecond
	memoryLimitMiB  = 1024
	maxBufferedMiB  = 256
	// noisyCeiling lets stored turns, which pick no ceiling, fit a small budget.
	noisyCeiling = 400
)

const noisyModes = `servers:
  notes:
    url: %s/mcp
    headers: {Authorization: Bearer soak}
modes:
  notes:
    prompt: You keep the person's notes.
    tools:
      notes: {add_note: allow, list_notes: allow}
`

// noisySettings adds what the noisy form needs. All limits but the one on memory are the defaults.
func noisySettings(settings map[string]string, dir, providerURL string) error {
	settings["STIPEND_CONVERSATIONS"], settings["STIPEND_MAX_BUFFERED_MIB"] = "on", strconv.Itoa(maxBufferedMiB)
	for _, a := range noisyAssistants {
		settings[a.settingPrefix()+"IMAGES"], settings[a.settingPrefix()+"MAX_OUTPUT_TOKENS"] = "on", strconv.Itoa(noisyCeiling)
	}
	settings["STIPEND_MODES_FILE"] = filepath.Join(dir, "modes.yaml")
	return os.WriteFile(settings["STIPEND_MODES_FILE"], fmt.Appendf(nil, noisyModes, providerURL), 0o600)
}

// A noisyOutcome is what is known after a noisy run, beside the figures and the ledger.
type noisyOutcome struct {
	// quiet and loud are the well-behaved people's phases, without the noise and with it.
	quiet, loud *phase
	// noiseErr is how the floods' sender or the operator's calls failed, or nil.
	noiseErr error
	noise    *noiseCounts
	health   []*replicaHealth
	// leastLease is the least time that any hold or turn was seen to have left.
	leastLease time.Duration
	// cores are those that the soak, without its floods, and the replicas kept busy during the noise.
	cores [2]float64
}

// soakNoisily has well-behaved people ask for two phases, the second beside the floods.
func soakNoisily(ctx context.Context, o options) (_ *outcome, err error) {
	model := &noisyProvider{counts: newNoiseCounts(), cap: &risingLimit{}}
	provider := httptest.NewServer(model.handler(model.serve))
	defer provider.Close()
	d := &deployment{}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := d.start(ctx, o, provider.URL); err != nil {
		return nil, err
	}
	if err := awaitTools(ctx, d); err != nil {
		return nil, err
	}
	apps, err := enrolApps(ctx, d, model, o.people)
	if err != nil {
		return nil, err
	}
	noise, err := enrolNoise(ctx, d, model)
	if err != nil {
		return nil, err
	}

	n := &noisyOutcome{noise: model.counts}
	result, began := &outcome{options: o, people: model.people, noisyOutcome: n}, time.Now()
	// The death of a replica ends the run.
	running, stopWatching, err := n.watch(ctx, d)
	if err != nil {
		return nil, err
	}
	stop := startApps(running, apps, o.seed)
	pause(running, o.phase)
	n.quiet = stop()

	stopNoise, err := noise.start(running, o, n.noise)
	if err != nil {
		return nil, errors.Join(err, stopWatching())
	}
	stop = startApps(running, apps, o.seed)
	before := cpuSeconds(running, d)
	pause(running, o.phase)
	for i, after := range cpuSeconds(running, d) {
		n.cores[i] = (after - before[i]) / o.phase.Seconds()
	}
	// A slow machine takes longer to reach every limit.
	reaching, cancel := context.WithTimeout(running, 2*time.Minute)
	defer cancel()
	_ = rig.Until(reaching, n.noise.missing)
	n.loud = stop()
	n.noiseErr = stopNoise()
	result.took = time.Since(began)

	n.awaitCalm(running)
	if err := errors.Join(stopWatching(), ctx.Err()); err != nil {
		return nil, err
	}
	if n.anyDied() {
		result.loggedErrors = d.loggedErrors()
		return result, nil
	}
	err = result.readStipend(ctx, d, began)
	provider.Close()
	result.questions = model.questions
	return result, err
}

func awaitTools(ctx context.Context, d *deployment) error {
	return rig.Until(ctx, func() error {
		for slot := range d.slots {
			if !strings.Contains(d.replica(slot).Log(), "a tool server is there") {
				return errors.New("a replica has not found the tool server")
			}
		}
		return nil
	})
}
