//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/gob"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// headStart is the longest that the other nuisances wait for each of the leaders.
const headStart = 20 * time.Second

// A floodOrder is all that the sending process knows of one noisy person, or of a sender without a token.
type floodOrder struct {
	// Nuisance names the floods.
	Nuisance string
	Seed     uint64
	Person   int
	// Conversation is the person's own, if they may have one.
	Token, Conversation string
	GRPCAddr, HTTPAddr  string
}

// A floodResult is how one call ended. One without an ending says that all floods have begun.
type floodResult struct {
	Order                 int
	Method, Front, Ending string
	PhotoTurn             bool
}

// A flooder carries out one order.
type flooder struct {
	floodOrder
	floods     []flood
	transports transports
	// bodies has each encoded request, so that the noise costs its sender little.
	bodies sync.Map
}

// sendFloods is the sending process. It reads the orders, and floods until its input ends.
func sendFloods(in io.Reader, out io.Writer) error {
	var orders []floodOrder
	if err := gob.NewDecoder(in).Decode(&orders); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, in)
		cancel()
	}()
	flooders := make([]*flooder, len(orders))
	for i, order := range orders {
		flooders[i] = &flooder{floodOrder: order, floods: floodsOf(order.Nuisance), transports: newTransports()}
		flooders[i].encodeAhead()
	}

	results := make(chan floodResult, 4096)
	go func() {
		defer close(results)
		floodAll(ctx, flooders, results)
	}()
	buffered := bufio.NewWriter(out)
	for encoder, flush := gob.NewEncoder(buffered), time.Tick(tick); ; {
		var err error
		select {
		case <-flush:
			err = buffered.Flush()
		case result, open := <-results:
			if !open {
				return buffered.Flush()
			}
			err = encoder.Encode(result)
		}
		if err != nil {
			return err
		}
	}
}

func floodAll(ctx context.Context, flooders []*flooder, results chan<- floodResult) {
	var running sync.WaitGroup
	defer running.Wait()
	var met sync.Map
	begun := map[int]bool{}
	begin := func(i int) {
		f := flooders[i]
		begun[i] = true
		for j, flood := range f.floods {
			running.Go(func() {
				f.keepSending(ctx, flood, rand.New(rand.NewPCG(f.Seed, uint64(i<<8+j))), func(c noisyCall, ending string) {
					met.LoadOrStore(ending, true)
					results <- floodResult{i, c.name(), c.front.name, ending, c.content == photoTurn}
				})
			})
		}
	}
	for _, leader := range leaders {
		begin(slices.IndexFunc(flooders, func(f *flooder) bool { return f.Nuisance == leader.nuisance }))
		awaitCoverage(ctx, headStart, func() bool {
			_, ok := met.Load(leader.ending)
			return ok
		})
	}
	for i := range flooders {
		if !begun[i] {
			begin(i)
		}
	}
	results <- floodResult{}
}

// keepSending keeps a flood's pace. Each call has a deadline, which bounds how many are open.
func (f *flooder) keepSending(ctx context.Context, flood flood, r *rand.Rand, ended func(c noisyCall, ending string)) {
	var open sync.WaitGroup
	defer open.Wait()
	pause(ctx, time.Duration(r.Int64N(int64(flood.every)))) // out of step with the others
	ticker := time.NewTicker(flood.every)
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; {
		for range flood.burst {
			c, http2 := flood.call(n, r), r.IntN(2) == 0
			n++
			open.Go(func() { ended(c, f.send(ctx, c, http2)) })
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
