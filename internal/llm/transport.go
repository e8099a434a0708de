package llm

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// NewHTTPClient returns the client that all assistants share. It never follows
// a redirect, which would take a question to a host that nobody agreed to.
//
// With a nil dial it connects as usual, and honours HTTPS_PROXY.
func NewHTTPClient(dial func(ctx context.Context, network, addr string) (net.Conn, error)) *http.Client {
	transport := &http.Transport{
		DialContext:         dial,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 10 * time.Second,
		// Over HTTP/1.1 each stream is a connection, and the default keeps only two.
		MaxIdleConnsPerHost: 4096,
		// Below the 60 s after which many load balancers close a connection.
		IdleConnTimeout: 50 * time.Second,
		// Each open stream keeps both. Longer writes bypass the buffer, and an
		// event is a few hundred bytes.
		WriteBufferSize: 1 << 10,
		ReadBufferSize:  2 << 10,
		// A compressed stream comes in bursts, and costs 40 KB while it is open.
		DisableCompression:     true,
		MaxResponseHeaderBytes: 256 << 10,
		// One dead HTTP/2 connection would stall every stream on it.
		HTTP2: &http.HTTP2Config{
			SendPingTimeout:  30 * time.Second,
			PingTimeout:      15 * time.Second,
			WriteByteTimeout: time.Minute,
		},
	}
	if dial == nil {
		transport.DialContext = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
		transport.Proxy = http.ProxyFromEnvironment
	}
	singleUse := transport.Clone()
	singleUse.DisableKeepAlives = true
	return &http.Client{
		Transport:     &pools{keepAlive: transport, singleUse: singleUse},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// pools reuses connections for every server but llama.cpp, which advertises
// keep-alive and then closes after each stream. A question sent on it in
// that moment is lost, in a way that looks as if it might have been billed.
type pools struct {
	keepAlive, singleUse *http.Transport
	// noReuse has the hosts, with their ports, that have answered as llama.cpp.
	noReuse sync.Map
}

func (p *pools) RoundTrip(req *http.Request) (*http.Response, error) {
	if _, known := p.noReuse.Load(req.URL.Host); known {
		return p.singleUse.RoundTrip(req)
	}
	resp, err := p.keepAlive.RoundTrip(req)
	if err == nil && resp.Header.Get("Server") == "llama.cpp" {
		p.noReuse.Store(req.URL.Host, true)
	}
	return resp, err
}

// CloseIdleConnections is what http.Client's method of that name calls.
func (p *pools) CloseIdleConnections() { p.keepAlive.CloseIdleConnections() }
