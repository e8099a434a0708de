package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/capacity"
)

// bodyCopies is how often a body is in memory beside itself while it is gathered and decoded.
const bodyCopies = 2

type (
	connKey   struct{}
	clientKey struct{}
)

// An httpClient is the other end of a request on any route. It counts the body
// and each write against the request's share, and gives up on a client that stalls.
type httpClient struct {
	http.ResponseWriter
	share   *capacity.Share
	stall   time.Duration
	request *http.Request
	// body is the request's own, of which received bytes were read and reserved are counted.
	body               io.ReadCloser
	received, reserved int64
	// watchdog runs during each write.
	watchdog *time.Timer

	mu    sync.Mutex
	ended bool
}

func clientOf(r *http.Request) *httpClient { return r.Context().Value(clientKey{}).(*httpClient) }

// serveHTTP gives every request its share of the replica.
func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	c := &httpClient{ResponseWriter: w, stall: s.config.Stall, body: r.Body}
	c.share = s.capacity.Open(c, r.Context().Value(connKey{}).(*capacity.Conn))
	defer c.share.Release()
	defer c.end()
	c.request = r.WithContext(context.WithValue(r.Context(), clientKey{}, c))
	c.request.Body = countedBody{c}
	s.mux.ServeHTTP(c, c.request)
	if r.ProtoMajor == 2 {
		c.Flush() // or a stream could wait for its client after it has given back its share
	}
}

func (c *httpClient) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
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

func (c *httpClient) watch() *time.Timer {
	if c.watchdog == nil {
		c.watchdog = time.AfterFunc(c.stall, c.Abort)
	} else {
		c.watchdog.Reset(c.stall)
	}
	return c.watchdog
}

// reserveBody counts a body before it is read: whole if it has a length, and else up to size.
func (c *httpClient) reserveBody(size int64) error {
	more := max(size, c.request.ContentLength) - c.reserved
	if more <= 0 {
		return nil
	}
	c.reserved += more
	if err := c.share.Reserve(int(more)); err != nil {
		return err
	}
	return c.share.ReserveCopy(bodyCopies * int(more))
}

type countedBody struct{ *httpClient }

func (b countedBody) Close() error { return b.body.Close() }

// Read fails with a refusal where the share has no room for the body.
func (b countedBody) Read(p []byte) (int, error) {
	if b.received == 0 && b.request.ContentLength != 0 {
		if err := b.reserveBody(0); err != nil {
			return 0, err
		}
		_ = b.controller().SetReadDeadline(time.Now().Add(b.stall))
	}
	n, err := b.body.Read(p)
	before := b.received
	switch b.received += int64(n); {
	case errors.Is(err, io.EOF):
		_ = b.controller().SetReadDeadline(time.Time{})
	case b.received/uploadPiece > before/uploadPiece:
		_ = b.controller().SetReadDeadline(time.Now().Add(b.stall))
	}
	return n, cmp.Or(b.reserveBody(b.received), err)
}
