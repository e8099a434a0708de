//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/stipend/stipend/test/rig"
)

// These tests wait long. They start their clocks before they turn parallel, so
// that the wait passes while the others run.

func TestAnAnswerOutlastsAProxysIdleLimit(t *testing.T) {
	nginx := rig.Need(t, "nginx")
	w := serialWorld(t)
	behindNginx := func(heartbeat string) *grpc.ClientConn {
		r := w.start(env{"STIPEND_HEARTBEAT": heartbeat})
		return w.dial(closing(w, func() (*rig.Front, error) { return rig.StartNginx(w.ctx, nginx, r.GRPCAddr, 5*time.Second) }).Addr)
	}
	beating := w.person("ada", behindNginx("1s")).ask(think)
	silent := w.person("ben", behindNginx("1h")).ask(think)
	t.Parallel()

	w.finishes(beating)
	if silent.Rest().Err == nil {
		t.Error("nginx let a stream without heartbeats live, so the test proves nothing")
	}
}

func TestPingsEveryTenSecondsKeepTheConnection(t *testing.T) {
	w := serialWorld(t)
	r := w.start(env{"STIPEND_HEARTBEAT": "1h"}) // a heartbeat would reset the server's count of pings
	var idle, busy phone
	p := w.person("ada", idle.dial(w, r))
	a := p.over(busy.dial(w, r)).begin(pause)
	t.Parallel()

	// By gRPC's default policy, the fourth is the last.
	w.until(func() error {
		return errors.Join(same("four pings while idle", idle.pongs.Load() >= 4, true), same("four pings in a call", busy.pongs.Load() >= 4, true))
	})
	w.resume()
	w.finishes(a)
	w.finishes(p.ask(answer))
	w.must(errors.Join(same("idle connections", idle.dials.Load(), 1), same("busy connections", busy.dials.Load(), 1)))
}

// A phone pings every 10 s, and counts its connections and the answers to its pings.
type phone struct{ dials, pongs atomic.Int64 }

func (p *phone) dial(w *world, r *replica) *grpc.ClientConn {
	return w.dial(r.GRPCAddr,
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: testTimeout, PermitWithoutStream: true}),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			p.dials.Add(1)
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			return phoneConn{conn, p}, err
		}))
}

// pong is the HTTP/2 frame that acknowledges a keepalive ping, whose payload is zeros.
var pong = append([]byte{0, 0, 8, 6, 1}, make([]byte, 4+8)...)

type phoneConn struct {
	net.Conn
	phone *phone
}

func (c phoneConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.phone.pongs.Add(int64(bytes.Count(b[:n], pong)))
	return n, err
}
