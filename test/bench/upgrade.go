//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/wait"
	"github.com/stipend/stipend/test/rig"
)

const (
	upgradedReplicas = 3
	// upgradeStep is how long each mix of old and new replicas serves.
	upgradeStep = 5 * time.Second
)

// A slot is one replica's place behind a load balancer.
type slot struct {
	// mu is shared while a question runs, so a replica is out of use before it is stopped.
	mu      sync.RWMutex
	replica *rig.Replica
	client  client
}

// upgrade replaces the baseline's replicas one at a time, on a large database that is asked all
// the while. No question may fail, and all must be counted.
func (b *bench) upgrade(ctx context.Context) error {
	if b.options.baseline == "" {
		return nil
	}
	db, err := startDatabaseOf(ctx, b.options.baseline, b.options.people, true)
	if err != nil {
		return err
	}
	defer db.stop()
	before, err := db.counted(ctx)
	if err != nil {
		return err
	}
	people, slots := &askers{tokens: db.tokens}, make([]slot, upgradedReplicas)
	for i := range slots {
		defer slots[i].swap(nil, nil)
		if err := b.replace(ctx, &slots[i], b.options.baseline, db, people); err != nil {
			return err
		}
	}

	var slowest atomic.Int64
	var usual time.Duration
	var done atomic.Bool
	group, asking := errgroup.WithContext(ctx)
	for i := range streams {
		group.Go(func() (err error) {
			for err == nil && !done.Load() {
				err = slots[i%len(slots)].ask(asking, &slowest)
			}
			return err
		})
	}
	group.Go(func() (err error) {
		defer done.Store(true)
		wait.For(asking, upgradeStep) // to warm up
		slowest.Store(0)
		wait.For(asking, upgradeStep)
		usual = time.Duration(slowest.Swap(0))
		for i := 0; i < len(slots) && err == nil; i++ {
			err = b.replace(asking, &slots[i], b.options.binary, db, people)
			wait.For(asking, upgradeStep)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	name := fmt.Sprintf("Upgrading %d replicas and %s people during %s questions: the slowest first text",
		len(slots), amount.Count(int64(b.options.people)), amount.Count(people.answers.Load()))
	b.report.add(name, "ms", ms(time.Duration(slowest.Load())), "before it", ms(usual), 0)
	return db.grewBy(ctx, before, people)
}

// ask asks one question, and raises slowest to its time to the first text.
func (s *slot) ask(ctx context.Context, slowest *atomic.Int64) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	start := time.Now()
	return s.client.ask(ctx, work{chunks: 3, pause: 20 * time.Millisecond}, func() {
		took := int64(time.Since(start))
		for most := slowest.Load(); took > most && !slowest.CompareAndSwap(most, took); {
			most = slowest.Load()
		}
	})
}

// replace starts a replica, and gives it the slot once it is ready.
func (b *bench) replace(ctx context.Context, s *slot, binary string, db *database, people *askers) error {
	replica, err := b.serve(ctx, binary, db, nil)
	if err != nil {
		return err
	}
	c, err := b.connectTo(replica, people)
	if err = errors.Join(err, replica.AwaitReady(ctx)); err != nil {
		replica.Kill()
		return fmt.Errorf("%w\n%s", err, replica.Log())
	}
	s.swap(replica, c)
	return nil
}

func (s *slot) swap(replica *rig.Replica, c client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replica != nil {
		_ = s.client.Close()
		s.replica.Kill()
	}
	s.replica, s.client = replica, c
}
