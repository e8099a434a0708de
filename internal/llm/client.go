// Package llm asks a model one question and says what that used. It knows neither
// budgets, SQL nor gRPC, and leaves retries to package route.
//
// A Client has three independent parts, which package protocols chooses for an
// endpoint: a Codec translates JSON, a Framing splits the response into events,
// and an Authorizer adds credentials.
//
// Four things are always true:
//
//   - A prepared question carries nothing that its bound does not cover.
//   - An answer's usage is the provider's own count, or is marked as an estimate.
//   - A stream that does not reach its protocol's end is a failure.
//   - No error or evidence holds a key, a question or the provider's message.
package llm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

const (
	defaultIdleTimeout = 5 * time.Minute
	countTimeout       = 5 * time.Second
	documentTimeout    = time.Minute
	// maxReplyBytes is how much is read of a reply that is not a stream.
	maxReplyBytes = 64 << 10
)

// ErrNoCounting says that a provider has no counting endpoint.
var ErrNoCounting = errors.New("the provider has no counting endpoint")

// Client asks one model at one provider. It is safe for concurrent use.
type Client struct {
	codec         Codec
	framing       Framing
	authorizers   []Authorizer
	traits        Traits
	http          *http.Client
	header        http.Header
	model         string
	job           Job
	secrets       secrets
	bytesPerToken float64
	idleTimeout   time.Duration
	omissions     omissions
	speed         speedometer
	// setUp is all of the endpoint that can change how a question is counted. It has the key.
	setUp string
}

// NewClient returns a client for an endpoint that has passed its checks, with an authorizer
// for each of its keys. With a nil hc it has an HTTP client of its own.
func NewClient(e Endpoint, codec Codec, framing Framing, authorizers []Authorizer, hc *http.Client) *Client {
	if hc == nil {
		hc = NewHTTPClient(nil)
	}
	c := &Client{
		codec: codec, framing: framing, authorizers: authorizers, traits: withHiddenPrompts(codec.Traits(), e),
		http: hc, model: e.Model, job: e.Job, secrets: secretsOf(e),
		setUp:         fmt.Sprintf("%q", []string{e.Protocol, e.BaseURL, e.Model, e.Dialect, e.Key}),
		bytesPerToken: 1, idleTimeout: defaultIdleTimeout,
		header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"stipend"}},
	}
	if e.BytesPerToken > 0 {
		c.bytesPerToken = e.BytesPerToken
	}
	if e.Silence > 0 {
		c.idleTimeout = e.Silence
	}
	maps.Copy(c.header, c.traits.Header)
	for name, values := range e.Headers {
		c.header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	return c
}

// Host returns the name of the host that questions go to, in lower case.
func (c *Client) Host() string { return c.traits.Host }

// MinOutput returns the lowest output ceiling that the protocol accepts.
func (c *Client) MinOutput() int64 {
	if c.job == Embedding {
		return 0
	}
	return max(c.traits.MinOutput, 1)
}

// WritesCache reports whether the provider may bill input at its price for cache writes.
func (c *Client) WritesCache() bool { return c.traits.WritesCache }

// CanCount reports whether the provider has a counting endpoint for Count to call.
func (c *Client) CanCount() bool { return c.traits.CanCount }

// Count asks the provider how many input tokens a prepared question has. The
// result is safe to hold. The error is ErrNoCounting or a *Failure.
func (c *Client) Count(ctx context.Context, q Question) (int64, error) {
	if !c.CanCount() {
		return 0, ErrNoCounting
	}
	counting, err := c.codec.Counting(q)
	if err != nil {
		return 0, unencodable()
	}
	timeout := countTimeout
	if HasPDF(q) {
		timeout = documentTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, min(timeout, c.idleTimeout), errIdleTimeout)
	defer cancel()
	req, failure := c.newRequest(ctx, counting.Request, q.Key)
	if failure != nil {
		return 0, failure
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, networkFailure(ctx, err, "the provider could not be reached")
	}
	defer resp.Body.Close()
	reply := readReply(resp)
	if resp.StatusCode != http.StatusOK {
		return 0, c.failure(classifyReply(reply, resp), resp)
	}
	count := CountOf(reply.Get(counting.Field))
	if count.N == 0 {
		return 0, c.failure(failed("the reply holds no count"), resp)
	}
	return count.N + count.N*counting.MarginPercent/100 + counting.MarginTokens, nil
}

// newRequest encodes and authorizes a codec's request.
func (c *Client) newRequest(ctx context.Context, r Request, key int) (*http.Request, *Failure) {
	body, contentType := encode(r)
	if body.Err() != nil {
		return nil, unencodable()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, body.Reader())
	if err != nil {
		return nil, networkFailure(ctx, err, "the provider could not be reached")
	}
	req.ContentLength = body.Len()
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body.Reader()), nil }
	if req.Header = c.header.Clone(); contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	for name, values := range r.Header {
		req.Header.Set(name, strings.Join(append(req.Header.Values(name), values...), ","))
	}
	if err := c.authorizers[key].Authorize(req); err != nil {
		return nil, unauthorized(ctx, err)
	}
	return req, nil
}

// readReply returns a body that is not a stream. A read error is ignored, since
// the status and a partial body are enough to classify the reply.
func readReply(resp *http.Response) rawjson.Value {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	reply, _ := rawjson.Parse(body)
	return reply
}
