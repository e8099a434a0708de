//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stipend/stipend/test/rig"
)

func (b *bench) short(ctx context.Context) error {
	return b.cpu(ctx, "1 chunk", work{chunks: 1}, targets{"floor": 4, "Portkey": 0.5, "GoModel": 1, "baseline": 0.9})
}

// typical has every connection use TLS, but for those to the two peers, which take none.
func (b *bench) typical(ctx context.Context) (err error) {
	secure := *b
	secure.certificate = filepath.Join(b.dir, "certificate.pem")
	if secure.trust, err = rig.WriteCertificate(secure.certificate, secure.certificate); err != nil {
		return err
	}
	if secure.provider, err = startRole("provider", secure.certificate); err != nil {
		return err
	}
	defer secure.provider.stop()
	// The processes that start from now on trust only this. No other part uses TLS.
	if err := errors.Join(os.Setenv("SSL_CERT_FILE", secure.certificate), os.Setenv("NODE_EXTRA_CA_CERTS", secure.certificate)); err != nil {
		return err
	}
	err = secure.cpu(ctx, "8 KB of history, 3 tools, TLS, 1 chunk", work{chunks: 1, typical: true}, targets{"GoModel": 1, "baseline": 0.9})
	b.report = secure.report
	return err
}

func (b *bench) burst(ctx context.Context) error {
	return b.cpu(ctx, "200 chunks, no pause", work{chunks: 200}, targets{"floor": 2.3})
}

func (b *bench) paced(ctx context.Context) error {
	return b.cpu(ctx, "200 chunks, 20 ms apart", work{chunks: 200, pause: 20 * time.Millisecond}, targets{"floor": 1.25})
}

func (b *bench) cpu(ctx context.Context, name string, w work, most targets) error {
	return withGateways(ctx, b.allGateways(), func(gateways []*gateway) error {
		costs, err := b.costs(ctx, gateways, w)
		if err != nil {
			return err
		}
		name = fmt.Sprintf("%s: CPU per answer (PostgreSQL %.0f%%)", name, costs[0].databasePercent())
		var each []float64
		for _, c := range costs {
			each = append(each, c.each())
		}
		b.report.compare(name, "ms", gateways, each, most)
		return nil
	})
}

// chatCompletions compares that route with Ask, on one replica.
func (b *bench) chatCompletions(ctx context.Context) error {
	return withGateways(ctx, []starter{b.stipendOn(b.db)}, func(gateways []*gateway) error {
		ask, chat := gateways[0], *gateways[0]
		chat.connect = func() (client, error) { return newHTTPClient(ask.httpAddr, nil, http.Header{}, ask.askers), nil }
		for _, c := range []struct {
			name string
			work work
		}{{"1 chunk", work{chunks: 1}}, {"200 chunks, no pause", work{chunks: 200}}, {"200 chunks, 20 ms apart", work{chunks: 200, pause: 20 * time.Millisecond}}} {
			costs, err := b.costs(ctx, []*gateway{&chat, ask}, c.work)
			if err != nil {
				return err
			}
			b.report.add("Chat Completions, "+c.name+": CPU per answer", "ms", costs[0].each(), "Ask", costs[1].each(), 1.15)
		}
		return nil
	})
}

// firstText asks one question at a time, of each gateway and of the provider itself in turn.
func (b *bench) firstText(ctx context.Context) error {
	return withGateways(ctx, b.allGateways(), func(gateways []*gateway) error {
		gateways = append(gateways, httpGateway("provider", b.provider.addr, nil, child{}, map[string][]string{}))
		clients := make([]client, len(gateways))
		for i, g := range gateways {
			c, err := g.connect()
			if err != nil {
				return err
			}
			defer c.Close()
			clients[i] = c
		}
		// The turns are short, since the disk's speed drifts within seconds. Each one's first question only warms up.
		samples := make([][]float64, len(gateways))
		for range 100 {
			for i, c := range clients {
				for n := range 11 {
					start := time.Now()
					err := c.ask(ctx, work{chunks: 2, pause: 2 * time.Millisecond}, func() {
						if n > 0 {
							samples[i] = append(samples[i], ms(time.Since(start)))
						}
					})
					if err != nil {
						return err
					}
				}
			}
		}
		last := len(gateways) - 1
		var waits []float64
		for _, times := range samples[:last] {
			waits = append(waits, median(times)-median(samples[last]))
		}
		b.report.compare("One at a time: time added before the first text, p50", "ms", gateways[:last], waits, targets{"Portkey": 0.1, "baseline": 1})
		return nil
	})
}

func (b *bench) openStreams(ctx context.Context) error {
	var gateways []*gateway
	var memory []float64
	for _, start := range b.allGateways() {
		g, mib, err := memoryWith(ctx, start, 2000, 1)
		if err != nil {
			return err
		}
		gateways, memory = append(gateways, g), append(memory, mib)
	}
	b.report.compare("2,000 open streams, a connection each: memory", "MiB", gateways, memory, targets{"floor": 1.1})

	// Two streams share a connection here, to stay below 20,000 open files.
	_, few, err := memoryWith(ctx, b.stipendOn(b.db), 2000, 2)
	if err != nil {
		return err
	}
	_, many, err := memoryWith(ctx, b.stipendOn(b.db), 10_000, 2)
	b.report.add("10,000 open streams, two a connection: memory per stream", "KiB", many*1024/10_000, "2,000 streams", few*1024/2000, 1)
	return err
}

// memoryWith returns a new process's peak memory while it has that many streams
// open, each with a chunk every two seconds, and sees them all to their end.
func memoryWith(ctx context.Context, start starter, open, perConnection int) (g *gateway, mib float64, err error) {
	err = withGateways(ctx, []starter{start}, func(gateways []*gateway) error {
		g = gateways[0]
		w := work{chunks: 5 + open/1000, pause: 2 * time.Second}
		group, ctx := errgroup.WithContext(ctx)
		opening := make(chan struct{}, 64)
		var begun sync.WaitGroup
		began := time.Now()
		for range open / perConnection {
			c, err := g.connect()
			if err != nil {
				return err
			}
			defer c.Close()
			for range perConnection {
				opening <- struct{}{}
				begun.Add(1)
				group.Go(func() error {
					first := sync.OnceFunc(func() { <-opening; begun.Done() })
					defer first()
					return c.ask(ctx, w, first)
				})
			}
		}
		begun.Wait()
		left := time.Duration(w.chunks-1)*w.pause - time.Since(began)
		time.Sleep(left - time.Second/2)
		mib = rig.MemoryOf(g.pid, "VmHWM")
		if err := group.Wait(); err != nil || left > 0 {
			return err
		}
		return fmt.Errorf("%s: the first of %d streams ended before the last began", g.name, open)
	})
	return g, mib, err
}
