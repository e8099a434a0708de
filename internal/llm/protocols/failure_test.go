package protocols_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
)

func TestFailuresAreClassifiedByMeaning(t *testing.T) {
	type row struct {
		status int
		body   string
	}
	for want, rows := range map[refusal.Reason][]row{
		refusal.ProviderKey: {
			{401, ""}, {402, "{}"}, {403, "<html>"},
			{400, `{"error":{"message":"Your credit balance is too low."}}`},
			{400, `{"code":"Client specified an invalid argument","error":"Incorrect API key provided: xa***"}`},
			{400, `[{"error":{"code":400,"details":[{"reason":"API_KEY_INVALID"}]}}]`},
			{429, `{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`},
			{429, `{"error":{"code":"project_spend_limit_exceeded"}}`},
			{200, events(`{"error":{"type":"insufficient_quota"}}`)},
		},
		refusal.ProviderBusy: {
			{503, ""}, {529, ""},
			{429, `{"error":{"message":"You exceeded your current quota, please check your plan and billing details."}}`},
			{413, `{"error":{"code":"rate_limit_exceeded"}}`},
			{200, events(`{"error":{"code":429}}`)},
			{200, events(`{"choices":[{"finish_reason":"insufficient_system_resource"}]}`)},
		},
		refusal.ContextOverflow: {
			{400, `{"object":"error","message":"This model's maximum context length is 8 tokens."}`},
			{400, `{"error":"prompt too long; exceeded max context length"}`},
			{500, `{"error":{"message":"Context size has been exceeded."}}`},
			{200, `error: {"code":400,"type":"exceed_context_size_error"}` + "\n\n"},
			{200, `{"error":{"code":"context_length_exceeded"}}`},
		},
		refusal.ProviderRefused: {
			{400, ""}, {413, ""}, {422, `{"detail":[{"msg":"Extra inputs are not permitted"}]}`},
			{200, events(`{"error":{"type":"invalid_request_error"}}`)},
			{200, events(`{"error":{"code":"image_too_small"}}`)},
			{200, events(`{"error":{"code":"unsupported_image_media_type"}}`)},
			{200, events(`{"error":{"code":"data_residency_mismatch"}}`)},
			{403, `{"error":{"code":403,"message":"m requires moderation on OpenAI. Your input was flagged."}}`},
			{403, `{"error":{"type":"permission_error","message":"Request blocked: prompt injection patterns detected"}}`},
			{413, `{"error":{"code":"rate_limit_exceeded","message":"Request too large for model m: Limit 6000, Requested 9000"}}`},
			{429, `{"error":{"code":"rate_limit_exceeded","message":"Request too large for m: Limit 6000, Requested 9000."}}`},
		},
		refusal.ProviderFailed: {
			{500, ""}, {502, "<html>"}, {408, ""}, {499, ""}, {204, ""},
			{200, "event: error\ndata: it broke\n\n"},
			{200, events(`{"choices":[{"finish_reason":"error"}]}`, "[DONE]")},
		},
	} {
		for _, row := range rows {
			p := serve(t, reply(row.status, row.body, "Retry-After", "30"))
			o := ask(t, p.client(t, llm.OpenAI), hello())
			if f := o.failure; f == nil || f.Reason != want || f.Status != row.status || f.RetryAfter != 30*time.Second {
				t.Errorf("%d %s: got %v, want %s", row.status, row.body, f, want)
			}
			equal(t, "usage", o.Usage, llm.Usage{})
			equal(t, "requests", len(p.seen()), 1)
		}
	}
}

func TestGeminisPolicyStopsAreNoFaults(t *testing.T) {
	finish := func(reason string) outcome {
		return ask(t, serve(t, streamOf(`{"candidates":[{"finishReason":"`+reason+`"}]}`)).client(t, llm.Gemini), hello())
	}
	equal(t, "a filtered request", finish("ESCALATION").Stop, llm.StopRefusal)
	equal(t, "a disabled account", finish("PUP_LIMITED_DISABLED").failure.Reason, refusal.ProviderKey)
}

func TestTheLongestNamedWaitIsPassedOn(t *testing.T) {
	for want, handler := range map[time.Duration]http.HandlerFunc{
		9 * time.Second:         reply(429, "", "Retry-After", "9", "Retry-After-Ms", "0"),
		4500 * time.Millisecond: reply(429, "", "Retry-After", "NaN", "Retry-After-Ms", "4500"),
		48 * time.Second:        reply(429, `{"error":{"details":[{"retryDelay":"48s"}]}}`),
		24 * time.Hour:          reply(503, "", "Retry-After", "Fri, 31 Dec 2100 23:59:59 GMT"),
	} {
		equal(t, "wait", ask(t, serve(t, handler).client(t, llm.Gemini), hello()).failure.RetryAfter, want)
	}
}

