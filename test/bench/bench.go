//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stipend/stipend/test/rig"
)

const (
	streams     = 32
	usualPeople = 1000
	// repetitions is how often each gateway is measured. They alternate, so drift affects all alike.
	repetitions = 7
)

type bench struct {
	options  options
	provider child
	// certificate is the file that all use for TLS and trust, or empty for plain text. Trust is then nil too.
	certificate string
	trust       *tls.Config
	// baselineDB is nil without a baseline.
	db, baselineDB *database
	dir            string
	report         report
}

func newBench(ctx context.Context, o options) (b *bench, err error) {
	b = &bench{options: o}
	if b.dir, err = os.MkdirTemp("", "stipend-bench"); err != nil {
		return b, err
	}
	if o.binary == "" {
		if b.options.binary, err = rig.Build(ctx, b.dir); err != nil {
			return b, err
		}
	}
	if b.provider, err = startRole("provider"); err == nil {
		b.db, err = startDatabase(ctx, usualPeople, false)
	}
	if err == nil && o.baseline != "" {
		b.baselineDB, err = startDatabaseOf(ctx, o.baseline, usualPeople, false)
	}
	return b, err
}

func (b *bench) close() {
	if b.provider.Cmd != nil {
		b.provider.stop()
	}
	for _, db := range []*database{b.db, b.baselineDB} {
		if db != nil {
			db.stop()
		}
	}
	_ = os.RemoveAll(b.dir)
}

type starter func(context.Context) (*gateway, error)

func (b *bench) stipendOn(db *database) starter {
	return func(ctx context.Context) (*gateway, error) { return b.startStipend(ctx, b.options.binary, db, nil) }
}

func (b *bench) baselineOn(db *database) starter {
	return func(ctx context.Context) (*gateway, error) {
		g, err := b.startStipend(ctx, b.options.baseline, db, nil)
		if err == nil {
			g.name = "baseline"
		}
		return g, err
	}
}

// allGateways are Stipend, the floor, and those of Portkey, GoModel and the baseline that were given.
func (b *bench) allGateways() []starter {
	all := []starter{b.stipendOn(b.db), func(context.Context) (*gateway, error) { return b.startFloor() }}
	if b.options.portkey != "" {
		all = append(all, b.startPortkey)
	}
	if b.options.goModel != "" {
		all = append(all, b.startGoModel)
	}
	if b.options.baseline != "" {
		all = append(all, b.baselineOn(b.baselineDB))
	}
	return all
}

// withGateways runs fn with new processes of the gateways, and then checks their figures.
func withGateways(ctx context.Context, starters []starter, fn func([]*gateway) error) (err error) {
	var gateways []*gateway
	for _, start := range starters {
		g, startErr := start(ctx)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, g.stop()) }()
		gateways = append(gateways, g)
	}
	return fn(gateways)
}

// cost is the CPU that some answers took.
type cost struct {
	answers       int64
	own, database time.Duration
}

// each returns the milliseconds that one answer took.
func (c cost) each() float64 { return ms(c.own+c.database) / float64(c.answers) }

func (c cost) databasePercent() float64 { return 100 * ms(c.database) / ms(c.own+c.database) }

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// costs lets the gateways do the work alternately, after one repetition to warm up.
func (b *bench) costs(ctx context.Context, gateways []*gateway, w work) ([]cost, error) {
	costs := make([]cost, len(gateways))
	clients := make([][]client, len(gateways))
	for i, g := range gateways {
		for range streams {
			c, err := g.connect()
			if err != nil {
				return nil, err
			}
			defer c.Close()
			clients[i] = append(clients[i], c)
		}
	}
	for repetition := range repetitions + 1 {
		for i, g := range gateways {
			own, database := cpuOf(g.pid), g.databaseCPU()
			work := w
			if repetition == 0 {
				work.pause /= 20
			}
			answers, err := keepAsking(ctx, clients[i], work, b.options.slice)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", g.name, err)
			}
			if c := &costs[i]; repetition > 0 {
				c.answers, c.own, c.database = c.answers+answers, c.own+cpuOf(g.pid)-own, c.database+g.databaseCPU()-database
			}
		}
	}
	return costs, nil
}

func (g *gateway) databaseCPU() time.Duration {
	if g.database == 0 {
		return 0
	}
	return cpuOf(g.database)
}

// keepAsking has every client ask again and again, until the time is up.
func keepAsking(ctx context.Context, clients []client, w work, lasting time.Duration) (int64, error) {
	var answers atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(lasting)
	for i, c := range clients {
		group.Go(func() error {
			// Real streams are not in step with each other.
			time.Sleep(w.pause * time.Duration(i) / time.Duration(len(clients)))
			for time.Now().Before(end) {
				if err := c.ask(ctx, w, func() {}); err != nil {
					return err
				}
				answers.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return answers.Load(), err
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
