// Package protocols makes the client for an endpoint. It is the one place that
// chooses a codec, a framing and an authorizer, so that none knows the others.
package protocols

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/anthropic"
	"github.com/stipend/stipend/internal/llm/cloud"
	"github.com/stipend/stipend/internal/llm/gemini"
	"github.com/stipend/stipend/internal/llm/openai"
	"github.com/stipend/stipend/internal/llm/responses"
)

// Names returns the names of the protocols.
func Names() []string { return llm.ProtocolNames() }

// New returns the client for an endpoint. It does no I/O, so it also serves to
// check settings, with a nil hc. The error is an *llm.EndpointError for each
// bad setting, joined where there are several.
func New(e llm.Endpoint, hc *http.Client) (*llm.Client, error) {
	if hc == nil {
		hc = llm.NewHTTPClient(nil)
	}
	codec, scheme, codecErr := codecOf(e)
	authorizers, keyErr := authorizersOf(e, scheme, hc)
	errs := flatten(keyErr, codecErr, e.Validate())
	if e.Dialect != "" && (e.Protocol == llm.Anthropic || e.Protocol == llm.Gemini) {
		errs = append(errs, &llm.EndpointError{Setting: "DIALECT", Problem: "is only for the protocols openai and responses"})
	}
	if e.Cache && codecErr == nil && keyErr == nil && e.Protocol != llm.Anthropic {
		errs = append(errs, &llm.EndpointError{Setting: "CACHE", Problem: "is only for the protocol anthropic; the others cache by themselves"})
	}
	if e.EnforcePrices && codecErr == nil && !openai.CapsPrices(e) {
		errs = append(errs, &llm.EndpointError{Setting: "ENFORCE_PRICES", Problem: "is only for the dialect openrouter"})
	}
	framing, runsOn := llm.SSE, map[llm.Job][]string{llm.Embedding: {llm.OpenAI, llm.Gemini}, llm.Transcription: {llm.OpenAI}}[e.Job]
	if runsOn != nil && codecErr == nil && !slices.Contains(runsOn, e.Protocol) {
		errs = append(errs, &llm.EndpointError{Setting: "KIND", Problem: e.Job.String() + " needs the protocol " + strings.Join(runsOn, " or ")})
	}
	if e.Job == llm.Embedding {
		framing = llm.Members
	} else if anthropic.Invokes(e) {
		framing = cloud.EventStream
	}
	switch len(errs) {
	case 0:
		return llm.NewClient(e, codec, framing, authorizers, hc), nil
	case 1:
		return nil, errs[0]
	}
	return nil, errors.Join(errs...)
}

func authorizersOf(e llm.Endpoint, scheme llm.KeyScheme, hc *http.Client) ([]llm.Authorizer, error) {
	if signIn, err := cloud.Authorizer(e, hc); signIn != nil || err != nil {
		return []llm.Authorizer{signIn}, err
	}
	if at, region := e.FindCloud(); at == llm.Bedrock || at == llm.Mantle {
		if scheme = (llm.KeyScheme{Header: "Authorization", Prefix: "Bearer "}); region != "" {
			scheme.RequiredAt = "Bedrock, or else _AWS_ACCESS_KEY_ID or _WORKLOAD_IDENTITY"
		}
	}
	return llm.StaticKeys(e, scheme)
}

// codecOf returns an endpoint's codec, and how its provider takes a key. The
// scheme is valid even with an error, so that all bad settings are named at once.
func codecOf(e llm.Endpoint) (codec llm.Codec, scheme llm.KeyScheme, err error) {
	switch e.Protocol {
	case llm.Anthropic:
		codec, err = anthropic.New(e)
		return codec, anthropic.KeyScheme(e), err
	case llm.OpenAI:
		codec, err = openai.New(e)
		return codec, openai.KeyScheme(e), err
	case llm.Responses:
		codec, err = responses.New(e)
		return codec, openai.KeyScheme(e), err
	case llm.Gemini:
		codec, err = gemini.New(e)
		return codec, gemini.KeyScheme(e), err
	}
	_, urlErr := e.Base("https://api.openai.com/v1")
	return nil, scheme, errors.Join(&llm.EndpointError{Setting: "PROTOCOL", Problem: "must be one of " + strings.Join(Names(), ", ")}, urlErr)
}

// flatten undoes errors.Join, and leaves out what is nil.
func flatten(errs ...error) []error {
	var flat []error
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			flat = append(flat, flatten(joined.Unwrap()...)...)
		} else if err != nil {
			flat = append(flat, err)
		}
	}
	return flat
}