func TestACutStreamFailsAndIsCounted(t *testing.T) {
	for protocol, s := range scripts {
		for name, end := range map[string]http.HandlerFunc{
			"reset":       reset,
			"clean close": func(http.ResponseWriter, *http.Request) {},
			"error event": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, events(s.busy)) },
			"broken event": func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, events(`{"a":"`)+events(s.end...))
			},
		} {
			t.Run(protocol+"/"+name, func(t *testing.T) {
				p := serve(t, then(events(s.start, s.say(strings.Repeat("four", 100))), end))
				c := p.client(t, protocol)
				o := ask(t, c, hello())
				if o.failure == nil || o.Stop != 0 || len(p.seen()) != 1 {
					t.Fatalf("failure %v and stop %d after %d requests", o.failure, o.Stop, len(p.seen()))
				}
				equal(t, "busy", o.failure.Reason == refusal.ProviderBusy, name == "error event")
				input := int64(300)
				if protocol == llm.Responses { // which reports only at the end
					input = c.Estimate(hello())
				}
				if u := o.Usage; u.Input != input || u.Output < 100 || u.Output > 101 || !u.Estimated {
					t.Errorf("usage: %s", toJSON(u))
				}
				if protocol == llm.Responses {
					input += input / 5
				}
				// Text gets an eighth more, and the time that has passed adds what it may.
				if u := o.Charge; u.Input != input || o.input != input || o.output < 112 || u.Output < o.output || !u.Estimated {
					t.Errorf("progress %d and %d, and then the charge %s", o.input, o.output, toJSON(u))
				}
			})
		}
	}
}

func TestAFailureAfterReportedInputCountsThat(t *testing.T) {
	s := scripts[llm.Anthropic]
	for _, handler := range []http.HandlerFunc{streamOf(s.start, s.busy), then(events(s.start), reset)} {
		p := serve(t, handler)
		equal(t, "usage", ask(t, p.client(t, llm.Anthropic), hello()).Usage, llm.Usage{Input: 300, Output: 1})
		equal(t, "requests", len(p.seen()), 1)
	}
}

func TestOnlyWhatCostNothingIsRetried(t *testing.T) {
	s := scripts[llm.Responses]
	fine := streamOf(s.whole("Hi")...)
	for name, tc := range map[string]struct {
		handlers []http.HandlerFunc
		requests int
		answered bool
	}{
		"busy, then fine":       {[]http.HandlerFunc{reply(529, ""), streamOf(s.start, s.busy), fine}, 3, true},
		"busy for good":         {[]http.HandlerFunc{reply(429, "")}, 3, false},
		"a long wait":           {[]http.HandlerFunc{reply(429, "", "Retry-After", "3"), fine}, 1, false},
		"told not to":           {[]http.HandlerFunc{reply(529, "", "X-Should-Retry", "false"), fine}, 1, false},
		"a fault":               {[]http.HandlerFunc{reply(500, ""), fine}, 1, false},
		"a reset after sending": {[]http.HandlerFunc{reset, fine}, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := serve(t, tc.handlers...)
			o := ask(t, p.client(t, llm.Responses), fullQuestion())
			equal(t, "answered", o.failure == nil, tc.answered)
			equal(t, "requests", len(p.seen()), tc.requests)
			equal(t, "the last body", p.last().body, p.seen()[0].body)
			equal(t, "estimated", o.Usage.Estimated, name == "a reset after sending")
		})
	}
}

func TestNoConnectionIsRetriedAndFree(t *testing.T) {
	var dials atomic.Int32
	hc := llm.NewHTTPClient(func(context.Context, string, string) (net.Conn, error) {
		dials.Add(1)
		return nil, errors.New("refused")
	})
	o := ask(t, newClient(t, llm.Endpoint{Protocol: llm.OpenAI, BaseURL: "http://models.test", Model: "m"}, hc), hello())
	equal(t, "failure", o.failure, &llm.Failure{Reason: refusal.ProviderFailed, Cause: "the provider could not be reached", Unreached: true})
	equal(t, "usage", o.Usage, llm.Usage{})
	equal(t, "dials", dials.Load(), 3)
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere := serve(t, reply(200, ""))
	for _, status := range []int{301, 302, 307, 308} {
		o := ask(t, serve(t, reply(status, "", "Location", elsewhere.URL)).client(t, llm.Anthropic), hello())
		equal(t, "reason", o.failure.Reason, refusal.ProviderFailed)
	}
	equal(t, "requests elsewhere", len(elsewhere.seen()), 0)
}

