//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/stipend/stipend/internal/instance"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/test/rig"
)

// The replica runs in this process, where its goroutines and memory can be
// counted. So the test is not parallel.
func TestCancelsAndAStalledClientLeakNothing(t *testing.T) {
	const cancels = 200
	w := serialWorld(t)
	// A fixed window, or gRPC would widen it and buffer the flood on the client.
	conn := w.dial(w.startInProcess(env{"STIPEND_PROVIDER_TIMEOUT": "3s", "STIPEND_MAX_AT_ONCE": "1000"}), grpc.WithStaticStreamWindowSize(64<<10))
	p := w.person("ada", conn)
	w.finishes(p.ask(answer))
	goroutines, memory := goleak.IgnoreCurrent(), liveBytes()

	stalled := p.begin(flood)
	var errs [cancels]error
	var asking sync.WaitGroup
	for i := range errs {
		asking.Go(func() { errs[i] = p.leave(mute+strings.Repeat(" and so on", 3000), rig.HasStarted) })
	}
	asking.Wait()
	w.must(errors.Join(errs[:]...))

	w.until(func() error {
		got, err := p.tally()
		return errors.Join(err, same("requests", got.requests, cancels+2), p.holdsNothing(), same("calls open at the provider", w.open.Load(), 0))
	})
	// Each connection to the provider has goroutines. So has the stalled client's own stream.
	w.until(func() error {
		return goleak.Find(goroutines, goleak.IgnoreTopFunction("google.golang.org/grpc.newClientStreamWithParams.func4"))
	})
	w.until(func() error {
		// The questions were 6 MB, and the flood 8.
		if grown := liveBytes() - memory; grown > 4<<20 {
			return fmt.Errorf("the heap has grown by %d bytes", grown)
		}
		return nil
	})
	w.failsWith(stalled, "DeadlineExceeded")
}

// startInProcess returns the gRPC address of a replica that runs in this process.
func (w *world) startInProcess(more env) string {
	var environ []string
	for name, value := range w.settings(more, env{"STIPEND_AUTH_SECRET": rig.Secret, "STIPEND_GRPC_ADDR": "127.0.0.1:0", "STIPEND_HTTP_ADDR": "127.0.0.1:0"}) {
		environ = append(environ, name+"="+value)
	}
	loaded, err := settings.Load(environ, "")
	w.must(err)
	s, err := settings.Read(loaded)
	w.must(err)
	in, err := instance.Start(w.ctx, s, instance.World{Log: slog.New(slog.DiscardHandler)})
	w.must(err)
	w.t.Cleanup(in.Stop)
	return in.GRPCAddr
}

func liveBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
