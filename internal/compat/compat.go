// Package compat serves OpenAI's and Anthropic's HTTP APIs, so that their clients
// work with Stipend's address and a person's token.
//
// A request is read into the one model of a question, and never forwarded: what
// is not read here cannot reach a provider. Each call passes the same gate, and
// each question takes the same path, as on the API's own fronts.
package compat

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/reasoning"
	"github.com/stipend/stipend/internal/refusal"
)

// Config is what a Front needs.
type Config struct {
	Gate       *gate.Gate
	Assistants *assistants.Service
	Agent      *agent.Agent
	Reasoning  *reasoning.Store
	DB         *postgres.DB
	Currency   string
	// Heartbeat is the longest silence on a stream, and Stall the longest wait for a client that has stopped reading.
	Heartbeat, Stall time.Duration
	Now              func() time.Time
	Log              *slog.Logger
}

// Client is the other end of a request. Its writes count in its share, and fail once they have stalled.
type Client interface {
	http.ResponseWriter
	capacity.Client
	FlushError() error
	Share() *capacity.Share
	// ReadBody reads the body within the call's limits. Parse must keep none of its bytes.
	ReadBody(call *gate.Call, json bool, parse func([]byte) error) error
}

// Front is one replica's.
type Front struct{ config Config }

// New returns a Front.
func New(config Config) *Front { return &Front{config} }

type route struct {
	// rule is the gate's name for it.
	method, rule string
	handle       func(*exchange, context.Context) error
}

var routes = map[string]route{
	"/v1/chat/completions":     {http.MethodPost, "ChatCompletions", asking(readChat)},
	"/v1/responses":            {http.MethodPost, "Responses", asking(readResponses)},
	"/v1/messages":             {http.MethodPost, "Messages", asking(readMessages)},
	"/v1/embeddings":           {http.MethodPost, "Embeddings", (*exchange).embed},
	"/v1/audio/transcriptions": {http.MethodPost, "Transcriptions", (*exchange).transcribe},
	"/v1/models":               {http.MethodGet, "Models", (*exchange).listModels},
	"/v1/models/{model...}":    {http.MethodGet, "Models", (*exchange).getModel},
}

// Handlers returns a handler for each pattern of an http.ServeMux.
func (f *Front) Handlers() map[string]func(Client, *http.Request) {
	handlers := map[string]func(Client, *http.Request){"/v1/": f.noRoute}
	for pattern, route := range routes {
		handlers[pattern] = func(client Client, r *http.Request) { f.serve(route, client, r) }
		handlers[pattern[len("/v1"):]] = f.noRoute // from a base URL that lacks its /v1
	}
	return handlers
}

// An exchange is one call.
type exchange struct {
	*Config
	request *http.Request
	call    *gate.Call
	out     output
	// anthropic says whose shapes the reply has.
	anthropic bool
	// asked is set once the body is read, and answer once the question has ended.
	asked  *asked
	answer *assistants.Answer
	// question is set for a chat that was admitted.
	question *assistants.Question
	// failStream is set once a stream has begun.
	failStream func(*failure)
}

func (f *Front) newExchange(client Client, r *http.Request) *exchange {
	client.Header().Set("Cache-Control", "no-store")
	return &exchange{Config: &f.config, request: r, out: output{client: client}, anthropic: r.Header.Get("Anthropic-Version") != ""}
}

func (f *Front) noRoute(client Client, r *http.Request) {
	f.newExchange(client, r).fail(gate.Refuse(refusal.New(refusal.NotFound,
		"There is no such route. Stipend serves only /v1/chat/completions, /v1/responses, /v1/messages, /v1/embeddings, /v1/audio/transcriptions and /v1/models. "+
			"If you meant one of these: the base URL ends in /v1, but not in Anthropic's SDKs, which add that.")))
}

func (f *Front) serve(route route, client Client, r *http.Request) {
	x, ctx := f.newExchange(client, r), r.Context()
	if route.method == http.MethodPost {
		x.anthropic = route.rule == "Messages"
	}
	if r.Method != route.method {
		wrong := gate.Refuse(refusal.New(refusal.Malformed, "This route takes %s.", route.method))
		wrong.HTTP = http.StatusMethodNotAllowed
		client.Header().Set("Allow", route.method)
		x.fail(wrong)
		return
	}
	var err error
	if x.call, err = f.config.Gate.Enter(ctx, client.Share(), route.rule, credentialsOf(r)); err == nil {
		err = x.handle(x.call.Context(ctx), route)
	}
	if err = x.call.End(ctx, err); err != nil {
		x.fail(f.config.Gate.FailureOf(ctx, route.rule, err))
	}
}

func (x *exchange) handle(ctx context.Context, route route) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return cmp.Or(route.handle(x, ctx), x.out.write())
}

func credentialsOf(r *http.Request) gate.Credentials {
	from := gate.CredentialsOf(r.Header.Values)
	if len(from.Authorization) == 0 {
		for _, key := range r.Header.Values("X-Api-Key") {
			from.Authorization = append(from.Authorization, "Bearer "+key)
		}
	}
	return from
}
