package private

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// postmaster is PostgreSQL's first process, the parent of the others.
type postmaster struct {
	cluster cluster
	cmd     *exec.Cmd
	output  *serverLog
	done    chan struct{}
	exit    error // set before done is closed
}

// launch starts the postmaster and waits until it takes connections.
func (c cluster) launch(ctx context.Context, settings map[string]string) (*postmaster, error) {
	args := c.identity()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "-c", name+"="+settings[name])
	}
	deadline := time.Now().Add(stopTimeout)
	for {
		p, err := c.spawn(ctx, args)
		if err != nil {
			return nil, err
		}
		if err := poll(ctx, func() bool { return p.exited() || p.ready() }); err != nil {
			return nil, errors.Join(err, p.stop())
		}
		if !p.exited() {
			return p, nil
		}
		// The children of a killed postmaster take a moment to notice. Until they
		// have, PostgreSQL refuses to share the data with them.
		if !strings.Contains(p.output.tail(), "pre-existing shared memory block") || time.Now().After(deadline) {
			return nil, p.failure()
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), p.failure())
		case <-time.After(20 * pollEvery):
		}
	}
}

// identity is how the arguments of this cluster's postmaster begin when Stipend
// started it. An orphan is known by them.
func (c cluster) identity() []string {
	return []string{"-D", c.dir, "-c", "cluster_name=stipend"}
}

func (c cluster) spawn(ctx context.Context, args []string) (*postmaster, error) {
	p := &postmaster{
		cluster: c,
		cmd:     c.user.command(context.WithoutCancel(ctx), program(c.bin, "postgres"), args...),
		output:  &serverLog{log: c.log},
		done:    make(chan struct{}),
	}
	p.cmd.Stdout, p.cmd.Stderr = p.output, p.output

	started := make(chan error)
	go func() {
		defer close(p.done)
		runtime.LockOSThread() // see endWithParent
		defer runtime.UnlockOSThread()
		release, err := startChild(p.cmd)
		started <- err
		if err == nil {
			p.exit = p.cmd.Wait()
			release()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("run postgres: %w", err)
	}
	return p, nil
}

// ready reads the pid file, as pg_ctl does: trying to connect would fill the
// log with refusals during a recovery.
func (p *postmaster) ready() bool {
	file, err := p.cluster.readPidFile()
	return err == nil && file.pid == p.cmd.Process.Pid && file.status == "ready"
}

func (p *postmaster) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// stop asks for a fast shutdown, and kills a postmaster that does not stop in time.
// Committed data survives either.
func (p *postmaster) stop() error {
	if p.exited() {
		return p.failure()
	}
	err := p.cluster.interrupt(p.cmd.Process)
	select {
	case <-p.done:
		if p.exit != nil {
			return p.failure()
		}
		return nil
	case <-time.After(stopTimeout):
		err = errors.Join(fmt.Errorf("postgres did not stop within %s and was killed", stopTimeout), err, p.cmd.Process.Kill())
		<-p.done
		return err
	}
}

// failure tells how the postmaster ended, with its last log lines.
func (p *postmaster) failure() error {
	return fmt.Errorf("postgres ended (%s):\n%s", p.cmd.ProcessState, p.output.tail())
}
