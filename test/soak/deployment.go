//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/stipend/stipend/test/rig"
)

const holdLease, providerTimeout = 5 * time.Second, 5 * time.Second

// maxAtOnce is how many questions a person may have in flight, in the form with plans.
const maxAtOnce = 4

// A deployment is the replicas and their database.
type deployment struct {
	binary, cgroup string
	// webhookURL is empty where no alerts are sent.
	webhookURL string
	settings   map[string]string
	// flags are those of serve. With any, the assistants are in a file that they name.
	flags            []string
	primary, standby *rig.Postgres
	// clock is the replicas', and midnight the one that it will pass. Both are set only in the form with plans.
	clock    rig.Clock
	midnight time.Time
	// backAt is when the database last came back, in Unix seconds, and far ahead while it is away.
	backAt atomic.Int64
	// slots hold the running replicas, and all also those that have ended.
	slots    []atomic.Pointer[replica]
	all      []*replica
	cleanups []func() error
}

// advisedSettings are those that docs/operations.md gives for PostgreSQL.
var advisedSettings = []string{"wal_compression=on", "min_wal_size=1GB"}

type replica struct {
	*rig.Replica
	conn *grpc.ClientConn
	// killed is when, or zero.
	killed time.Time
}

// start starts the deployment. Close it even after an error.
func (d *deployment) start(ctx context.Context, o options, providerURL string) error {
	folder, err := rig.NewFolder()
	if err != nil {
		return err
	}
	d.cleanups = append(d.cleanups, folder.Remove)
	program := "cmd/stipend"
	if o.plans {
		program = "test/soak/replica"
	}
	if d.binary, err = rig.BuildProgram(ctx, folder.Path, program, rig.LikeThisBinary()...); err != nil {
		return err
	}
	if d.primary, err = rig.StartPostgres(ctx, advisedSettings...); err != nil {
		return err
	}
	d.cleanups = append(d.cleanups, d.primary.Close)
	hosts := []string{d.primary.Addr}
	if o.chaos {
		if d.standby, err = d.primary.AddStandby(ctx); err != nil {
			return err
		}
		d.cleanups = append(d.cleanups, d.standby.Close)
		hosts = append(hosts, d.standby.Addr)
	}
	if o.noisy {
		addr, stop, err := startNetwork(d.primary.Addr)
		if err != nil {
			return err
		}
		d.cleanups, hosts, d.cgroup = append(d.cleanups, stop), []string{addr}, o.cgroup
	}

	if d.settings = map[string]string{}; d.flags == nil {
		d.settings = assistantSettings(providerURL)
	}
	d.settings["DATABASE_URL"] = d.primary.URL(rig.Database, hosts...)
	d.settings["STIPEND_HOLD_LEASE"] = holdLease.String()
	d.settings["STIPEND_PROVIDER_TIMEOUT"] = providerTimeout.String()
	if o.all {
		d.settings["STIPEND_PROVIDER_TIMEOUT"] = timeoutOfAll.String()
	} else if o.kills() {
		d.settings["STIPEND_PROVIDER_TIMEOUT"] = slowTimeout.String()
	}
	if o.wholeHolds {
		d.settings["STIPEND_CUT_ANSWERS"] = "hold"
	}
	if d.webhookURL != "" {
		d.settings["STIPEND_WEBHOOK_URL"], d.settings["STIPEND_WEBHOOK_SECRET"] = d.webhookURL, webhookSecret
	}
	if o.noisy || o.all {
		if err := noisySettings(d.settings, folder.Path, providerURL); err != nil {
			return err
		}
	}
	if o.plans {
		if err := d.startClock(folder.Path, o.monthEnds); err != nil {
			return err
		}
		d.settings["SOAK_CLOCK"], d.settings["STIPEND_MAX_AT_ONCE"] = string(d.clock), fmt.Sprint(maxAtOnce)
		d.settings["STIPEND_AUTH_PLAN_CLAIM"], d.settings["STIPEND_AUTH_GROUP_CLAIM"] = "plan", "group"
	}
	d.slots = make([]atomic.Pointer[replica], o.replicas)
	for slot := range d.slots {
		if err := d.fill(ctx, slot); err != nil {
			return err
		}
	}
	return nil
}

// replica returns the nth one, round-robin.
func (d *deployment) replica(n int) *replica { return d.slots[n%len(d.slots)].Load() }

// fill starts a replica, which takes the slot once it is ready.
func (d *deployment) fill(ctx context.Context, slot int) error {
	started, err := rig.Serve(ctx, d.binary, d.settings, d.flags...)
	if err != nil {
		return err
	}
	if d.cgroup != "" {
		remove, err := started.LimitMemory(d.cgroup, memoryLimitMiB)
		if d.cleanups = append(d.cleanups, remove); err != nil {
			started.Kill()
			return err
		}
	}
	conn, err := rig.Dial(started.GRPCAddr)
	if err != nil {
		started.Kill()
		return err
	}
	r := &replica{Replica: started, conn: conn}
	d.all = append(d.all, r)
	d.cleanups = append(d.cleanups, func() error {
		r.Kill()
		return conn.Close()
	})
	if err := r.AwaitReady(ctx); err != nil {
		return err
	}
	d.slots[slot].Store(r)
	return nil
}

func (d *deployment) awaitReady(ctx context.Context) error {
	for slot := range d.slots {
		if err := d.replica(slot).AwaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// replaceAll stops the replicas in order, and starts one in the first slot.
func (d *deployment) replaceAll(ctx context.Context) error {
	for slot := range d.slots {
		r := d.replica(slot)
		if err := errors.Join(r.Process.Signal(syscall.SIGTERM), r.Wait()); err != nil {
			return fmt.Errorf("stopping a replica: %w\n%s", err, strings.Join(d.loggedErrors(), "\n"))
		}
	}
	return d.fill(ctx, 0)
}

// loggedErrors returns the errors that replicas have logged, and any output that
// is not a log line, such as a panic or a data race.
func (d *deployment) loggedErrors() (lines []string) {
	for _, r := range d.all {
		for line := range strings.Lines(r.Log()) {
			if !strings.HasPrefix(line, "{") || strings.Contains(line, `"level":"ERROR"`) {
				lines = append(lines, strings.TrimSpace(line))
			}
		}
	}
	return lines
}

func (d *deployment) close() (err error) {
	for _, cleanup := range slices.Backward(d.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}
