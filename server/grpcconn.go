package server

import (
	"cmp"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/mem"

	"github.com/stipend/stipend/internal/capacity"
)

// grpc-go queues a reply of any size, lets its handler return, and offers no way
// to take it back. So each reply counts against its caller until grpc-go frees
// its buffer, and those that a client leaves unread go with the connection.
const (
	// maxUnread is how much may have timed out on a connection before it is closed.
	// Less gets lastChance more, since closing also ends the client's other calls.
	maxUnread  = 1 << 20
	lastChance = 5 * time.Minute
	// minUnread is what one stream counts for at least.
	minUnread = 16 << 10
)

// grpcConns gives gRPC connections that know their calls.
type grpcConns struct{ net.Listener }

func (l grpcConns) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &grpcConn{Conn: conn.(*capacity.Conn), calls: map[*grpcExchange]struct{}{}}, nil
}

type grpcConn struct {
	*capacity.Conn
	// first takes the start of what comes after a pause, and streaming says that more is likely to follow.
	first     [512]byte
	streaming bool

	// mu also guards the calls' own fields.
	mu sync.Mutex
	// calls has those that are running, or have replies unsent.
	calls  map[*grpcExchange]struct{}
	closed bool
	// lastCaller's call ended at lastCall, and the last of anyone else's at otherCall.
	lastCaller          string
	lastCall, otherCall time.Time
}

// grpcAddr lets a handler find its connection by the peer's address.
type grpcAddr struct {
	net.Addr
	conn *grpcConn
}

func (c *grpcConn) RemoteAddr() net.Addr { return grpcAddr{c.Conn.RemoteAddr(), c} }

// ReadOnReady keeps grpc-go from holding a read buffer for each idle connection,
// as it does by itself only for a bare TCP connection.
func (c *grpcConn) ReadOnReady(size int, pool mem.BufferPool) (buffer *[]byte, n int, err error) {
	if c.streaming {
		buffer = pool.Get(size)
		n, err = c.Read(*buffer)
		c.streaming = n == size
		return buffer, n, err
	}
	first := c.first[:min(size, len(c.first))]
	n, err = c.Read(first)
	buffer, c.streaming = pool.Get(size), n == len(first)
	return buffer, copy(*buffer, first[:n]), err
}

// Close also gives back the replies that will now never be sent.
func (c *grpcConn) Close() error {
	c.mu.Lock()
	c.closed = true
	for x := range c.calls {
		x.markSent(x.unsent)
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

func (c *grpcConn) begin(x *grpcExchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[x] = struct{}{}
}

// end notes that a call's handler has returned, and gives its client so long to take the rest.
func (c *grpcConn) end(x *grpcExchange, timeout time.Duration) {
	caller := x.share.Owner().Subject
	c.mu.Lock()
	defer c.mu.Unlock()
	if caller != "" {
		if caller != c.lastCaller {
			c.lastCaller, c.otherCall = caller, c.lastCall
		}
		c.lastCall = time.Now()
	}
	if x.ended = true; x.unsent == 0 {
		delete(c.calls, x)
	} else {
		x.timer = time.AfterFunc(timeout, func() { c.onUnread(x, caller) })
	}
}

// onUnread is called for as long as a call's replies stay unread past their time.
func (c *grpcConn) onUnread(x *grpcExchange, caller string) {
	c.mu.Lock()
	if x.unsent == 0 {
		c.mu.Unlock()
		return
	}
	x.timedOut = cmp.Or(x.timedOut, time.Now())
	// A proxy's connection carries other people's answers too. Then the replies
	// stay, and count against their own caller, until the proxy gives up on them.
	unread, otherCall := 0, c.otherCall
	if caller != c.lastCaller {
		otherCall = c.lastCall
	}
	shared := time.Since(otherCall) < x.server.config.Stall
	for other := range c.calls {
		if !other.timedOut.IsZero() {
			unread += max(other.unsent, minUnread)
		} else if subject := other.share.Owner().Subject; subject != caller && subject != "" {
			shared = true
		}
	}
	closing := !shared && (unread >= maxUnread || time.Since(x.timedOut) >= lastChance)
	x.timer.Reset(x.server.config.Stall)
	c.mu.Unlock()
	if closing {
		_ = c.Close()
	}
}

// markSent gives back bytes of a call's replies. The connection's lock is held.
func (x *grpcExchange) markSent(n int) {
	if n == 0 {
		return
	}
	x.share.Sent(n)
	if x.unsent -= n; x.unsent == 0 && x.ended {
		delete(x.conn.calls, x)
		if x.timer != nil {
			x.timer.Stop()
		}
	}
}

// Get and Put make a call the pool of its own replies' buffers.

// smallBuffers are just large enough for grpc-go to give them back.
var smallBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, smallBuffer)) }}

const smallBuffer = 1<<10 + 128

func (x *grpcExchange) Get(size int) *[]byte {
	var buffer *[]byte
	if size <= smallBuffer {
		buffer = smallBuffers.Get().(*[]byte)
	} else {
		buffer = new(make([]byte, 0, size))
	}
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	if !x.conn.closed {
		x.unsent += cap(*buffer)
		x.share.Queue(cap(*buffer))
	}
	return buffer
}

func (x *grpcExchange) Put(buffer *[]byte) {
	x.conn.mu.Lock()
	x.markSent(min(cap(*buffer), x.unsent)) // none is left once the connection is closed
	x.conn.mu.Unlock()
	if cap(*buffer) == smallBuffer {
		smallBuffers.Put(buffer)
	}
}