func TestNothingOfAKeyIsPassedOn(t *testing.T) {
	part := testKey[5:20]
	for _, handler := range []http.HandlerFunc{
		reply(401, `{"error":{"message":"`+testKey+`","code":"`+testKey+`"}}`, "X-Request-Id", "req-"+part),
		reply(400, `{"error":{"type":"you asked Hello"}}`, "X-Request-Id", "header-secret"),
		streamOf(`{"id":"` + part + `","model":"` + testKey + `","provider":"a\nb","error":{"type":"` + part + `"}}`),
	} {
		o := ask(t, serve(t, handler).client(t, llm.OpenAI, func(e *llm.Endpoint) {
			e.Headers = http.Header{"X-Token": {"Token header-secret"}}
		}), hello())
		equal(t, "type", o.failure.Type, "")
		equal(t, "evidence", o.Evidence, llm.Evidence{Latency: o.Evidence.Latency})
	}
	o := ask(t, serve(t, reply(400, `{"error":{"code":"bad_tool"}}`, "Request-Id", "req_1")).client(t, llm.OpenAI), hello())
	equal(t, "what is safe", []string{o.failure.Type, o.Evidence.RequestID}, []string{"bad_tool", "req_1"})
}

// overPipe returns a client whose provider is on a connection in memory, where
// synctest's clock can run.
func overPipe(t *testing.T, handler http.HandlerFunc) *llm.Client {
	near, far := net.Pipe()
	l := &oneConnection{conns: make(chan net.Conn, 1)}
	l.conns <- far
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		handler(w, r)
	})}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	hc := llm.NewHTTPClient(func(context.Context, string, string) (net.Conn, error) { return near, nil })
	return newClient(t, llm.Endpoint{Protocol: llm.Anthropic, BaseURL: "http://models.test", Model: "m", Silence: time.Minute}, hc)
}

type oneConnection struct{ conns chan net.Conn }

func (l *oneConnection) Addr() net.Addr { return &net.TCPAddr{} }
func (l *oneConnection) Close() error   { close(l.conns); return nil }
func (l *oneConnection) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestWaitingEnds(t *testing.T) {
	const silent = "the provider was silent for too long"
	s := scripts[llm.Anthropic]
	pings := func(w http.ResponseWriter, r *http.Request) {
		for {
			select {
			case <-time.After(59 * time.Second):
				then(": ping\n\n", func(http.ResponseWriter, *http.Request) {})(w, r)
			case <-r.Context().Done():
				return
			}
		}
	}
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		after   time.Duration
		cause   string
	}{
		"before the headers":   {hang, time.Minute, silent},
		"in the stream":        {then(events(s.start), hang), time.Minute, silent},
		"with pings for ever":  {then(events(s.start), pings), 30 * time.Minute, "the answer took longer than 30 minutes"},
		"after an error":       {then(events(s.start, s.busy), pings), time.Second, "the provider is busy"},
		"after the last event": {then(events(s.whole("Hi")...), hang), 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := ask(t, overPipe(t, tc.handler), hello())
				var cause string
				if o.failure != nil {
					cause = o.failure.Cause
				}
				equal(t, "cause", cause, tc.cause)
				equal(t, "time on the fake clock", o.Evidence.Latency, tc.after)
				equal(t, "input is counted", o.Usage.Input > 0, true)
			})
		})
	}
}

func TestCancellingEndsTheRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := serve(t, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		hang(w, r)
	})
	c := p.client(t, llm.Gemini)
	for range 2 {
		_, err := route.Ask(ctx, c, new(hello()), nil)
		equal[error](t, "error", err, &llm.Failure{Reason: refusal.ProviderFailed, Cause: "the call was cancelled"})
	}
	equal(t, "requests", len(p.seen()), 1)
}

func TestAConnectionIsKeptWhenItsEndComesAfterTheAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answered, idle := make(chan struct{}), make(chan error, 1)
		c := overPipe(t, then(events(scripts[llm.Anthropic].whole("Hi")...), func(http.ResponseWriter, *http.Request) { <-answered }))
		// There is only one connection, so each question after the first needs it back.
		for range 3 {
			ctx, cancel := context.WithCancel(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				PutIdleConn: func(err error) { idle <- err },
			}))
			_, err := route.Ask(ctx, c, new(hello()), nil)
			cancel()
			equal(t, "error", err, nil)
			answered <- struct{}{}
			equal(t, "kept", <-idle, nil)
		}
	})
}

func TestAConnectionToLlamaCppIsNotUsedTwice(t *testing.T) {
	for server, want := range map[string]int{"uvicorn": 1, "llama.cpp": 3} {
		p := serve(t, reply(200, events(scripts[llm.OpenAI].whole("Hi")...), "Server", server))
		c, connections := p.client(t, llm.OpenAI), map[string]bool{}
		for range 3 {
			ask(t, c, hello())
			connections[p.last().from] = true
		}
		equal(t, "connections to "+server, len(connections), want)
	}
}

func TestStreamsShareAnHTTP2Connection(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(then(events(scripts[llm.OpenAI].whole("Hi")...), hang))
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	c := newClient(t, llm.Endpoint{Protocol: llm.OpenAI, BaseURL: server.URL, Model: "m"}, server.Client())
	for range 3 {
		equal(t, "text", textOf(ask(t, c, fullQuestion()).Parts), "Hi")
	}
	equal(t, "connections", connections.Load(), 1)
}
