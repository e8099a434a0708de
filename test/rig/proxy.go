package rig

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// readyForQuery ends each of PostgreSQL's replies. One more byte follows it: I
// outside a transaction, T inside one, and E inside one that has failed.
const readyForQuery = "Z\x00\x00\x00\x05"

// Proxy is a TCP proxy that injects network faults and latency.
type Proxy struct {
	Addr string
	// Replied counts the bytes that the server has sent.
	Replied atomic.Int64

	network, target string
	listener        net.Listener
	running         sync.WaitGroup
	latency         atomic.Int64 // a time.Duration

	mu                  sync.Mutex
	dropping, blackhole bool
	links               map[*link]bool
	trap                *trap
	counter             *counter
}

// A link is one connection through the proxy.
type link struct {
	client, server net.Conn
	// silent says that nothing is forwarded any more, not even a close.
	silent atomic.Bool
	// swallowed is set while the link waits for a transaction's end, and closed then.
	swallowed atomic.Pointer[chan struct{}]
	// partial is the start of a reply that may turn out to be the one to swallow.
	partial []byte
}

// A trap is triggered by the first request that holds its marker. That request
// still reaches the server.
type trap struct {
	marker []byte
	action func(*link)
}

// StartProxy starts a proxy that forwards everything to the target.
func StartProxy(target string) (*Proxy, error) { return startProxy("tcp", target) }

// StartProxyTo starts a proxy to a database, and returns the URL that leads through it.
func StartProxyTo(databaseURL string) (*Proxy, string, error) {
	config, err := pgconn.ParseConfig(databaseURL)
	if err != nil {
		return nil, "", err
	}
	p, err := startProxy(pgconn.NetworkAddress(config.Host, config.Port))
	if err != nil {
		return nil, "", err
	}
	through := url.URL{Scheme: "postgres", User: url.UserPassword(config.User, config.Password), Host: p.Addr, Path: config.Database, RawQuery: "sslmode=disable"}
	return p, through.String(), nil
}

func startProxy(network, target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), network: network, target: target, listener: listener, links: map[*link]bool{}}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.connect(client)
		}
	})
	return p, nil
}

// Drop closes every connection, and new ones as they come.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropping = true
	for l := range p.links {
		l.close()
	}
	clear(p.links)
}

// Blackhole silences every connection, and new ones as they come. Neither end is told.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blackhole = true
	for l := range p.links {
		l.silent.Store(true)
	}
}

// Restore forwards new connections again. Silenced ones stay so, as when their host is gone.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropping, p.blackhole = false, false
}

// SetLatency adds d to every round trip, half in each direction, on open
// connections too. It does not limit throughput.
func (p *Proxy) SetLatency(d time.Duration) { p.latency.Store(int64(d)) }

// SwallowCommit loses the acknowledgement of the next transaction in which a
// request holds the marker. Replies are forwarded while the transaction is open.
// In place of the one that ends it, the connection is closed, and then the channel.
func (p *Proxy) SwallowCommit(marker []byte) <-chan struct{} {
	done := make(chan struct{})
	p.setTrap(marker, func(l *link) { l.swallowed.Store(&done) })
	return done
}

// BlackholeAfter forwards the next request that holds the marker and nothing
// after it, and then closes the channel.
func (p *Proxy) BlackholeAfter(marker []byte) <-chan struct{} {
	done := make(chan struct{})
	p.setTrap(marker, func(*link) {
		p.Blackhole()
		close(done)
	})
	return done
}

// Count counts the requests that hold the marker, from now until it is called again.
func (p *Proxy) Count(marker []byte) *atomic.Int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counter = &counter{marker: marker}
	return &p.counter.requests
}

type counter struct {
	marker   []byte
	requests atomic.Int64
}

// Close ends the proxy and all its connections.
func (p *Proxy) Close() error {
	err := p.listener.Close()
	p.Drop()
	p.running.Wait()
	return err
}

func (p *Proxy) setTrap(marker []byte, action func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = &trap{marker, action}
}

func (p *Proxy) checkTrap(l *link, request []byte) {
	p.mu.Lock()
	if c := p.counter; c != nil && bytes.Contains(request, c.marker) {
		c.requests.Add(1)
	}
	t := p.trap
	triggered := t != nil && bytes.Contains(request, t.marker)
	if triggered {
		p.trap = nil
	}
	p.mu.Unlock()
	if triggered {
		t.action(l)
	}
}

func (p *Proxy) connect(client net.Conn) {
	server, err := net.Dial(p.network, p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dropping {
		l.close()
		return
	}
	l.silent.Store(p.blackhole)
	p.links[l] = true
	p.running.Go(func() {
		p.pump(l, client, func(request []byte) {
			p.checkTrap(l, request)
			_, _ = server.Write(request)
		})
	})
	p.running.Go(func() {
		p.pump(l, server, func(reply []byte) {
			p.Replied.Add(int64(len(reply)))
			l.reply(reply)
		})
	})
}

// pump forwards what one end sends, until that end closes. It keeps reading
// while earlier data waits out the latency, so the delays do not add up.
func (p *Proxy) pump(l *link, from net.Conn, forward func([]byte)) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 4096)
	p.running.Go(func() {
		defer close(inFlight)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(p.latency.Load()) / 2)}
		}
	})
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		if !l.silent.Load() {
			forward(c.data)
		}
	}
	if !l.silent.Load() {
		l.close()
	}
}

// reply forwards data from the server, except a reply that is to be swallowed.
func (l *link) reply(data []byte) {
	done := l.swallowed.Load()
	if done == nil {
		_, _ = l.client.Write(data)
		return
	}
	l.partial = append(l.partial, data...)
	switch last := len(l.partial) - 1; {
	case !bytes.HasSuffix(l.partial[:last], []byte(readyForQuery)):
		// Only its end tells whether the transaction is over.
	case l.partial[last] == 'I':
		l.close()
		l.swallowed.Store(nil)
		close(*done)
	default:
		_, _ = l.client.Write(l.partial)
		l.partial = nil
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}
