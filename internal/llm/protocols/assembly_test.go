package protocols_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/anthropic"
	"github.com/stipend/stipend/internal/llm/gemini"
	"github.com/stipend/stipend/internal/llm/openai"
	"github.com/stipend/stipend/internal/llm/responses"
	"github.com/stipend/stipend/internal/refusal"
)

// bareCodec returns a protocol's codec for the provider at url.
func bareCodec(t *testing.T, protocol, url string) llm.Codec {
	codec, err := map[string]func(llm.Endpoint) (llm.Codec, error){
		llm.Anthropic: anthropic.New, llm.OpenAI: openai.New, llm.Responses: responses.New, llm.Gemini: gemini.New,
	}[protocol](llm.Endpoint{BaseURL: url, Model: "m", Key: testKey})
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

type authorizerFunc func(*http.Request) error

func (f authorizerFunc) Authorize(req *http.Request) error { return f(req) }

// nulFraming reads events that each end with a zero byte.
func nulFraming(body io.Reader, _ int, handle func(llm.Frame)) func() error {
	r := bufio.NewReader(body)
	return func() error {
		data, err := r.ReadBytes(0)
		if err == nil {
			handle(llm.Frame{Data: data[:len(data)-1]})
		}
		return err
	}
}

func TestACodecWorksWithAnyFramingAndAuthorizer(t *testing.T) {
	for protocol, s := range scripts {
		t.Run(protocol, func(t *testing.T) {
			p := serve(t, reply(503, ""), reply(200, strings.Join(s.whole("Hi"), "\x00")+"\x00"))
			signed := 0
			signer := authorizerFunc(func(req *http.Request) error {
				body, _ := req.GetBody()
				size, err := io.Copy(io.Discard, body)
				signed++
				req.Header.Set("Authorization", fmt.Sprint(signed, size, req.Header.Get("Content-Type")))
				return err
			})
			c := llm.NewClient(llm.Endpoint{}, bareCodec(t, protocol, p.URL), nulFraming, []llm.Authorizer{signer}, p.Client())
			equal(t, "text", textOf(ask(t, c, fullQuestion()).Parts), "Hi")
			equal(t, "requests", len(p.seen()), 2)
			for i, r := range p.seen() {
				equal(t, "signature", r.header.Get("Authorization"), fmt.Sprint(i+1, len(r.body), "application/json"))
				equal(t, "the codec sent the key", strings.Contains(toJSON(r.header)+r.url, testKey), false)
			}
		})
	}
}

func TestAFailedAuthorizationIsFreeAndSendsNothing(t *testing.T) {
	p, issuer := serve(t, reply(200, "")), serve(t, reply(500, ""))
	fetchToken := authorizerFunc(func(req *http.Request) error {
		get, _ := http.NewRequestWithContext(req.Context(), http.MethodGet, issuer.URL, nil)
		if resp, err := issuer.Client().Do(get); err == nil {
			resp.Body.Close()
		}
		return errors.New("SECRET")
	})
	c := llm.NewClient(llm.Endpoint{}, bareCodec(t, llm.Anthropic, p.URL), llm.SSE, []llm.Authorizer{fetchToken}, p.Client())
	o := c.Attempt(t.Context(), new(hello()), time.Now(), nil)
	equal(t, "failure", o.Failure, &llm.Failure{Reason: refusal.ProviderFailed, Cause: "the cloud's token service gave no token", Unreached: true})
	equal(t, "free", o.Free, true)
	_, err := c.Count(t.Context(), hello())
	equal[error](t, "counting", err, o.Failure)
	equal(t, "requests", len(p.seen()), 0)
}

func TestAnOperatorsHeaderReplacesTheKey(t *testing.T) {
	for protocol, name := range map[string]string{
		llm.Anthropic: "x-api-key", llm.OpenAI: "authorization", llm.Responses: "authorization", llm.Gemini: "x-goog-api-key",
	} {
		p := serve(t, streamOf(scripts[protocol].whole("Hi")...))
		ask(t, p.client(t, protocol, func(e *llm.Endpoint) { e.Headers = http.Header{name: {"mine"}} }), hello())
		equal(t, protocol, p.last().header.Values(name), []string{"mine"})
		ask(t, p.client(t, protocol, func(e *llm.Endpoint) { e.Key = "" }), hello())
		equal(t, protocol+" without a key", p.last().header.Values(name), nil)
	}
}

// nanCodec writes a request that has no JSON form.
type nanCodec struct{ llm.Codec }

func (c nanCodec) Request(q llm.Question) (llm.Request, error) {
	r, err := c.Codec.Request(q)
	r.Body["temperature"] = math.NaN()
	return r, err
}

func TestARequestWithNoJSONFormIsNotSent(t *testing.T) {
	p := serve(t, reply(200, ""))
	o := ask(t, llm.NewClient(llm.Endpoint{}, nanCodec{bareCodec(t, llm.OpenAI, p.URL)}, llm.SSE, nil, p.Client()), hello())
	equal(t, "reason", o.failure.Reason, refusal.ProviderRefused)
	equal(t, "usage", o.Usage, llm.Usage{})
	equal(t, "requests", len(p.seen()), 0)
}
