package llm

import (
	"net/http"
	"net/url"
	"strings"
)

const (
	// maxEvidenceLen is the longest value from a provider that is passed on.
	maxEvidenceLen = 128
	// secretMatchLen is how many consecutive bytes of a secret count as a leak.
	secretMatchLen = 12
)

// requestIDHeaders are where providers put a request's id, in order of preference.
var requestIDHeaders = []string{
	"Request-Id", "X-Request-Id", "Apim-Request-Id", "X-Generation-Id", "X-Ds-Trace-Id",
	"Mistral-Correlation-Id", "X-Amzn-Requestid",
}

// evidence returns what is safe to pass on of a reply's headers and of what its
// stream reported.
func (c *Client) evidence(reported Evidence, header http.Header) Evidence {
	for _, name := range requestIDHeaders {
		if id := header.Get(name); id != "" {
			reported.RequestID = id
			break
		}
	}
	if reported.Model != c.model {
		reported.Model = c.secrets.filter(reported.Model, "/@+=")
	}
	reported.Lane = c.secrets.filter(reported.Lane, "/ ()")
	reported.RequestID = c.secrets.filter(reported.RequestID, "/+=")
	return reported
}

// secrets are the credentials that a provider is sent, and that must not be
// passed on if it echoes them.
type secrets []string

func secretsOf(e Endpoint) secrets {
	var s secrets
	if e.Key != "" {
		s = e.Keys()
	}
	for _, value := range []string{e.Credentials.AccessKeyID, e.Credentials.SecretAccessKey, e.Credentials.SessionToken, e.Credentials.ClientSecret} {
		if value != "" {
			s = append(s, value)
		}
	}
	// Any header, and any value in the URL's query, may be a key.
	sources := []map[string][]string{e.Headers}
	if u, err := url.Parse(strings.TrimSpace(e.BaseURL)); err == nil {
		sources = append(sources, u.Query())
	}
	for _, source := range sources {
		for _, values := range source {
			for value := range strings.FieldsSeq(strings.Join(values, " ")) {
				if len(value) >= 8 {
					s = append(s, value)
				}
			}
		}
	}
	return s
}

// filterName is filter for the name of an error.
func (s secrets) filterName(name string) string {
	if len(name) > maxEvidenceLen/2 {
		return ""
	}
	return s.filter(name, "")
}

// filter returns a provider's value if it is short, leaks no secret, and has only
// letters, digits, the characters _-.: and those in also. Otherwise it returns "".
func (s secrets) filter(value, also string) string {
	disallowed := func(r rune) bool {
		plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !plain && !strings.ContainsRune("_-.:", r) && !strings.ContainsRune(also, r)
	}
	if len(value) > maxEvidenceLen || strings.ContainsFunc(value, disallowed) {
		return ""
	}
	for _, secret := range s {
		if leaks(value, secret) {
			return ""
		}
	}
	return value
}

func leaks(value, secret string) bool {
	// Local servers get placeholders such as "x" for a key, which occur in any value.
	if len(secret) < 4 {
		return value == secret
	}
	run := min(len(secret), secretMatchLen)
	for i := 0; i+run <= len(value); i++ {
		if strings.Contains(secret, value[i:i+run]) {
			return true
		}
	}
	return false
}
