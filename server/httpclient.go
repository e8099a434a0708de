package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/capacity"
)

// drainTimeout is how long a reply waits for the rest of a body that no one has read.
// Over HTTP/1, net/http reads that first, so that it can keep the connection.
const drainTimeout = 250 * time.Millisecond

type (
	connKey   struct{}
	clientKey struct{}
)

// An httpClient is the other end of a request on any route. It counts
// each write against the request's share, and gives up on a client that stalls.
type httpClient struct {
	http.ResponseWriter
	share   *capacity.Share
	stall   time.Duration
	request *http.Request
	// body is the request's own, of which received bytes were read. Once drained, no more is waited for.
	body     io.ReadCloser
	received int64
	drained  bool
	// watchdog runs during each write.
	watchdog *time.Timer

	mu    sync.Mutex
	ended bool
}

func clientOf(r *http.Request) *httpClient { return r.Context().Value(clientKey{}).(*httpClient) }

// serveHTTP gives every request its share of the replica.
func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	c := &httpClient{ResponseWriter: w, stall: s.config.Stall, body: r.Body, drained: r.ContentLength == 0}
	c.share = s.capacity.Open(c, r.Context().Value(connKey{}).(*capacity.Conn))
	defer c.share.Release()
	defer c.end()
	c.request = r.WithContext(context.WithValue(r.Context(), clientKey{}, c))
	c.request.Body = timedBody{c}
	s.mux.ServeHTTP(c, c.request)
	if r.ProtoMajor == 2 {
		c.Flush() // or a stream could wait for its client after it has given back its share
	}
}

func (c *httpClient) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		c.drain()
		_ = c.controller().SetWriteDeadline(time.Now().Add(c.stall))
	}
	c.ended = true
}

// Abort fails the request's reads and writes, now and later.
func (c *httpClient) Abort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		past := time.Unix(1, 0)
		_, _ = c.controller().SetReadDeadline(past), c.controller().SetWriteDeadline(past)
	}
	c.ended = true
}

func (c *httpClient) controller() *http.ResponseController {
	return http.NewResponseController(c.ResponseWriter)
}

// Unwrap is for http.ResponseController.
func (c *httpClient) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *httpClient) Write(p []byte) (int, error) {
	c.share.Queue(len(p))
	defer c.share.Sent(len(p))
	defer c.watch().Stop()
	return c.ResponseWriter.Write(p)
}

// FlushError is for http.ResponseController, and Flush for connect-go.
func (c *httpClient) FlushError() error {
	defer c.watch().Stop()
	return c.controller().Flush()
}

func (c *httpClient) Flush() { _ = c.FlushError() }

func (c *httpClient) drain() {
	if !c.drained && c.request.ProtoMajor == 1 {
		_ = c.controller().SetReadDeadline(time.Now().Add(drainTimeout))
	}
	c.drained = true
}

// watch starts the watchdog of a write.
func (c *httpClient) watch() *time.Timer {
	c.drain()
	// Any write may be the one in which net/http waits for the body.
	if wait := drainTimeout + c.stall; c.watchdog == nil {
		c.watchdog = time.AfterFunc(wait, c.Abort)
	} else {
		c.watchdog.Reset(wait)
	}
	return c.watchdog
}

// A timedBody gives its client the stall for each uploadPiece.
type timedBody struct{ *httpClient }

func (b timedBody) Close() error { return b.body.Close() }

func (b timedBody) Read(p []byte) (int, error) {
	if b.received == 0 && !b.drained {
		_ = b.controller().SetReadDeadline(time.Now().Add(b.stall))
	}
	n, err := b.body.Read(p)
	before := b.received
	switch b.received += int64(n); {
	case errors.Is(err, io.EOF):
		b.drained = true
		_ = b.controller().SetReadDeadline(time.Time{})
	case b.received/uploadPiece > before/uploadPiece:
		_ = b.controller().SetReadDeadline(time.Now().Add(b.stall))
	}
	return n, err
}
