package openai

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

const vendorURL = "https://api.openai.com/v1"

// Server is an endpoint at OpenAI or a compatible server: what Chat Completions
// and Responses have in common.
type Server struct {
	Base    llm.Base
	Model   string
	dialect dialect
}

// NewServer returns the server that an endpoint names.
func NewServer(e llm.Endpoint) (*Server, error) {
	base, urlErr := e.Base(vendorURL)
	d, dialectErr := dialectOf(dialectName(e), base.Host)
	if err := errors.Join(urlErr, dialectErr); err != nil {
		return nil, err
	}
	d.hasTiers = d.hasTiers && !predatesTiers(base.Query)
	s := &Server{Base: base, Model: e.Model, dialect: d}
	if cloud, _ := e.FindCloud(); cloud == llm.Bedrock {
		s.dialect.path = "/openai/v1"
	}
	s.Base.Path = s.apiPath()
	return s, nil
}

// dialectName returns the dialect that the operator named, or that of the cloud which they named, or "".
func dialectName(e llm.Endpoint) string {
	if e.Dialect == "" && e.Cloud == llm.Azure {
		return llm.Azure
	}
	return e.Dialect
}

// KeyScheme returns how an endpoint takes an API key, in Chat Completions and in Responses.
func KeyScheme(e llm.Endpoint) llm.KeyScheme {
	// NewServer reports a bad URL or dialect.
	base, _ := e.Base(vendorURL)
	d, _ := dialectOf(dialectName(e), base.Host)
	scheme := llm.KeyScheme{Header: "Authorization", Prefix: "Bearer "}
	if d.keyHeader != "" {
		scheme = llm.KeyScheme{Header: d.keyHeader}
	}
	if vendorIndex(base.Host) >= 0 {
		scheme.RequiredAt = base.Host
	}
	return scheme
}

// apiPath returns the path that the endpoints lie under.
func (s *Server) apiPath() string {
	typed := s.Base.Path
	for _, endpoint := range []string{"/chat/completions", "/responses", "/embeddings", "/audio/transcriptions"} {
		if path, pasted := strings.CutSuffix(typed, endpoint); pasted {
			return path
		}
	}
	switch {
	case typed == "":
		return cmp.Or(s.dialect.path, "/v1")
	case s.Base.HasVersion(), strings.Contains(typed, "/deployments/"):
		return typed
	}
	return typed + "/v1"
}

// SharedTraits returns the traits that do not depend on the protocol.
func (s *Server) SharedTraits() llm.Traits {
	traits := llm.Traits{
		Host:         s.Base.Host,
		ImageTokens:  max(s.dialect.imageTokens, defaultImageTokens),
		HiddenTokens: s.dialect.hiddenTokens,
		ToolTokens:   cmp.Or(s.dialect.toolTokens, 400),
		Takes:        s.abilities(),
	}
	s.describeModel(&traits)
	return traits
}

// CapsPrices reports whether an endpoint is a router that can be given a highest price.
func CapsPrices(e llm.Endpoint) bool {
	s, err := NewServer(e)
	return err == nil && s.dialect.capsPrices && (e.Protocol == llm.OpenAI || e.Protocol == llm.Responses)
}

// SetPricing adds the fields that keep a request at the listed prices.
func (s *Server) SetPricing(body rawjson.Object, omit llm.Options, most *llm.MaxPrice) {
	if s.dialect.hasTiers && omit&llm.ServiceTier == 0 {
		body["service_tier"] = "default"
	}
	if s.dialect.capsPrices && most != nil {
		body["provider"] = object{"max_price": object{"prompt": rawjson.Raw(most.Input), "completion": rawjson.Raw(most.Output)}}
	}
}

// predatesTiers reports whether a query names a version of Azure's API that has no service_tier.
func predatesTiers(query string) bool {
	values, _ := url.ParseQuery(query)
	version := values.Get("api-version")
	return version != "" && version < "2025-10-01"
}
