package llm

import (
	"net/http"
	"slices"
	"strings"
)

// Authorizer adds credentials to requests. It must be safe for concurrent use.
type Authorizer interface {
	// Authorize is called last before each request is sent, retries included, so
	// a signature can cover the final headers and the body, read through GetBody.
	// It may block until the request's context ends. Its error is never shown.
	Authorize(req *http.Request) error
}

// A Forgetter is an Authorizer whose credentials can be got afresh, once the provider has rejected them.
type Forgetter interface{ Forget() }

// SignInError is an Authorizer's error for credentials that were refused.
type SignInError struct {
	// Setting is the end of the name of the one that has them.
	Setting string
	// Status is the issuer's, and Code its OAuth error, where that is a plain word.
	Status int
	Code   string
}

func (*SignInError) Error() string { return "the cloud did not accept the credentials" }

// KeyScheme says how a provider takes a static API key.
type KeyScheme struct {
	// Header is in canonical form. Its value is Prefix and then the key.
	Header, Prefix string
	// RequiredAt is the endpoint's host if that is known to need a key, else "".
	RequiredAt string
}

var keyHeaders = []string{"authorization", "api-key", "x-api-key", "x-goog-api-key"}

// StaticKeys returns an Authorizer for each of an endpoint's keys, which sends it in a header.
// Where a key is required, one among the endpoint's own headers will do.
func StaticKeys(e Endpoint, scheme KeyScheme) (each []Authorizer, err error) {
	if e.Key != "" {
		for _, key := range e.Keys() {
			each = append(each, staticHeader{scheme.Header, scheme.Prefix + key})
		}
		return each, nil
	}
	missing := scheme.RequiredAt != ""
	for name := range e.Headers {
		missing = missing && !slices.Contains(keyHeaders, strings.ToLower(name))
	}
	if missing {
		return nil, &EndpointError{"KEY", "is required at " + scheme.RequiredAt}
	}
	return []Authorizer{staticHeader{}}, nil
}

// staticHeader sets one header, unless the operator has. The zero value sets none.
type staticHeader struct{ name, value string }

func (h staticHeader) Authorize(req *http.Request) error {
	if _, overridden := req.Header[h.name]; h.name != "" && !overridden {
		req.Header[h.name] = []string{h.value}
	}
	return nil
}
